"""The gateways and devices that have joined, each with its health, for whatever watches them all."""

from typing import NamedTuple

import sqlalchemy as sa

from sixc_cloud.features.fleet.status import health_of
from sixc_cloud.machines.lookup import Machine
from sixc_cloud.platform.db.tables import machines
from sixc_core.protocol.wire import Health


class Joined(NamedTuple):
    row: Machine
    health: Health
    online: bool
    """A device is only while its gateway is."""
    gateway: "Joined | None" = None
    """None for a gateway."""


def joined_machines(connection: sa.Connection, now: int) -> list[Joined]:
    """Gateways first. Without the devices of a gateway that is revoked."""
    rows = connection.execute(sa.select(machines).where(machines.c.verifier.is_not(None))).all()
    gateways = {
        row.id: Joined(row, health_of(row), now < row.online_until) for row in rows if row.kind == "gateway"
    }
    devices = (
        Joined(row, health_of(row), gateway.online and now < row.online_until, gateway)
        for row in rows
        if (gateway := gateways.get(row.gateway_id))
    )
    return [*gateways.values(), *devices]

"""What gateways and devices last said of themselves."""

from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from sixc_cloud.machines.lookup import Machine
from sixc_cloud.machines.tables import machines
from sixc_core.protocol.wire import Health

_UNHEARD = Health(run=0, version="", started=0, clock_exact=False)

_health_decoder = msgspec.msgpack.Decoder(Health)


class Joined(NamedTuple):
    row: Machine
    health: Health
    online: bool
    """A device is only while its gateway is."""
    gateway: "Joined | None" = None
    """None for a gateway."""


def health_of(machine: Machine) -> Health:
    return _health_decoder.decode(machine.health) if machine.health else _UNHEARD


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

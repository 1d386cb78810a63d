"""Gateways and devices in the store: finding one, and what it last said of itself."""

import hmac
import secrets
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, LargeBinary, Table, Text

from sixc_cloud.platform.db.database import add_row
from sixc_cloud.platform.db.tables import Row, metadata
from sixc_cloud.platform.errors import NotFoundError
from sixc_core.data.instants import LATEST
from sixc_core.data.names import check_machine_name, suggest
from sixc_core.protocol.wire import Health
from sixc_core.trust.tokens import verifier

machines = Table(
    "machines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("key", Text, nullable=False, unique=True),
    Column("gateway_id", ForeignKey("machines.id"), index=True),
    Column("verifier", Text),  # none until it has joined
    Column("online_until", BigInteger, nullable=False, default=0),
    Column("seen_at", BigInteger),
    Column("health", LargeBinary),
    Column("clash", Boolean, nullable=False, default=False),
    Column("entrance", LargeBinary),
    Column("revoked_at", BigInteger),
    Column("joined_at", BigInteger),
    Column("void_from", BigInteger),  # until `joined_at` it was revoked, and a gateway may hold what it sent
    Column("config_version", Text, nullable=False, server_default=""),
    sa.UniqueConstraint("kind", "name", name="one_machine_per_name"),
)


# The gateway of a site that a device has left may still hold readings of it.
former_sites = Table(
    "former_sites",
    metadata,
    Column("device_id", ForeignKey("machines.id"), primary_key=True),
    Column("gateway_id", ForeignKey("machines.id"), primary_key=True),
)

Kind = Literal["gateway", "device"]
Machine = Row
"""A row of `machines`."""
DELETED = "deleted"
"""The kind of the row that a deleted device leaves."""


_UNHEARD = Health(run=0, version="", started=0, clock_exact=False)
_health_decoder = msgspec.msgpack.Decoder(Health)
_AT_SITES = (
    sa.select(*machines.c["id", "kind", "name", "key", "gateway_id", "revoked_at", "joined_at", "void_from"])
    .add_columns(former_sites.c.gateway_id.label("former_id"))
    .outerjoin(former_sites, former_sites.c.device_id == machines.c.id)
    .where(machines.c.key.in_(sa.bindparam("keys", expanding=True)))
)


class Joined(NamedTuple):
    row: Machine
    health: Health
    online: bool
    """A device is only while its gateway is."""
    gateway: "Joined | None" = None
    """None for a gateway."""


def lookup(connection: sa.Connection, kind: Kind, name: str) -> Machine | None:
    return connection.execute(
        sa.select(machines).where(machines.c.kind == kind, machines.c.name == name)
    ).first()


def find(connection: sa.Connection, kind: Kind, name: str) -> Machine:
    if machine := lookup(connection, kind, name):
        return machine
    names = connection.scalars(sa.select(machines.c.name).where(machines.c.kind == kind))
    raise NotFoundError(f"no {kind} {name[:80]!r}; {suggest(name[:80], names)}")


def create(connection: sa.Connection, kind: Kind, name: str, gateway_id: int | None = None) -> int:
    key = kind[0] + secrets.token_hex(5)
    return add_row(
        connection, machines, kind=kind, name=check_machine_name(name), key=key, gateway_id=gateway_id
    )


def cloud_machine_id(connection: sa.Connection) -> int:
    """Alerts about the cloud itself are filed under this row, which the first of them makes."""
    known: int | None = connection.scalar(sa.select(machines.c.id).where(machines.c.kind == "cloud"))
    return known or add_row(connection, machines, kind="cloud", name="cloud", key="cloud")


def by_id(connection: sa.Connection, machine_id: int) -> Machine:
    return connection.execute(sa.select(machines).where(machines.c.id == machine_id)).one()


def joined_at_site(connection: sa.Connection, gateway_id: int) -> Sequence[Machine]:
    joined = (machines.c.gateway_id == gateway_id) & machines.c.verifier.is_not(None)
    return connection.execute(sa.select(machines).where(joined).order_by(machines.c.id)).all()


def authenticate_gateway(connection: sa.Connection, authorization: str) -> Machine | None:
    """The gateway whose `Bearer KEY.SECRET` this is."""
    key, _, secret = authorization.removeprefix("Bearer ").partition(".")
    query = sa.select(machines).where(machines.c.kind == "gateway", machines.c.key == key)
    gateway = connection.execute(query).first()
    return gateway if gateway and hmac.compare_digest(verifier(secret), gateway.verifier or "") else None


def revoked_spans(device: Machine) -> list[range]:
    """The times at which nothing counts that it has measured or raised."""
    spans = ((device.void_from, device.joined_at), (device.revoked_at, LATEST + 1))
    return [range(start, end) for start, end in spans if start]


def devices_by_site(connection: sa.Connection, keys: Collection[str]) -> dict[tuple[int, str], Machine]:
    """By gateway id and key. A gateway speaks for its own site only, and for those that have just left it."""
    rows = connection.execute(_AT_SITES, {"keys": list(keys)})
    return {(site, row.key): row for row in rows for site in (row.gateway_id, row.former_id) if site}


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

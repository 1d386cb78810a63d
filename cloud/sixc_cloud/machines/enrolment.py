"""Join tokens: made for one machine, good once, and not for long."""

import hashlib
import secrets

import msgspec
import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, ForeignKey, LargeBinary, Table, Text

from sixc_cloud.machines.events import Admitted, Inviting, Moved
from sixc_cloud.machines.records import (
    Kind,
    Machine,
    by_id,
    create,
    former_sites,
    health_of,
    lookup,
    machines,
)
from sixc_cloud.platform.db.database import upsert
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.feature import Context
from sixc_core.errors import RefusedError
from sixc_core.protocol.wire import Entrance
from sixc_core.runtime.addresses import Address
from sixc_core.trust.identity import JoinRequest

join_tokens = Table(
    "join_tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("machine_id", ForeignKey("machines.id"), nullable=False),
    Column("gateway_id", ForeignKey("machines.id")),  # the site that a device may join
    Column("expires", BigInteger, nullable=False),
    Column("used_by", Text),  # a verifier
)


def invite(context: Context, kind: Kind, name: str, gateway: Machine | None, expires: int) -> bytes:
    """The secret of a new token, which replaces any unused one.

    For a name that exists, whoever joins with it takes over that machine and its history. Until then the
    present one goes on working.
    """
    connection, gateway_id = context.connection, gateway.id if gateway else None
    if gateway:
        context.dispatch(gateway, Inviting())
    if known := lookup(connection, kind, name):
        machine_id = known.id
        connection.execute(
            join_tokens.delete().where(join_tokens.c.machine_id == known.id, join_tokens.c.used_by.is_(None))
        )
    else:
        machine_id = create(connection, kind, name, gateway_id)
    secret = secrets.token_bytes(18)
    connection.execute(
        join_tokens.insert().values(
            digest=_digest(secret), machine_id=machine_id, gateway_id=gateway_id, expires=expires
        )
    )
    return secret


def entrance_urls(gateway: Machine) -> tuple[str, ...]:
    if gateway.revoked_at:
        raise ConflictError(f"gateway {gateway.name} is revoked: enroll and start it again first")
    if not gateway.entrance:
        raise ConflictError(
            f"gateway {gateway.name} has not connected yet, so its address is unknown: "
            "start it with `sixc gateway run --join TOKEN` first"
        )
    entrance = msgspec.msgpack.decode(gateway.entrance, type=Entrance)
    return tuple(f"https://{Address(host, entrance.https_port)}" for host in entrance.hosts)


def admit(context: Context, request: JoinRequest, gateway_id: int | None) -> Machine:
    """The machine as it was before it joined. A device joins through its gateway, a gateway through none."""
    connection, this_token = context.connection, join_tokens.c.digest == _digest(request.token)
    token = connection.execute(sa.select(join_tokens).where(this_token)).first()
    if not token or token.gateway_id != gateway_id:
        raise _refusal("is unknown here, or a newer one has replaced it")
    machine = by_id(connection, token.machine_id)
    if token.used_by == request.verifier == machine.verifier:
        return machine  # its first reply was lost
    if token.used_by:
        raise _refusal("has been used")
    if token.expires < context.now:
        raise _refusal("has expired")
    connection.execute(join_tokens.update().where(this_token).values(used_by=request.verifier))
    hand_over(context, machine, request.verifier, gateway_id)
    return machine


def hand_over(context: Context, machine: Machine, verifier: str, site: int | None) -> None:
    """The history stays. What the machine before said of itself does not hold for this one."""
    connection, now = context.connection, context.now
    unheard = {"clash": False, "online_until": 0, "health": None, "entrance": None, "revoked_at": None}
    joined = unheard | {"verifier": verifier, "gateway_id": site, "joined_at": now}
    joined["void_from"] = machine.revoked_at if _may_have_backlog(connection, machine, now) else None
    connection.execute(machines.update().where(machines.c.id == machine.id).values(joined))
    context.dispatch(machine, Admitted())
    if machine.gateway_id not in (None, site):
        left = upsert(connection, former_sites).values(device_id=machine.id, gateway_id=machine.gateway_id)
        connection.execute(left.on_conflict_do_nothing())
        context.dispatch(machine, Moved())


def _may_have_backlog(connection: sa.Connection, machine: Machine, now: int) -> bool:
    """Whether the gateway that it had can still deliver what it took from it."""
    gateway = by_id(connection, machine.gateway_id) if machine.gateway_id else None
    return bool(gateway and (gateway.online_until < now or health_of(gateway).queue.size_bytes))


def _refusal(cause: str) -> RefusedError:
    return RefusedError(f"the join token {cause}: make a new one with `sixc enroll`")


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()

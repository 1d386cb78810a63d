"""Checkpoints: each site is sent the next one ahead of every change, and shows its newest when it connects.

One that the store has not reached proves that the store has gone back, by whatever means. They are sealed,
so that no gateway can feign a restore or a revocation.
"""

import hmac
from collections.abc import Mapping

import msgspec
import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, ForeignKey, Table

from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.auth.authority import Authority
from sixc_cloud.platform.auth.tables import credentials
from sixc_cloud.platform.db.database import put_row
from sixc_cloud.platform.db.tables import metadata
from sixc_core.data.batch import digest63
from sixc_core.data.names import FOUND_KEY_PREFIX
from sixc_core.protocol.recall import Checkpoint

# The newest that each site has been sent.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("gateway_id", ForeignKey("machines.id"), primary_key=True),
    Column("number", BigInteger, nullable=False),
)

_GATEWAYS_NAMED = 16


class Facts(msgspec.Struct, frozen=True, array_like=True):
    """What a restored cloud must not take on a gateway's word."""

    time: int
    roster: int
    """Its `mark_of_roster`."""
    revoked: dict[str, int]
    """When, by key: the site's devices and all gateways."""
    admin_token_made: int
    gateways: dict[str, tuple[str, int]]
    """By key: the names of the last gateways to join, and when they did."""


def mark_of_roster(verifiers: Mapping[str, str]) -> int:
    return digest63(msgspec.msgpack.encode(verifiers, order="deterministic"))


def issue_checkpoint(
    connection: sa.Connection, authority: Authority, gateway: Machine, roster: int, now: int
) -> Checkpoint:
    """Commit it before it is sent."""
    number = last_number(connection, gateway.id) + 1
    set_number(connection, gateway.id, number)
    concerned = (machines.c.gateway_id == gateway.id) | (machines.c.kind == "gateway")
    query = sa.select(machines.c.key, machines.c.revoked_at).where(machines.c.revoked_at.is_not(None))
    revoked = {
        key: at
        for key, at in connection.execute(query.where(concerned))
        if not key.startswith(FOUND_KEY_PREFIX)
    }
    joined = sa.select(*machines.c["key", "name", "joined_at"]).filter_by(kind="gateway", revoked_at=None)
    joined = joined.where(machines.c.joined_at.is_not(None), machines.c.id != gateway.id)
    newest = connection.execute(joined.order_by(machines.c.joined_at.desc()).limit(_GATEWAYS_NAMED))
    gateways = {key: (name, time) for key, name, time in newest}
    facts = msgspec.msgpack.encode(Facts(now, roster, revoked, admin_token_made(connection), gateways))
    return Checkpoint(gateway.key, number, facts, _seal(authority, gateway.key, number, facts))


def facts_of(authority: Authority, gateway: Machine, checkpoint: Checkpoint) -> Facts | None:
    """None unless this fleet's cloud has issued it for this site."""
    seal = _seal(authority, gateway.key, checkpoint.number, checkpoint.facts)
    is_ours = hmac.compare_digest(seal, checkpoint.seal)
    return msgspec.msgpack.decode(checkpoint.facts, type=Facts) if is_ours else None


def last_number(connection: sa.Connection, gateway_id: int) -> int:
    return connection.scalar(sa.select(checkpoints.c.number).filter_by(gateway_id=gateway_id)) or 0


def set_number(connection: sa.Connection, gateway_id: int, number: int) -> None:
    put_row(connection, checkpoints, gateway_id=gateway_id, number=number)


def admin_token_made(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(credentials.c.created).filter_by(kind="admin")) or 0


def _seal(authority: Authority, site: str, number: int, facts: bytes) -> bytes:
    return authority.seal(msgspec.msgpack.encode(("checkpoint", site, number, facts)))

"""Commands to devices. Each sets and never toggles, runs at most once, and expires."""

import secrets
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Table, Text

from sixc_cloud.machines.events import Admitted, Revoked
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.feature import Context
from sixc_cloud.platform.times import Instant
from sixc_core.data.events import CommandResult
from sixc_core.data.instants import CLOCK_SLACK_NS, LATEST
from sixc_core.protocol.wire import Action, Command

commands = Table(
    "commands",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("action", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("level", Double, nullable=False),
    Column("hold_s", Double),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Index("commands_by_device", "device_id", "created"),
)

State = Literal["pending", "done", "refused", "expired"]
_UNCONFIRMED = "the device did not confirm it in time"
_AGE_UNKNOWN = "the cloud has lost the time and gave it up; a gateway that has it may still pass it on"


@dataclass
class CommandStatus:
    id: int
    action: Action
    target: str
    level: float
    hold_s: float | None
    author: str
    created: Instant
    expires: Instant
    state: State
    reason: str


def new_command_id() -> int:
    """Random, so that a cloud restored from a backup repeats none; 53 bits, for JavaScript."""
    return secrets.randbits(53)


def issue(connection: sa.Connection, device_id: int, command: Command, author: str, now: int) -> None:
    # A rule and an output may have the same name.
    same_kind = commands.c.action == "reset" if command.action == "reset" else commands.c.action != "reset"
    same_target = same_kind & (commands.c.target == command.target)
    _cancel_pending(connection, device_id, "a newer command replaced it", now, same_target)
    fields = {
        name: getattr(command, name) for name in ("id", "action", "target", "level", "hold_s", "expires")
    }
    connection.execute(
        commands.insert().values(
            **fields, device_id=device_id, author=author, created=now, state="pending", reason=""
        )
    )


def cancel_all(context: Context, device: Machine, event: Admitted | Revoked) -> None:
    reason = "the device was revoked" if isinstance(event, Revoked) else "the device has joined anew"
    _cancel_pending(context.connection, device.id, reason, context.now)


def _cancel_pending(
    connection: sa.Connection, device_id: int, reason: str, now: int, *only: sa.ColumnElement[bool]
) -> None:
    chosen = commands.update().where(commands.c.device_id == device_id, _pending(now), *only)
    connection.execute(chosen.values(state="refused", reason=reason))


def expire_commands(connection: sa.Connection, now: int) -> None:
    """For good, whatever the clock says later."""
    reason = _AGE_UNKNOWN if now == LATEST else _UNCONFIRMED
    overdue = (commands.c.state == "pending") & (commands.c.expires < now)
    connection.execute(commands.update().where(overdue).values(state="expired", reason=reason))


def record_result(context: Context, device: Machine, result: CommandResult) -> None:
    """The device's word is final, even if it comes after we had given the command up."""
    its_own = (commands.c.id == result.command) & (commands.c.device_id == device.id)
    # A device forgets a command once it has expired, and calls a late copy of it that.
    undone = commands.update().where(its_own, commands.c.state != "done")
    context.connection.execute(undone.values(state=result.outcome, reason=result.reason))
    news = {"device": device.name, "id": result.command, "state": result.outcome, "reason": result.reason}
    context.publish("command", device.name, news)


def pending_at_site(connection: sa.Connection, gateway_id: int, now: int) -> list[Command]:
    query = (
        sa.select(commands, machines.c.key)
        .join(machines)
        .where(machines.c.gateway_id == gateway_id, _pending(now))
    )
    return [
        Command(row.key, row.id, row.expires, row.action, row.target, row.level, row.hold_s)
        for row in connection.execute(query.order_by(commands.c.created))
    ]


def list_commands(
    connection: sa.Connection, device_id: int, now: int, *, only: int | None = None, limit: int = 50
) -> list[CommandStatus]:
    """Newest first."""
    columns = [column for column in commands.c if column.name != "device_id"]
    query = sa.select(*columns).where(commands.c.device_id == device_id).order_by(commands.c.created.desc())
    if only is not None:
        query = query.where(commands.c.id == only)
    found = [CommandStatus(**row._asdict()) for row in connection.execute(query.limit(limit))]
    for command in found:
        if command.state == "pending" and command.expires < now:
            command.state, command.reason = "expired", _UNCONFIRMED
    return found


def _pending(now: int) -> sa.ColumnElement[bool]:
    """One that is dated in the future has an unknown age."""
    in_time = (commands.c.created <= now + CLOCK_SLACK_NS) & (commands.c.expires >= now)
    return (commands.c.state == "pending") & in_time

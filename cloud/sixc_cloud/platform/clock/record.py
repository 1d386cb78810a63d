"""What the cloud remembers of its clock: where it stood last, and how it has jumped lately."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

import msgspec
import sqlalchemy as sa

from sixc_cloud.platform.db.database import put_row
from sixc_cloud.platform.db.tables import metadata
from sixc_core.data.durations import DAY

PROVEN_AFTER_NS = 7 * DAY
"""How long the cloud runs after a jump before anything is deleted because of it."""

clock_record = sa.Table(
    "clock_record",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # one row at most
    sa.Column("record", sa.LargeBinary, nullable=False),
)

Cause = Literal["downtime", "correction", "step"]
"""The machine was off, so the jump may be true; a time that had not settled gave way; or neither."""


class Jump(msgspec.Struct):
    """A change of the time that the cloud did not see pass."""

    before: int
    after: int
    cause: Cause
    age_ns: int = 0
    """How long the cloud's machine has run since."""


class ClockRecord(msgspec.Struct):
    kernel_boot: str
    ticks: int
    time: int
    steady_since: int = 0
    jumps: list[Jump] = []
    """Oldest first. Each is forgotten once it is proven."""


def load_record(connection: sa.Connection) -> ClockRecord | None:
    stored = connection.scalar(sa.select(clock_record.c.record))
    return msgspec.msgpack.decode(stored, type=ClockRecord) if stored else None


def save_record(connection: sa.Connection, record: ClockRecord) -> None:
    put_row(connection, clock_record, id=1, record=msgspec.msgpack.encode(record))


def last_activity(connection: sa.Connection) -> int | None:
    """Stands in for the record in a store that has none yet."""
    audit_log = sa.table("audit_log", sa.column("id"), sa.column("time"))
    machines = sa.table("machines", sa.column("seen_at"))
    newest_entry = sa.select(audit_log.c.time).order_by(audit_log.c.id.desc()).limit(1)
    times = connection.scalar(newest_entry), connection.scalar(sa.select(sa.func.max(machines.c.seen_at)))
    return max(filter(None, times), default=None)


def proven_time(connection: sa.Connection, now: int) -> int:
    """The time by which to delete: `now`, less whatever it owes to recent jumps."""
    record = load_record(connection)
    return min(now, record.time - _unproven_ns(record.jumps)) if record else now


def _unproven_ns(jumps: Sequence[Jump]) -> int:
    """The time before any of them may have been the right one."""
    return max(accumulate((jump.after - jump.before for jump in reversed(jumps)), initial=0))

"""Deleting old readings. Nothing is deleted until the user sets a limit."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Integer, Table

from sixc_cloud.platform.clock.record import proven_time
from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.readings.chunks import ROLLED_UP, Stage, chunks, merged_chunk, unpack
from sixc_cloud.readings.rollups import rollups
from sixc_cloud.readings.spans import LASTING_FROM_S, SPANS_S
from sixc_cloud.readings.streams import load_stream
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST
from sixc_core.errors import ConfigError, DamagedError

retention = Table(
    "retention",
    metadata,
    Column("id", Integer, primary_key=True),  # there is one row
    Column("raw_days", Integer),
    Column("rollup_days", Integer),
    Column("pruned_before", BigInteger),
)

_DAY_NS = 86_400 * SECOND
_LONGEST_DAYS = 36_500
# The ingest waits for each step.
_CHUNKS_PER_STEP = 25
_ROLLUPS_PER_STEP = 10_000

_Condition = sa.ColumnElement[bool]


@dataclass
class Retention:
    """By measurement time. None keeps for good."""

    raw_days: int | None = None
    rollup_days: int | None = None
    """The minima, means and maxima, which charts fall back on."""

    def check(self) -> None:
        if any(
            days is not None and not 1 <= days <= _LONGEST_DAYS for days in (self.raw_days, self.rollup_days)
        ):
            raise ConfigError(f"a limit is a number of days from 1 to {_LONGEST_DAYS:,}, or none")
        if self.rollup_days is not None and (self.raw_days is None or self.raw_days > self.rollup_days):
            raise ConfigError(
                "rollups must be kept at least as long as the raw readings, as charts are drawn from them"
            )

    def raw_cutoff(self, now: int) -> int:
        return EARLIEST if self.raw_days is None else now - self.raw_days * _DAY_NS

    def __str__(self) -> str:
        raw, rolled = (
            "for good" if days is None else f"for {days} d" for days in (self.raw_days, self.rollup_days)
        )
        return f"raw readings {raw}, rollups {rolled}"


def load_retention(connection: sa.Connection) -> Retention:
    return Retention(*connection.execute(sa.select(retention.c.raw_days, retention.c.rollup_days)).one())


def save_retention(connection: sa.Connection, limits: Retention) -> None:
    limits.check()
    connection.execute(retention.update().values(asdict(limits)))


def pruned_before(connection: sa.Connection) -> int:
    """Before this time, rollups may count readings that are no longer there."""
    return connection.scalar(sa.select(retention.c.pruned_before)) or EARLIEST


def prune(database: Database, now: int) -> Iterator[None]:
    """Yields after each transaction. A reading outlives its limit by a day at most.

    After a jump of the clock, which may be wrong, it stays until the jump is proven.
    """
    with database.read() as connection:
        limits, now = load_retention(connection), proven_time(connection, now)
    if limits.raw_days is None:
        return
    cutoff = limits.raw_cutoff(now)
    with database.write() as connection:
        connection.execute(retention.update().values(pruned_before=max(cutoff, pruned_before(connection))))
    # An estimated time may be years too early, and is no ground for deleting a reading.
    exact = chunks.c.stage.in_([int(stage) for stage in ROLLED_UP]) & ~chunks.c.estimated
    for old in _by_owner(database, chunks.c.stream_id, exact & (chunks.c.last_time < cutoff)):
        yield from _delete(database, chunks.c.id, old, _CHUNKS_PER_STEP)
    straddling = exact & (chunks.c.first_time < cutoff - _DAY_NS) & (chunks.c.last_time >= cutoff)
    for overdue in _by_owner(database, chunks.c.stream_id, straddling):
        yield from _trim(database, overdue, cutoff)
    cutoffs = {span_s: cutoff for span_s in SPANS_S if span_s < LASTING_FROM_S}
    if limits.rollup_days is not None:
        cutoffs = dict.fromkeys(SPANS_S, now - limits.rollup_days * _DAY_NS) | cutoffs
    for span_s, before in cutoffs.items():
        expired = (rollups.c.span_s == span_s) & (rollups.c.start_s <= before // SECOND - span_s)
        for old in _by_owner(database, rollups.c.channel_id, expired):
            yield from _delete(database, rollups.c.start_s, old, _ROLLUPS_PER_STEP)


def _by_owner(database: Database, owner: sa.Column[int], old: _Condition) -> list[_Condition]:
    """The condition for each stream or channel that has such rows: the indexes need to know which."""
    (owners,) = (key.column for key in owner.foreign_keys)
    with database.read() as connection:
        ids = connection.scalars(sa.select(owners).where(sa.exists().where(owner == owners, old))).all()
    return [(owner == each) & old for each in ids]


def _trim(database: Database, overdue: _Condition, cutoff: int) -> Iterator[None]:
    """One chunk of a slow sensor spans months, so it cannot wait until all of it is too old."""
    # A damaged chunk goes once all of it is too old.
    with suppress(DamagedError), database.write() as connection:
        for chunk in connection.execute(sa.select(chunks).where(overdue).limit(_CHUNKS_PER_STEP)).all():
            stream = load_stream(connection, chunk.stream_id)
            rows = unpack(stream, chunk.rows, chunk.body)
            rest = merged_chunk(stream, rows.where(rows.times >= cutoff), Stage(chunk.stage), estimated=False)
            connection.execute(chunks.update().where(chunks.c.id == chunk.id), rest)
    yield


def _delete(database: Database, key: sa.Column[int], old: _Condition, step: int) -> Iterator[None]:
    while True:
        with database.read() as connection:
            doomed = connection.scalars(sa.select(key).where(old).limit(step)).all()
        if not doomed:
            return
        with database.write() as connection:
            connection.execute(key.table.delete().where(old, key.in_(doomed)))
        yield

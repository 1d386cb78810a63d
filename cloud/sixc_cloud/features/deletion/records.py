"""Deleting chosen readings, in short transactions between those of the ingest.

A deletion is recorded first, and each step can be repeated, so a restart only delays it. Meanwhile the
device's chunks are not compacted, which keeps its rollups still. The tallies stay as they are: a parcel that
is delivered again is recognised, and brings nothing back.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from sixc_cloud.machines.records import machines
from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.readings.chunks import (
    ROLLED_UP,
    Rows,
    Stage,
    chunks,
    in_order,
    merged_chunk,
    overlapping,
    scan,
    unpack,
)
from sixc_cloud.readings.compaction import deletions
from sixc_cloud.readings.retention import pruned_before
from sixc_cloud.readings.rollups import add_from_finer, channels, roll_up, rollups
from sixc_cloud.readings.series import History
from sixc_cloud.readings.spans import LASTING_FROM_S, SPANS_S
from sixc_cloud.readings.stream_repair import find_latest, repair_stream
from sixc_cloud.readings.streams import Stream, latest_readings, load_streams
from sixc_core.data.durations import SECOND
from sixc_core.errors import DamagedError

log = logging.getLogger(__name__)

# The ingest waits for each step, and on a full disk each must fit the write-ahead log as it is.
_CELLS_PER_STEP = 40_000
_CHUNKS_PER_STEP = 100
_ROLLUPS_PER_STEP = 5000


@dataclass(frozen=True)
class Deletion:
    """Both ends count."""

    device_id: int
    channels: tuple[str, ...]
    first_time: int
    last_time: int

    def lines(self, stream: Stream) -> list[int]:
        chosen = set(self.channels)
        return [line for line, name in enumerate(stream.layout.names) if name in chosen]

    def covers(self, first: int, last: int) -> bool:
        return self.first_time <= first and last <= self.last_time


class _FinishedError(Exception):
    """By another process, which took over the cloud's background work."""


def count_readings(connection: sa.Connection, of_device: Sequence[Stream], deletion: Deletion) -> int:
    """As charts count them, so with those of which retention has left only rollups."""
    within = deletion.first_time, deletion.last_time
    listed = latest_readings(of_device).keys() & deletion.channels
    with suppress(DamagedError):
        series = (History(connection, of_device, name).series(*within, 1) for name in listed)
        if count := sum(int(each.count.sum()) for each in series):
            return count
    # Charts leave out infinite values, and cannot read past a damaged chunk.
    count = 0
    for stream in of_device:
        if lines := deletion.lines(stream):
            for chunk in connection.execute(sa.select(chunks).where(overlapping([stream.id], *within))):
                try:
                    times, values = unpack(stream, chunk.rows, chunk.body, lines)
                    count += int((~np.isnan(values[:, (times >= within[0]) & (times <= within[1])])).sum())
                except DamagedError:
                    count += chunk.rows * len(lines) * deletion.covers(chunk.first_time, chunk.last_time)
    return count


def pending_deletions(connection: sa.Connection) -> dict[Deletion, int]:
    """Each with its id, oldest first."""
    rows = connection.execute(sa.select(deletions).order_by(deletions.c.id))
    return {Deletion(device_id, tuple(names), *within): key for key, device_id, names, *within in rows}


def record_deletion(connection: sa.Connection, deletion: Deletion) -> bool:
    """In a transaction without scopes, so that no compaction is under way. False if it is no news."""
    if deletion in pending_deletions(connection):
        return False
    connection.execute(deletions.insert().values(vars(deletion)))
    return True


def close_deletion(connection: sa.Connection, deletion: Deletion) -> None:
    connection.execute(deletions.delete().filter_by(id=pending_deletions(connection).get(deletion)))


def carry_out(database: Database, deletion: Deletion, now: int) -> Iterator[None]:
    """Yields after each transaction."""
    with suppress(_FinishedError):
        yield from _Steps(database, deletion, now).run()


class _Steps:
    def __init__(self, database: Database, deletion: Deletion, now: int) -> None:
        self._database, self._deletion, self._now = database, deletion, now
        self._within = deletion.first_time, deletion.last_time
        device_id = deletion.device_id
        self._own_channels = (channels.c.device_id == device_id) & channels.c.name.in_(deletion.channels)
        with database.read() as connection:
            self._key = connection.execute(sa.select(machines.c.key).filter_by(id=device_id)).scalar_one()
            self._streams = [each for each in load_streams(connection, [device_id]) if deletion.lines(each)]
            self._channel_ids = connection.scalars(sa.select(channels.c.id).where(self._own_channels)).all()

    def run(self) -> Iterator[None]:
        for stream in self._streams:
            yield from self._clear_chunks(stream)
        for span_s in SPANS_S:  # each is rebuilt from the one before
            yield from self._clear_rollups(span_s)
        for stream in self._streams:
            with self._database.read() as connection:
                found = find_latest(
                    connection, stream.id, self._deletion.lines(stream), *self._within, self._now
                )
            with self._write() as connection:
                repair_stream(connection, found)
            yield
        with self._write() as connection:
            unused = ~sa.exists().where(rollups.c.channel_id == channels.c.id)
            connection.execute(channels.delete().where(self._own_channels, unused))
        yield

    @contextmanager
    def _write(self) -> Iterator[sa.Connection]:
        with self._database.write(self._key) as connection:
            if self._deletion not in pending_deletions(connection):
                raise _FinishedError
            yield connection

    def _clear_chunks(self, stream: Stream) -> Iterator[None]:
        touched, width = overlapping([stream.id], *self._within), len(stream.layout.channels) + 2
        with self._database.read() as connection:
            sizes = list(connection.execute(sa.select(chunks.c.id, chunks.c.rows).where(touched)))
        while sizes:
            ids, cells = list[int](), 0
            while sizes and cells < _CELLS_PER_STEP and len(ids) < _CHUNKS_PER_STEP:
                chunk_id, rows = sizes.pop()
                ids.append(chunk_id)
                cells += rows * width
            with self._write() as connection:
                for chunk in connection.execute(sa.select(chunks).where(chunks.c.id.in_(ids))).all():
                    if chunk.stream_id == stream.id:  # retention may have freed the id for another's
                        self._clear_chunk(connection, stream, chunk)
            yield

    def _clear_chunk(self, connection: sa.Connection, stream: Stream, chunk: Row) -> None:
        lines, this = self._deletion.lines(stream), chunks.c.id == chunk.id
        if len(lines) == len(stream.layout.channels) and self._deletion.covers(
            chunk.first_time, chunk.last_time
        ):
            connection.execute(chunks.delete().where(this))
            return
        try:
            times, values = unpack(stream, chunk.rows, chunk.body)
        except DamagedError as error:
            log.error("a damaged chunk of stream %d can only be deleted whole: %s", stream.id, error)
            return
        inside, values = (times >= self._within[0]) & (times <= self._within[1]), values.copy()
        values[np.array(lines)[:, None], np.flatnonzero(inside)] = np.nan
        rest = Rows(times, values).where(~(inside & np.isnan(values[:-1]).all(axis=0)))
        if len(rest.times):
            changed = merged_chunk(stream, rest, Stage(chunk.stage), chunk.estimated)
            connection.execute(chunks.update().where(this), changed)
        else:
            connection.execute(chunks.delete().where(this))

    def _clear_rollups(self, span_s: int) -> Iterator[None]:
        first_s, last_s = (time // SECOND // span_s * span_s for time in self._within)
        ours = rollups.c.channel_id.in_(self._channel_ids) & (rollups.c.span_s == span_s)
        between = sa.select(*rollups.primary_key).where(
            ours, rollups.c.start_s.between(first_s + 1, last_s - 1)
        )
        some = rollups.delete().where(sa.tuple_(*rollups.primary_key).in_(between.limit(_ROLLUPS_PER_STEP)))
        more = True
        while more:
            with self._write() as connection:
                if not (more := connection.execute(some).rowcount == _ROLLUPS_PER_STEP):
                    connection.execute(rollups.delete().where(ours, rollups.c.start_s.in_([first_s, last_s])))
                    self._rebuild(connection, span_s, {first_s, last_s})
            yield

    def _rebuild(self, connection: sa.Connection, span_s: int, starts_s: Collection[int]) -> None:
        """A minimum cannot be subtracted, so the rollups at the ends are made anew from what is left."""
        for start_s in starts_s:
            start, end = start_s * SECOND, (start_s + span_s) * SECOND - 1
            is_whole = span_s > LASTING_FROM_S or start >= pruned_before(connection)
            finer_s = max((each for each in SPANS_S if each < span_s and is_whole), default=0)
            add_from_finer(connection, self._channel_ids, finer_s, span_s, start_s)
            for stream in self._streams:
                if finer_s < stream.finest_span_s <= span_s:
                    self._roll_up_again(connection, stream, span_s, start, end)

    def _roll_up_again(
        self, connection: sa.Connection, stream: Stream, span_s: int, start: int, end: int
    ) -> None:
        parts = scan(connection, stream, None, start, end, ROLLED_UP, skip_damaged=True)
        if left := [part for part in parts if len(part.times)]:
            rows = in_order(left)
            rows.values[np.setdiff1d(range(len(stream.layout.channels)), self._deletion.lines(stream))] = (
                np.nan
            )
            roll_up(connection, stream, rows, [span_s])

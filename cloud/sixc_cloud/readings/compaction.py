"""Merges fresh chunks into long ones, and adds them to the rollups in the same transaction.

Doing this behind the ingest, a minute of readings at a time, is what makes a reading cheap to take in.
Queries read the fresh chunks besides the rollups, so they never lag.
"""

import logging
from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Integer, Table

from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.db.tables import metadata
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
from sixc_cloud.readings.retention import pruned_before
from sixc_cloud.readings.rollups import roll_up
from sixc_cloud.readings.spans import finest_span_s
from sixc_cloud.readings.streams import Stream, load_stream, save_finest_span, streams
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.errors import DamagedError

# Those that are confirmed and not finished. Their devices' chunks are not compacted meanwhile.
deletions = Table(
    "deletions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("channels", JSON, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
)

log = logging.getLogger(__name__)

_FULL_ROWS = 8192
_FULL_CELLS = 131_072
_RIPE_AT_ROWS = 60
# The ingest waits for each step, and alerts with it.
_CELLS_PER_STEP = 250_000
_CHUNKS_PER_STEP = 500
_MOST_CELLS_TO_REFINE = 4 * _CELLS_PER_STEP

_IN_STAGE = (
    chunks.c.stage == sa.bindparam("stage"),
    chunks.c.stream_id == sa.bindparam("stream"),
    chunks.c.estimated == sa.bindparam("estimated"),
)
_SIZES = sa.select(chunks.c.id, chunks.c.rows).where(*_IN_STAGE)
_OLDEST = _SIZES.order_by(chunks.c.last_time).limit(_CHUNKS_PER_STEP + 1)
_SMALLEST = _SIZES.order_by(chunks.c.rows)
_CHOSEN = chunks.c.id.in_(sa.bindparam("ids", expanding=True))
_BODIES = sa.select(chunks.c.rows, chunks.c.body).where(_CHOSEN).order_by(chunks.c.id)
_DELETE = chunks.delete().where(_CHOSEN)
_NOT_BEING_DELETED = sa.select(streams.c.id).where(
    streams.c.id == sa.bindparam("stream"), streams.c.device_id.not_in(sa.select(deletions.c.device_id))
)


def compact(database: Database, *, everything: bool = False) -> Iterator[None]:
    """Yields after each transaction. Streams with few fresh rows are left, unless `everything` is asked."""
    query = (
        sa.select(chunks.c.stream_id, chunks.c.estimated)
        .where(chunks.c.stage == int(Stage.FRESH))
        .group_by(chunks.c.stream_id, chunks.c.estimated)
        .having(sa.func.sum(chunks.c.rows) >= (1 if everything else _RIPE_AT_ROWS))
    )
    with database.read() as connection:
        ripe = connection.execute(query).all()
    for stream_id, estimated in ripe:
        more = True
        while more:
            try:
                with database.write(f"stream {stream_id}") as connection:
                    is_free = connection.scalar(_NOT_BEING_DELETED, {"stream": stream_id})
                    more = bool(is_free) and _step(connection, load_stream(connection, stream_id), estimated)
            except DamagedError as error:
                log.error("stream %d is damaged on disk, and is left as it is: %s", stream_id, error)
                break
            yield


def _step(connection: sa.Connection, stream: Stream, estimated: bool) -> bool:
    """Say whether there are more fresh chunks."""
    width, ours = len(stream.layout.channels) + 2, {"stream": stream.id, "estimated": estimated}
    waiting = connection.execute(_OLDEST, ours | {"stage": int(Stage.FRESH)}).all()
    fresh, count = [], 0
    for chunk_id, rows in waiting[:_CHUNKS_PER_STEP]:
        if count * width < _CELLS_PER_STEP:
            fresh.append(chunk_id)
            count += rows
    if not fresh:
        return False
    merged = in_order(_take_out(connection, stream, fresh))
    roll_up(connection, stream, merged, stream.spans_s)

    # Like a binary counter: a chunk is rewritten only to double it, so a row is copied only a few times.
    older = []
    for chunk_id, rows in connection.execute(_SMALLEST, ours | {"stage": int(Stage.GROWING)}).all():
        if rows < 2 * count:
            older.append(chunk_id)
            count += rows
    if older:
        merged = in_order([*_take_out(connection, stream, older), merged])
    full = min(_FULL_ROWS, _FULL_CELLS // width)
    connection.execute(chunks.insert(), _cut(stream, merged, full, estimated))
    if count >= full:
        _refine(connection, stream, merged)
    return len(fresh) < len(waiting)


def _take_out(connection: sa.Connection, stream: Stream, ids: list[int]) -> list[Rows]:
    parts = [unpack(stream, rows, body) for rows, body in connection.execute(_BODIES, {"ids": ids})]
    connection.execute(_DELETE, {"ids": ids})
    return parts


def _cut(stream: Stream, rows: Rows, full: int, estimated: bool) -> list[dict[str, object]]:
    """Equal pieces, each between one and two times the size of a full chunk."""
    count = len(rows.times)
    pieces = max(1, count // full)
    stage = Stage.FULL if count >= full else Stage.GROWING
    cuts = [slice(count * n // pieces, count * (n + 1) // pieces) for n in range(pieces)]
    return [merged_chunk(stream, rows.where(cut), stage, estimated) for cut in cuts]


def _refine(connection: sa.Connection, stream: Stream, latest: Rows) -> None:
    """A young stream that reports faster than its layout declares gets finer rollups, from its start."""
    steps_ns = np.diff(latest.times).clip(0, stream.finest_span_s * SECOND)  # a pause has no rollups
    finest_s, had = finest_span_s(stream.layout, float(steps_ns.mean())), stream.spans_s
    if finest_s >= stream.finest_span_s or stream.first_time < pruned_before(connection):
        return
    everything = overlapping([stream.id], EARLIEST, LATEST, ROLLED_UP)
    count = connection.execute(sa.select(sa.func.sum(chunks.c.rows)).where(everything)).scalar_one()
    if count * (len(stream.layout.channels) + 2) <= _MOST_CELLS_TO_REFINE:
        stream.finest_span_s = finest_s
        rows = in_order(list(scan(connection, stream, None, EARLIEST, LATEST, ROLLED_UP)))
        roll_up(connection, stream, rows, stream.spans_s[: -len(had)])
        save_finest_span(connection, stream)

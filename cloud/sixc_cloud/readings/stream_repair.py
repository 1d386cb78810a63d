"""Bringing a stream's ends and latest readings in line with what a deletion has left of it."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from sixc_cloud.readings.chunks import Stage, chunks, overlapping, unpack
from sixc_cloud.readings.retention import pruned_before
from sixc_cloud.readings.rollups import channels, rollups
from sixc_cloud.readings.spans import LASTING_FROM_S
from sixc_cloud.readings.streams import DELETED, NEVER, Stream, load_stream, save_streams, streams
from sixc_core.data.batch import Batch
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import CLOCK_SLACK_NS, EARLIEST, LATEST
from sixc_core.errors import DamagedError


class Findings(NamedTuple):
    before: Stream
    after: Stream
    """With the latest readings that are left."""
    lines: NDArray[np.bool_]
    """Those that the deletion concerned."""
    valued: NDArray[np.bool_]
    """Those that were seen to have a value left, if only in the future."""


def find_latest(
    connection: sa.Connection, stream_id: int, lines: list[int], start: int, end: int, now: int
) -> Findings:
    """It may read far back, so it must not run in a transaction that the ingest waits for."""
    before = load_stream(connection, stream_id)
    times, chosen = before.latest_times, np.isin(range(len(before.layout.channels)), lines)
    # One that was dated in the future counts from its arrival, which may lie before the range.
    doubtful = chosen & (times <= end) & (times >= min(start, pruned_before(connection)))
    after = replace(before, latest_times=np.where(doubtful, NEVER, times))
    inside = (chunks.c.first_time >= start) & (chunks.c.last_time <= end)
    left = overlapping([stream_id], EARLIEST, LATEST) & (~inside | (chunks.c.stage == int(Stage.FRESH)))
    query = sa.select(chunks.c.id, chunks.c.last_time).where(left).order_by(chunks.c.last_time.desc())
    horizon, valued = now + CLOCK_SLACK_NS, np.zeros_like(chosen)
    for chunk_id, last in connection.execute(query).all():
        if last <= horizon and (after.latest_times[doubtful] > last).all():
            break
        chunk = connection.execute(sa.select(chunks.c.rows, chunks.c.body).filter_by(id=chunk_id)).one()
        with suppress(DamagedError):
            row_times, values = unpack(before, *chunk)
            valued |= ~np.isnan(values[:-1]).all(axis=1)
            candidates = np.where(doubtful[:, None] & (row_times <= horizon), values[:-1], np.nan)
            after.observe(Batch(before.layout, row_times, candidates))
    return Findings(before, after, chosen, valued)


def repair_stream(connection: sa.Connection, found: Findings) -> None:
    """One of which nothing is left goes, and no longer counts against its device's limits."""
    stream = load_stream(connection, found.before.id)
    if not (ends := _ends(connection, stream)):
        connection.execute(streams.delete().filter_by(id=stream.id))
        return
    stream.first_time, stream.last_time = ends
    nothing_newer = found.lines & (stream.latest_times == found.before.latest_times)
    summarised = sa.exists().where(rollups.c.channel_id == channels.c.id)
    charted = set(
        connection.scalars(sa.select(channels.c.name).filter_by(device_id=stream.device_id).where(summarised))
    )
    absent = np.where(found.valued | [name in charted for name in stream.layout.names], NEVER, DELETED)
    times = np.where(found.after.latest_times > NEVER, found.after.latest_times, absent)
    stream.latest_times = np.where(nothing_newer, times, stream.latest_times)
    values = np.where(times > NEVER, found.after.latest_values, np.nan)
    stream.latest_values = np.where(nothing_newer, values, stream.latest_values)
    save_streams(connection, [stream])


def _ends(connection: sa.Connection, stream: Stream) -> tuple[int, int] | None:
    """Where retention has left only rollups, the stream still reaches as far as they do."""
    query = sa.select(sa.func.min(chunks.c.first_time), sa.func.max(chunks.c.last_time))
    first, last = connection.execute(query.where(overlapping([stream.id], EARLIEST, LATEST))).one()
    span_s = max(stream.finest_span_s, LASTING_FROM_S)
    pruned_until = min(
        pruned_before(connection), stream.last_time if first is None else first - span_s * SECOND
    )
    earliest_s, latest_s = connection.execute(
        sa.select(sa.func.min(rollups.c.start_s), sa.func.max(rollups.c.start_s))
        .join_from(rollups, channels)
        .where(channels.c.device_id == stream.device_id, channels.c.name.in_(stream.layout.names))
        .where(rollups.c.span_s == span_s)
        .where(rollups.c.start_s.between(stream.first_time // SECOND - span_s + 1, pruned_until // SECOND))
    ).one()
    if earliest_s is not None and stream.first_time < pruned_before(connection):
        first = max(stream.first_time, earliest_s * SECOND)
        last = min(stream.last_time, (latest_s + span_s) * SECOND - 1) if last is None else last
    return None if first is None else (first, last)

"""Readings from a file. They have no row numbers, so they are recognised by channel, time and value."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from sixc_cloud.platform.clock.record import proven_time
from sixc_cloud.platform.web.wording import counted
from sixc_cloud.readings.chunks import Rows, chunks, fresh_chunk, overlapping, read_channels
from sixc_cloud.readings.retention import load_retention, pruned_before
from sixc_cloud.readings.streams import (
    MAX_CHANNELS_EVER,
    Stream,
    create_stream,
    has_room,
    load_streams,
    save_streams,
)
from sixc_core.data.batch import Batch, Layout, Times, Values
from sixc_core.data.encoding import Label, encode_rows
from sixc_core.data.instants import EARLIEST, LATEST, check_times, is_future, iso
from sixc_core.errors import DataError
from sixc_core.protocol.parcel import max_rows


@dataclass
class Imported:
    """Counts of readings."""

    added: int = 0
    known: int = 0
    """They were stored already."""
    beside: int = 0
    """Of those added: a reading with another value was stored at that time, and stays."""


def import_batch(connection: sa.Connection, device_id: int, batch: Batch, now: int) -> Imported:
    """Rows with equal times must come in one batch, or the later ones would pass for repeats."""
    streams = load_streams(connection, [device_id])
    start, end = int(batch.times.min()), int(batch.times.max())
    check_times(start, end)
    if is_future(end, now):
        raise DataError(
            f"row {int(batch.times.argmax()) + 1} is dated {iso(end)}, which is in the future: the cloud's "
            f"clock says {iso(now)}. Correct that time or its zone"
        )
    _check_retention(connection, streams, batch.layout, start, end, now)
    values, counts = batch.values.copy(), Imported()
    for name, line in zip(batch.layout.names, values, strict=True):
        sources = [stream for stream in streams if name in stream.layout.names]
        _strike_known(batch.times, line, read_channels(connection, sources, [name], start, end), counts)
    new = Batch(batch.layout, batch.times, values)[np.flatnonzero(~np.isnan(values).all(axis=0))]
    if len(new):
        stream = next((each for each in streams if each.layout == batch.layout), None)
        if not stream and not has_room([each.layout for each in streams], batch.layout):
            raise DataError(
                f"a device may have {MAX_CHANNELS_EVER} channels in all: import under another name"
            )
        _store(connection, stream or create_stream(connection, device_id, batch.layout), new, now)
    return counts


def _strike_known(times: Times, values: Values, stored: Rows, counts: Imported) -> None:
    """Turn into gaps those values that are stored, each as often as it is."""
    times_held, (values_held,) = stored.where(~np.isnan(stored.values[0]))
    candidates = np.flatnonzero(np.isin(times, times_held) & ~np.isnan(values))
    held = Counter(zip(times_held.tolist(), values_held.tolist(), strict=True))
    readings = zip(times[candidates].tolist(), values[candidates].tolist(), strict=True)
    for row, reading in zip(candidates.tolist(), readings, strict=True):
        if held[reading]:
            held[reading] -= 1
            values[row] = np.nan
            counts.known += 1
        else:
            counts.beside += 1
    counts.added += int((~np.isnan(values)).sum())


def _store(connection: sa.Connection, stream: Stream, batch: Batch, now: int) -> None:
    step, records = max_rows(batch.layout), []
    for first in range(0, len(batch), step):
        part = batch[first : first + step]
        body = encode_rows(part.times, part.values)
        records.append(fresh_chunk(stream, part.times, Label(first, 0), body, estimated=False))
    connection.execute(chunks.insert(), records)
    stream.observe(batch, now, backlog=True)
    save_streams(connection, [stream])


def _check_retention(
    connection: sa.Connection, streams: list[Stream], layout: Layout, start: int, end: int, now: int
) -> None:
    limits, pruned = load_retention(connection), pruned_before(connection)
    if start < limits.raw_cutoff(proven_time(connection, now)):
        kept = counted(limits.raw_days or 0, "day")
        raise DataError(
            f"the readings start at {iso(start)}, and raw readings are kept for only {kept}: "
            "raise the limit with `sixc retention`, or leave out the older rows"
        )
    shared = [stream for stream in streams if set(stream.layout.names) & set(layout.names)]
    if any(_was_pruned(connection, stream, start, min(end, pruned)) for stream in shared):
        raise DataError(
            f"this device's raw readings from before {iso(pruned)} have been deleted, so they cannot be told "
            "from new ones: import under another device's name, or leave out the older rows"
        )


def _was_pruned(connection: sa.Connection, stream: Stream, start: int, end: int) -> bool:
    """Pruning leaves a stream's `first_time` before its oldest chunk."""
    if start > end:
        return False
    oldest = connection.scalar(
        sa.select(sa.func.min(chunks.c.first_time)).where(overlapping([stream.id], EARLIEST, LATEST))
    )
    gone_until = stream.last_time if oldest is None else oldest - 1
    return max(start, stream.first_time) <= min(end, gone_until)

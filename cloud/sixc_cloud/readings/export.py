"""A device's readings as one table, a window at a time, so that memory stays flat."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.times import iso_times
from sixc_cloud.readings.chunks import Rows, chunks, overlapping, read_channels
from sixc_cloud.readings.streams import Stream, streams
from sixc_core.data.batch import Channel, Values
from sixc_core.data.names import headings


def read_table(
    database: Database,
    of_device: Sequence[Stream],
    names: Sequence[str],
    start: int,
    end: int,
    window_cells: int = 200_000,
) -> Iterator[Rows]:
    """Readings with the same time share a row. Several of one channel at one time each get their own."""
    groups: dict[tuple[Stream, ...], list[str]] = defaultdict(list)
    for name in names:
        groups[tuple(stream for stream in of_device if name in stream.layout.names)].append(name)
    ids = {stream.id for group in groups for stream in group}
    order = [name for group in groups.values() for name in group]
    for first, last in _windows(database, ids, window_cells // (len(names) + 1), start, end):
        with database.read() as connection:
            # A stream that has been deleted meanwhile may have left its id to another.
            filled = sa.select(chunks.c.stream_id).where(overlapping(ids, first, last))
            query = sa.select(streams.c.id, streams.c.device_id, streams.c.layout_id)
            found = set(map(tuple, connection.execute(query.where(streams.c.id.in_(filled)))))
            there = {each.id for each in of_device if (each.id, each.device_id, each.layout.id) in found}
            parts = [
                read_channels(connection, [each for each in sources if each.id in there], group, first, last)
                for sources, group in groups.items()
            ]
        rows = _side_by_side(parts)
        yield Rows(rows.times, rows.values[[order.index(name) for name in names]])


def as_csv(channels: Sequence[Channel], table: Iterable[Rows]) -> Iterator[str]:
    heading = io.StringIO()
    csv.writer(heading, lineterminator="\n").writerow(headings(_inert(each.name) for each in channels))
    yield heading.getvalue()
    for times, values in table:
        columns = [_cells(line, channel) for line, channel in zip(values, channels, strict=True)]
        yield "".join([",".join(row) + "\n" for row in zip(iso_times(times), *columns, strict=True)])


def _windows(
    database: Database, stream_ids: set[int], most_rows: int, start: int, end: int
) -> Iterator[tuple[int, int]]:
    query = sa.select(chunks.c.first_time, chunks.c.rows).where(overlapping(stream_ids, start, end))
    with database.read() as connection:
        sizes = connection.execute(query.order_by(chunks.c.first_time)).all()
    count = 0
    for first_time, rows in sizes:
        if count >= most_rows and first_time > start:
            yield start, first_time - 1
            start, count = first_time, 0
        count += rows
    yield start, end


def _side_by_side(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    moments = np.unique(np.concatenate([part.times for part in parts]))
    places = [np.searchsorted(moments, part.times) for part in parts]
    heights = np.max([np.bincount(place, minlength=len(moments)) for place in places], axis=0)
    first_rows, columns = np.cumsum(heights) - heights, []
    for part, place in zip(parts, places, strict=True):
        repeat = np.arange(len(place)) - np.searchsorted(place, place)
        columns.append(np.full((len(part.values), heights.sum()), np.nan))
        columns[-1][:, first_rows[place] + repeat] = part.values
    return Rows(np.repeat(moments, heights), np.concatenate(columns))


def _cells(values: Values, channel: Channel) -> list[str]:
    """`repr` is the shortest text that reads back as the same bits."""
    if np.isnan(values).all():
        return [""] * len(values)
    cells = [repr(value) if value == value else "" for value in values.tolist()]
    return [cell.removesuffix(".0") for cell in cells] if channel.kind in ("state", "output") else cells


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

"""Readings at rest: a stream's rows in compressed chunks.

After its channels, a chunk has one more line: each row's number in its run. It keeps rows with equal
times in their order however they arrived. Numbers without a gap are not stored: a label gives the first.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table

from sixc_cloud.platform.db.tables import RowId, metadata
from sixc_cloud.readings.streams import Stream
from sixc_core.data.batch import Times, Values
from sixc_core.data.encoding import Label, attach_label, decode_rows, detach_label, encode_rows
from sixc_core.errors import DamagedError

chunks = Table(
    "chunks",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("stream_id", ForeignKey("streams.id"), nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("estimated", Boolean, nullable=False),
    Column("stage", Integer, nullable=False),  # a Stage
    Column("body", LargeBinary, nullable=False),
    Index("chunks_by_time", "stage", "stream_id", "last_time", "first_time", "rows", "estimated"),
)


class Stage(IntEnum):
    FRESH = 0
    """As it arrived, and not yet in the rollups."""
    GROWING = 1
    """In the rollups, and still to be merged with others."""
    FULL = 2


ROLLED_UP = (Stage.GROWING, Stage.FULL)


class Rows(NamedTuple):
    times: Times
    values: Values

    def where(self, chosen: slice | np.ndarray) -> "Rows":
        return Rows(self.times[chosen], self.values[:, chosen])


def fresh_chunk(
    stream: Stream, times: Times, label: Label, body: bytes, estimated: bool
) -> dict[str, object]:
    """For rows that are encoded already, such as a parcel's."""
    return _record(stream, times, attach_label(label, body), Stage.FRESH, estimated)


def merged_chunk(stream: Stream, rows: Rows, stage: Stage, estimated: bool) -> dict[str, object]:
    """`rows` has all of the stream's lines and the row numbers."""
    numbers = rows.values[-1]
    if (np.diff(numbers) == 1).all():
        body = attach_label(Label(int(numbers[0]), 0), encode_rows(rows.times, rows.values[:-1], dense=True))
    else:
        body = encode_rows(*rows, dense=True)
    return _record(stream, rows.times, body, stage, estimated)


def _record(stream: Stream, times: Times, body: bytes, stage: Stage, estimated: bool) -> dict[str, object]:
    return {
        "stream_id": stream.id,
        "first_time": int(times.min()),
        "last_time": int(times.max()),
        "rows": len(times),
        "estimated": estimated,
        "stage": int(stage),
        "body": body,
    }


def unpack(stream: Stream, count: int, body: bytes, lines: Sequence[int] | None = None) -> Rows:
    """All lines, or these. The row numbers can only be asked for last."""
    width, (label, encoded) = len(stream.layout.channels), detach_label(body)
    if label is None:
        return Rows(*decode_rows(encoded, count, width + 1, lines))
    stored = None if lines is None else [line for line in lines if line != width]
    times, values = decode_rows(encoded, count, width, stored)
    if lines is None or width in lines:
        numbers = np.arange(label.first_row, label.first_row + count, dtype=np.float64)
        values = np.concatenate([values, numbers[None]])
    return Rows(times + np.int64(label.offset_ns) if label.offset_ns else times, values)


def overlapping(
    stream_ids: Iterable[int], start: int, end: int, stages: Iterable[Stage] = Stage
) -> sa.ColumnElement[bool]:
    """Both ends count. Naming the stages lets the index serve every query."""
    return sa.and_(
        chunks.c.stage.in_([int(stage) for stage in stages]),
        chunks.c.stream_id.in_(list(stream_ids)),
        chunks.c.last_time >= start,
        chunks.c.first_time <= end,
    )


def scan(
    connection: sa.Connection,
    stream: Stream,
    lines: Sequence[int] | None,
    start: int,
    end: int,
    stages: Iterable[Stage] = Stage,
    *,
    skip_damaged: bool = False,
) -> Iterator[Rows]:
    """The rows from `start` to `end`, a chunk at a time and in no order."""
    columns = (chunks.c.rows, chunks.c.body, chunks.c.first_time, chunks.c.last_time)
    query = sa.select(*columns).where(overlapping([stream.id], start, end, stages))
    for count, body, first, last in connection.execute(query):
        try:
            rows = unpack(stream, count, body, lines)
        except DamagedError:
            if skip_damaged:
                continue
            raise
        yield (
            rows
            if start <= first and last <= end
            else rows.where((rows.times >= start) & (rows.times <= end))
        )


def read_channels(
    connection: sa.Connection, sources: Iterable[Stream], names: Sequence[str], start: int, end: int
) -> Rows:
    """These channels from streams that each have them all, in order."""
    parts: list[Rows] = []
    for stream in sources:
        lines = [*map(stream.layout.names.index, names), len(stream.layout.channels)]
        parts += scan(connection, stream, lines, start, end)
    rows = in_order(parts) if parts else Rows(np.empty(0, np.int64), np.empty((len(names) + 1, 0)))
    return Rows(rows.times, rows.values[:-1])


def in_order(parts: Sequence[Rows]) -> Rows:
    """By time, then by the row numbers in the last line."""
    rows = joined(parts)
    if (rows.times[1:] > rows.times[:-1]).all():
        return rows
    return rows.where(np.lexsort((rows.values[-1], rows.times)))


def joined(parts: Sequence[Rows]) -> Rows:
    return Rows(
        np.concatenate([part.times for part in parts]),
        np.concatenate([part.values for part in parts], axis=1),
    )

"""Count, minimum, sum and maximum per channel and span of time, in a table that any SQL tool can read."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, Table, Text, UniqueConstraint

from sixc_cloud.platform.db.database import add_row, upsert_for
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.readings.chunks import Rows
from sixc_cloud.readings.streams import Stream
from sixc_core.data.batch import Values
from sixc_core.data.durations import SECOND

channels = Table(
    "channels",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("name", Text, nullable=False),
    UniqueConstraint("device_id", "name", name="one_channel_per_name"),
)

rollups = Table(
    "rollups",
    metadata,
    Column("channel_id", ForeignKey("channels.id"), primary_key=True),
    Column("span_s", Integer, primary_key=True),
    Column("start_s", BigInteger, primary_key=True),
    Column("excess", Double, nullable=False, server_default="0"),  # what `sum` lacks of huge values
    Column("count", BigInteger, nullable=False),
    Column("min", Double, nullable=False),
    Column("sum", Double),
    Column("max", Double, nullable=False),
    sqlite_with_rowid=False,
)

# No sum of these overflows, which PostgreSQL would refuse. What a value has beyond it goes into `excess`.
_HUGE = 1e290
# A power of two changes no digit, and this one keeps any sum finite.
_SCALE = 2.0**-64
_FIELDS = ("channel_id", "start_s", "count", "min", "sum", "max", "excess")
STATISTICS = tuple(rollups.c[name] for name in _FIELDS[2:])
_TOTALS = tuple(getattr(sa.func, c.name if c.name in ("min", "max") else "sum")(c) for c in STATISTICS)
_CHANNEL_IDS = sa.select(channels.c.name, channels.c.id).where(channels.c.device_id == sa.bindparam("device"))


class Summary(NamedTuple):
    """Statistics of one channel's finite values, by bucket."""

    bucket: NDArray[np.int64]
    count: Values  # type: ignore[assignment]
    min: Values
    scaled_sum: Values
    max: Values

    @property
    def mean(self) -> Values:
        bounded = np.clip(self.scaled_sum / self.count, self.min * _SCALE, self.max * _SCALE)
        return np.clip(bounded / _SCALE, self.min, self.max)

    @classmethod
    def of_rollups(cls, buckets: NDArray[np.int64], statistics: Values) -> "Summary":
        """`statistics` has a line for each of `STATISTICS`."""
        count, low, total, high, excess = statistics
        return cls(buckets, count, low, np.nan_to_num(total) * _SCALE + excess, high)

    @classmethod
    def of(cls, buckets: NDArray[np.int64], values: Values) -> "Summary":
        finite = np.isfinite(values)
        if not finite.all():
            buckets, values = buckets[finite], values[finite]
        return cls(buckets, np.ones(len(values)), values, values * _SCALE, values).condensed()

    @classmethod
    def combined(cls, parts: Sequence["Summary"]) -> "Summary":
        nothing = cls.of(np.empty(0, np.int64), np.empty(0))
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True))).condensed()

    def condensed(self) -> "Summary":
        """In order, with one entry per bucket."""
        if not len(self.bucket):
            return self
        if (self.bucket[1:] < self.bucket[:-1]).any():
            order = np.argsort(self.bucket, kind="stable")
            return Summary._make(column[order] for column in self).condensed()
        starts = _firsts(self.bucket)
        total = np.add.reduceat(self.scaled_sum, starts)
        low, high = np.minimum.reduceat(self.min, starts), np.maximum.reduceat(self.max, starts)
        return Summary(self.bucket[starts], np.add.reduceat(self.count, starts), low, total, high)


def roll_up(connection: sa.Connection, stream: Stream, rows: Rows, spans_s: Sequence[int]) -> None:
    """Add rows, which are in order of time, to the rollups of these spans."""
    ids, values = _channel_ids(connection, stream), rows.values[:-1]
    finite = np.isfinite(values)
    lows = highs = values if finite.all() else np.where(finite, values, np.nan)
    starts_s, counts, sums = rows.times // SECOND, finite, np.where(finite, values.clip(-_HUGE, _HUGE), 0)
    excess = (np.where(finite, values, 0) - sums) * _SCALE
    records = []
    for span_s in spans_s:  # each from the one before
        starts_s = starts_s // span_s * span_s
        cuts = _firsts(starts_s)
        starts_s, counts = starts_s[cuts], np.add.reduceat(counts, cuts, axis=1, dtype=np.int64)
        lows, highs = np.fmin.reduceat(lows, cuts, axis=1), np.fmax.reduceat(highs, cuts, axis=1)
        sums, excess = np.add.reduceat(sums, cuts, axis=1), np.add.reduceat(excess, cuts, axis=1)
        lines, places = filled = np.nonzero(counts)
        columns = (
            ids[lines],
            starts_s[places],
            *(each[filled] for each in (counts, lows, sums, highs, excess)),
        )
        records += [
            dict(zip(_FIELDS, row, strict=True), span_s=span_s)
            for row in zip(*(column.tolist() for column in columns), strict=True)
        ]
    if records:
        connection.execute(_accumulate(connection.dialect.name), records)


def read_rollups(
    connection: sa.Connection,
    device_id: int,
    name: str,
    span_s: int,
    within_s: range,
    origin_s: int,
    width_s: int,
) -> Summary:
    """The rollups that start `within_s`, in buckets of `width_s` counted from `origin_s`."""
    bucket = ((rollups.c.start_s - origin_s) // width_s).label("bucket")
    query = (
        sa.select(bucket, *_TOTALS)
        .join(channels)
        .where(channels.c.device_id == device_id, channels.c.name == name, rollups.c.span_s == span_s)
        .where(rollups.c.start_s >= within_s.start, rollups.c.start_s < within_s.stop)
        .group_by(bucket)
    )
    table = np.array([tuple(row) for row in connection.execute(query)], np.float64).reshape(-1, 6).T
    return Summary.of_rollups(table[0].astype(np.int64), table[1:])


def add_from_finer(
    connection: sa.Connection, channel_ids: Sequence[int], finer_s: int, span_s: int, start_s: int
) -> None:
    """Make one rollup for each of these channels out of its finer ones."""
    totals = (
        sa.select(rollups.c.channel_id, sa.literal(start_s), *_TOTALS, sa.literal(span_s))
        .where(rollups.c.channel_id.in_(channel_ids), rollups.c.span_s == finer_s)
        .where(rollups.c.start_s.between(start_s, start_s + span_s - 1))
        .group_by(rollups.c.channel_id)
    )
    connection.execute(rollups.insert().from_select([*_FIELDS, "span_s"], totals))


def _firsts(buckets: NDArray[np.int64]) -> NDArray[np.intp]:
    """Where each run of equal buckets starts."""
    return np.flatnonzero(np.concatenate([[True], buckets[1:] != buckets[:-1]]))


@cache
def _accumulate(dialect: str) -> sa.Insert:
    insert = upsert_for(dialect, rollups)
    old, new = rollups.c, insert.excluded
    return insert.on_conflict_do_update(
        index_elements=list(rollups.primary_key),
        set_={
            "count": old["count"] + new["count"],
            "sum": old.sum + new.sum,
            "excess": old.excess + new.excess,
            "min": sa.case((new.min < old.min, new.min), else_=old.min),
            "max": sa.case((new.max > old.max, new.max), else_=old.max),
        },
    )


def _channel_ids(connection: sa.Connection, stream: Stream) -> NDArray[np.int64]:
    ids: dict[str, int] = dict(connection.execute(_CHANNEL_IDS, {"device": stream.device_id}).all())
    for name in set(stream.layout.names) - set(ids):
        ids[name] = add_row(connection, channels, device_id=stream.device_id, name=name)
    return np.array([ids[name] for name in stream.layout.names])

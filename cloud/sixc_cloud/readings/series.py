"""One channel over a range of time, in no more points than a chart can show and with no spike lost."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from sixc_cloud.readings.chunks import (
    ROLLED_UP,
    Rows,
    Stage,
    chunks,
    joined,
    overlapping,
    read_channels,
    scan,
)
from sixc_cloud.readings.retention import pruned_before
from sixc_cloud.readings.rollups import Summary, read_rollups
from sixc_cloud.readings.spans import LASTING_FROM_S, SPANS_S, row_cost
from sixc_cloud.readings.streams import Stream, latest_readings
from sixc_core.data.batch import Times, Values
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST, LATEST

# A range that holds more is served from rollups, even if that gives fewer points than were asked for.
_MAX_UNPACKED_ROWS = 400_000
_ROWS_PER_SUMMARY = 8192
_MAX_RECENT_CHUNKS = 256


@dataclass
class Series:
    """Only buckets that hold a reading are listed."""

    time: Times
    min: Values
    mean: Values
    max: Values
    count: Values
    width_ns: int
    """Of a bucket, which starts at its time; 0 if the points are single readings."""
    last: Values | None = None
    """For buckets of a channel that reports on change: the value that holds after each."""


class History:
    """What is stored of one channel of one device. Both ends of a range count."""

    def __init__(self, connection: sa.Connection, of_device: Iterable[Stream], name: str) -> None:
        self.connection = connection
        self.sources = [stream for stream in of_device if name in stream.layout.names]
        self.channel = latest_readings(self.sources)[name].channel
        self.first_time = min(stream.first_time for stream in self.sources)
        self.last_time = max(stream.last_time for stream in self.sources)

    def series(self, start: int, end: int, points: int) -> Series:
        start, end = max(start, self.first_time), min(end, self.last_time)
        if start <= end:
            buckets = _Buckets(self, start, end, points)
            summary = buckets.summary()
            if summary.count.sum() > points or not buckets.can_unpack():
                return buckets.series(summary)
        times, (values,) = self.readings(start, end)
        return Series(times, values, values, values, np.ones(len(times)), 0)

    def readings(self, start: int, end: int) -> Rows:
        rows = read_channels(self.connection, self.sources, [self.channel.name], start, end)
        return rows.where(np.isfinite(rows.values[0]))

    def until(self, end: int, count: int) -> Rows:
        """The last `count` readings up to `end`, or fewer if values are missing among them."""
        query = sa.select(chunks.c.first_time, chunks.c.last_time, chunks.c.rows)
        newest = query.order_by(chunks.c.last_time.desc()).limit(min(count + 2, _MAX_RECENT_CHUNKS))
        candidates = [
            chunk
            for stream in self.sources
            for stage in Stage  # apart, so that the index gives the order
            for chunk in self.connection.execute(
                newest.where(overlapping([stream.id], EARLIEST, end, [stage]))
            )
        ]
        start, found = end, 0
        for first, last, rows in sorted(candidates, key=lambda chunk: -chunk.last_time):
            if found >= count:
                break
            start, found = min(start, first), found + (rows if last <= end else 1)
        return self.readings(start, end).where(slice(-count, None))

    def held_at(self, time: int) -> float | None:
        """The reading before this time, while it is valid."""
        times, (values,) = self.until(time - 1, 1)
        valid = len(times) and time - int(times[0]) <= (self.channel.stale_after_ns or LATEST)
        return float(values[0]) if valid else None

    def gaps(self, series: Series) -> list[tuple[int, int]]:
        """Where two neighbouring points lie further apart than a reading stays valid."""
        if not (limit := self.channel.stale_after_ns):
            return []
        starts, ends = series.time[:-1] + series.width_ns, series.time[1:]
        silent = ends - starts > limit
        return list(zip(starts[silent].tolist(), ends[silent].tolist(), strict=True))

    def estimated(self, start: int, end: int) -> list[tuple[int, int]]:
        """The stretches whose times are guessed, since the device did not know the time."""
        query = sa.select(chunks.c.first_time, chunks.c.last_time).where(
            self.chunks(start, end), chunks.c.estimated
        )
        spans: list[tuple[int, int]] = []
        for first, last in sorted(self.connection.execute(query)):
            if spans and first - spans[-1][1] <= (self.channel.stale_after_ns or 0):
                spans[-1] = spans[-1][0], max(last, spans[-1][1])
            else:
                spans.append((first, last))
        return spans

    def chunks(self, start: int, end: int) -> sa.ColumnElement[bool]:
        return overlapping([stream.id for stream in self.sources], start, end)


class _Buckets:
    """Each stream's share comes from the rollups where it keeps the span, and from its chunks where not."""

    def __init__(self, history: History, start: int, end: int, points: int) -> None:
        self._history, self._connection, self._name = history, history.connection, history.channel.name
        self._start, self._end = start, end
        self._costs: dict[Stream, float] = {}
        self._pruned_before = pruned_before(self._connection)
        self._finest_s = {
            stream: max(stream.finest_span_s, LASTING_FROM_S if start < self._pruned_before else 0)
            for stream in history.sources
            if stream.first_time <= end and start <= stream.last_time
        }
        wanted_s = max((span for span in SPANS_S if span * SECOND * points <= end - start), default=0)
        span_s = next(
            span for span in (0, *SPANS_S) if span >= wanted_s and self.can_unpack(self._lacking(span))
        )
        finest_s = min(self._finest_s.values(), default=0)
        self._spans_s = [span for span in SPANS_S if finest_s <= span <= span_s]
        unit = span_s * SECOND or 1
        self._origin = start - start % unit
        self._width_ns = -(-(end + 1 - self._origin) // (points * unit)) * unit

    def can_unpack(self, streams: Iterable[Stream] | None = None) -> bool:
        return sum(map(self._cost, self._finest_s if streams is None else streams)) <= _MAX_UNPACKED_ROWS

    def summary(self) -> Summary:
        fresh = self._from_chunks(self._finest_s, self._start, self._end + 1, [Stage.FRESH])
        before, after = self._grain_ns(self._start), self._grain_ns(self._end)
        start, stop = self._start // before * before, (self._end // after + 1) * after
        return Summary.combined([*fresh, *self._rolled_up(start, stop, self._spans_s)])

    def series(self, summary: Summary) -> Series:
        times = np.maximum(self._origin + summary.bucket * self._width_ns, self._start)
        series = Series(times, summary.min, summary.mean, summary.max, summary.count, self._width_ns)
        if not self._history.channel.period_ns and self.can_unpack():
            every = self._history.readings(self._start, self._end)
            ends = np.searchsorted((every.times - self._origin) // self._width_ns, summary.bucket, "right")
            series.last = every.values[0, ends - 1]
        return series

    def _lacking(self, span_s: int) -> list[Stream]:
        return [stream for stream, finest_s in self._finest_s.items() if finest_s > span_s]

    def _cost(self, stream: Stream) -> float:
        """Of unpacking its part of the range, in rows, counted no further than the limit."""
        if stream not in self._costs:
            total = np.inf if self._was_pruned(stream, self._start) else 0.0
            query = sa.select(chunks.c.rows).where(overlapping([stream.id], self._start, self._end))
            with self._connection.scalars(query) as sizes:
                for rows in sizes:
                    if (total := total + rows * row_cost(stream.layout)) > _MAX_UNPACKED_ROWS:
                        break
            self._costs[stream] = total
        return self._costs[stream]

    def _was_pruned(self, stream: Stream, time: int) -> bool:
        """Whether retention has left only rollups of this time. It spares chunks with estimated times."""
        time = max(time, stream.first_time)
        if time >= self._pruned_before:
            return False
        kept = overlapping([stream.id], EARLIEST, time) & (~chunks.c.estimated | (chunks.c.last_time >= time))
        return not self._connection.scalar(sa.select(sa.exists().where(kept)))

    def _grain_ns(self, time: int) -> int:
        """Without readings a rollup cannot be cut, so the one at an end of the range counts whole."""
        pruned = [
            span_s
            for stream, span_s in self._finest_s.items()
            if span_s in self._spans_s and self._was_pruned(stream, time)
        ]
        return max(pruned, default=0) * SECOND or 1

    def _rolled_up(self, start: int, stop: int, spans_s: Sequence[int]) -> Iterator[Summary]:
        """The widest rollups that lie wholly in the range, then finer ones for its ragged ends."""
        if start >= stop:
            return
        if not spans_s:
            yield from self._from_chunks(self._finest_s, start, stop, ROLLED_UP)
            return
        *finer, span_s = spans_s
        span = span_s * SECOND
        first, last = -(-start // span) * span, stop // span * span
        if first >= last:
            yield from self._rolled_up(start, stop, finer)
            return
        within_s = range(first // SECOND, last // SECOND)
        grid_s = self._origin // SECOND, self._width_ns // SECOND
        device_id = self._history.sources[0].device_id
        yield read_rollups(self._connection, device_id, self._name, span_s, within_s, *grid_s)
        yield from self._from_chunks(self._lacking(span_s), first, last, ROLLED_UP)
        yield from self._rolled_up(start, first, finer)
        yield from self._rolled_up(last, stop, finer)

    def _from_chunks(
        self, streams: Iterable[Stream], start: int, stop: int, stages: Iterable[Stage]
    ) -> Iterator[Summary]:
        for stream in streams:
            line = stream.layout.names.index(self._name)
            parts = scan(self._connection, stream, [line], start, stop - 1, stages)
            for times, (values,) in _gathered(parts):
                yield Summary.of((times - self._origin) // self._width_ns, values)


def _gathered(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Long enough to be worth a call of NumPy, and short enough to stay in the processor's cache."""
    several, count = [], 0
    for part in parts:
        several.append(part)
        if (count := count + len(part.times)) >= _ROWS_PER_SUMMARY:
            yield joined(several)
            several, count = [], 0
    if several:
        yield joined(several)

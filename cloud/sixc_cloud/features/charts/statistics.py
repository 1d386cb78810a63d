"""Statistics of a device's channels over a range, in a time that does not grow with the range.

Count, extremes and mean are exact. Spread, percentiles and histogram come from a sample once there are many
readings, and correlations from the means of equal stretches of time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import sqlalchemy as sa

from sixc_cloud.features.charts.scaling import scale_of
from sixc_cloud.platform.times import Instant
from sixc_cloud.readings.chunks import chunks, unpack
from sixc_cloud.readings.series import History, Series
from sixc_core.data.batch import Values
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST, is_future

_SAMPLED_ROWS = 150_000
_MOST_THINNING = 3
_POINTS = 2000
_CORRELATION_CELLS = 500
_FEWEST_PAIRS = 10
_COVERAGE_CELLS = 60
_BINS = 32
_ON_THEIR_WAY_NS = 120 * SECOND


@dataclass
class Distribution:
    std: float
    p5: float
    median: float
    p95: float
    sampled: bool
    histogram: list[int]
    """Equal bins from `low` to `high`."""
    low: float
    high: float


@dataclass
class ChannelStatistics:
    name: str
    unit: str
    count: int
    min: float
    mean: float
    max: float
    distribution: Distribution | None
    """None if retention has left only rollups."""
    completeness: float | None
    """The share of the readings that were due; None for a channel that reports on change."""
    coverage: list[float]
    """The same for equal stretches of the range."""


@dataclass
class Statistics:
    start: Instant
    end: Instant
    channels: list[ChannelStatistics]
    """Those that have a reading in the range."""
    correlations: list[list[float | None]]
    """Pearson's r between them; None where one is constant or they hardly overlap."""


def analyse(histories: Sequence[History], start: int, end: int, now: int) -> Statistics:
    """The range starts no earlier than the data. Silence at its end counts, unless it has no start."""
    sampled = [each for each in histories if each.channel.period_ns] or histories
    last = max((each.last_time for each in sampled), default=now)
    last = now if is_future(last, now) else last
    end = min(end, last if start == EARLIEST or now - last < _ON_THEIR_WAY_NS else now)
    start = max(start, min((each.first_time for each in sampled), default=now))
    found = [(each, series) for each in histories if len((series := each.series(start, end, _POINTS)).time)]
    with np.errstate(all="ignore"):
        channels = [_describe(history, series, start, end) for history, series in found]
        means = [_means(history, series, start, end) for history, series in found]
        return Statistics(start, end, channels, [[_correlation(a, b) for b in means] for a in means])


def _describe(history: History, series: Series, start: int, end: int) -> ChannelStatistics:
    channel, count = history.channel, int(series.count.sum())
    low, high = float(series.min.min()), float(series.max.max())
    scale = scale_of(series.mean)
    # A channel is not missed before it first reported.
    due = (end - max(start, history.first_time)) / channel.period_ns + 1 if channel.period_ns else None
    return ChannelStatistics(
        name=channel.name,
        unit=channel.unit,
        count=count,
        min=low,
        mean=float(np.clip(scale * np.average(series.mean / scale, weights=series.count), low, high)),
        max=high,
        distribution=_distribution(_sample(history, start, end), count),
        completeness=min(1.0, count / due) if due else None,
        coverage=_coverage(series, start, end, channel.period_ns) if channel.period_ns else [],
    )


def _sample(history: History, start: int, end: int) -> Values:
    """From many chunks, thinned, since each is one stretch of time.

    Seeded chance picks them, as an even stride could fall in step with a daily cycle.
    """
    sizes = history.connection.execute(
        sa.select(chunks.c.id, chunks.c.rows).where(history.chunks(start, end))
    ).all()
    share = _MOST_THINNING * _SAMPLED_ROWS / max(1, sum(rows for _, rows in sizes))
    shuffled = np.random.default_rng(0).permutation([chunk_id for chunk_id, _ in sizes])
    chosen = shuffled[: int(share * len(sizes)) + 1]
    query = sa.select(chunks.c.stream_id, chunks.c.rows, chunks.c.body)
    query = query.where(chunks.c.id.in_(chosen.tolist()) if share < 1 else history.chunks(start, end))
    streams, parts = {stream.id: stream for stream in history.sources}, [np.empty(0)]
    for stream_id, rows, body in history.connection.execute(query):
        stream = streams[stream_id]
        times, (values,) = unpack(stream, rows, body, [stream.layout.names.index(history.channel.name)])
        parts.append(values[(times >= start) & (times <= end) & np.isfinite(values)])
    values = np.concatenate(parts)
    return values[:: max(1, ceil(len(values) / _SAMPLED_ROWS))]


def _distribution(values: Values, count: int) -> Distribution | None:
    if not len(values):
        return None
    scale = scale_of(values)
    values = values / scale
    low, p5, median, p95, high = (scale * np.percentile(values, [0, 5, 50, 95, 100])).tolist()
    places = np.nan_to_num((values - values.min()) / np.ptp(values), nan=0.5)
    histogram = np.histogram(places, _BINS, (0, 1))[0].tolist()
    return Distribution(
        scale * float(values.std()), p5, median, p95, len(values) < count, histogram, low, high
    )


def _coverage(series: Series, start: int, end: int, period_ns: int) -> list[float]:
    """A cell spans several readings and buckets, or jitter alone would show as loss."""
    cells = int(np.clip((end - start) // max(10 * period_ns, 2 * series.width_ns), 1, _COVERAGE_CELLS))
    edges = np.linspace(0, end - start + period_ns, cells + 1)
    offsets, totals = series.time - start, np.cumsum(series.count)
    so_far = np.interp(
        edges,
        np.column_stack([offsets, offsets + series.width_ns]).ravel(),
        np.column_stack([totals - series.count, totals]).ravel(),
    )
    so_far[0] = 0
    shares: list[float] = np.clip(np.diff(so_far) / (np.diff(edges) / period_ns), 0, 1).round(3).tolist()
    return shares


def _means(history: History, series: Series, start: int, end: int) -> Values:
    """On a grid that all channels share. A channel that reports on change holds its value."""
    levels = series.mean if series.last is None else series.last
    levels = levels / scale_of(levels)  # which no correlation depends on
    cell_ns = (end - start) / _CORRELATION_CELLS + 1
    if not history.channel.period_ns:
        held = np.searchsorted(series.time - start, (np.arange(_CORRELATION_CELLS) + 0.5) * cell_ns) - 1
        return np.where(held >= 0, levels[held], np.nan)
    middles = series.time - start + series.width_ns / 2
    cells = np.minimum(middles // cell_ns, _CORRELATION_CELLS - 1).astype(int)
    totals = np.bincount(cells, levels * series.count, _CORRELATION_CELLS)
    return np.asarray(totals / np.bincount(cells, series.count, _CORRELATION_CELLS))


def _correlation(a: Values, b: Values) -> float | None:
    both = np.isfinite(a) & np.isfinite(b)
    a, b = a[both], b[both]
    # Averaging a constant leaves rounding noise, which must not pass for a signal.
    if len(a) < _FEWEST_PAIRS or any(np.ptp(each) <= 1e-12 * abs(each[0]) for each in (a, b)):
        return None
    r = float(np.corrcoef(a, b)[0, 1])
    return round(r, 3) if r == r else None

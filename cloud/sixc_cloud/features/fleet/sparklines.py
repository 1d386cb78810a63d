"""A channel's last hour as SVG path data: its mean, and a band in which no spike is lost."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from sixc_cloud.readings.chunks import ROLLED_UP, Stage, joined, scan
from sixc_cloud.readings.rollups import STATISTICS, Summary, channels, rollups
from sixc_cloud.readings.streams import Stream, load_streams
from sixc_core.data.durations import SECOND

WIDTH, HEIGHT = 120, 100

_WINDOW_NS = 3600 * SECOND
_BUCKETS = 40
_MINUTE_S = 60
_FEW_ROWS = 1500
# A few minutes would make a few points, so a young stream is worth reading more of.
_YOUNG_NS, _FEW_YOUNG_ROWS = 600 * SECOND, 5000

_MINUTES = (
    sa.select(channels.c.name, rollups.c.start_s, *STATISTICS)
    .join(channels)
    .where(
        channels.c.device_id == sa.bindparam("device"),
        channels.c.name.in_(sa.bindparam("names", expanding=True)),
    )
    .where(rollups.c.span_s == _MINUTE_S, rollups.c.start_s >= sa.bindparam("since_s"))
)


class Sparkline(NamedTuple):
    line: str
    band: str


def sparklines(
    connection: sa.Connection, wanted: Mapping[int, Sequence[str]], now: int
) -> dict[tuple[int, str], Sparkline]:
    """For these channels by device id. The hour is each one's own last, so a recording has one too."""
    newest: dict[tuple[int, str], Stream] = {}
    streams = [stream.up_to(now) for stream in load_streams(connection, list(wanted))]
    for stream in sorted(streams, key=lambda each: each.last_time):
        newest |= {
            (stream.device_id, name): stream
            for name in wanted[stream.device_id]
            if name in stream.layout.names
        }
    names_in: dict[Stream, list[str]] = defaultdict(list)
    for (_, name), stream in newest.items():
        names_in[stream].append(name)
    return {
        (stream.device_id, name): sparkline
        for stream, names in names_in.items()
        for name, sparkline in _of_stream(connection, stream, names)
    }


def _of_stream(
    connection: sa.Connection, stream: Stream, names: list[str]
) -> Iterator[tuple[str, Sparkline]]:
    lines = [stream.layout.names.index(name) for name in names]
    channel = stream.layout.channels[lines[0]]
    start = max(stream.first_time, stream.last_time - max(_WINDOW_NS, _BUCKETS * channel.period_ns))
    span = stream.last_time - start
    is_short = span <= (_FEW_YOUNG_ROWS if span < _YOUNG_NS else _FEW_ROWS) * (channel.period_ns or SECOND)
    if is_short or _MINUTE_S not in stream.spans_s:
        width = span // _BUCKETS + 1
        stages = Stage if is_short or not channel.period_ns else ROLLED_UP  # fresh chunks are many and tiny
        parts = list(scan(connection, stream, lines, start, stream.last_time, stages))
        times, values = joined(parts) if parts else (np.empty(0, np.int64), np.empty((len(names), 0)))
        summaries: Iterable[Summary] = (Summary.of((times - start) // width, line) for line in values)
    else:
        width = max(span // _BUCKETS + 1, _MINUTE_S * SECOND)
        summaries = _from_rollups(connection, stream.device_id, names, start, width)
    longest_step = (channel.stale_after_ns or span) // width + 1
    for name, summary in zip(names, summaries, strict=True):
        if len(summary.bucket) > 1:
            yield name, _draw(summary, longest_step)


def _from_rollups(
    connection: sa.Connection, device_id: int, names: list[str], start: int, width: int
) -> Iterator[Summary]:
    rows = defaultdict(list)
    for row in connection.execute(
        _MINUTES, {"device": device_id, "names": names, "since_s": -(-start // SECOND)}
    ):
        rows[row[0]].append(row[1:])
    for name in names:
        table = np.array(rows[name], np.float64).reshape(-1, 1 + len(STATISTICS)).T
        yield Summary.of_rollups((table[0].astype(np.int64) * SECOND - start) // width, table[1:]).condensed()


def _draw(summary: Summary, longest_step: int) -> Sparkline:
    levels = np.array([summary.min, summary.mean, summary.max]) / 2  # so that no difference overflows
    low, high = levels.min(), levels.max()
    with np.errstate(all="ignore"):
        heights = (high - levels) / (high - low)
    lows, means, highs = (HEIGHT * np.nan_to_num(heights, nan=0.5).clip(0, 1)).astype(int).tolist()
    xs = (summary.bucket * WIDTH // summary.bucket[-1]).tolist()
    breaks = (np.flatnonzero(np.diff(summary.bucket) > longest_step) + 1).tolist()
    line = band = ""
    for run in map(slice, [0, *breaks], [*breaks, None]):
        line += f"M{_points(xs[run], means[run])}h0"
        band += f"M{_points(xs[run] + xs[run][::-1], highs[run] + lows[run][::-1])}z"
    return Sparkline(line, band)


def _points(xs: list[int], ys: list[int]) -> str:
    return " ".join([f"{x} {y}" for x, y in zip(xs, ys, strict=True)])

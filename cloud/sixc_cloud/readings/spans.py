"""Which rollups a stream keeps. They follow its rate, so that they cost little beside its readings."""

from sixc_core.data.batch import Layout
from sixc_core.data.durations import SECOND

SPANS_S = (3, 15, 60, 300, 900, 3600, 21_600, 86_400)
"""Each divides the next. A stream keeps those from its finest on."""
LASTING_FROM_S = 60
"""Finer rollups only speed up charts, and are deleted with the raw readings."""

# Finer charts unpack the readings, so this bounds the work for one of their points.
_MOST_ROWS = 1000
# Rollups are what SQL sees and what retention leaves, so they stay hourly while an hour has this many rows.
_HOUR_S, _FEWEST_ROWS = 3600, 24
_CHANNELS_PER_COST = 16
_ON_CHANGE_NS = SECOND


def row_cost(layout: Layout) -> float:
    """Of unpacking one channel of a row, against a narrow layout's: a chunk is read whole."""
    return max(1, len(layout.channels) / _CHANNELS_PER_COST)


def finest_span_s(layout: Layout, period_ns: float | None = None) -> int:
    """For this time between rows, or else for the one that the layout declares."""
    if period_ns is None:
        period_ns = min(channel.period_ns or _ON_CHANGE_NS for channel in layout.channels)
    period_s = period_ns / SECOND
    if period_s * _FEWEST_ROWS > _HOUR_S:
        return next((span for span in SPANS_S if span >= period_s * _FEWEST_ROWS), SPANS_S[-1])
    widest_s = min(period_s * _MOST_ROWS / row_cost(layout), _HOUR_S)
    return max((span for span in SPANS_S if span <= widest_s), default=SPANS_S[0])

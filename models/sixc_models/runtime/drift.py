"""Notices when a model's inputs leave what it was trained on.

Inputs are compared with the range of their training, and not with its distribution: how long a machine stays
in each of its modes is its own affair. They are judged a stretch at a time, by counting rows, so that neither
the size of the batches nor the speed of a replay matters.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from statistics import median

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sixc_core.data.batch import Channel, Times, Values
from sixc_core.data.durations import DAY, SECOND
from sixc_core.data.events import FIGURES, InputReport, InputSummary, Move
from sixc_core.data.instants import clamp
from sixc_models.runtime.metadata import Baseline, Input
from sixc_models.runtime.model import Model
from sixc_models.runtime.windows import LARGEST_READING

PATIENCE = 5
"""Stretches in a row that make a move, or a return."""
ROUTINE_NS = 6 * 3600 * SECOND

_WAVEFORM_NS = SECOND // 10
_FEWEST_ROWS, _MOST_ROWS = 16, 1024
# The margin around what is known: shares of the training range and multiples of the jitter.
_RANGE_SHARE, _JITTERS = 0.15, 4.0
_SPREAD_MARGIN = math.log(1.5)
_FOLLOWING = 0.25
"""The share of the margin by which the known range can grow in one stretch."""
_MOST_CREEP = 16.0
_STABILITY, _STEADY_DEVIATIONS = 0.015, 2.0
_CLIPPED_FROM, _CLIPPED_UNTIL = 0.1, 0.02


def stretch_rows(period_ns: int) -> tuple[int, int]:
    """How many rows are judged together, and how many lie from the start of one stretch to the next."""
    every = max(_FEWEST_ROWS, round((10 if period_ns <= _WAVEFORM_NS else 3) * SECOND / period_ns))
    return min(every, _MOST_ROWS), every


def baselines(
    values: Values, own_period_ns: int, period_ns: int, resolution: float
) -> tuple[Baseline, Baseline | None]:
    """The level and, for a waveform, the spread of one input's training readings."""
    rows = round(stretch_rows(period_ns)[0] * period_ns / max(own_period_ns, period_ns))
    rows = max(1, min(rows, len(values) // 8))
    stretches = sliding_window_view(values, rows)[:: -(-rows // 2)]
    level = _baseline(np.median(stretches, axis=1))
    if np.isin(values, (0, 1)).all():  # a switch may rest in either position, however briefly it did so far
        return msgspec.structs.replace(level, low=0.0, high=1.0), None
    if max(own_period_ns, period_ns) > _WAVEFORM_NS:
        return level, None
    return level, _baseline(np.log(stretches.std(axis=1) + resolution))


def _baseline(figures: Values) -> Baseline:
    apart = np.abs(figures[2:] - figures[:-2]) if len(figures) > 2 else np.zeros(1)  # neighbours overlap
    found = figures.min(), np.median(figures), figures.max(), np.median(apart)
    return Baseline(*(float(f"{each:.9g}") for each in found))


class _GaugeState(msgspec.Struct, array_like=True):
    """What a gauge needs after a restart."""

    low: float
    high: float
    """The training range, and what the input has crept into since."""
    excess: float = 0.0
    """How far beyond that it has moved; negative for below."""
    by: float = 0.0
    returns: int = 0


class _SavedState(msgspec.Struct, array_like=True):
    digest: bytes
    channels: list[str]
    states: list[_GaugeState | None]


class _Gauge:
    """Follows one figure of one input. The known range grows with a slow creep, up to a limit, but not with
    a step."""

    def __init__(self, baseline: Baseline, floor: float, trained_ns: int) -> None:
        self.baseline = baseline
        width = baseline.high - baseline.low
        self._margin = max(_RANGE_SHARE * width + _JITTERS * baseline.jitter, floor)
        # A short recording has not shown its range: allow what a random walk would reach in a week.
        unseen = min(max(math.sqrt(7 * DAY / max(trained_ns, 1)), 1.0), _MOST_CREEP)
        creep = unseen * max(width, floor)
        self._lowest, self._highest = baseline.low - creep, baseline.high + creep
        self._only_noise = width <= 10 * baseline.jitter
        self._opening = 0.0 if self._only_noise else creep / 8
        self._longest_rest_ns = min(trained_ns, DAY)
        self.state = _GaugeState(baseline.low, baseline.high)
        self.since = self.settled = 0
        self.unsaved = False
        self._saved_width = width
        self._before: deque[float] = deque(maxlen=PATIENCE)
        self._outside: deque[tuple[int, int, float]] = deque(maxlen=PATIENCE)
        self._inside = self._returned = self._inside_since = 0

    def resume(self, state: _GaugeState, time: int) -> None:
        self.state, self._opening = state, 0.0
        self.since = self.settled = self._inside_since = time

    def judge(self, figure: float, start: int, end: int) -> bool:
        """Tells whether there is news."""
        known = self.state
        if self._opening:  # it wandered in training, and will have gone on since
            self._follow(figure, self._opening, self._opening)
            self._opening = 0.0
        excess = figure - min(max(figure, known.low), known.high)
        if abs(excess) > self._margin:
            return self._stray(figure, excess, start, end)
        self._outside.clear()
        if known.excess:
            return self._rest(figure, start, end)
        self._before.append(figure)
        if known.returns and start - self._inside_since > DAY:
            known.returns = 0
        if excess:
            self._follow(figure, self._margin, _FOLLOWING * self._margin)
        return False

    def _follow(self, figure: float, reach: float, step: float) -> None:
        known = self.state
        if known.high < figure <= known.high + reach:
            known.high = min(figure, known.high + step, self._highest)
        elif known.low - reach <= figure < known.low:
            known.low = max(figure, known.low - step, self._lowest)
        if known.high - known.low > self._saved_width + self._margin / 2:
            self._saved_width, self.unsaved = known.high - known.low, True

    def _stray(self, figure: float, excess: float, start: int, end: int) -> bool:
        known, outside = self.state, self._outside
        self._inside = self._returned = 0
        if outside and (outside[-1][2] > known.high) != (excess > 0):
            outside.clear()
        outside.append((start, end, figure))
        if len(outside) < PATIENCE:
            return False
        level = median(each for _, _, each in outside)
        excess = level - (known.high if excess > 0 else known.low)
        if known.excess * excess > 0 and abs(excess) < 1.5 * abs(known.excess):
            return False
        if known.excess * excess <= 0:
            self.since, self.settled, _ = outside[0]
        known.excess, known.by = excess, level - self._origin(excess)
        return True

    def _origin(self, excess: float) -> float:
        """Where it moved from. In a range that modes have made wide, only the near edge is certain."""
        baseline, known = self.baseline, self.state
        if known.high - known.low <= abs(excess) or self._only_noise:
            return median(self._before) if self._before else baseline.typical
        return baseline.high if excess > 0 else baseline.low

    def _rest(self, figure: float, start: int, end: int) -> bool:
        """Being within range is no return yet: a shifted mode may lie where another one was."""
        known = self.state
        if not self._inside:
            self._inside_since = start
        self._inside += 1
        depth = figure - known.low if known.excess > 0 else known.high - figure
        self._returned += self._only_noise or depth < abs(known.excess) - self._margin / 2
        patience = PATIENCE * 2**known.returns  # so that one that comes and goes is not reported each time
        rested = self._inside >= patience and end - self._inside_since >= self._longest_rest_ns
        if self._returned < patience and not rested:
            return False
        known.excess, known.returns, self._inside = 0.0, min(known.returns + 1, 8), 0
        return True


class _Line:
    """An input's level or spread: what it has been since the last report, and its gauge if it has one."""

    def __init__(self, channel: Channel, gauge: _Gauge | None, *, of_spread: bool = False) -> None:
        self.channel, self.gauge, self.of_spread = channel, gauge, of_spread
        self._latest: deque[float] = deque(maxlen=PATIENCE)
        self._low, self._high = math.inf, -math.inf

    def take(self, figure: float, start: int, end: int) -> bool:
        if not abs(figure) < LARGEST_READING:
            return False
        self._latest.append(figure)
        self._low, self._high = min(self._low, figure), max(self._high, figure)
        return self.gauge is not None and self.gauge.judge(figure, start, end)

    def summary(self, time: int) -> InputSummary:
        gauge, move, unknown = self.gauge, None, (math.nan,) * 3
        trained = (gauge.baseline.low, gauge.baseline.typical, gauge.baseline.high) if gauge else unknown
        typical = median(self._latest) if self._low <= self._high else math.nan
        recent = (min(self._low, typical), typical, max(self._high, typical))
        self._low, self._high = math.inf, -math.inf
        if gauge and gauge.state.excess:
            by = gauge.state.by
            if self.of_spread:
                by = math.exp(gauge.baseline.typical) * math.expm1(by)
            move = Move(by, max(0, time - gauge.since), max(0, time - gauge.settled))
        figures = np.exp([*trained, *recent]) if self.of_spread else np.array([*trained, *recent])
        packed = FIGURES.pack(*figures.clip(-LARGEST_READING, LARGEST_READING))
        return InputSummary(self.channel.name, self.channel.unit, packed, self.of_spread, move)


class Monitor:
    """Watches the rows that a model is fed."""

    def __init__(
        self, name: str, model: Model, channels: Sequence[Channel], saturation: Callable[[], float]
    ) -> None:
        self._reports: list[InputReport] = []
        self._offered: list[tuple[Times, Values]] = []
        self.unsaved = False
        """Whether what `save` gives has changed by enough to be worth a write."""
        self._name, self._saturation = name, saturation
        self._digest = sha256(model.content).digest()[:6]
        inputs = model.metadata.inputs
        self._trained_ns = clamp(max(0, model.metadata.training.rows) * model.period_ns)
        self._waveforms = [n for n, each in enumerate(inputs) if each.spread]
        self._resolutions = np.array([inputs[n].resolution for n in self._waveforms])
        self._lines = [
            _Line(channel, _level_gauge(each, self._trained_ns))
            for channel, each in zip(channels, inputs, strict=True)
        ] + [
            _Line(channel, _Gauge(each.spread, _SPREAD_MARGIN, self._trained_ns), of_spread=True)
            for channel, each in zip(channels, inputs, strict=True)
            if each.spread
        ]
        self._names = [channel.name for channel in channels]
        self._size, self._every = stretch_rows(model.period_ns)
        self._rows = np.empty((len(inputs), self._size))
        self._position = self._start = self._clipping = 0
        self._saturated = False
        self._reported_at: int | None = None
        self._restored: list[_GaugeState | None] = []

    def offer(self, times: Times, values: Values) -> None:
        """Takes a line per input. The work is left to `collect`."""
        self._offered.append((times, values))

    def collect(self) -> list[InputReport]:
        """What there is to report about the rows so far."""
        for times, values in self._offered:
            self._take(times, values)
        reports, self._reports, self._offered = self._reports, [], []
        return reports

    def save(self) -> bytes:
        self.unsaved = False
        states = [line.gauge.state if line.gauge else None for line in self._lines]
        return msgspec.msgpack.encode(_SavedState(self._digest, self._names, states))

    def restore(self, content: bytes) -> None:
        """Go on from before a restart, if it was the same file on the same channels."""
        with suppress(msgspec.DecodeError):
            saved = msgspec.msgpack.decode(content, type=_SavedState)
            if (saved.digest, saved.channels) == (self._digest, self._names):
                self._restored = saved.states

    def _take(self, times: Times, values: Values) -> None:
        first, count = 0, len(times)
        while first < count:
            position = self._position
            if not position:
                self._start = int(times[first])
            last = min(count, first + (self._size if position < self._size else self._every) - position)
            reached = position + last - first
            if position < self._size:
                self._rows[:, position:reached] = values if last - first == count else values[:, first:last]
                if reached == self._size:
                    self._judge(int(times[last - 1]))
            first, self._position = last, reached % self._every

    def _judge(self, end: int) -> None:
        for line, state in zip(self._lines, self._restored, strict=False):
            if line.gauge and state:
                line.gauge.resume(state, self._start)
        self._restored = []
        news = self._judge_saturation()
        for line, figure in zip(self._lines, self._figures(), strict=True):
            news |= line.take(figure, self._start, end)
            if line.gauge and line.gauge.unsaved:
                self.unsaved, line.gauge.unsaved = True, False
        self.unsaved |= news
        if news or self._reported_at is None or abs(end - self._reported_at) >= ROUTINE_NS:
            self._report(end)

    def _figures(self) -> list[float]:
        ordered, middle = np.sort(self._rows), self._size // 2
        figures: list[float] = (ordered[:, middle] / 2 + ordered[:, ~middle] / 2).tolist()
        for n, highest in enumerate(ordered[:, -1].tolist()):
            if math.isnan(highest):  # missing values sort last
                present = ordered[n][~np.isnan(ordered[n])]
                figures[n] = median(present.tolist()) if len(present) else math.nan
        if self._waveforms:
            with np.errstate(all="ignore"):
                figures += np.log(ordered[self._waveforms].std(axis=1) + self._resolutions).tolist()
        return figures

    def _judge_saturation(self) -> bool:
        share = self._saturation()
        differs = share < _CLIPPED_UNTIL if self._saturated else share >= _CLIPPED_FROM
        self._clipping = self._clipping + 1 if differs else 0
        if self._clipping < (4 * PATIENCE if self._saturated else PATIENCE):
            return False
        self._saturated, self._clipping = not self._saturated, 0
        return True

    def _report(self, time: int) -> None:
        self._reported_at = time
        inputs = [line.summary(time) for line in self._lines]
        percent, trained_s = round(100 * self._saturation()), self._trained_ns // SECOND
        self._reports.append(
            InputReport(time, self._name, self._digest, inputs, percent, self._saturated, trained_s)
        )


def _level_gauge(trained: Input, trained_ns: int) -> _Gauge | None:
    """A wrapped model has no statistics, only a scaling."""
    if not trained.quantiles:
        return None
    baseline = trained.level or Baseline(
        trained.quantiles[0], median(trained.quantiles), trained.quantiles[-1], 0.0
    )
    # One step of a sensor is no move, and none holds its level exactly. The cap is for scales such as hPa.
    floor = max(
        3 * trained.resolution,
        min(_STABILITY * abs(baseline.typical), _STEADY_DEVIATIONS * trained.deviation),
    )
    if trained.spread:  # nor is an offset that is small against the vibration on top of it
        floor = max(floor, math.exp(trained.spread.typical) / 2)
    return _Gauge(baseline, floor, trained_ns)

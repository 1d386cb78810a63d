"""Any number of decisions, reduced to a chart's points and to the episodes in which the model alarmed."""

from collections.abc import Iterable, Sequence

import numpy as np

from sixc_cloud.features.backtest.messages import BacktestChart, Episode, OutputSeries
from sixc_cloud.platform.times import iso_times
from sixc_core.data.batch import Channel, Times, Values
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import iso
from sixc_models import Model

MAX_EPISODES = 1000
_CLEARS_AT = 0.8
"""Of the threshold, as in the rule that training suggests."""


class _OutputBuckets:
    def __init__(self, channel: Channel, points: int) -> None:
        self._channel = channel
        self._min, self._sum, self._max = np.full(points, np.inf), np.zeros(points), np.full(points, -np.inf)
        self._votes = np.zeros((points, len(channel.labels)))

    def add(self, buckets: Times, values: Values) -> None:
        np.minimum.at(self._min, buckets, values)
        np.maximum.at(self._max, buckets, values)
        np.add.at(self._sum, buckets, values)
        if self._channel.labels:
            np.add.at(self._votes, (buckets, values.astype(np.intp)), 1)

    def series(self, counts: Times) -> OutputSeries:
        channel, filled = self._channel, counts > 0
        middle = self._votes[filled].argmax(axis=1) if channel.labels else self._sum[filled] / counts[filled]
        lines = (line.astype(float).tolist() for line in (self._min[filled], middle, self._max[filled]))
        return OutputSeries(channel.name, channel.unit, list(channel.labels), channel.threshold, *lines)


class _Episodes:
    def __init__(self, threshold: float, longest_pause_ns: int) -> None:
        self.found: list[Episode] = []
        self.count = self.alarms = 0
        self._threshold, self._longest_pause_ns = threshold, longest_pause_ns
        self._open = False
        self._last_ns = 0

    def add(self, times: Times, scores: Values) -> None:
        ends = np.abs(np.diff(times, prepend=self._last_ns)) > self._longest_pause_ns
        # Alarms with the same number have had no calm score and no gap between them. 0 goes on from before.
        numbers = np.cumsum(ends | (scores < _CLEARS_AT * self._threshold))
        alarming = np.flatnonzero(scores > self._threshold)
        its_number, firsts = np.unique(numbers[alarming], return_index=True)
        for number, rows in zip(its_number, np.split(alarming, firsts[1:]), strict=False):
            self._note(times[rows], float(scores[rows].max()), goes_on=self._open and number == 0)
        self._open = numbers[-1] in its_number or (self._open and numbers[-1] == 0)
        self.alarms, self._last_ns = self.alarms + len(alarming), int(times[-1])

    def _note(self, times: Times, peak: float, *, goes_on: bool) -> None:
        self.count += not goes_on
        if self.count > MAX_EPISODES:
            return
        if not goes_on:
            self.found.append(Episode(iso(int(times[0])), "", peak))
        self.found[-1].end, self.found[-1].peak = iso(int(times[-1])), max(self.found[-1].peak, peak)


def chart(
    model: Model,
    channels: Sequence[str],
    parts: Iterable[tuple[Times, Values]],
    start: int,
    end: int,
    points: int,
) -> BacktestChart:
    windowing, stream = model.metadata.windowing, model.stream(bulk=True)
    width_ns = -(-(end + 1 - start) // points)
    counts, outputs = np.zeros(points, np.int64), [_OutputBuckets(each, points) for each in model.outputs]
    threshold = model.outputs[0].threshold
    longest_pause_ns = (windowing.hop - 1) * windowing.period_ns + windowing.max_gap_ns
    episodes = _Episodes(np.inf if threshold is None else threshold, longest_pause_ns)
    for chunk in model.in_chunks(parts):
        times, lines = stream.push(*chunk)
        if not len(times):
            continue
        buckets = (times - start) // width_ns
        counts += np.bincount(buckets, minlength=points)
        for output, line in zip(outputs, lines, strict=True):
            output.add(buckets, line)
        episodes.add(times, lines[0])
    return BacktestChart(
        inputs=dict(zip(model.inputs, channels, strict=True)),
        decisions=int(counts.sum()),
        alarms=episodes.alarms,
        time=iso_times(start + np.flatnonzero(counts) * width_ns // 1000 * 1000),
        bucket_s=width_ns / SECOND,
        outputs=[output.series(counts) for output in outputs],
        episode_count=episodes.count,
        episodes=episodes.found,
    )

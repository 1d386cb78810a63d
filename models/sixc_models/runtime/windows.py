"""Cuts rows into windows, the same way in training and on the device, whatever the batch boundaries."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from sixc_core.data.batch import Times, Values
from sixc_models.runtime.metadata import Input, Windowing

Windows = NDArray[np.float64]
"""Indexed by window, input and row."""
Matrix = NDArray[np.float64]
"""One line per window."""
Rows = NDArray[np.intp]
Flags = NDArray[np.bool_]

_NEVER = -(2**62)
_CHUNK_VALUES, _CHUNK_WINDOWS = 2**17, 512
LARGEST_READING = 1e30
"""A larger reading is a sensor's error code, and its powers would overflow."""


class ForwardFill:
    """Lets an input's last value stand in for a missing one, for a limited time."""

    def __init__(self, inputs: Sequence[Input], windowing: Windowing) -> None:
        self._hold_ns = np.array([[max(each.hold_ns, windowing.max_gap_ns)] for each in inputs])
        self._paced, self._largest = windowing.paced, np.array(LARGEST_READING)
        self._values: Values = np.full((len(inputs), 1), np.nan)
        self._times: Times | int = _NEVER
        self.lacking = 0
        """The input that last left a row incomplete."""

    def push(self, times: Times, values: Values) -> tuple[Rows | None, Values]:
        """Which rows are complete now (None: all), and their values."""
        present = np.abs(values) < self._largest
        if np.count_nonzero(present) == present.size:
            self._values, self._times = values[:, -1:].copy(), times.item(-1)
            return None, values
        latest = np.maximum.accumulate(present * np.arange(1, len(times) + 1), axis=1)
        held = np.take_along_axis(np.hstack([self._values, values]), latest, axis=1)
        held_since = np.where(latest > 0, times[latest - 1], self._times)
        self._values, self._times = held[:, -1:].copy(), held_since[:, -1:].copy()
        counts = present[0] if self._paced else present.any(axis=0)
        fresh = np.abs(times - held_since) <= self._hold_ns
        rows = np.flatnonzero(counts & fresh.all(axis=0))
        if not fresh.all():
            self.lacking = int(fresh.sum(axis=1).argmin())
        return rows, held[:, rows]


def runs(times: Times, max_gap_ns: int) -> list[slice]:
    """The stretches without a gap."""
    if len(times) < 2:
        return [slice(0, 1)] if len(times) else []
    edges = [0, *((np.abs(times[1:] - times[:-1]) > max_gap_ns).nonzero()[0] + 1).tolist(), len(times)]
    return list(map(slice, edges, edges[1:]))


def cut(values: Values, ends: Rows, window: int) -> Iterator[Windows]:
    """The windows that end at the rows `ends`, a few at a time to stay in the processor's cache."""
    every = np.lib.stride_tricks.sliding_window_view(values, window, axis=1).transpose(1, 0, 2)
    count = min(_CHUNK_WINDOWS, max(1, _CHUNK_VALUES // (window * len(values))))
    for first in range(0, len(ends), count):
        yield np.ascontiguousarray(every[ends[first : first + count] - (window - 1)])


class SlidingWindow:
    """Keeps the rows that the next window needs."""

    def __init__(self, inputs: int, windowing: Windowing) -> None:
        self._window, self._hop = windowing.window, windowing.hop
        self._rows = np.empty((inputs, 2 * self._window + 64))
        self.restart()

    def restart(self) -> None:
        self._filled = 0
        self._due = self._window
        """Rows until the next window is complete."""

    def hasten(self) -> None:
        if self._filled >= self._window:
            self._due = 1

    def push(self, values: Values) -> tuple[slice, Iterator[Windows] | tuple[Windows, ...]]:
        """The rows of `values` that end a window, and those windows. They last until the next push."""
        count, window = values.shape[1], self._window
        rows = self._append(values)
        first = self._due - 1
        ends = slice(first, count, self._hop)
        if first >= count:
            self._due -= count
            return ends, ()
        self._due = (first - count) % self._hop + 1
        before = rows.shape[1] - count
        if first + self._hop >= count:
            return ends, (rows[None, :, before + first + 1 - window : before + first + 1],)
        return ends, cut(rows, np.arange(before + first, before + count, self._hop), window)

    def _append(self, values: Values) -> Values:
        filled = self._filled + values.shape[1]
        if filled <= self._rows.shape[1]:
            self._rows[:, self._filled : filled] = values
            self._filled = filled
            return self._rows[:, :filled]
        rows = np.hstack([self._rows[:, max(0, self._filled - self._window) : self._filled], values])
        self._filled = self._window
        self._rows[:, : self._window] = rows[:, -self._window :]
        return rows

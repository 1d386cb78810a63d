"""Rows in, decisions out."""

import numpy as np

from sixc_core.data.batch import Times, Values
from sixc_models.runtime.head import make_head
from sixc_models.runtime.metadata import Metadata
from sixc_models.runtime.network import Network
from sixc_models.runtime.windows import ForwardFill, Matrix, SlidingWindow, runs

_SATURATION_MEMORY = 0.99
"""Per decision, so that about the last hundred count."""


class Stream:
    """One sequence of rows through a model. It has its own interpreter, and belongs to one thread."""

    def __init__(self, network: Network, metadata: Metadata) -> None:
        self.network = network
        self.head = make_head(metadata, network.run)
        self._fill = ForwardFill(metadata.inputs, metadata.windowing)
        self._window = SlidingWindow(len(metadata.inputs), metadata.windowing)
        self._max_gap_ns = metadata.windowing.max_gap_ns
        self._last_ns: int | None = None
        self._has_decided = False
        self._clipped = self._seen = 0.0
        self._nothing = np.empty((len(self.head.channels), 0))

    @property
    def saturation(self) -> float:
        """The recent share of the network's inputs that had to be clipped to fit int8."""
        return self._clipped / self._seen if self._seen else 0.0

    @property
    def lacking(self) -> int:
        """The input that has held up the latest decisions: the first, unless another had no value."""
        return self._fill.lacking

    def causes(self) -> list[str]:
        """The inputs that explain the latest anomaly score, strongest first."""
        return self.head.causes()

    def push(self, times: Times, values: Values) -> tuple[Times, Values]:
        """Takes a line per input. Gives a line per output and a column per decision, with its time."""
        times, decisions = self.decide(times, times, values)
        return times, self._nothing if decisions is None else self.head.summarise(decisions).T

    def decide(self, marks: Times, times: Times, values: Values) -> tuple[Times, Matrix | None]:
        """Decisions in full, each with the mark (a time, a row number) of its window's last row."""
        if not len(times):
            return marks, None
        if self._has_decided:
            self._fill.lacking, self._has_decided = 0, False
        complete, values = self._fill.push(times, values)
        if complete is not None:
            marks, times = marks[complete], times[complete]
        if len(times) == 1:
            return self._decide_unbroken(marks, times, values)
        parts = [
            self._decide_unbroken(marks[run], times[run], values[:, run])
            for run in runs(times, self._max_gap_ns)
        ]
        if not (decisions := [part for _, part in parts if part is not None]):
            return marks[:0], None
        return np.concatenate([marked for marked, _ in parts]), np.concatenate(decisions)

    def hasten(self) -> None:
        """Decide on the next row if the window is full, wherever in a hop that falls."""
        self._window.hasten()

    def restart(self) -> None:
        """Begin a new window, as after a gap: for samples that were lost without a pause in the times."""
        self._window.restart()
        self.network.reset()
        self.head.restart()

    def _decide_unbroken(self, marks: Times, times: Times, values: Values) -> tuple[Times, Matrix | None]:
        if self._last_ns is not None and abs(times.item(0) - self._last_ns) > self._max_gap_ns:
            self.restart()
        self._last_ns = times.item(-1)
        ends, chunks = self._window.push(values)
        marks, decisions, withheld = marks[ends], [], []
        first = 0
        for windows in chunks:
            decisions.append(self.head.decide(windows))
            self._count_clipped(len(windows))
            withheld += [first + each for each in self.head.undecided]
            first += len(windows)
        if len(withheld) == first:
            return marks[:0], None
        self._has_decided = True
        decided = decisions[0] if len(decisions) == 1 else np.concatenate(decisions)
        if withheld:
            return np.delete(marks, withheld), np.delete(decided, withheld, axis=0)
        return marks, decided

    def _count_clipped(self, decisions: int) -> None:
        kept = _SATURATION_MEMORY**decisions
        share = self.network.clipped / (decisions * self.network.input_size)
        self._clipped = self._clipped * kept + share * (1 - kept)
        self._seen = self._seen * kept + 1 - kept

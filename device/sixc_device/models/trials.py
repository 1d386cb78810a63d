"""Counts a candidate's first decisions, and in shadow compares each with the one that stood then."""

from collections import Counter, deque
from collections.abc import Callable
from statistics import median_low
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from sixc_core.batch import Batch, Values
from sixc_core.delivery.deployment import TRIAL_REPORTS, Trial

if TYPE_CHECKING:
    from sixc_models.detector import Detector

_CUSTOM_TOLERANCE = 0.1


class Record:
    """What one model has decided of late, and at what cost."""

    def __init__(self, detector: "Detector") -> None:
        self.detector = detector
        self.decisions: Batch | None = None
        """The latest, after the one that stood until then."""
        self._costs_ns: deque[int] = deque(maxlen=255)

    @property
    def latency_ns(self) -> int:
        return median_low(self._costs_ns or [0])

    def add(self, decisions: Batch, cost_ns: int) -> None:
        self._costs_ns.append(cost_ns // len(decisions))
        self.decisions = Batch.join([self.decisions[-1:], decisions]) if self.decisions else decisions


class Tally:
    def __init__(self, windows: int, on_step: Callable[[], object], finished: Trial | None = None) -> None:
        self.report = self._counts = finished or Trial()
        """It moves in a few steps. Any thread may read it."""
        self._windows = windows
        self._on_step = on_step
        self._states: Counter[tuple[float, float]] = Counter()

    @property
    def open(self) -> bool:
        return self.report.windows < self._windows

    def count(self, own: Record, decisions: Batch, incumbent: Record | None) -> None:
        detector, counts = own.detector, self._counts
        decisions = decisions[max(0, len(decisions) - detector.seasoned) :][: self._windows - counts.windows]
        if not decisions:
            return
        alarms = counts.alarms + _alarms(detector, decisions.values)
        self._counts = replace(counts, windows=counts.windows + len(decisions), alarms=alarms)
        if incumbent:
            self._compare(detector, decisions, incumbent)
        if self._step(self._counts) > self._step(self.report):
            self.report = replace(
                self._counts,
                latency_ns=own.latency_ns,
                allowed_ns=detector.allowed_ns,
                incumbent_latency_ns=incumbent.latency_ns if incumbent else 0,
            )
            self._on_step()

    def _step(self, trial: Trial) -> int:
        return trial.windows * TRIAL_REPORTS // self._windows

    def _compare(self, detector: "Detector", decisions: Batch, incumbent: Record) -> None:
        other, standing = incumbent.detector, incumbent.decisions
        if not standing or other.model.task != detector.model.task:
            return
        which = np.searchsorted(standing.times, decisions.times, side="right") - 1
        stood = (which >= 0) & (decisions.times - standing.times[which] <= other.stands_ns)
        ours, theirs, counts = decisions[stood], standing[which[stood]], self._counts
        self._counts = replace(
            counts,
            compared=counts.compared + len(ours),
            agreed=self._same_states(ours, theirs)
            if detector.model.task == "cluster"
            else counts.agreed + _agreements(detector, ours, theirs),
            incumbent_alarms=counts.incumbent_alarms + _alarms(other, theirs.values),
        )

    def _same_states(self, ours: Batch, theirs: Batch) -> int:
        """So far. Each training numbers its states anew, so they are paired by how often they coincide."""
        self._states.update(zip(ours.values[0].tolist(), theirs.values[0].tolist(), strict=True))
        pairs: dict[float, float] = {}
        for (our, their), _ in self._states.most_common():
            if our not in pairs and their not in pairs.values():
                pairs[our] = their
        return sum(self._states[pair] for pair in pairs.items())


def _alarms(detector: "Detector", values: Values) -> int:
    return int(np.count_nonzero(values[1] == 1)) if detector.model.task == "anomaly" else 0


def _agreements(detector: "Detector", ours: Batch, theirs: Batch) -> int:
    if detector.model.task == "anomaly":
        same = ours.values[1] == theirs.values[1]
    elif detector.model.task == "classify":
        our, their = (np.array(b.layout.channels[0].labels)[b.values[0].astype(int)] for b in (ours, theirs))
        same = our == their
    elif detector.model.task == "forecast":
        same = (ours.values[3] <= theirs.values[0]) & (theirs.values[0] <= ours.values[4])
    elif ours.layout.names == theirs.layout.names:
        same = np.isclose(ours.values, theirs.values, rtol=_CUSTOM_TOLERANCE).all(axis=0)
    else:
        return 0
    return int(np.count_nonzero(same))

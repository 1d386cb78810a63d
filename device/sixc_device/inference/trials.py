"""Counts a candidate's first decisions, and in shadow compares each with the one that stood then."""

from collections import Counter, deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sixc_core.data.batch import Batch, Values
from sixc_core.protocol.deployment import TRIAL_REPORTS, Trial

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Detector
    from sixc_models.runtime.host import Outcome

_CUSTOM_TOLERANCE = 0.1
_TIMED_DECISIONS = 255


class TrialCounter:
    def __init__(self, windows: int, on_report: Callable[[], object], result: Trial | None = None) -> None:
        """`result` is that of a trial which was finished before a restart."""
        self.report = self._counts = result or Trial()
        """It moves in a few steps. Any thread may read it."""
        self._windows = windows
        self._on_report = on_report
        self._costs_ns: deque[int] = deque(maxlen=_TIMED_DECISIONS)
        self._states: Counter[tuple[float, float]] = Counter()

    @property
    def finished(self) -> bool:
        return self.report.windows >= self._windows

    def count(
        self, detector: "Detector", decisions: Batch, cost_ns: int, incumbent: "Outcome | None"
    ) -> None:
        self._costs_ns.append(cost_ns // len(decisions))
        counts = self._counts
        decisions = decisions[: self._windows - counts.windows]
        if not decisions:
            return
        alarms = counts.alarms + _alarms(detector, decisions)
        self._counts = replace(counts, windows=counts.windows + len(decisions), alarms=alarms)
        if incumbent and incumbent.latest and incumbent.detector.model.task == detector.model.task:
            self._compare(detector, decisions, incumbent)
        if self._step(self._counts) > self._step(self.report):
            latency_ns = sorted(self._costs_ns)[len(self._costs_ns) // 2]
            self.report = replace(self._counts, latency_ns=latency_ns, allowed_ns=detector.allowed_ns)
            self._on_report()

    def _step(self, trial: Trial) -> int:
        return trial.windows * TRIAL_REPORTS // self._windows

    def _compare(self, detector: "Detector", decisions: Batch, incumbent: "Outcome") -> None:
        other, standing = incumbent.detector, Batch.join(incumbent.latest)
        which = np.searchsorted(standing.times, decisions.times, side="right") - 1
        stood = (which >= 0) & (decisions.times - standing.times[which] <= other.stands_ns)
        ours, theirs, counts = decisions[stood], standing[which[stood]], self._counts
        if detector.model.task == "cluster":
            agreed = self._same_states(ours, theirs)
        else:
            agreed = counts.agreed + int(np.count_nonzero(_agreements(detector, ours, theirs)))
        self._counts = replace(
            counts,
            compared=counts.compared + len(ours),
            agreed=agreed,
            incumbent_alarms=counts.incumbent_alarms + _alarms(other, theirs),
        )

    def _same_states(self, ours: Batch, theirs: Batch) -> int:
        """So far. Each training numbers its states anew, so they are paired by how often they coincide."""
        self._states.update(
            zip(_output(ours, "state").tolist(), _output(theirs, "state").tolist(), strict=True)
        )
        pairs: dict[float, float] = {}
        for (our, their), _ in self._states.most_common():
            if our not in pairs and their not in pairs.values():
                pairs[our] = their
        return sum(self._states[pair] for pair in pairs.items())


def _alarms(detector: "Detector", decisions: Batch) -> int:
    return (
        int(np.count_nonzero(_output(decisions, "anomaly") == 1)) if detector.model.task == "anomaly" else 0
    )


def _agreements(detector: "Detector", ours: Batch, theirs: Batch) -> NDArray[np.bool_]:
    match detector.model.task:
        case "anomaly":
            same = _output(ours, "anomaly") == _output(theirs, "anomaly")
        case "classify":
            same = _labels(ours) == _labels(theirs)
        case "forecast":
            value = _output(theirs, "value")
            same = (_output(ours, "low") <= value) & (value <= _output(ours, "high"))
        case _ if ours.layout.names == theirs.layout.names:
            same = np.isclose(ours.values, theirs.values, rtol=_CUSTOM_TOLERANCE).all(axis=0)
        case _:
            same = np.zeros(len(ours), bool)
    return np.asarray(same)


def _labels(decisions: Batch) -> NDArray[np.str_]:
    """As text, since two models may number them differently."""
    return np.take(decisions.layout.channels[0].labels, _output(decisions, "label").astype(int))


def _output(decisions: Batch, name: str) -> Values:
    own_names = [channel.partition(".")[2] for channel in decisions.layout.names]
    return np.asarray(decisions.values[own_names.index(name)])

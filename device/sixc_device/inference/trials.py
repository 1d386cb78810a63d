"""Counts a candidate's first decisions, and in shadow compares each with the one that stood then."""

from collections import Counter, deque
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import Batch
from sixc_core.protocol.deployment import TRIAL_REPORTS, Trial

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Detector
    from sixc_models.runtime.host import Outcome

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
        alarms = counts.alarms + _alarms(decisions)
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
        if (head := detector.model.head_type).numbers_anew:
            agreed = self._same_states(ours, theirs)
        else:
            agreed = counts.agreed + int(np.count_nonzero(head.agrees(ours, theirs)))
        self._counts = replace(
            counts,
            compared=counts.compared + len(ours),
            agreed=agreed,
            incumbent_alarms=counts.incumbent_alarms + _alarms(theirs),
        )

    def _same_states(self, ours: Batch, theirs: Batch) -> int:
        """So far. Each training numbers its states anew, so they are paired by how often they coincide."""
        self._states.update(zip(ours.values[0].tolist(), theirs.values[0].tolist(), strict=True))
        pairs: dict[float, float] = {}
        for (our, their), _ in self._states.most_common():
            if our not in pairs and their not in pairs.values():
                pairs[our] = their
        return sum(self._states[pair] for pair in pairs.items())


def _alarms(decisions: Batch) -> int:
    """A score is followed by its verdict."""
    return (
        int(np.count_nonzero(decisions.values[1] == 1)) if decisions.layout.channels[0].kind == "score" else 0
    )

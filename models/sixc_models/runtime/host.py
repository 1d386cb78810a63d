"""Runs one model on a device or a gateway, so that one which is slow, fails or hangs costs only itself."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import partial
from time import thread_time_ns
from typing import NamedTuple, Protocol

from sixc_core.data.batch import Batch
from sixc_core.data.events import InputReport
from sixc_models.runtime.detector import Detector
from sixc_models.runtime.worker import Worker


class Outcome(NamedTuple):
    """What a model made of some batches."""

    detector: Detector
    results: list[Batch]
    latest: list[Batch]
    """Its last results, from these batches or earlier ones, after those that stood until then."""
    reports: list[InputReport]
    drift_state: bytes | None
    """If it is worth saving, as it is with every report."""


class Observer(Protocol):
    def count(self, detector: Detector, decisions: Batch, cost_ns: int, incumbent: Outcome | None) -> None:
        """It is called in the model's thread."""


class Host(Worker):
    """Its methods only leave jobs for the model's thread. Whatever those raise becomes its `problem`."""

    def __init__(
        self, detector: Detector, on_failure: Callable[[], object] = lambda: None, *, timed: bool
    ) -> None:
        """One that is `timed` fails before its first reading if it is too slow for this machine."""
        super().__init__(detector, on_failure)
        self._latest: list[Batch] = []
        self._last_outcome: Future[Outcome | None] | None = None
        self.ready: Future[object] = self.submit(detector.check_speed if timed else lambda: None)
        """It is done once the model has been timed and primed, or has failed."""

    def reads(self, batches: list[Batch]) -> list[Batch]:
        return [batch for batch in batches if self.detector.inputs.lines_in(batch.layout)]

    def prime(self, batches: list[Batch]) -> None:
        """Fill its window with readings that need no decision."""
        self.ready = self.submit(partial(self._results, batches))

    def watch(self, drift_state: bytes | None) -> None:
        """Watch its inputs for drift, going on from this state. None ends that."""
        self.submit(partial(self.detector.watch, drift_state))

    def feed(
        self,
        batches: list[Batch],
        then: Callable[[Outcome], object] | None = None,
        observer: Observer | None = None,
        incumbent: "Host | None" = None,
    ) -> Future[Outcome | None]:
        """A shadow goes after the `incumbent`, with whose results the `observer` compares its own."""
        theirs = incumbent._last_outcome if incumbent else None

        def decide() -> Outcome:
            began = thread_time_ns() if observer else 0
            if (results := self._results(batches)) and observer:
                cost_ns, stood = thread_time_ns() - began, theirs.result() if theirs else None
                observer.count(self.detector, Batch.join(results), cost_ns, stood)
            return Outcome(self.detector, results, self._latest, *self.detector.drift_news())

        values = sum(batch.values.size for batch in batches)
        self._last_outcome = self.submit(decide, then, after=theirs, values=values)
        return self._last_outcome

    def lose(self, channels: Collection[str]) -> None:
        if any(each.name in channels for each in self.detector.inputs.channels):
            self.submit(partial(self.detector.inputs.drop, channels))

    def _results(self, batches: list[Batch]) -> list[Batch]:
        if results := [result for each in batches if (result := self.detector.feed(each))]:
            self._latest = self._latest[-1:] + results
        return results

"""One model with its state, which only its own thread touches."""

from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import partial
from time import thread_time_ns
from typing import TYPE_CHECKING

from sixc_core.data.batch import Batch
from sixc_device.inference.crashes import signed
from sixc_device.inference.trials import Incumbent, TrialCounter

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Detector, Outcome


class LiveModel:
    """Its public methods only leave jobs for that thread. Whatever they raise becomes its `problem`."""

    def __init__(self, detector: "Detector", on_failure: Callable[[], object]) -> None:
        from sixc_models.runtime.worker import Worker  # a device without models does without the interpreter

        self.detector = detector
        self.primed_to: int | None = 0
        """The serial of the last batch that it has had; None once it is at work."""
        self.worker = Worker(detector, on_failure)
        self._feed = signed(detector)
        self._trial: TrialCounter | None = None
        self._latest: list[Batch] = []
        """Its last results, after those that stood until then."""
        self._standing: Future[tuple[Outcome, list[Batch]] | None] | None = None
        """Of the latest batches that it was given, with `_latest` as it was after them."""

    @property
    def problem(self) -> str:
        return self.worker.problem

    def reads(self, batches: list[Batch]) -> list[Batch]:
        return [batch for batch in batches if self.detector.inputs.lines_in(batch.layout)]

    def prime(self, batches: list[Batch]) -> None:
        self.worker.submit(partial(self._results, batches))

    def assign(self, trial: TrialCounter | None, drift_memory: bytes | None) -> None:
        """Only a model in charge gets a `drift_memory`, and has its inputs watched."""

        def assign() -> None:
            self._trial = trial
            if drift_memory is None:
                self.detector.unwatch()
            else:
                self.detector.watch(drift_memory)

        self.worker.submit(assign)

    def feed(
        self,
        batches: list[Batch],
        incumbent: "LiveModel | None",
        then: Callable[["Outcome"], object] | None = None,
    ) -> "Future[tuple[Outcome, list[Batch]] | None]":
        """A shadow goes after the `incumbent`, with whose results its trial compares its own."""
        theirs = incumbent._standing if incumbent else None

        def decide() -> tuple["Outcome", list[Batch]]:
            stood = theirs.result() if theirs else None
            compared = Incumbent(incumbent.detector, stood[1]) if incumbent and stood and stood[1] else None
            return self._decide(batches, compared), self._latest

        values = sum(batch.values.size for batch in batches)
        deliver = (lambda done: then(done[0])) if then else None
        self._standing = self.worker.submit(decide, deliver, after=theirs, values=values)
        return self._standing

    def lose(self, channels: Collection[str]) -> None:
        if any(each.name in channels for each in self.detector.inputs.channels):
            self.worker.submit(partial(self.detector.inputs.drop, channels))

    def _decide(self, batches: list[Batch], incumbent: Incumbent | None) -> "Outcome":
        began = thread_time_ns() if self._trial else 0
        if (results := self._results(batches)) and self._trial:
            self._trial.count(self.detector, Batch.join(results), thread_time_ns() - began, incumbent)
            if self._trial.finished:
                self._trial = None
        return self.detector.outcome(results)

    def _results(self, batches: list[Batch]) -> list[Batch]:
        if results := [result for each in batches if (result := self._feed(each))]:
            self._latest = self._latest[-1:] + results
        return results

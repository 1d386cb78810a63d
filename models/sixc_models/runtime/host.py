"""Runs one model on a device or a gateway, so that one which is slow, fails or hangs costs only itself."""

import threading
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from time import monotonic_ns, thread_time_ns
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from sixc_core.data.batch import Batch
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.events import InputReport
from sixc_core.errors import ConfigError, DataError, describe
from sixc_core.runtime.workers import in_background
from sixc_models.runtime.detector import Detector

T = TypeVar("T")

_STOP_TIMEOUT_S = 2
_LONGEST_LOAD_S = 60
_SHORTEST_LAG_NS = 5 * SECOND
# So that a model which keeps falling behind raises one alert, and not one each time.
_LAGS_TO_RECOVER = 12
# What a small batch and its job take up, counted in values.
_OVERHEAD_VALUES = 300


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


class HangError(DataError):
    pass


def within_limit(load: Callable[[], T]) -> T:
    """For what runs a model before it has a host, as loading does. A pause of the process does not count."""
    loaded = in_background("load model", load)
    for _ in range(_LONGEST_LOAD_S):
        if wait([loaded], Host.watch_every_s).done:
            return loaded.result()
    raise HangError(f"it hangs: its first decisions have taken more than {spell(_LONGEST_LOAD_S)}")


@dataclass(eq=False)
class _Job:
    work: Callable[[], Any]
    then: Callable[[Any], object] | None
    after: Future[Any] | None
    values: int
    since: int = field(default_factory=monotonic_ns)
    done: Future[Any] = field(default_factory=Future)


class Host:
    """Its methods leave jobs for the model's thread. Whatever those raise becomes its `problem`.

    Every future comes to an end: with None if its job failed or was dropped.
    """

    watch_every_s: ClassVar[float] = 1
    most_waiting_values: ClassVar[int] = 1_000_000

    def __init__(
        self, detector: Detector, on_failure: Callable[[], object] = lambda: None, *, timed: bool
    ) -> None:
        """One that is `timed` fails before its first reading if it is too slow for this machine."""
        detector.start()
        self.problem = ""
        """Why it has stopped for good."""
        self.hangs = False
        self.detector = detector
        self._longest_lag_ns = max(_SHORTEST_LAG_NS, 3 * detector.allowed_ns)
        self._behind_until = 0
        self._on_failure = on_failure
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._waiting: deque[_Job] = deque()
        self._waiting_values = 0
        self._current: _Job | None = None
        self._working = False
        self._latest: list[Batch] = []
        self._last_outcome: Future[Outcome | None] | None = None
        self.ready: Future[Any] = self.submit(detector.check_speed if timed else lambda: None)
        """It is done once the model has been timed and primed, or has failed."""
        # A fatal signal's trace shows no thread names or variables, only where each frame's code is from.
        self._call = eval(compile("lambda work: work()", f"<model_{detector.digest}>", "eval"))
        self._thread = threading.Thread(target=self._run, name=f"model {detector.name}", daemon=True)
        self._thread.start()
        threading.Thread(target=self._detect_hang, name=f"watch {detector.name}", daemon=True).start()

    def reads(self, batches: list[Batch]) -> list[Batch]:
        return [batch for batch in batches if self.detector.inputs.lines_in(batch.layout)]

    def prime(self, batches: list[Batch]) -> None:
        """Fill its window with readings that need no decision."""
        self.ready = self.submit(partial(self._results, batches))

    def watch_drift(self, drift_state: bytes | None) -> None:
        """Of its inputs, going on from this state. None ends that."""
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

    def submit(
        self,
        work: Callable[[], T],
        then: Callable[[T], object] | None = None,
        *,
        after: Future[Any] | None = None,
        values: int = 0,
    ) -> Future[T | None]:
        """`then` takes the result in this thread. Only a job with `values` counts as backlog."""
        job = _Job(work, then, after, values and values + _OVERHEAD_VALUES)
        with self._changed:
            if self._stopped.is_set():
                job.done.set_result(None)
            else:
                self._waiting.append(job)
                self._waiting_values += job.values
                self._changed.notify()
        return job.done

    def wait(self) -> None:
        """Until it has done what it has been given, or has failed."""
        self.submit(lambda: None).result()

    @property
    def backlog(self) -> float:
        """At 1 its decisions would come too late to be true, or what waits would take too much memory."""
        with self._changed:
            if not self._waiting_values:
                return 0
            age_ns = monotonic_ns() - next(job.since for job in self._waiting if job.values)
            return max(age_ns / self._longest_lag_ns, self._waiting_values / self.most_waiting_values)

    @property
    def lag_problem(self) -> str:
        if monotonic_ns() >= self._behind_until:
            return ""
        return (
            f"it cannot keep up with a decision every {spell(self.detector.allowed_ns / SECOND)}, and skips "
            "readings: use a smaller model, or one that decides less often"
        )

    def catch_up(self) -> bool:
        """Skip a backlog that is too long, and say so. A new window begins, since none may span the gap."""
        if self.backlog < 1:
            return False
        self._behind_until = monotonic_ns() + _LAGS_TO_RECOVER * self._longest_lag_ns
        with self._changed:
            for job in self._waiting:
                if job.values:
                    self._end(job, None)
            self._waiting, self._waiting_values = deque(job for job in self._waiting if not job.values), 0
        self.submit(self.detector.start)
        return True

    def stop(self) -> None:
        """It does not wait. A thread that hangs cannot be ended, only left behind."""
        with self._changed:
            self._stopped.set()
            for job in filter(None, (self._current, *self._waiting)):
                self._end(job, None)
            self._waiting, self._waiting_values = deque(), 0
            self._changed.notify()

    def close(self) -> None:
        """It waits a little, as a process that ends in the middle of a decision may crash."""
        self.stop()
        self._thread.join(_STOP_TIMEOUT_S)

    def _results(self, batches: list[Batch]) -> list[Batch]:
        if results := [result for each in batches if (result := self.detector.feed(each))]:
            self._latest = self._latest[-1:] + results
        return results

    def _run(self) -> None:
        while job := self._next():
            if job.after:
                job.after.result()
            self._working = True
            try:
                result = self._call(job.work)
            except BaseException as error:  # noqa: BLE001 (sensors, rules and other models have to go on)
                plain = isinstance(error, ConfigError)
                self._fail(describe(error) if plain else f"it failed while running: {describe(error)}")
                return
            self._working = False
            if job.then and not self._stopped.is_set():
                job.then(result)
            self._end(job, result)

    def _next(self) -> _Job | None:
        with self._changed:
            while not (self._waiting or self._stopped.is_set()):
                self._changed.wait()
            self._current = job = self._waiting.popleft() if self._waiting else None
            self._waiting_values -= job.values if job else 0
            return job

    def _end(self, job: _Job, result: object) -> None:
        with self._changed:
            if not job.done.done():
                job.done.set_result(result)

    def _detect_hang(self) -> None:
        """It counts its own rounds, so that a pause of the whole process is not held against the model."""
        before, rounds, patience_ns = None, 0, self.detector.hangs_after_ns
        while not self._stopped.wait(self.watch_every_s):
            state = (self._current, self.detector.progress) if self._working else None
            before, rounds = state, rounds + 1 if state and state == before else 0
            if rounds * SECOND >= patience_ns:
                self.hangs = True
                self._fail(f"it hangs: a decision has taken more than {spell(patience_ns / SECOND)}")

    def _fail(self, problem: str) -> None:
        if not self._stopped.is_set():
            self.problem = problem
            self._on_failure()
            self.stop()

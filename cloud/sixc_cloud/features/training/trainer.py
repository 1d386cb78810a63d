"""The training process as the cloud sees it, and its limits."""

import time
from dataclasses import dataclass

import msgspec
import psutil

from sixc_cloud.features.training.messages import Outcome, Progressed, TrainingJob
from sixc_cloud.platform.jobs.children import explain_crash, start_in_background
from sixc_core.data.durations import spell
from sixc_core.runtime.child_jobs import DONE, Child, CrashError

# The libraries, and then the peak of any task for each value that it is given.
_BASE_BYTES, _BYTES_PER_VALUE = 300_000_000, 200
_ASK_FOR_LESS = "choose a shorter range, fewer channels or a shorter window"

_news: msgspec.msgpack.Decoder[Progressed | Outcome] = msgspec.msgpack.Decoder(Progressed | Outcome)


@dataclass(frozen=True)
class Limits:
    """For one device's model."""

    time_s: float
    memory_bytes: int

    @classmethod
    def usual(cls) -> "Limits":
        return cls(15 * 60, min(2_000_000_000, psutil.virtual_memory().total // 2))

    @property
    def most_values(self) -> int:
        return max(100_000, (self.memory_bytes - _BASE_BYTES) // _BYTES_PER_VALUE)


class Trainer:
    """It takes one job after another, and starts a process whenever it has none."""

    def __init__(self, limits: Limits, work: str = "sixc_cloud.features.training.worker:work") -> None:
        self._limits = limits
        self._work = work
        self._child: Child | None = None
        self._deadline = self._earlier_processor_s = 0.0

    def begin(self, job: TrainingJob) -> None:
        self._child = self._child or start_in_background(self._work)
        self._deadline = time.monotonic() + self._limits.time_s
        self._earlier_processor_s = _processor_s(self._child)
        self._child.send(job)

    def news(self, wait_s: float) -> Progressed | Outcome | None:
        """The latest. A process that has died or passed a limit is closed, and gives a failure."""
        assert self._child
        try:
            answers = [each for each in self._child.receive(wait_s) if each != DONE]
            news = _news.decode(answers[-1]) if answers else None
            failure = "" if isinstance(news, Outcome) else self._breach(self._child)
        except CrashError as crash:
            failure = explain_crash(crash)
        if not failure:
            return news
        self.close()
        return Outcome("failed", failure)

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def _breach(self, child: Child) -> str:
        limits = self._limits
        if time.monotonic() > self._deadline:
            late = f"it took longer than the limit of {spell(limits.time_s)}"
            if _processor_s(child) - self._earlier_processor_s < limits.time_s / 4:
                return f"{late}, as the cloud's computer was too busy with other work: try again later"
            return f"{late}: {_ASK_FOR_LESS}"
        if psutil.Process(child.process.pid).memory_info().rss > limits.memory_bytes:
            return f"it needed more than the limit of {limits.memory_bytes / 1e6:,.0f} MB: {_ASK_FOR_LESS}"
        return ""


def _processor_s(child: Child) -> float:
    spent = psutil.Process(child.process.pid).cpu_times()
    return float(spent.user + spent.system)

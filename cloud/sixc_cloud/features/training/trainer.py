"""The training process as the cloud sees it, and its limits."""

import os
import select
import time
from dataclasses import dataclass

import msgspec
import psutil

from sixc_cloud.features.training.messages import Job, Outcome, Progressed
from sixc_cloud.platform.jobs.children import Child
from sixc_core.data.durations import spell

_WORKER = "sixc_cloud.features.training.worker"
# The libraries, and then the peak of any task for each value that it is given.
_BASE_BYTES, _BYTES_PER_VALUE = 300_000_000, 200
_ASK_FOR_LESS = "choose a shorter range, fewer channels or a shorter window"

_news: msgspec.json.Decoder[Progressed | Outcome] = msgspec.json.Decoder(Progressed | Outcome)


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

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._child: Child | None = None
        self._unread = bytearray()
        self._deadline = self._earlier_processor_s = 0.0

    def begin(self, job: Job) -> None:
        self._child = self._child or Child(_WORKER)
        self._deadline = time.monotonic() + self._limits.time_s
        self._earlier_processor_s = _processor_s(self._child)
        self._child.send(job)

    def news(self, wait_s: float) -> Progressed | Outcome | None:
        """The latest. A process that has died or passed a limit is closed, and gives a failure."""
        assert self._child
        try:
            news = self._listen(self._child, wait_s)
            failure = "" if isinstance(news, Outcome) else self._breach(self._child)
        except EOFError:
            failure = self._child.cause_of_death()
        if not failure:
            return news
        self.close()
        return Outcome("failed", failure)

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._unread = None, bytearray()

    def _listen(self, child: Child, wait_s: float) -> Progressed | Outcome | None:
        """It never waits for the rest of a line, which a starved process may take any time to write."""
        poll = select.poll()
        poll.register(child.answers, select.POLLIN)
        if not poll.poll(1000 * wait_s):
            return None
        if not (block := os.read(child.answers.fileno(), 2**16)):
            raise EOFError
        self._unread += block
        if b"\n" not in block:
            return None
        *lines, self._unread = self._unread.split(b"\n")
        return _news.decode(lines[-1])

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

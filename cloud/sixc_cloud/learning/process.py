"""The process that trains, as the cloud sees it, and what the two say to each other."""

import logging
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from sixc_cloud.errors import ConflictError
from sixc_cloud.learning.records import Recipe
from sixc_core.children import ONE_THREAD, start_child
from sixc_core.durations import spell
from sixc_core.releases.source import how_to_add

log = logging.getLogger(__name__)

_NICENESS = 10
# The libraries, and then the peak of any task for each value that it is given.
_BASE_BYTES, _BYTES_PER_VALUE = 300_000_000, 200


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


class Job(msgspec.Struct, frozen=True):
    """One device's model. It goes over a socket, since the database's URL may hold a password."""

    database_url: str
    device_id: int
    title: str
    recipe: Recipe
    start: int
    end: int
    most_values: int
    models: list[str]
    """The device's, whose results are no inputs."""
    challenges: str | None
    """For a retraining: the digest of the model to beat."""
    present_channels: list[str]
    """What the model in charge reads, if it has the same task."""


class Progressed(msgspec.Struct, frozen=True, tag=True):
    doing: str
    share: float


class Outcome(msgspec.Struct, frozen=True, tag=True):
    state: Literal["done", "kept", "failed"]
    reason: str
    notes: list[str] = []
    recipe: Recipe = Recipe()
    content: bytes = b""
    report_html: str = ""
    channels: list[str] = []


_news: msgspec.msgpack.Decoder[Progressed | Outcome] = msgspec.msgpack.Decoder(Progressed | Outcome)


def check_trainer_is_installed() -> None:
    if not all(map(find_spec, ("pandas", "sklearn"))):
        raise ConflictError(f"training in the cloud needs scikit-learn, which {how_to_add('train')}")


class Trainer:
    """It takes one job after another, and ends with the thread that made it."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._deadline, self._complaints = limits, 0.0, b""
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", "sixc_cloud.learning.worker", str(theirs.fileno())]
            self._child = start_child(command, pass_fds=[theirs.fileno()], env=os.environ | ONE_THREAD)
        self._line = Connection(ours.detach())
        assert self._child.stderr
        self._stderr = self._child.stderr
        os.set_blocking(self._stderr.fileno(), False)
        self._give_way()

    @property
    def is_alive(self) -> bool:
        return not self._line.closed

    def begin(self, job: Job) -> None:
        self._deadline = time.monotonic() + self._limits.time_s
        with suppress(OSError):  # `news` will tell that it has died
            self._line.send_bytes(msgspec.msgpack.encode(job))

    def news(self, wait_s: float) -> Progressed | Outcome | None:
        """A process that has died or passed a limit is closed, and gives a failure."""
        try:
            if self._line.poll(wait_s):
                return _news.decode(self._line.recv_bytes())
            self._read_complaints()
            breach = self._breach()
        except (EOFError, OSError, psutil.NoSuchProcess):
            breach = self._cause_of_death()
        if not breach:
            return None
        self.close()
        return Outcome("failed", breach)

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._line.close()
        self._stderr.close()

    def _give_way(self) -> None:
        pid = self._child.pid
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
        # Linux may share the processor by session first, and must pick this process if memory runs out.
        for name, value in (("autogroup", _NICENESS), ("oom_score_adj", 1000)):
            with suppress(OSError):
                Path(f"/proc/{pid}/{name}").write_text(str(value))

    def _breach(self) -> str:
        advice = "choose a shorter range, fewer channels or a shorter window"
        if time.monotonic() > self._deadline:
            return f"it took longer than the limit of {spell(self._limits.time_s)}: {advice}"
        if psutil.Process(self._child.pid).memory_info().rss > self._limits.memory_bytes:
            return f"it needed more than the limit of {self._limits.memory_bytes / 1e6:,.0f} MB: {advice}"
        return ""

    def _read_complaints(self) -> None:
        with suppress(BlockingIOError):
            self._complaints = (self._complaints + os.read(self._stderr.fileno(), 2**16))[-4000:]

    def _cause_of_death(self) -> str:
        self._child.kill()
        status = self._child.wait()
        self._read_complaints()
        if status == -signal.SIGKILL and not self._complaints:
            return "the training process was killed, perhaps for lack of memory: choose a shorter range"
        log.error("the training process ended with %d: %s", status, self._complaints.decode(errors="replace"))
        return "the training process crashed: the cloud's log has the details"

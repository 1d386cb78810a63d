"""What a benchmark needs of a gateway, and how it starts one and waits for its deliveries."""

import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from bench.peers.load import DEVICES, JsonDevices, Message, Sample, compact, groups, play

from support.neighbours import OwnBroker
from support.wide_area import CountingProxy

ROOMY = "max_queued_messages 1000000\nset_tcp_nodelay true\n"
SAVES_EACH_SECOND = "persistence true\nautosave_interval 1\n"
# Lower numbers are those of the samples that show that it has started.
_FIRST = 1_000_000
_MOST_PROBES = 200
# Longer than any of them holds a sample back while all is well.
_FLUSHED_S = 6


class Setting(NamedTuple):
    samples_each: int = 1
    """In one message."""
    broker_saves: bool = False
    """Whether a broker of the user's writes its queues to disk each second."""


class Losses(NamedTuple):
    lost: int
    duplicated: int


class Devices(Protocol):
    def send(self, device: int, payload: bytes) -> None: ...
    def close(self) -> None: ...


class Contender(ABC):
    name: str
    port: int
    """Where devices publish."""
    link: CountingProxy
    """Between it and its cloud."""
    devices: Devices
    broker: OwnBroker | None = None
    """One that the user runs in front of it."""

    def __init__(self, folder: Path, cleanup: ExitStack, setting: Setting) -> None:
        self.folder = folder
        self.cleanup = cleanup
        self.setting = setting
        self._offered = 0
        self._probes = 0

    @classmethod
    @contextmanager
    def running(cls, setting: Setting) -> Iterator["Contender"]:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
            contender = cls(Path(folder), cleanup, setting)
            contender.devices = contender.connect_devices()
            cleanup.callback(contender.devices.close)
            yield contender

    @property
    @abstractmethod
    def pid(self) -> int: ...

    @abstractmethod
    def start(self) -> None:
        """Again, after a kill."""

    @abstractmethod
    def kill(self) -> None: ...

    @abstractmethod
    def progress(self) -> int:
        """How many different samples its cloud has. Cheap enough to poll."""

    @abstractmethod
    def delivered(self) -> Counter[int]:
        """How often its cloud has each sample."""

    @property
    def broker_pid(self) -> int | None:
        """Of a broker that is not part of its process."""
        return self.broker.popen.pid if self.broker else None

    def connect_devices(self) -> Devices:
        return JsonDevices(self.port)

    def payload(self, device: int, samples: list[Sample]) -> bytes:
        return compact(samples if self.setting.samples_each > 1 else samples[0])

    def start_mosquitto(self, name: str, settings: str = "") -> OwnBroker:
        (folder := self.folder / name).mkdir()
        return self.cleanup.enter_context(
            OwnBroker(folder, f"{ROOMY}persistence_location {folder}/\n{settings}")
        )

    def start_broker(self) -> None:
        self.broker = self.start_mosquitto("local", SAVES_EACH_SECOND * self.setting.broker_saves)
        self.port = self.broker.port

    def await_readiness(self) -> None:
        span = DEVICES * self.setting.samples_each
        for attempt in range(_MOST_PROBES):
            play(self._messages(attempt * span, span), 20, self.devices.send)
            if self.progress():
                time.sleep(_FLUSHED_S)
                self._probes = self.progress()
                return
        sys.exit(f"{self.name} forwards nothing")

    def load(self, samples: int) -> list[Message]:
        """The next samples, which count as lost until they arrive."""
        first, self._offered = _FIRST + self._offered, self._offered + samples
        return self._messages(first, samples)

    def await_deliveries(self, quiet_s: float) -> None:
        """Until its cloud has all of the load, or has had nothing new for this long."""
        progress, moved = 0, time.monotonic()
        while progress < self._probes + self._offered and time.monotonic() < moved + quiet_s:
            time.sleep(0.2)
            if progress != (progress := self.progress()):
                moved = time.monotonic()

    def losses(self) -> Losses:
        time.sleep(_FLUSHED_S)  # for late duplicates
        copies = [times for number, times in self.delivered().items() if number >= _FIRST]
        return Losses(self._offered - len(copies), sum(copies) - len(copies))

    def missing(self) -> int:
        return max(0, self._probes + self._offered - self.progress())

    def _messages(self, first: int, count: int) -> list[Message]:
        parts = groups(first, count, self.setting.samples_each)
        return [(device, self.payload(device, samples)) for device, samples in parts]


@contextmanager
def all_running(kinds: Collection[type[Contender]], setting: Setting) -> Iterator[list[Contender]]:
    """Once each of them forwards."""
    with ExitStack() as cleanup:
        with ThreadPoolExecutor(len(kinds)) as pool:
            contenders = list(pool.map(lambda kind: cleanup.enter_context(kind.running(setting)), kinds))
            list(pool.map(Contender.await_readiness, contenders))
        yield contenders

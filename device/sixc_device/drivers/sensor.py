"""What every driver is: a table of settings that knows its channels and can deliver their readings."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, Literal, Protocol

import msgspec

from sixc_core.data.batch import Channel, Times, Values
from sixc_core.data.durations import Duration, spell
from sixc_core.errors import ConfigError
from sixc_device.drivers.channel_settings import ChannelSettings, Pairs
from sixc_device.drivers.hardware import Claim

Read = Callable[[], Sequence[float]]
"""Gives one value per channel; NaN for a missing one."""


class Feed(Protocol):
    """A driver's side of the agent. Rules and pins have acted by the time `emit` returns. Models follow."""

    bookmark: bytes
    """The last one given to `emit`, also across restarts."""

    @property
    def congested(self) -> bool:
        """The outbox is filling up, or a model is behind. A sensor that can wait should."""

    def now(self) -> int:
        """Nanoseconds on the clock that readings are stamped with."""

    def sleep(self, seconds: float | None) -> bool:
        """Wait, for good if None. False means that the driver must stop."""

    def emit(self, times: Times, values: Values, bookmark: bytes | None = None) -> None:
        """A bookmark is stored in the same commit as these readings, before any of them is sent."""

    def emit_row(self, values: Sequence[float], time: int | None = None) -> None: ...

    def emit_some(self, values: Mapping[int, float]) -> None:
        """Values by their channel's position. The other channels keep theirs."""

    def poll(self, read: Read, period_ns: int) -> None:
        """Read and emit on schedule until the driver must stop. `read` may be called from another thread."""


class Sensor(ChannelSettings, frozen=True, kw_only=True):
    driver: str
    """A driver's name, or `file.py:Class` for your own."""
    stale_after: Duration | None = None
    """How long a reading stays valid, and silence is no fault (three periods, at least 5 s, if left out)."""
    channel_settings: dict[str, ChannelSettings] = msgspec.field(default={}, name="channels")
    """`unit` to `heartbeat` for single channels, as in `channels.humidity.offset = -2`."""
    summary: Duration | None = None
    """Send summaries of this length instead of readings (1 s from 50 Hz up, if left out); `0` for none."""
    bands: Pairs | None = None
    """`[[from_hz, to_hz], ...]` of a summary (each decade from 10 Hz up, if left out)."""
    raw: Literal["alerts", "request", "always"] = "alerts"
    """When raw samples join the summaries: around alerts and on request, on request only, or always."""
    raw_every: Duration | None = None
    """Also send a capture this often."""
    raw_length: Duration = Duration(2)
    """How far a capture reaches back, and how far ahead."""

    finite: ClassVar[bool] = False
    """Whether `run` returns by itself once it has delivered everything."""
    summarised_when_fast: ClassVar[bool] = True

    @property
    def keeps_own_times(self) -> bool:
        """Whether it stamps readings in UTC, as a recording does, instead of with `Feed.now`."""
        return False

    @property
    def warmup_s(self) -> float:
        """How long after `run` begins its first reading may come, on top of the usual patience."""
        return 0

    def channels(self) -> Sequence[Channel]:
        """Named without the sensor's name. A sensor with one value leaves that channel's name empty."""
        raise NotImplementedError

    def pins(self) -> Sequence[int]:
        """The GPIO pins that it claims."""
        return ()

    def claims(self) -> Sequence[Claim]:
        """The buses, addresses and ports that it claims."""
        return ()

    def run(self, feed: Feed) -> None:
        """Deliver until told to stop. An exception is the sensor's fault, and `run` is retried."""
        raise NotImplementedError


class PolledSensor(Sensor, frozen=True, kw_only=True):
    every: Duration = Duration(5)
    """The time between readings."""

    shortest_s: ClassVar[float] = 0.001
    """The shortest `every` at which each reading is a new one."""

    def __post_init__(self) -> None:
        if self.every < self.shortest_s:
            raise ConfigError(f"`every` must be at least {spell(self.shortest_s)}")

    def open(self) -> AbstractContextManager[Read]:
        raise NotImplementedError

    def run(self, feed: Feed) -> None:
        with self.open() as read:
            feed.poll(read, self.every.ns)

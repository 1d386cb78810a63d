"""The one unit of data from driver to disk: a group of channels, a time column and float64 columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from sixc_core.data.durations import SECOND
from sixc_core.data.extensible import Extensible
from sixc_core.data.names import MAX_CHANNEL_LENGTH, MAX_NAME_LENGTH

MAX_CHANNELS = 1024
FAST_PERIOD_NS = SECOND // 50
HEALTH = "agent"
"""The agent's own channels go under this name."""

Times = NDArray[np.int64]
"""Nanoseconds, one per row."""
Values = NDArray[np.float64]
"""One line per channel, one column per row. NaN is a missing value."""

KINDS = ("value", "state", "output", "score")
"""A newer sixc may send others."""
_Word = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]


class Channel(msgspec.Struct, Extensible, frozen=True, omit_defaults=True):
    name: Annotated[str, msgspec.Meta(max_length=MAX_CHANNEL_LENGTH)]
    unit: _Word = ""
    kind: _Word = "value"
    """A `state` or `output` is 0 or 1, or an index into `labels`; it holds until the next reading."""
    period_ns: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    """The usual time between readings; 0 for a channel that reports only on change."""
    stale_ns: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    """The user's own limit for `stale_after_ns`, if any."""
    threshold: float | None = None
    """For a `score`: the level above which it counts as an anomaly."""
    labels: Annotated[tuple[_Word, ...], msgspec.Meta(max_length=256)] = ()
    simulated: bool = False
    forecasts: Annotated[str, msgspec.Meta(max_length=MAX_CHANNEL_LENGTH)] = ""
    """For a forecast's channels: the channel that it predicts, `ahead_ns` beyond each reading."""
    ahead_ns: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0

    @property
    def is_waveform(self) -> bool:
        """Sampled at 20 Hz or more."""
        return self.kind == "value" and 0 < self.period_ns <= SECOND // 20

    @property
    def stale_after_ns(self) -> int | None:
        """How long a reading stays valid; None if it holds until the next."""
        return self.stale_ns or (max(3 * self.period_ns, 5 * SECOND) if self.period_ns else None)

    def under(self, owner: str) -> "Channel":
        """This channel as part of a sensor or model: `air.humidity`, or `door` if it has no name."""
        return msgspec.structs.replace(self, name=f"{owner}.{self.name}" if self.name else owner)


class Layout(msgspec.Struct, frozen=True, dict=True, array_like=True):
    """Which channels a batch holds. On the wire and on disk a batch cites it by `id`."""

    channels: Annotated[tuple[Channel, ...], msgspec.Meta(min_length=1, max_length=MAX_CHANNELS)]

    @cached_property
    def id(self) -> int:
        return digest63(msgspec.msgpack.encode(self.channels))

    @cached_property
    def size_bytes(self) -> int:
        return len(msgspec.msgpack.encode(self.channels))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(channel.name for channel in self.channels)


@dataclass(slots=True)
class Batch:
    layout: Layout
    times: Times
    values: Values

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Batch":
        return Batch(self.layout, self.times[rows], self.values[:, rows])

    @classmethod
    def row(cls, layout: Layout, time: int, values: Sequence[float]) -> "Batch":
        return cls(layout, np.array((time,), np.int64), np.array(values, np.float64)[:, None])

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        """Batches of one layout, end to end."""
        if len(batches) == 1:
            return batches[0]
        times = np.concatenate([batch.times for batch in batches])
        return cls(batches[0].layout, times, np.concatenate([batch.values for batch in batches], axis=1))


def digest63(content: bytes) -> int:
    """A hash that fits a signed 64-bit database column."""
    return int.from_bytes(blake2b(content, digest_size=8).digest()) >> 1

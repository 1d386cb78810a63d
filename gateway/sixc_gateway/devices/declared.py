"""Which channels each device has now. That tells a rule whose input is gone from one whose sensor is dead."""

from collections.abc import Callable, Collection, Container
from typing import NamedTuple

from sixc_core.data.batch import HEALTH
from sixc_core.data.names import owner_of, suggest
from sixc_core.protocol.wire import Health
from sixc_gateway.devices.presence import lateness_ns


class Lack(NamedTuple):
    gone: tuple[str, ...] = ()
    """No reading of these will come again."""
    problem: str = ""
    """What follows the device's name in a sentence."""


class _Declaration(NamedTuple):
    channels: frozenset[str]
    holds_from: int
    """Readings of the channels before may be on their way until this tick."""


class DeclaredChannels:
    def __init__(self, ticks: Callable[[], int], site_models: Container[str]) -> None:
        self._ticks = ticks
        self._site_models = site_models
        self._declared: dict[str, _Declaration] = {}
        self._ceased: dict[str, tuple[Collection[str], Collection[str]]] = {}
        self.without_source: set[str] = set()
        """The found devices whose source has been removed or renamed."""
        self._asked_for: set[str] = set()

    def take(self, device: str, health: Health) -> None:
        """An agent lists its channels, unless they are too many or it is of an older release."""
        if health.channels is None:
            self.take_ceased(device, (), ())
            return
        self._ceased.pop(device, None)
        self.without_source.discard(device)
        channels, known = frozenset(health.channels), self._declared.get(device)
        if not known or known.channels != channels or health.queue.age_s:
            self._declared[device] = _Declaration(channels, self._ticks() + lateness_ns(health))

    def is_asked_for(self, device: str) -> bool:
        return device in self._asked_for

    def take_ceased(self, device: str, gone: Collection[str], stale: Collection[str]) -> None:
        """Another vendor's device lists nothing, so its source says which channels have ceased."""
        self._ceased[device] = gone, stale

    def lack(self, device: str, wanted: Collection[str]) -> Lack | None:
        """None while there is no telling."""
        self._asked_for.add(device)
        names = sorted(name for name in wanted if not self._is_implied(owner_of(name)))
        if device in self.without_source:
            return Lack(tuple(wanted), "has a source that is no longer in gateway.toml")
        if ceased := self._ceased.get(device):
            if gone := tuple(name for name in names if name in ceased[0]):
                return Lack(gone, f"no longer has the channel {gone[0]!r}")
            if stale := [name for name in names if name in ceased[1]]:
                return Lack((), f"reports other channels, but {stale[0]!r} has gone stale")
            return Lack()
        if not (known := self._declared.get(device)) or self._ticks() < known.holds_from:
            return None
        if gone := tuple(name for name in names if name not in known.channels):
            return Lack(gone, f"has no channel {gone[0]!r}; {suggest(gone[0], known.channels)}"[:300])
        return Lack()

    def _is_implied(self, owner: str) -> bool:
        return owner == HEALTH or owner in self._site_models

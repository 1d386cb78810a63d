"""Which of the site's devices are there and how they are, and what of that the cloud has yet to hear."""

import logging
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from sixc_core.data.durations import SECOND
from sixc_core.protocol.peer_clock import PeerClock
from sixc_core.protocol.recall import Checkpoint
from sixc_core.protocol.wire import MAX_MESSAGE_BYTES, Health, Presence, Queue
from sixc_core.trust.clash import ClashWatch

log = logging.getLogger(__name__)

# Three of a device's heartbeats.
_SILENCE_NS = 32 * SECOND
_TRANSIT_NS = 2 * SECOND


def lateness_ns(health: Health) -> int:
    """How old a device's live readings may be on arrival."""
    return health.flush_ns + _TRANSIT_NS


class Presences:
    def __init__(self) -> None:
        self.devices: dict[str, Presence] = {}
        self.clocks: dict[str, PeerClock] = {}
        self._heard: dict[str, int] = {}
        self._clashes: dict[str, ClashWatch] = defaultdict(ClashWatch)
        self._untold: set[str] = set()
        self._next_check = 0
        self._has_news = False

    def hears(self, device: str, health: Health, now: int, checkpoint: Checkpoint | None = None) -> bool:
        """Like `leaves`, it says whether there is news that should not wait for a heartbeat."""
        self._heard[device] = now
        return self._set(
            device, Presence(True, health, self._clashes[device].sees(health.run, now), checkpoint=checkpoint)
        )

    def report_found(self, device: str, presence: Presence) -> None:
        """A device that a source has found says no hello. The cloud hears of it before its readings."""
        before = self.devices.get(device, presence)
        self._set_found(device, presence, before.health.stopped_rules)

    def report_stopped_rules(self, device: str, stopped: dict[str, str]) -> None:
        if stopped != self.devices[device].health.stopped_rules:
            self._set_found(device, self.devices[device], stopped)

    def still_there(self, device: str, now: int) -> None:
        if device in self._heard:
            self._heard[device] = now

    def leaves(self, device: str) -> bool:
        self._heard.pop(device, None)
        return device in self.devices and self._set(device, replace(self.devices[device], online=False))

    def has_news(self, now: int) -> bool:
        """Whether a device has fallen silent, or a found one has changed, since the last call."""
        news, self._has_news = self._has_news, False
        if now < self._next_check:
            return news
        self._next_check = now + SECOND
        silent = [device for device, heard in self._heard.items() if now - heard > _SILENCE_NS]
        return sum(map(self.leaves, silent)) > 0 or news

    def news(self, *, everything: bool) -> dict[str, Presence]:
        """As much as fits a hello. The rest goes with the next."""
        self._untold |= set(self.devices) if everything else set()
        news, room = {}, MAX_MESSAGE_BYTES // 2
        while self._untold and room > 0:
            device = self._untold.pop()
            news[device] = self.devices[device]
            room -= len(msgspec.msgpack.encode(news[device]))
        return news

    def _set_found(self, device: str, presence: Presence, stopped: dict[str, str]) -> None:
        health = replace(presence.health, stopped_rules=stopped)
        self._has_news |= self._set(device, replace(presence, health=health))

    def _set(self, device: str, presence: Presence) -> bool:
        before = self.devices.get(device)
        if presence == before:
            return False
        if presence.clash and not (before and before.clash):
            log.warning("two machines are using the identity of device %s: was an SD card cloned?", device)
        self.devices[device] = presence
        self._untold.add(device)
        return before is None or _gist(before) != _gist(presence)


def _gist(presence: Presence) -> Presence:
    """Without the size of a queue, which changes all the time."""
    return replace(
        presence, health=replace(presence.health, queue=Queue(presence.health.queue.size_bytes > 0))
    )

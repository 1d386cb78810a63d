"""Which of the site's devices are there and how they are, and what of that the cloud has yet to hear."""

import logging
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from sixc_core.data.durations import SECOND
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
        self._heard: dict[str, int] = {}
        self._clashes: dict[str, ClashWatch] = defaultdict(ClashWatch)
        self._untold: set[str] = set()
        self._next_check = 0

    def hears(self, device: str, health: Health, now: int, checkpoint: Checkpoint | None = None) -> bool:
        """Like the other methods, it says whether there is news that should not wait for a heartbeat."""
        self._heard[device] = now
        return self._set(
            device, Presence(True, health, self._clashes[device].sees(health.run, now), checkpoint=checkpoint)
        )

    def vouch(self, device: str, presence: Presence) -> bool:
        """For a device that a source has found, which says no hello."""
        return self._set(device, presence)

    def still_there(self, device: str, now: int) -> None:
        if device in self._heard:
            self._heard[device] = now

    def leaves(self, device: str) -> bool:
        self._heard.pop(device, None)
        return device in self.devices and self._set(device, replace(self.devices[device], online=False))

    def expire(self, now: int) -> bool:
        if now < self._next_check:
            return False
        self._next_check = now + SECOND
        silent = [device for device, heard in self._heard.items() if now - heard > _SILENCE_NS]
        return sum(map(self.leaves, silent)) > 0

    def news(self, *, everything: bool) -> dict[str, Presence]:
        """As much as fits a hello. The rest goes with the next."""
        self._untold |= set(self.devices) if everything else set()
        news, room = {}, MAX_MESSAGE_BYTES // 2
        while self._untold and room > 0:
            device = self._untold.pop()
            news[device] = self.devices[device]
            room -= len(msgspec.msgpack.encode(news[device]))
        return news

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

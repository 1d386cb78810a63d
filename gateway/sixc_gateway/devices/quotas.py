"""Each device's share of the gateway, so that one that misbehaves never starves the rest."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable

from sixc_core.data.batch import Layout
from sixc_core.data.durations import SECOND
from sixc_core.protocol.parcel import Lane
from sixc_core.protocol.wire import MAX_LAYOUT_BYTES
from sixc_core.runtime.throttle import Throttle

MAX_HELLO_BYTES = 64 * 1024
MAX_NEW_LAYOUTS = 2000
MAX_WAITING_BYTES = 8 * 1024 * 1024
_LEAST_MESSAGE_BYTES = 4096  # so that at most 2,048 wait
# Burst in bytes, then bytes a second. What exceeds a lane's share travels in the next lane: late, not lost.
_SHARES = {Lane.URGENT: (256_000, 2000), Lane.LIVE: (1_000_000, 10_000)}


class Quotas:
    def __init__(self, ticks: Callable[[], int]) -> None:
        def share(lane: Lane) -> dict[str, Throttle]:
            burst, per_s = _SHARES[lane]
            return defaultdict(lambda: Throttle(burst, 1 / per_s, seconds))

        def seconds() -> float:
            return ticks() / SECOND

        self._lanes = {lane: share(lane) for lane in _SHARES}
        self._news: dict[str, Throttle] = defaultdict(lambda: Throttle(30, 1, seconds))
        self.exceeded: set[str] = set()
        """The devices whose live readings have had to travel as bulk."""
        self._layouts: Counter[str] = Counter()
        self._waiting: Counter[str] = Counter()
        self._lock = threading.Lock()

    def may_wait(self, device: str, message: bytes) -> bool:
        """Called by the broker's client. What is turned away is not acknowledged, so it comes again."""
        with self._lock:
            if fits := self._waiting[device] < MAX_WAITING_BYTES:
                self._waiting[device] += max(len(message), _LEAST_MESSAGE_BYTES)
        return fits

    def has_waited(self, device: str, message: bytes) -> None:
        with self._lock:
            self._waiting[device] -= max(len(message), _LEAST_MESSAGE_BYTES)

    def lane_for(self, device: str, wanted: Lane, size_bytes: int) -> Lane:
        lanes = (
            lane
            for lane, shares in self._lanes.items()
            if lane >= wanted and shares[device].allows(size_bytes)
        )
        if (lane := next(lanes, Lane.BULK)) is Lane.BULK and wanted is not Lane.BULK:
            self.exceeded.add(device)
        return lane

    def may_hurry(self, device: str) -> bool:
        """Whether a change in its health may go to the cloud ahead of the heartbeat."""
        return self._news[device].allows()

    def may_add(self, device: str, layout: Layout) -> bool:
        if fits := self._layouts[device] < MAX_NEW_LAYOUTS and layout.size_bytes <= MAX_LAYOUT_BYTES:
            self._layouts[device] += 1
        return fits

    def why_unknown(self, device: str) -> str:
        """For a parcel whose layout the gateway does not have."""
        if self._layouts[device] < MAX_NEW_LAYOUTS:
            return "the description of their channels is missing or too long"
        return f"the device has described {MAX_NEW_LAYOUTS:,} new sets of channels since the gateway started"

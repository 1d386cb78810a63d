"""Which devices and channels get a source's limited places.

No first message tells a one-off key or topic from a real one, so free places go to whoever comes. Then a
newcomer can take the place of one that has fallen silent, by being heard for more than twice as long. That
doubling bounds how many names ever reach the cloud, however many come and go.
"""

from collections import OrderedDict
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from sixc_core.data.durations import DAY

_MAX_NEWCOMERS = 20_000
Holder = TypeVar("Holder")


class Activity(msgspec.Struct, array_like=True):
    heard: int = 0
    """In ticks, so it is set anew at each start."""
    span_ns: int = 0
    """From when it was first heard to when it was last, up to a day. From half of that its place is safe."""

    def hear(self, now: int) -> None:
        self.span_ns = min(self.span_ns + max(0, now - self.heard), DAY)
        self.heard = now

    def outlasts(self, holders: Iterable[tuple[Holder, "Activity"]]) -> Holder | None:
        """The one whose place it can take, if any."""
        if not self.span_ns:
            return None
        beaten = [
            (holder, each)
            for holder, each in holders
            if 2 * each.span_ns < self.span_ns and self.heard - each.heard > each.span_ns
        ]
        return min(beaten, key=lambda pair: (pair[1].span_ns, pair[1].heard))[0] if beaten else None


class Newcomers:
    """The names that have no place, of which the most recent are remembered."""

    def __init__(self) -> None:
        self._known: OrderedDict[tuple[str, str], Activity] = OrderedDict()

    def hear(self, device: str, channel: str, now: int) -> Activity:
        activity = self._known.setdefault((device, channel), Activity(now))
        self._known.move_to_end((device, channel))
        if len(self._known) > _MAX_NEWCOMERS:
            self._known.popitem(last=False)
        activity.hear(now)
        return activity

"""Noticing that two machines use one identity, as they do after an SD card was cloned."""

from collections import deque

from sixc_core.data.durations import SECOND

_FORGET_AFTER_NS = 120 * SECOND


class ClashWatch:
    """A run never returns once the next has begun. If one does, two are alive and evict each other."""

    def __init__(self) -> None:
        self._runs: deque[int] = deque(maxlen=8)
        self._until = 0

    def sees(self, run: int, now: int) -> bool:
        """Note a hello, and say whether there is a clash."""
        if not self._runs or run != self._runs[-1]:
            if run in self._runs:
                self._until = now + _FORGET_AFTER_NS
            self._runs.append(run)
        return now < self._until

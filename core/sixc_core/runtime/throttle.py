"""A limit on how often something may happen."""

import time
from collections.abc import Callable


class Throttle:
    """Allows a burst, then one more every `every_s` seconds."""

    def __init__(self, burst: int, every_s: float, now: Callable[[], float] = time.monotonic) -> None:
        self._slack_s = (burst - 1) * every_s
        self._every_s = every_s
        self._now = now
        self._paid_until = now()

    def allows(self, cost: int = 1) -> bool:
        """The last one that is allowed may overdraw, which then takes longer to pay off."""
        now = self._now()
        if self._paid_until - now > self._slack_s:
            return False
        self._paid_until = max(self._paid_until, now) + cost * self._every_s
        return True

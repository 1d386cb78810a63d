"""What is wrong at the gateway now, by part. It goes to the cloud with the gateway's health."""

import logging

from sixc_core.data.durations import SECOND
from sixc_core.runtime.throttle import Throttle

log = logging.getLogger(__name__)

PATIENCE_NS = 60 * SECOND
"""Devices have this long after our start to report, before a name in gateway.toml counts as a mistake."""


class Faults:
    def __init__(self) -> None:
        self.current: dict[str, str] = {}
        self.has_news = False
        """The forwarder clears it when it tells the cloud."""
        self._changes = Throttle(burst=10, every_s=10)

    def show(self, part: str, problem: str) -> None:
        """An empty problem ends the fault. Any thread may call it for a part of its own."""
        before = self.current.get(part, "")
        if problem:
            self.current[part] = problem[:2000]
        elif before:
            del self.current[part]
        if problem[:2000] != before and self._changes.allows():
            log.log(logging.WARNING if problem else logging.INFO, "%s: %s", part, problem or "it works again")
            self.has_news = True

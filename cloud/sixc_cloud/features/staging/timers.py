"""How long things have stayed as they are, on the leader's monotonic clock."""

from collections.abc import Callable, Hashable

from sixc_core.data.durations import SECOND


class Timers:
    """New ones are all at zero, so neither the cloud's downtime nor a step of its clock ever counts."""

    def __init__(self, ticks: Callable[[], int] = lambda: 0) -> None:
        self._ticks = ticks
        self._earlier: dict[Hashable, int] = {}
        self._started: dict[Hashable, int] = {}

    def lasted_s(self, *situation: Hashable) -> float:
        """Since it was first asked for, in an unbroken series of rounds."""
        now = self._ticks()
        return (now - self._started.setdefault(situation, self._earlier.get(situation, now))) / SECOND

    def next_round(self) -> None:
        self._earlier, self._started = self._started, {}

    def forget(self) -> None:
        self._earlier, self._started = {}, {}

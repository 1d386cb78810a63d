"""Tells from round trips how much waits in a link, ahead of any alert or order."""

from sixc_core.data.durations import SECOND


class Congestion:
    """Of one connection. A sender that heeds it keeps under a second of data queued."""

    def __init__(self) -> None:
        self._quickest_ns: int | None = None
        self._delay_ns = 0

    def observe(self, trip_ns: int) -> None:
        self._quickest_ns = min(trip_ns, self._quickest_ns or trip_ns)
        self._delay_ns = trip_ns - self._quickest_ns

    @property
    def is_high(self) -> bool:
        return self._delay_ns > SECOND // 2

    @property
    def is_low(self) -> bool:
        return self._delay_ns < SECOND // 4

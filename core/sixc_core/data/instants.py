"""Moments as text. Inside sixc a moment is an integer: nanoseconds since 1970, UTC."""

import re
from datetime import UTC, datetime, timedelta

from sixc_core.data.durations import SECOND, Duration
from sixc_core.errors import ConfigError, DataError

# The years 1827 to 2112: the time between any two moments then fits 64 bits too.
EARLIEST, LATEST = -45 * 10**17, 45 * 10**17

CLOCK_SLACK_NS = 30 * SECOND
"""Two clocks may differ by this much before one of them counts as wrong."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def iso(instant: int) -> str:
    """ISO 8601 in UTC, to the microsecond."""
    return (_EPOCH + timedelta(microseconds=instant // 1000)).isoformat(timespec="microseconds")[:-6] + "Z"


def parse_instant(written: str, now: int) -> int:
    """ISO 8601, which is UTC unless it says otherwise; seconds since 1970; `now`; or an age such as `-2h`."""
    text = written.strip()
    try:
        if text == "now":
            return now
        if re.fullmatch(r"0|[0-9]{9,10}(\.[0-9]{1,9})?", text):
            seconds, _, fraction = text.partition(".")
            return clamp(int(seconds) * SECOND + int(fraction.ljust(9, "0")))
        if re.fullmatch(r"-?[0-9.]+\s*[a-z][a-z0-9.]*", text):
            return now - Duration.parse(text.removeprefix("-")).ns
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ConfigError(
            f"{written[:80]!r} is not a time: write it like 2026-03-01, 2026-03-01T08:15:00Z or -2h"
        ) from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    finer = re.search(r"\.[0-9]{6}([0-9]{1,3})", text)
    return clamp(since // timedelta(microseconds=1) * 1000 + (int(finer[1].ljust(3, "0")) if finer else 0))


def check_times(first: int, last: int) -> None:
    if first < EARLIEST or last > LATEST:
        wrong = iso(first if first < EARLIEST else last)
        raise DataError(f"the time {wrong} is outside the years {iso(EARLIEST)[:4]} to {iso(LATEST)[:4]}")


def is_future(instant: int, now: int) -> bool:
    return instant > now + CLOCK_SLACK_NS


def clamp(instant: int) -> int:
    return min(max(instant, EARLIEST), LATEST)

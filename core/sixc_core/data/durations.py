"""Lengths of time as people write them: 250ms, 5s, 1h30m."""

import re

from sixc_core.errors import ConfigError

MILLISECOND = 1_000_000
SECOND = 1_000_000_000
DAY = 86_400 * SECOND

_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "ms": 0.001, "m": 60, "s": 1}
_TERM = re.compile(rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(_UNIT_SECONDS)})\s*", re.IGNORECASE)
_LONGEST_SECONDS = 100 * 365 * 86_400


class Duration(float):
    """Seconds."""

    @classmethod
    def parse(cls, written: object) -> "Duration":
        if isinstance(written, str) and written and not _TERM.sub("", written):
            seconds = sum(float(n) * _UNIT_SECONDS[unit.lower()] for n, unit in _TERM.findall(written))
        elif isinstance(written, int | float) and not isinstance(written, bool):
            seconds = written
        else:
            raise ConfigError(f'{written!r} is not a duration: write it like "500ms", "5s", "10m" or "1h30m"')
        if not 0 <= seconds <= _LONGEST_SECONDS:
            raise ConfigError(f"{written!r} is out of range: a duration lies between 0 and 100 years")
        return cls(seconds)

    @property
    def ns(self) -> int:
        return round(self * SECOND)


def spell(seconds: float) -> str:
    """A duration rounded for reading, such as `45 s` or `3 h`."""
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 1 or seconds == 0 else f"{seconds * 1000:.3g} ms"

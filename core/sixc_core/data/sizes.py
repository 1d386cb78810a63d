"""Amounts of storage as people write them: 256MB, 1.5 GB."""

import re

from sixc_core.errors import ConfigError

_UNITS = {"gb": 10**9, "mb": 10**6, "kb": 10**3}


class Size(int):
    """Bytes."""

    @classmethod
    def parse(cls, written: object) -> "Size":
        match = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*([kmg]b)\s*", str(written).lower())
        if not match:
            raise ConfigError(f'{written!r} is not a size: write it like "500kB", "256MB" or "2GB"')
        return cls(float(match[1]) * _UNITS[match[2]])


def spell_bytes(count: float) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.{0 if count >= 10 * size else 1}f} {unit}"
    return f"{count:.0f} B"

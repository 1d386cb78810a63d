"""How things may be named, and help with a name that is slightly off."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from sixc_core.errors import ConfigError

MAX_NAME_LENGTH = 64
MAX_CHANNEL_LENGTH = 200
FOUND_KEY_PREFIX = "s"
"""Of the devices that sources find. An enrolled device's key starts with `d`, a gateway's with `g`."""

_MACHINE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_PART = re.compile(r"[a-z][a-z0-9_]*")


def channel_name(column: str) -> str:
    """A column's heading as a channel name: lower case, with `_` for each run of other characters."""
    return re.sub(r"[^a-z0-9]+", "_", column.strip().lower())


def headings(channels: Iterable[str]) -> list[str]:
    """Of a table of readings: `time`, then the channels. One whose heading is taken gets `_` added."""
    names = ["time", *channels]
    taken, unique = set(names), dict[str, None]()
    for name in names:
        heading = name
        while heading in unique or (heading != name and heading in taken):
            heading += "_"
        unique[heading] = None
    return list(unique)


def owner_of(channel: str) -> str:
    """The sensor, model or output that gives a channel."""
    return channel.partition(".")[0]


def check_machine_name(name: str) -> str:
    """Devices and gateways: their names appear in URLs and on command lines."""
    if len(name) > MAX_NAME_LENGTH or not _MACHINE.fullmatch(name):
        raise ConfigError(
            f"{name[:80]!r} cannot be a name: use up to {MAX_NAME_LENGTH} letters, digits, '.', '_' and '-', "
            "starting with a letter or digit"
        )
    return name


def check_part_name(name: str) -> str:
    """Sensors, outputs, models and rules: their names appear in rule expressions."""
    if len(name) > MAX_NAME_LENGTH or not _PART.fullmatch(name) or name in ("and", "or", "not"):
        raise ConfigError(
            f"{name[:80]!r} cannot be a name: use up to {MAX_NAME_LENGTH} lower-case letters, digits "
            "and '_', starting with a letter"
        )
    return name


def suggest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or the choice."""
    choices = sorted(valid)
    if nearest := get_close_matches(name.lower(), choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    if not choices:
        return "there are none"
    return "choose from " + ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")


def short_id(digest: str) -> str:
    """What people call a model file, on every tier."""
    return digest[:10]

"""What all formats share. Reading a payload is a pure function, and a bad one raises `DataError`."""

import re
from collections.abc import Callable, Iterable, Iterator
from math import isinf, nan
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from sixc_core.errors import DataError

Field = str | tuple[str, str]
"""A channel's name as its vendor spells it, perhaps with the unit in which it arrives."""
Record = dict[Field, float]
"""A bool is a state, and NaN a failed reading."""
Rows = Iterable[tuple[int | None, Record]]
"""Each with its time, if the payload has one."""

_MAX_DEPTH = 6
_STATES = dict.fromkeys(("on", "true", "open", "online"), True) | dict.fromkeys(
    ("off", "false", "close", "closed", "offline"), False
)
_FAILED = ("nan", "-nan", "unavailable")
_MISSING = (*_FAILED, "none", "null", "unknown")
"""In an object, the last three are as likely to be the text of a field that is no reading."""
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")
# Python and older firmware write these into JSON, which has no such words.
_NOT_A_NUMBER = re.compile(rb"(?<=[:,\[])\s*-?(nan|infinity|inf)\s*(?=[,\]}])", re.IGNORECASE)
_decode = msgspec.json.Decoder().decode


class LimitError(DataError):
    """A payload may be sound, and is rejected for a limit. The message gives the way out."""

    def __init__(self, limit: str, reason: str) -> None:
        super().__init__(reason)
        self.limit = limit


class Route(NamedTuple):
    device: str
    """As its vendor spells it."""
    read: Callable[[bytes], Rows]
    kind: Literal["readings", "presence", "description"] = "readings"
    """Presence is a record of one state. A description is for the format alone, and has no rows."""


class Format(Protocol):
    filters: tuple[str, ...]
    stale_after_s: int
    """How long its devices may usually be quiet."""

    def route(self, topic: str) -> Route | None:
        """None for a topic that is not about measurements."""


def load_json(payload: bytes) -> Any:
    try:
        try:
            return _decode(payload)
        except msgspec.DecodeError:
            return _decode(_NOT_A_NUMBER.sub(b"null", payload))
    except (ValueError, RecursionError):
        raise DataError("it is not valid JSON") from None


def load_object(payload: bytes) -> dict[str, Any]:
    if not isinstance(content := load_json(payload), dict):
        raise DataError("it is not a JSON object")
    return content


def leaves(content: dict[str, Any], path: str = "", depth: int = 0) -> Iterator[tuple[str, float]]:
    """The numbers, states and nulls in an object, by their dotted paths. Other words are no readings."""
    if depth > _MAX_DEPTH:
        raise LimitError("depth", f"it is nested more than {_MAX_DEPTH} deep")
    for key, value in content.items():
        if isinstance(value, int | float):
            yield path + key, value
        elif value is None:
            yield path + key, nan
        elif isinstance(value, str):
            if value.lower() in _STATES:
                yield path + key, _STATES[value.lower()]
            elif value.lower() in _FAILED:
                yield path + key, nan
        else:
            inner = value if isinstance(value, dict) else {str(at): each for at, each in enumerate(value)}
            yield from leaves(inner, f"{path}{key}.", depth + 1)


def read_word(text: str) -> float:
    """A number or a state that is written as text."""
    word = text.strip().strip('"').lower()
    if word in _STATES:
        return _STATES[word]
    if word in _MISSING:
        return nan
    if len(word) > 100 or not _NUMBER.fullmatch(word) or isinf(float(word)):
        raise DataError(f"{text[:30]!r} is neither a number nor on or off")
    return float(word)


def bare(field: Field) -> Callable[[bytes], Rows]:
    """The reader of a topic that carries one value."""
    return lambda payload: [(None, {field: read_word(payload.decode(errors="replace"))})]


def presence(device: str) -> Route:
    return Route(device, bare("online"), "presence")

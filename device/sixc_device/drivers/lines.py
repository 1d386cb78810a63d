"""Lines of text from a microcontroller or an instrument."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from math import isfinite, isnan, nan

from sixc_core.data.batch import Channel
from sixc_core.data.durations import SECOND, Duration
from sixc_core.data.names import channel_name
from sixc_core.errors import ConfigError
from sixc_device.drivers.hardware import Claim, HardwareError
from sixc_device.drivers.ports import Baud, Parity, Port, arrivals, using
from sixc_device.drivers.sensor import Feed, Sensor

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 4096

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_PAIR = re.compile(r"(?<![\w.-])([A-Za-z][\w.-]*) *[=:] *([^\s,;&=:]*(?:,[0-9][0-9.]*)*)")
_WITH_UNIT = re.compile(rf"({_NUMBER.pattern})(?:[^0-9.+-].*)?")
_WORDS = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}
_MISSING = ("", "nan", "null", "none", "inf", "-inf", "ovf", "n/a", "na", "err", "error")
_SILENCE_NS = 60 * SECOND
# A line that was under way when the port opened would give its last digits as a value.
_QUIET_START_NS = SECOND // 10
_UNUSABLE_LINES = 20
# Without `fields`, advice should come soon, but not for a greeting such as `Version: 2`.
_GREETING_LINES = 5

Fields = dict[str, float] | list[float]


class Lines:
    """Cuts a stream of bytes into lines. One that is too long is dropped whole."""

    def __init__(self) -> None:
        self.skipping = False
        """Whether the line under way has lost its beginning."""
        self._rest = b""

    def push(self, received: bytes) -> Iterator[bytes]:
        *lines, self._rest = re.split(rb"[\r\n]", self._rest + received)
        for line in lines:
            whole, self.skipping = not self.skipping, False
            if whole and 0 < len(line) <= MAX_LINE_BYTES:
                yield line
        if len(self._rest) > MAX_LINE_BYTES:
            self._rest, self.skipping = b"", True


class FieldReader:
    """Finds the wanted fields in a line. CSV columns go by a header, once one has named them all."""

    def __init__(self, names: Sequence[str]) -> None:
        self._positions = {name: position for position, name in enumerate(names)}
        self._columns = list(names)

    def parse(self, text: str) -> Fields:
        if not (fields := parse_line(text)):
            headings = [channel_name(cell) for cell in _cells(text)]
            if "" not in self._positions and self._positions.keys() <= set(headings):
                self._columns = headings
        return fields

    def place(self, fields: Fields) -> dict[int, float]:
        """The values by their channel's position."""
        if isinstance(fields, list):
            ends_in_separator = len(fields) == len(self._columns) + 1 and isnan(fields[-1])
            if len(fields) != len(self._columns) and not ends_in_separator:
                return {}
            fields = dict(zip(self._columns, fields, strict=False))
        return {self._positions[name]: value for name, value in fields.items() if name in self._positions}


class SerialLines(Sensor, frozen=True, kw_only=True):
    """Lines of `key=value` pairs, CSV or JSON, as an Arduino prints them.

    Use USB, or wire its TX to GPIO15 (3.3 V only) and join the grounds. A line may hold only some of the
    named fields. Lines that hold none, such as a greeting, are passed over.
    """

    port: Port
    """Such as `/dev/serial0`, or a name in `/dev/serial/by-id`."""
    baud: Baud = 9600
    """Bits a second."""
    parity: Parity = "none"
    """Of each byte."""
    fields: tuple[str, ...] = ()
    """The keys to read, or a CSV line's columns in order; each is a channel. None for one bare number."""
    every: Duration | None = None
    """How often lines come, if regularly. Otherwise a minute of silence is a fault."""

    def __post_init__(self) -> None:
        if not all(channel_name(field).strip("_") for field in self.fields):
            raise ConfigError("each of `fields` needs a letter or a digit")

    def channels(self) -> Sequence[Channel]:
        period_ns, stale_ns = (self.every.ns, 0) if self.every else (0, _SILENCE_NS)
        return [Channel(name, period_ns=period_ns, stale_ns=stale_ns) for name in self._names()]

    def claims(self) -> Sequence[Claim]:
        return self.port.claims()

    def run(self, feed: Feed) -> None:
        reader, unusable, told = FieldReader(self._names()), 0, False
        for text in self._lines(feed):
            fields = reader.parse(text)
            if values := reader.place(fields):
                feed.emit_some(values)
            unusable = 0 if values else unusable + 1
            if unusable >= (_GREETING_LINES if fields and not self.fields else _UNUSABLE_LINES):
                raise HardwareError(self._advice(text, fields))
            if not told and len(values) < len(fields):
                told = True
                log.info("%s sends %r, of which `fields` takes %d values", self.port, text[:200], len(values))

    def _names(self) -> list[str]:
        return [channel_name(field) for field in self.fields] or [""]

    def _lines(self, feed: Feed) -> Iterator[str]:
        lines = Lines()
        with using(self.port, self.baud, self.parity) as line:
            feed.sleep(_QUIET_START_NS / SECOND)
            lines.skipping = line.in_waiting > 0
            for received in arrivals(line, feed):
                yield from (each.decode(errors="replace") for each in lines.push(received))

    def _advice(self, text: str, fields: Fields) -> str:
        if not fields:
            return f"{self.port} sends {text[:60]!r}, which holds no readings: is `baud` right?"
        return f"{self.port} sends {text[:60]!r}: set fields = {json.dumps(field_names(fields))}"


def field_names(fields: Fields) -> list[str]:
    return list(fields) if isinstance(fields, dict) else [f"column_{n + 1}" for n in range(len(fields))]


def parse_line(text: str) -> Fields:
    """Values by name or, for CSV, by position. Nothing for a line that is damaged or holds no readings."""
    text = text.strip()
    if not text.replace("\t", " ").isprintable() or "\ufffd" in text:
        return []
    if text.startswith("{"):
        try:
            return dict(_flatten(json.loads(text, parse_int=float)))
        except (ValueError, RecursionError):
            return []
    if pairs := _PAIR.findall(text):
        values = {channel_name(key): _number(value, _WITH_UNIT) for key, value in pairs}
        return {name: value for name, value in values.items() if value is not None}
    cells = [_number(cell, _NUMBER) for cell in _cells(text)]
    return [] if None in cells else [cell for cell in cells if cell is not None]


def _cells(text: str) -> list[str]:
    separator = next((each for each in ";\t," if each in text), None)
    return [cell.strip().strip('"') for cell in text.split(separator)]


def _flatten(table: dict[str, object], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, item in table.items():
        name = prefix + channel_name(key)
        if isinstance(item, dict):
            yield from _flatten(item, f"{name}_")
        elif (value := _number(str(item), _NUMBER)) is not None:
            yield name, value


def _number(cell: str, form: re.Pattern[str]) -> float | None:
    """NaN for a cell that says that its value is missing, None for one that is no value at all."""
    if cell.lower() in _MISSING:
        return nan
    if not (match := form.fullmatch(cell.replace(",", "."))):
        return _WORDS.get(cell.lower())
    value = float(match[match.lastindex or 0])
    return value if isfinite(value) else nan

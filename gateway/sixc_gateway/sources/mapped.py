"""The `json` format: any JSON or bare value, on topics that the user describes."""

from datetime import datetime
from functools import partial
from math import nan
from typing import Any

from sixc_core.data.durations import MILLISECOND, SECOND
from sixc_core.data.instants import parse_instant
from sixc_core.errors import ConfigError, DataError
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.payloads import Record, Route, Rows, leaves, load_json, read_word

_PLACEHOLDERS = ("{device}", "{channel}")
_NUMBERS = frozenset((int, float, bool))
_ABSENT = object()


class Mapped:
    stale_after_s = 3600

    def __init__(self, settings: SourceSettings) -> None:
        self._levels = (settings.topic or "").split("/")
        if any("{" in level and level not in _PLACEHOLDERS for level in self._levels):
            raise ConfigError("`topic` can have {device} and {channel}, each as one whole level")
        if ("{device}" in self._levels) == bool(settings.device):
            raise ConfigError("name the device either with {device} in `topic` or with `device`")
        self.filters: tuple[str, ...] = (
            "/".join("+" if level in _PLACEHOLDERS else level for level in self._levels),
        )
        self._device = settings.device or ""
        self._fields = settings.fields
        self._time = settings.time

    def route(self, topic: str) -> Route | None:
        levels = list(zip(self._levels, topic.split("/"), strict=False))
        device, channel = ([got for wanted, got in levels if wanted == each] for each in _PLACEHOLDERS)
        return Route(self._device or "-".join(device), partial(self._read, ".".join(channel)))

    def _read(self, channel: str, payload: bytes) -> Rows:
        if payload.lstrip()[:1] not in b"{[":
            if self._time or self._fields:
                raise DataError("it is not a JSON object")
            return [(None, {channel or "value": read_word(payload.decode(errors="replace"))})]
        content = load_json(payload)
        rows = [self._row(each) for each in content] if isinstance(content, list) else [self._row(content)]
        if channel:
            return [(time, _under(channel, record)) for time, record in rows]
        return rows

    def _row(self, sample: Any) -> tuple[int | None, Record]:
        if type(sample) is not dict:
            raise DataError("it is neither a JSON object nor a list of them")
        time = None
        if self._time:
            time = _instant(sample.pop(self._time, None) or _find(sample, self._time), self._time)
        record: Record
        if self._fields:
            found = ((name, _find(sample, path)) for name, path in self._fields.items())
            record = {name: _value(value, name) for name, value in found if value is not _ABSENT}
        elif _NUMBERS.issuperset(map(type, sample.values())):
            record = sample
        else:
            record = {path: value for path, value in leaves(sample) if path != self._time}
        if not record:
            raise DataError("it has none of the `fields`" if self._fields else "it has no number in it")
        return time, record


def _under(channel: str, record: Record) -> Record:
    return {channel if name == "value" else f"{channel}.{name}": value for name, value in record.items()}


def _find(content: Any, path: str) -> Any:
    if path in content:  # a key may have dots of its own
        return content[path]
    for step in path.split("."):
        if isinstance(content, dict) and step in content:
            content = content[step]
        elif isinstance(content, list) and step.isdecimal() and int(step) < len(content):
            content = content[int(step)]
        else:
            return _ABSENT
    return content


def _value(value: object, name: str) -> float:
    if isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return read_word(value)
    if value is None:
        return nan
    raise DataError(f"the field {name} is a list or an object, not a value")


def _instant(written: Any, path: str) -> int:
    if type(written) is str:
        if not written.replace(".", "", 1).isdecimal() or len(written) > 30:
            return _iso_instant(written, path)
        written = float(written) if "." in written else int(written)
    if type(written) is int or type(written) is float:
        if not (unit_ns := _unit_ns_of(written)):
            raise DataError(f"its `{path}` is not a time since 1970: is the device's clock set?")
        instant = written * unit_ns
        return instant if type(instant) is int else round(instant / 1000) * 1000
    raise DataError(f"it has no time in `{path}`")


def _unit_ns_of(count: float) -> int | None:
    """From the years 2001 to 2112, seconds, milli-, micro- and nanoseconds cannot be taken for each other."""
    for unit_ns in (MILLISECOND, SECOND, 1000, 1):
        if 10**18 <= count * unit_ns < 45 * 10**17:
            return unit_ns
    return None


def _iso_instant(written: str, path: str) -> int:
    try:
        if datetime.fromisoformat(written).year > 2000:
            return parse_instant(written, 0)
    except ValueError:
        raise DataError(f"its `{path}` is neither ISO 8601 nor a time since 1970") from None
    raise DataError(f"its `{path}` is before 2001: is the device's clock set?")

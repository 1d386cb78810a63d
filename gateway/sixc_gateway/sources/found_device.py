"""One device that a source has found: its channels, and the rows that wait to be packed."""

import re
import unicodedata
from array import array
from collections.abc import Iterable

import msgspec
import numpy as np

from sixc_core.data.batch import HEALTH, Batch, Channel, Layout
from sixc_core.data.names import MAX_NAME_LENGTH, channel_name
from sixc_core.errors import DataError
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.activity import Activity, Newcomers
from sixc_gateway.sources.payloads import Field, LimitError, Record
from sixc_gateway.sources.units import Conversion, normalise

# Each combination of channels becomes a layout, which both outbox and cloud keep for good.
_MAX_SHAPES = 32
_MAX_CHANNEL_LENGTH = 100


class FoundState(msgspec.Struct, array_like=True):
    name: str
    is_state: dict[str, bool] = {}
    """By channel. Its first value has decided."""
    online: bool = True
    says_so: bool = False
    """Whether it has a will, so that silence does not mean that it has gone."""
    activity: Activity = msgspec.field(default_factory=Activity)
    channel_activity: dict[str, Activity] = {}
    """Also of those that have lost their places, and so are not in `is_state`."""
    retired: bool = False
    """It has lost its own place."""
    renamed: set[str] = set()
    """The channels that ceased just as a new one began."""


class _Shape:
    """The rows of the records that have the same fields. A field that is absent is no gap."""

    def __init__(self, channels: list[Channel], conversions: list[Conversion]) -> None:
        self.times = array("q")
        self.values = array("d")
        self.layout = Layout(tuple(channels))
        self._conversions = [each for each in enumerate(conversions) if each[1][1:] != (1, 0)]

    def take(self) -> Batch:
        times, self.times = np.frombuffer(self.times, np.int64), array("q")
        values, self.values = np.frombuffer(self.values).reshape(len(times), -1).T.copy(), array("d")
        for line, (_, scale, offset) in self._conversions:
            with np.errstate(over="ignore"):
                # Rounded, so that 39.2 °F is 4 °C and not 4.000000000000002.
                values[line] = np.round(values[line] * scale + offset, 9)
        return Batch(self.layout, times, values)


class FoundDevice:
    def __init__(
        self,
        key: str,
        state: FoundState,
        settings: SourceSettings,
        stale_ns: int,
        now: int,
        newcomers: Newcomers | None = None,
    ) -> None:
        self.key = key
        self.state = state
        for name in state.is_state:
            state.channel_activity.setdefault(name, Activity())
        for activity in (state.activity, *state.channel_activity.values()):
            activity.heard = now
        self.changed = False
        """Whether `state` has anything new to save."""
        self._settings = settings
        self._stale_ns = stale_ns
        self._shapes: dict[tuple[Field, ...], _Shape] = {}
        self._by_spelling: dict[tuple[Field, ...], _Shape] = {}
        self._newcomers = newcomers or Newcomers()
        self._began: dict[str, int] = {}
        """When each channel that is new in this run got its place."""
        self._has_displaced = False

    @property
    def heard(self) -> int:
        return self.state.activity.heard

    def add(self, time: int, record: Record) -> DataError | None:
        """Gives the reason if some of it is left out. Raises `OverflowError` for a number beyond a float."""
        if shape := self._by_spelling.get(tuple(record)):
            shape.values.fromlist([*record.values()])
            shape.times.append(time)
            return None
        admitted, problem = self._admit(record)
        fits = tuple(admitted) in self._shapes or len(self._shapes) < _MAX_SHAPES
        for part in [admitted] if fits and admitted else [dict([each]) for each in admitted.items()]:
            shape = self._shape(tuple(part))
            shape.values.fromlist(list(part.values()))
            shape.times.append(time)
        if shape and fits and len(admitted) == len(record) and len(self._by_spelling) < _MAX_SHAPES:
            self._by_spelling[tuple(record)] = shape
        return problem

    def batches(self) -> list[Batch]:
        self._note_channels_heard()
        batches = [shape.take() for shape in self._shapes.values() if shape.times]
        if self._has_displaced:
            known, self._has_displaced = self.state.is_state, False
            self._shapes = {
                fields: each for fields, each in self._shapes.items() if known.keys() >= {*each.layout.names}
            }
        return batches

    def ceased_channels(self) -> tuple[set[str], set[str]]:
        """Those that are gone for good, and those that have only gone stale while others still report."""
        known, activity = self.state.is_state, self.state.channel_activity
        stale = {
            name
            for name, is_state in known.items()
            if not is_state and self.heard - activity[name].heard > self._stale_ns
        }
        starts = [
            began for name, began in self._began.items() if activity[name].span_ns and name not in stale
        ]
        renamed = (self.state.renamed & known.keys()) | {
            name
            for name in stale
            if any(0 < began - activity[name].heard <= self._stale_ns for began in starts)
        }
        self.changed |= renamed != self.state.renamed
        self.state.renamed = renamed
        # A channel in the topic comes before the field's name.
        fields = tuple(f".{_channel_name(name).lstrip('_')}" for name in self._settings.fields)
        dropped = {name for name in known if fields and not f".{name.lstrip('_')}".endswith(fields)}
        return renamed | (set() if "value" in self._settings.fields else dropped), stale

    def _admit(self, record: Record) -> tuple[dict[tuple[str, str], float], DataError | None]:
        admitted, names, problem, known = {}, set(), None, self.state.is_state
        fields = [(field, "") if isinstance(field, str) else field for field in record]
        channels = [_channel_name(spelling) for spelling, _ in fields]
        self._note_heard(known.keys() & channels)
        for name, (spelling, unit), value in zip(channels, fields, record.values(), strict=True):
            if not name or name in names:
                problem = problem or DataError(f"{spelling[:40]!r} gives no channel name of its own")
            elif name not in known and value != value:
                continue  # a null does not tell what kind of channel it is
            elif name in known or self._place(name, is_state=isinstance(value, bool)):
                units = self._settings.units
                given = units.get(name) or units.get(spelling) or units.get(name.rpartition(".")[2])
                admitted[name, given or unit] = value
                names.add(name)
            else:
                problem = LimitError(
                    "channels",
                    f"{name} is beyond the device's {len(known)} channels: raise `max_channels`, "
                    "or have the device send fewer",
                )
        return admitted, problem

    def _place(self, name: str, *, is_state: bool) -> bool:
        known, activities = self.state.is_state, self.state.channel_activity
        activity = activities.get(name) or self._newcomers.hear(self.key, name, self.heard)
        activity.hear(self.heard)
        if len(known) >= self._settings.max_channels:
            if activity.span_ns:
                self._note_channels_heard()
            if not (displaced := activity.outlasts((each, activities[each]) for each in known)):
                return False
            del known[displaced]
            self._by_spelling, self._has_displaced = {}, True
        known[name], activities[name], self._began[name], self.changed = is_state, activity, self.heard, True
        return True

    def _note_channels_heard(self) -> None:
        for shape in self._shapes.values():
            if shape.times:
                self._note_heard(shape.layout.names)

    def _note_heard(self, channels: Iterable[str]) -> None:
        now, activities, renamed = self.heard, self.state.channel_activity, self.state.renamed
        for name in channels:
            activities[name].hear(now)
            if name in renamed:
                renamed.remove(name)
                self.changed = True

    def _shape(self, fields: tuple[tuple[str, str], ...]) -> _Shape:
        if fields not in self._shapes:
            conversions = [normalise(unit) for _, unit in fields]
            channels = [
                Channel(name, kind="state")
                if self.state.is_state[name]
                else Channel(name, each.unit, period_ns=self._settings.every.ns, stale_ns=self._stale_ns)
                for (name, _), each in zip(fields, conversions, strict=True)
            ]
            self._shapes[fields] = _Shape(channels, conversions)
        return self._shapes[fields]


def device_name(spelling: str) -> str:
    """`Kühlraum 1/door` becomes `Kuhlraum-1-door`. Empty if nothing of it is left."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", _unaccented(spelling)).strip("._-")[:MAX_NAME_LENGTH]


def _channel_name(spelling: str) -> str:
    """One that a rule can name, and that cannot pass for the agent's own."""
    parts = (channel_name(part).strip("_") for part in _unaccented(spelling[:_MAX_CHANNEL_LENGTH]).split("."))
    name = ".".join(filter(None, parts))[:_MAX_CHANNEL_LENGTH]
    reserved = name[:1].isdigit() or name.partition(".")[0] in (HEALTH, "and", "or", "not", "true", "false")
    return f"_{name}" if reserved else name


def _unaccented(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))

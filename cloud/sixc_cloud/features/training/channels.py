"""Which of a device's channels a model reads. The first sets its pace."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf

from sixc_cloud.features.training.records import Recipe
from sixc_cloud.platform.db.database import Database
from sixc_cloud.readings.series import History
from sixc_cloud.readings.streams import Stream, latest_readings
from sixc_core.data.batch import HEALTH, Channel
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import iso
from sixc_core.data.names import suggest
from sixc_core.data.ranges import Span
from sixc_core.errors import DataError
from sixc_models.training.quality import LABEL_NAME

_MOST_CHANNELS = 128
_FEWEST_READINGS = 20
_RETIRED_NS = 3600 * SECOND
_COMPUTER = {"cpu", "memory", "disk"}


@dataclass(frozen=True)
class _Seen:
    channel: Channel
    count: int
    """Of its readings in the range."""
    last_time: int
    """Of its latest reading of all."""

    @property
    def covers_ns(self) -> int:
        return self.count * self.channel.period_ns


class ChannelChooser:
    def __init__(self, database: Database, streams: Sequence[Stream], span: Span) -> None:
        self._database, self._streams, self._span = database, streams, span
        self._latest = latest_readings(streams)
        self._channels = {name: latest.channel for name, latest in self._latest.items()}
        self.notes: list[str] = []

    def choose(self, recipe: Recipe, models: Collection[str], present: Sequence[str]) -> list[Channel]:
        """`present` are those of the model in charge, which a new one keeps unless the recipe chooses."""
        named = [self._named(name) for name in recipe.named_channels]
        if recipe.channels:
            chosen = named
        elif not recipe.waveform and self._still_serve(present, recipe.target):
            chosen = [self._channels[name] for name in present]
            self.notes.append(
                "It reads the same channels as the model in charge. Name others to change that."
            )
        else:
            raw = recipe.waveform or any(each.is_waveform for each in named)
            chosen = list(dict.fromkeys(named + self._usual(models, raw=raw)))
        keeps_its_lead = recipe.target or [each.name for each in chosen] == list(present)
        lead, others = (chosen[:1], chosen[1:]) if keeps_its_lead else ([], chosen)
        chosen = lead + sorted(others, key=lambda each: each.period_ns or inf)
        if not chosen[0].period_ns:
            raise DataError(_on_change(chosen[0].name))
        if len(chosen) > _MOST_CHANNELS:
            raise DataError(f"{len(chosen)} channels are too many for one model: name up to {_MOST_CHANNELS}")
        return chosen

    def _named(self, name: str) -> Channel:
        if name not in self._channels:
            raise DataError(f"it has no channel {name!r}; {suggest(name, self._channels)}")
        if self._channels[name].period_ns and not self._see(name).count:
            raise DataError(f"{name} has no readings in this range: choose another range, or leave it out")
        return self._channels[name]

    def _still_serve(self, names: Sequence[str], target: str) -> bool:
        if not names or not set(names) <= self._channels.keys() or target not in ("", names[0]):
            return False
        regular = [self._see(name) for name in names if self._channels[name].period_ns]
        return bool(self._channels[names[0]].period_ns) and not any(
            self._unfit(each, regular) for each in regular
        )

    def _usual(self, models: Collection[str], *, raw: bool) -> list[Channel]:
        measured = _measured(self._channels.values(), models)
        # An imported file's answers: a model would read them off, and no device has them.
        if answers := [each.name for each in measured if LABEL_NAME.fullmatch(each.name)]:
            measured = [each for each in measured if each.name not in answers]
            self.notes.append(f"Left out (looks like a label): {_listed(answers)}.")
        regular = [
            each for channel in measured if channel.period_ns and (each := self._see(channel.name)).count
        ]
        if not regular:
            raise DataError(self._why_nothing(measured))
        of_one_kind = self._waveforms_or_not(regular, raw=raw)
        reasons = {each.channel: self._unfit(each, of_one_kind) for each in of_one_kind}
        if not (chosen := [channel for channel, reason in reasons.items() if not reason]):
            return list(reasons)  # the trainer will say how much is missing
        reasons |= {
            each.channel: "another rate than the rest"
            for each in regular
            if each not in of_one_kind and not self._has_summary(each.channel) and not raw
        }
        reasons |= {channel: "stored only on change" for channel in measured if not channel.period_ns}
        left_out = defaultdict(list)
        for channel, reason in reasons.items():
            left_out[reason].append(channel.name)
        self.notes += [f"Left out ({why}): {_listed(names)}." for why, names in left_out.items() if why]
        return chosen

    def _waveforms_or_not(self, regular: list[_Seen], *, raw: bool) -> list[_Seen]:
        """A window of samples is too short for a slow sensor to show anything in it."""
        waveforms = [each for each in regular if each.channel.is_waveform]
        if raw and not waveforms:
            raise DataError("no raw waveform is stored in this range: see `raw_every` and `sixc capture`")
        slow = [each for each in regular if not each.channel.is_waveform]
        if not raw and slow:
            longest_ns = max(each.covers_ns for each in slow)
            waveforms = [
                each
                for each in waveforms
                if not self._has_summary(each.channel) and 2 * each.covers_ns >= longest_ns
            ]
        if not waveforms:
            return slow
        period_ns = max(waveforms, key=lambda each: each.count).channel.period_ns
        return [each for each in waveforms if each.channel.period_ns == period_ns]

    def _has_summary(self, channel: Channel) -> bool:
        return any(f"{channel.name}{joint}rms" in self._channels for joint in "._")

    def _unfit(self, one: _Seen, among: Sequence[_Seen]) -> str:
        """A row needs every input, and a device refuses a model if one is gone."""
        newest = max(each.last_time for each in among)

        def retired(each: _Seen) -> bool:
            return newest - each.last_time > max(_RETIRED_NS, 10 * each.channel.period_ns)

        if retired(one):
            return "no longer reported"
        if one.count < _FEWEST_READINGS:
            return f"under {_FEWEST_READINGS} readings"
        if 2 * one.covers_ns < max(each.covers_ns for each in among if not retired(each)):
            return "missing for most of the range"
        return ""

    def _see(self, name: str) -> _Seen:
        # A snapshot each, since SQLite cannot checkpoint past one that a starved process holds.
        with self._database.read() as connection:
            series = History(connection, self._streams, name).series(self._span[0], self._span[1] - 1, 24)
        return _Seen(self._channels[name], int(series.count.sum()), self._latest[name].time or 0)

    def _why_nothing(self, measured: Sequence[Channel]) -> str:
        times = [time for each in measured if each.period_ns and (time := self._latest[each.name].time)]
        if times:
            return f"no readings lie in this range: choose another. The latest: {iso(max(times))[:19]}Z"
        return _on_change(measured[0].name) if measured else "it has sent no sensor's readings yet"


def at_present_rate(streams: Sequence[Stream], lead: Channel) -> list[Stream]:
    """A model works at one rate, so readings from before the rate was changed are of no use."""
    return [
        stream
        for stream in streams
        if all(
            2 / 3 <= each.period_ns / lead.period_ns <= 3 / 2
            for each in stream.layout.channels
            if each.name == lead.name
        )
    ]


def _measured(channels: Collection[Channel], models: Collection[str]) -> list[Channel]:
    """What sensors measure. The computer's own load counts only if there is nothing else."""
    parts = defaultdict(set)
    for channel in channels:
        parts[_owner(channel)].add(channel.name.partition(".")[2])
    results = {HEALTH, *models, *(_owner(each) for each in channels if each.kind == "score" or each.ahead_ns)}
    results |= {owner for owner, own in parts.items() if own == {"label", "confidence"}}
    results |= {_owner(each) for each in channels if each.labels and parts[_owner(each)] == {"state"}}
    sensed = [
        each
        for each in channels
        if each.kind != "output"
        and _owner(each) not in results
        and not each.name.endswith((".sample_rate", ".total"))
    ]
    return [each for each in sensed if not parts[_owner(each)] >= _COMPUTER] or sensed


def _owner(channel: Channel) -> str:
    return channel.name.partition(".")[0]


def _on_change(name: str) -> str:
    return (
        f"{name} is stored only when it changes, and a model needs one channel that is stored at a regular "
        "rate: add such a channel, or switch `on_change` off and record for a while"
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)

"""Runs rules on the readings' own time, so that a replay or a backlog gives the same answer as live data."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf, nan
from operator import itemgetter
from typing import Protocol

from sixc_core.data.batch import Batch, Layout
from sixc_core.data.names import owner_of
from sixc_core.rules.rule import Rule

LIVE = ""
"""The timeline of the machine's own ticks. A recording that keeps its times has one of its own."""


class Observer(Protocol):
    def rule_changed(self, rule: Rule, time: int, timeline: str) -> None:
        """It fired or cleared, or began or ceased to drive its outputs."""

    def input_changed(self, channel: str, overdue: bool, time: int, timeline: str) -> None:
        """A channel that a rule needs has had no valid reading for too long, or has one again."""


@dataclass(eq=False)
class _Input:
    channel: str
    expires: float
    rules: dict[Rule, None] = field(default_factory=dict)
    timeline: str = LIVE
    awaited: bool = True
    overdue: bool = False


# An input's line in a batch, the input, and how long a reading of it stays valid.
_Column = tuple[int, _Input, int | None]
_Row = tuple[int, int, list[_Column], dict[int, list[float]]]
"""A time, its position in a batch, and that batch's columns with their values."""


class Engine:
    def __init__(self, observer: Observer) -> None:
        self.rules: dict[str, Rule] = {}
        self.values: dict[str, float] = {}
        self.states: dict[str, float] = {}
        """Of every live channel that reports only on change. A rule that comes later would wait in vain."""
        self._state_lines: dict[int, list[tuple[int, str]]] = {}
        self._observer = observer
        self._inputs: dict[str, _Input] = {}
        self._columns: dict[int, list[_Column]] = {}
        self._timelines: dict[Rule, str] = {}
        self._now: dict[str, int] = {}
        self._due: dict[str, float] = {}
        self._postponed: dict[Rule, None] = {}

    def install(self, rules: Iterable[Rule], first_readings_due: int) -> None:
        """Replace the rules. Inputs that were needed before keep their values."""
        self.rules = {rule.name: rule for rule in rules}
        needed = sorted({channel for rule in self.rules.values() for channel in rule.channels})
        self.values = {name: self.values.get(name, self.states.get(name, nan)) for name in needed}
        self._inputs = {
            name: self._inputs.get(name) or self._new_input(name, first_readings_due) for name in needed
        }
        self._timelines = dict.fromkeys(self.rules.values(), LIVE)
        for source in self._inputs.values():
            source.rules = {rule: None for rule in self.rules.values() if source.channel in rule.channels}
            if source.timeline != LIVE:
                self._timelines.update(dict.fromkeys(source.rules, source.timeline))
        self._columns.clear()
        self._postponed.clear()
        self._state_lines.clear()
        self._due[LIVE] = min(self.due(), first_readings_due if needed else inf)
        self._judge_all(self.rules.values())

    def is_overdue(self, owner: str) -> bool:
        """Whether any channel of a sensor or model is."""
        return any(each.overdue and owner_of(each.channel) == owner for each in self._inputs.values())

    def due(self, timeline: str = LIVE) -> float:
        """No hold ends and no input goes stale before this time."""
        return self._due.get(timeline, inf)

    def feed(self, batches: Sequence[Batch], timeline: str = LIVE, deciding: Collection[str] = ()) -> None:
        """Take batches that belong together, such as a sensor's and those of the models that it feeds.

        `deciding` are the channels of models that have yet to answer these readings. Rules that read them,
        except interlocks, judge the last reading with that answer: at `resume`, or before the next reading.
        """
        self.resume(deciding)
        touched: dict[Rule, None] = {}
        seen: list[list[_Column]] = []
        moment = 0
        for time, position, columns, lines in self._rows(batches):
            if touched and (time != moment or any(columns is earlier for earlier in seen)):
                self._judge_all(touched)
                touched, seen = {}, []
            moment = time
            seen.append(columns)
            self.advance(time, timeline)
            for line, source, stale_after in columns:
                self._take(source, lines[line][position], stale_after, timeline)
                touched |= source.rules
        for rule in [each for each in touched if deciding and not each.channels.isdisjoint(deciding)]:
            if not rule.settings.interlock:
                self._postponed[rule] = touched.pop(rule)
        self._judge_all(touched)
        if timeline == LIVE:
            self._keep_states(batches)

    def resume(self, channels: Collection[str]) -> None:
        """Judge the rules that wait for these channels."""
        if self._postponed:
            self._judge_all([rule for rule in self._postponed if not rule.channels.isdisjoint(channels)])

    def advance(self, time: int, timeline: str = LIVE) -> None:
        """Let time pass, ending holds and readings in the order in which they run out."""
        while (due := self._due.get(timeline, inf)) < time:
            self._now[timeline] = max(int(due), self._now.get(timeline, int(due)))
            self._run_out(timeline, due)
        if time >= self._now.get(timeline, time):
            self._now[timeline] = time

    def lose(self, channels: Iterable[str]) -> None:
        """Their sensor has failed."""
        for source in self._ended(channels):
            self._mark_overdue(source)

    def retire(self, channels: Iterable[str]) -> None:
        """Their recording has ended: they are unknown from now on, which is nobody's fault."""
        for source in self._ended(channels):
            self.values[source.channel], source.expires, source.awaited = nan, inf, False
            self._judge_all(source.rules)

    def reset(self, rule: Rule) -> None:
        rule.reset()
        timeline = self._timelines[rule]
        self._observer.rule_changed(rule, self._now.get(timeline, 0), timeline)

    def _new_input(self, channel: str, first_reading_due: int) -> _Input:
        known = self.values[channel] == self.values[channel]
        return _Input(channel, inf if known else first_reading_due, awaited=not known)

    def _keep_states(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            if (lines := self._state_lines.get(batch.layout.id)) is None:
                channels = enumerate(batch.layout.channels)
                lines = [(line, each.name) for line, each in channels if each.stale_after_ns is None]
                self._state_lines[batch.layout.id] = lines
            for line, name in lines if len(batch) else ():
                self.states[name] = float(batch.values[line, -1])

    def _ended(self, channels: Iterable[str]) -> list[_Input]:
        """Their readings no longer stand. Gives those that a rule needs."""
        for channel in (channels := list(channels)):
            self.states.pop(channel, None)
        return [self._inputs[channel] for channel in channels if channel in self._inputs]

    def _rows(self, batches: Sequence[Batch]) -> Iterable[_Row]:
        rows: list[_Row] = []
        watched = 0
        for batch in batches:
            if columns := self._columns_of(batch.layout):
                watched, lines = watched + 1, {}
                for line, _, _ in columns:
                    lines[line] = batch.values[line].tolist()
                for position, time in enumerate(batch.times.tolist()):
                    rows.append((time, position, columns, lines))
        return sorted(rows, key=itemgetter(0)) if watched > 1 else rows

    def _columns_of(self, layout: Layout) -> list[_Column]:
        if (columns := self._columns.get(layout.id)) is None:
            columns = self._columns[layout.id] = [
                (line, self._inputs[channel.name], channel.stale_after_ns)
                for line, channel in enumerate(layout.channels)
                if channel.name in self._inputs
            ]
        return columns

    def _take(self, source: _Input, value: float, stale_after: int | None, timeline: str) -> None:
        now = self._now[timeline]
        if source.timeline != timeline:
            self._move(source, timeline, now + (stale_after or 0))
        self.values[source.channel] = value
        if value == value:
            source.awaited = False
            source.expires = inf if stale_after is None else now + stale_after
            if source.overdue:
                source.overdue = False
                self._observer.input_changed(source.channel, False, now, timeline)
        elif source.expires == inf:
            source.expires = now
        if not source.overdue and source.expires < self.due(timeline):
            self._due[timeline] = source.expires

    def _move(self, source: _Input, timeline: str, expires: int) -> None:
        """A rule that mixes a recording with live inputs runs on the recording's time."""
        source.timeline, source.expires = timeline, expires
        for rule in source.rules:
            if self._timelines[rule] == LIVE:
                self._timelines[rule] = timeline
                rule.forget_hold()

    def _run_out(self, timeline: str, due: float) -> None:
        inputs = [each for each in self._inputs.values() if each.timeline == timeline and not each.overdue]
        for source in inputs:
            if source.expires <= due:
                self._mark_overdue(source)
        rules = [rule for rule, its in self._timelines.items() if its == timeline]
        self._judge_all([rule for rule in rules if rule.deadline is not None and rule.deadline <= due])
        ends = [source.expires for source in inputs if not source.overdue]
        self._due[timeline] = min(ends + [r.deadline for r in rules if r.deadline is not None], default=inf)

    def _mark_overdue(self, source: _Input) -> None:
        if not source.overdue:
            self.values[source.channel], source.overdue, source.awaited = nan, True, False
            self._observer.input_changed(
                source.channel, True, self._now.get(source.timeline, 0), source.timeline
            )
            self._judge_all(source.rules)

    def _judge_all(self, rules: Iterable[Rule]) -> None:
        """All before any is acted on, or an output could move for an instant between two of them."""
        changed = []
        for rule in rules:
            self._postponed.pop(rule, None)
            timeline = self._timelines[rule]
            now, before = self._now.get(timeline, 0), rule.state
            rule.judge(self.values, now, warming_up=not rule.decided and self._only_awaits(rule))
            if rule.deadline is not None and rule.deadline < self.due(timeline):
                self._due[timeline] = rule.deadline
            if rule.state != before:
                changed.append((rule, now, timeline))
        for change in changed:
            self._observer.rule_changed(*change)

    def _only_awaits(self, rule: Rule) -> bool:
        return all(
            self._inputs[name].awaited for name in rule.channels if self.values[name] != self.values[name]
        )

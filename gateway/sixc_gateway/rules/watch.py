"""One rule on one device: puts the readings back into the order of their times and feeds the engine.

A device that returns sends its live readings before its backlog. The live ones are held back until the
backlog has caught up with them, so that the rule sees what it would have seen with no outage.
"""

import logging
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from math import isnan, nan

import msgspec
import numpy as np
from numpy.typing import NDArray

from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.instants import EARLIEST, LATEST, is_future
from sixc_core.errors import ConfigError
from sixc_core.protocol.parcel import Lane
from sixc_core.rules.engine import Engine
from sixc_core.rules.rule import Rule
from sixc_core.rules.site_rule import Reading, SiteRule
from sixc_gateway.devices.declared import Lack

log = logging.getLogger(__name__)

_MAX_HELD_CELLS = 250_000

Inputs = Mapping[str, float]


class WatchState(msgspec.Struct, array_like=True):
    """Enough to go on after a restart, in the middle of a hold too."""

    now: int | None = None
    hold_left_ns: int | None = None
    latest: dict[str, Reading] = {}
    lack: str = ""
    """Which input the device no longer has."""
    mislabelled: str = ""
    """Which label an input no longer has."""


class _Evaluator:
    """An engine with one rule. `on_change` gets the time and, if it fired, its inputs."""

    def __init__(self, rule: Rule, on_change: Callable[[int, Inputs | None], None]) -> None:
        self.rule = rule
        self.engine = Engine(self)
        self._on_change = on_change
        self._active = rule.active
        self.engine.install([rule], LATEST)

    def rule_changed(self, rule: Rule, time: int, timeline: str) -> None:
        if rule.active != self._active:
            self._active = rule.active
            self._on_change(time, dict(self.engine.values) if rule.active else None)

    def input_changed(self, channel: str, overdue: bool, time: int, timeline: str) -> None:
        """Silent sensors have an alert of their own."""


class Watch:
    def __init__(
        self,
        spec: SiteRule,
        state: WatchState,
        active: bool,
        report: Callable[[SiteRule, int, Inputs | None], None],
    ) -> None:
        self.spec = spec
        self.state = state
        self.holding = False
        """Whether live readings are to wait for a backlog."""
        self.past_incidents: list[tuple[int, Inputs, int]] = []
        """Start, inputs and end of each that lay wholly in readings which came too late for their turn."""
        self._active = active
        self._report = report
        self._evaluator: _Evaluator | None = None
        self._late_evaluator: _Evaluator | None = None
        self._late_start: tuple[int, Inputs] | None = None
        self._held: list[Batch] = []
        self._held_cells = 0
        self._lines: dict[int, list[tuple[int, Channel]]] = {}

    def reads(self, layout: Layout) -> list[tuple[int, Channel]]:
        if (lines := self._lines.get(layout.id)) is None:
            lines = [each for each in enumerate(layout.channels) if each[1].name in self.spec.channels]
            self._lines[layout.id] = lines
        return lines

    def take(self, batches: Iterable[Batch], lane: Lane) -> None:
        batches = [batch for batch in batches if self.reads(batch.layout)]
        if lane is not Lane.LIVE:  # these lanes also carry what was sent before and lost on the way
            overtaken = [batch.times < self._front(batch.layout) for batch in batches]
            if lane is Lane.BULK:
                self._evaluate_late(_rows(batches, overtaken))
            batches = _rows(batches, [~each for each in overtaken])
        if not batches:
            return
        if lane is Lane.BULK:
            self._feed(self._take_held(max(int(batch.times[-1]) for batch in batches)) + batches)
        elif self.holding:
            self._held += batches
            self._held_cells += sum(batch.values.size for batch in batches)
            if self._held_cells > _MAX_HELD_CELLS:
                self.release()
        else:
            self._feed(batches)

    def release(self) -> None:
        self._feed(self._take_held(LATEST))

    def caught_up(self, time: int, recordings: Container[str]) -> None:
        """Everything up to this time has arrived. It ends the holds on inputs that report only on change."""
        self.holding, self._late_evaluator, self._late_start = False, None, None
        self.release()
        if self._reads_any(recordings):
            return  # they have a time of their own
        on_change = any(not each.channel.period_ns for each in self.state.latest.values())
        if on_change and (evaluator := self._started(time)):
            evaluator.engine.advance(time)
            self._note_progress(evaluator, time)

    def do_without(self, lack: Lack, time: int) -> None:
        """An incident ends if inputs that are gone leave it undecided. With a dead sensor it would stay."""
        state = self.state
        state.lack = lack.problem
        for name in lack.gone:
            if (known := state.latest.get(name)) and not isnan(known.value):
                state.latest[name], self._evaluator = Reading(known.channel, known.time, nan), None
        if not (self._active and (lack.gone or state.mislabelled)):
            return
        evaluator = self._started(time)
        if not evaluator or isnan(evaluator.rule.may_clear(evaluator.engine.values)):
            self._evaluator, state.hold_left_ns = None, None
            self._changed(max(time, state.now or time), None)

    def learn(self, states: Iterable[Reading]) -> None:
        """Take the cloud's word for the inputs of which we have heard nothing newer."""
        for reading in states:
            known = self.state.latest.get(reading.channel.name)
            if reading.channel.name in self.spec.channels and (not known or known.time < reading.time):
                self.state.latest[reading.channel.name] = reading
                self._evaluator = None

    def check_clock(self, now: int, recordings: Container[str], *, stepped: bool) -> None:
        """`now` is the device's time. A state that is dated beyond it would overtake all that follow."""
        states = [each.time for each in self.state.latest.values() if not each.channel.period_ns]
        misdated = states and is_future(max(self.state.now or EARLIEST, *states), now)
        if (stepped or misdated) and not self._reads_any(recordings):
            self.release()
            self.clock_stepped(now)

    def clock_stepped(self, to: int) -> None:
        """A step is no time that has passed: holds go on where they were."""
        self._evaluator, self.state.now = None, None
        for name, each in self.state.latest.items():
            self.state.latest[name] = Reading(each.channel, min(each.time, to), each.value)

    def _reads_any(self, sensors: Container[str]) -> bool:
        return any(name.partition(".")[0] in sensors for name in self.spec.channels)

    def _front(self, layout: Layout) -> int:
        known = (self.state.latest.get(channel.name) for _, channel in self.reads(layout))
        return max((each.time for each in known if each), default=EARLIEST)

    def _take_held(self, until: int) -> list[Batch]:
        held, due = self._held, [batch.times <= until for batch in self._held]
        self._held = _rows(held, [~each for each in due])
        self._held_cells = sum(batch.values.size for batch in self._held)
        return _rows(held, due)

    def _feed(self, batches: list[Batch]) -> None:
        if not batches:
            return
        batches.sort(key=lambda batch: batch.times[0])
        for batch in batches:
            if batch.times[0] < self._front(batch.layout):
                self.clock_stepped(int(batches[0].times[0]))
            self._meet(batch.layout)
        evaluator = self._started(int(batches[0].times[0]))
        if evaluator:
            evaluator.engine.feed(batches)
            self._note_progress(evaluator, max(int(batch.times[-1]) for batch in batches))
        for batch in sorted(batches, key=lambda batch: batch.times[-1]):
            for line, channel in self.reads(batch.layout):
                reading = Reading(channel, int(batch.times[-1]), float(batch.values[line, -1]))
                self.state.latest[channel.name] = reading

    def _meet(self, layout: Layout) -> None:
        """A new model may number its labels differently."""
        for _, channel in self.reads(layout):
            known = self.state.latest.get(channel.name)
            if not known or known.channel.labels != channel.labels:
                self.state.latest[channel.name] = Reading(channel, EARLIEST, nan)
                self._evaluator = None

    def _started(self, time: int) -> _Evaluator | None:
        if self._evaluator or not (rule := self._compile()):
            return self._evaluator
        state = self.state
        now = state.now = time if state.now is None else state.now
        # The engine begins at time 0 with unknown inputs, which pauses a hold with just this much to go.
        rule.active, rule.deadline = self._active, state.hold_left_ns
        self._evaluator = _Evaluator(rule, self._changed)
        if valid := [each for each in state.latest.values() if _is_valid(each, now)]:
            layout = Layout(tuple(each.channel for each in valid))
            self._evaluator.engine.feed([Batch.row(layout, now, [each.value for each in valid])])
        return self._evaluator

    def _compile(self) -> Rule | None:
        latest = self.state.latest
        try:
            rule = self.spec.compile(lambda name: latest[name].channel.labels if name in latest else ())
        except ConfigError as error:
            problem = f"has other labels now: {str(error).removeprefix(f'{self.spec.name}: ')}"[:300]
            if len(latest) == len(self.spec.channels) and self.state.mislabelled != problem:
                self.state.mislabelled = problem
                log.warning("a rule cannot run on one of its devices: %s", error)
            return None
        self.state.mislabelled = ""
        return rule

    def _note_progress(self, evaluator: _Evaluator, time: int) -> None:
        now = self.state.now = max(time, self.state.now or time)
        deadline = evaluator.rule.deadline
        self.state.hold_left_ns = None if deadline is None else deadline - now

    def _changed(self, time: int, inputs: Inputs | None) -> None:
        self._active = inputs is not None
        self._report(self.spec, time, inputs)

    def _evaluate_late(self, batches: Sequence[Batch]) -> None:
        """An incident at either edge of them is left to the readings beyond it, so that none fires twice."""
        if batches and not self._late_evaluator and (rule := self._compile()):
            rule.active = True
            self._late_evaluator = _Evaluator(rule, self._changed_late)
        if batches and self._late_evaluator:
            self._late_evaluator.engine.feed(batches)

    def _changed_late(self, time: int, inputs: Inputs | None) -> None:
        if inputs is None and self._late_start:
            self.past_incidents.append((*self._late_start, time))
        self._late_start = None if inputs is None else (time, inputs)


def _is_valid(reading: Reading, now: int) -> bool:
    lasts = reading.channel.stale_after_ns
    return lasts is None or now <= reading.time + lasts


def _rows(batches: Sequence[Batch], chosen: Sequence[NDArray[np.bool_]]) -> list[Batch]:
    return [batch[rows] for batch, rows in zip(batches, chosen, strict=True) if rows.any()]

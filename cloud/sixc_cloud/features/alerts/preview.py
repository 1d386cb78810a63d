"""How often a rule would have fired: the gateway's engine, run over stored readings."""

from dataclasses import dataclass, field
from heapq import nlargest
from math import nan

import numpy as np
import sqlalchemy as sa

from sixc_cloud.features.alerts.rules import RuleDefinition, check_rule, labels_among
from sixc_cloud.platform.times import Instant
from sixc_cloud.readings.chunks import read_channels
from sixc_cloud.readings.streams import Stream, latest_readings
from sixc_core.data.batch import Batch, Channel, Layout, Times, Values
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.errors import ConfigError
from sixc_core.rules.arrays import parse_for_arrays
from sixc_core.rules.engine import Engine
from sixc_core.rules.rule import Rule
from sixc_core.rules.site_rule import SiteRule

# A few seconds' work, counted in rows that the engine judges.
_BUDGET_ROWS = 1_000_000
_FETCHES_PER_ROW = 50
_ROWS_PER_QUERY = 100
_READINGS_PER_STEP = 100_000
_LISTED = 20


@dataclass
class Firing:
    device: str
    fired_at: Instant
    resolved_at: Instant | None = None


@dataclass
class DevicePreview:
    device: str
    incidents: int = 0
    firing_s: float = 0
    undecided_s: float = 0
    """How long `when` was unknown, for want of a valid reading."""
    readings: int = 0
    judged_until: Instant | None = None
    """Set if there were too many readings, and only those up to this time were judged."""
    problem: str = ""
    """Why the rule cannot run on this device."""


@dataclass
class Preview:
    start: Instant
    end: Instant
    incidents: int = 0
    devices: list[DevicePreview] = field(default_factory=list)
    latest: list[Firing] = field(default_factory=list)


class _Recorder:
    def __init__(self, device: str) -> None:
        self.device = device
        self.firings: list[Firing] = []

    def rule_changed(self, rule: Rule, time: int, timeline: str) -> None:
        if rule.active:
            self.firings.append(Firing(self.device, time))
        else:
            self.firings[-1].resolved_at = time

    def input_changed(self, channel: str, overdue: bool, time: int, timeline: str) -> None:
        """Silent sensors have an alert of their own."""


def preview(
    connection: sa.Connection,
    definition: RuleDefinition,
    start: int,
    end: int,
    *,
    budget_rows: int = _BUDGET_ROWS,
    readings_per_step: int = _READINGS_PER_STEP,
    listed: int = _LISTED,
) -> Preview:
    devices, spec = check_rule(connection, definition), definition.for_gateway()
    result, budget = Preview(start, end), float(budget_rows)
    for done, (device, streams) in enumerate(devices.items()):
        try:
            replay = _Replay(connection, spec, device.name, streams)
        except ConfigError as error:
            result.devices.append(DevicePreview(device.name, problem=str(error)))
            continue
        budget -= replay.run(start, end, budget / (len(devices) - done), readings_per_step)
        result.devices.append(replay.summary)
        result.incidents += replay.summary.incidents
        firings = result.latest + replay.recorder.firings
        result.latest = nlargest(listed, firings, key=lambda each: each.fired_at)
    return result


class _Replay:
    """The engine costs microseconds a row, so it gets only the rows at which a condition changes."""

    def __init__(self, connection: sa.Connection, spec: SiteRule, device: str, streams: list[Stream]) -> None:
        channels = {name: latest.channel for name, latest in latest_readings(streams).items()}
        labels = labels_among(channels)
        self.summary = DevicePreview(device)
        self.recorder = _Recorder(device)
        self._conditions = [parse_for_arrays(text, labels)[0] for text in (spec.when, spec.clear) if text]
        self._traces = [_Trace(connection, channels[name], streams) for name in spec.channels]
        # With no period, each value holds until the next. `_Trace` says where one goes stale.
        self._layout = Layout(tuple(Channel(name) for name in spec.channels))
        self._span = min(each.first_time for each in streams), max(each.last_time for each in streams)
        self._engine = Engine(self.recorder)
        self._engine.install([spec.compile(labels)], LATEST)

    def run(self, start: int, end: int, budget: float, readings_per_step: int) -> float:
        """Gives how much of the budget it took."""
        start, end, spent = max(start, self._span[0]), min(end, self._span[1]), 0.0
        step = readings_per_step * min(trace.channel.period_ns or SECOND for trace in self._traces)
        for trace in self._traces:
            trace.begin_at(start)
        for first in range(start, end + 1, step):
            if spent > budget:
                self.summary.judged_until = end = first
                break
            changes = self._changes(first, min(first + step - 1, end))
            self._engine.feed([changes])
            spent += len(changes)
            self.summary.readings += (readings := sum(trace.count for trace in self._traces))
            spent += readings / _FETCHES_PER_ROW + _ROWS_PER_QUERY * len(self._traces)
        self._engine.advance(end)
        lengths = ((each.resolved_at or end) - each.fired_at for each in self.recorder.firings)
        self.summary.incidents, self.summary.firing_s = len(self.recorder.firings), sum(lengths) / SECOND
        return spent

    def _changes(self, first: int, last: int) -> Batch:
        columns = [trace.read(first, last) for trace in self._traces]
        times = np.sort(np.concatenate([own for own, _ in columns]), kind="stable")
        values = np.array([line[np.searchsorted(own, times, "right") - 1] for own, line in columns])
        by_name = dict(zip(self._layout.names, values, strict=True))
        answers = np.nan_to_num(
            [np.sign(np.abs(condition(by_name))) for condition in self._conditions], nan=-1
        )
        self.summary.undecided_s += int(np.diff(times, append=last)[answers[0] == -1].sum()) / SECOND
        return Batch(self._layout, times, values)[np.flatnonzero(np.diff(answers, prepend=-2).any(axis=0))]


class _Trace:
    """One channel, read a stretch at a time."""

    def __init__(self, connection: sa.Connection, channel: Channel, streams: list[Stream]) -> None:
        self.channel = channel
        self.count = 0
        self._connection = connection
        self._sources = [stream for stream in streams if channel.name in stream.layout.names]
        self._value, self._expires = nan, LATEST

    def begin_at(self, start: int) -> None:
        """One that reports only on change may have last done so long ago."""
        lasts = self.channel.stale_after_ns
        times, values = self._stored(max(start - lasts, EARLIEST) if lasts else EARLIEST, start - 1)
        if len(times):
            self._value, self._expires = values[-1], int(times[-1]) + lasts if lasts else LATEST

    def read(self, first: int, last: int) -> tuple[Times, Values]:
        """It begins with the value that held at `first`, and has a NaN wherever a reading went stale."""
        times, values = self._stored(first, last)
        self.count = len(times)
        times = times + np.arange(len(times)) - np.searchsorted(times, times)  # sets equal times apart
        if lasts := self.channel.stale_after_ns:
            ends = np.concatenate([[self._expires], times + lasts])
            gaps = np.flatnonzero(ends < np.append(times, last + 1))
            self._expires = int(ends[-1]) if ends[-1] > last else LATEST
            times, values = np.insert(times, gaps, ends[gaps]), np.insert(values, gaps, nan)
        times, values = np.insert(times, 0, first), np.insert(values, 0, self._value)
        self._value = values[-1]
        return times, values

    def _stored(self, first: int, last: int) -> tuple[Times, Values]:
        times, (values,) = read_channels(self._connection, self._sources, [self.channel.name], first, last)
        return times, values

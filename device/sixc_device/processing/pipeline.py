"""Readings in; model results, rule decisions and pin levels out. Only models have threads of their own."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf, nan
from time import time_ns
from typing import TYPE_CHECKING

from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.names import owner_of
from sixc_core.protocol.parcel import Lane
from sixc_core.protocol.wire import Command, Control, SensorState
from sixc_core.rules.engine import LIVE, Engine
from sixc_core.rules.incidents import Incidents
from sixc_core.rules.rule import Rule
from sixc_device.config.plan import Plan
from sixc_device.drivers.coil import wait_for_closed_coils
from sixc_device.inference.runner import Runner, Swap
from sixc_device.outputs.bank import OutputBank
from sixc_device.outputs.output import Lockout, Output
from sixc_device.processing.faults import FaultMonitor
from sixc_device.processing.recorder import Recorder
from sixc_device.processing.rule_book import CONFIG_MISSING, RuleBook
from sixc_device.processing.send_buffer import SendBuffer
from sixc_device.processing.signals import Signals, Taken
from sixc_device.processing.state import Latches, PipelineState
from sixc_device.sensors.configured import ConfiguredSensor

if TYPE_CHECKING:
    from sixc_models.runtime.host import Outcome

log = logging.getLogger(__name__)

# Rules may read outputs that rules set. This many changes in one step means that they chase each other.
_MAX_ECHOES = 100


class Pipeline:
    def __init__(
        self,
        buffer: SendBuffer,
        ticks: Callable[[], int],
        run: int,
        state: PipelineState,
        utc: Callable[[], int] = time_ns,
        store_latches: Callable[[Latches], object] = lambda _: None,
        signals: Signals | None = None,
    ) -> None:
        """`store_latches` must not wait for a disk."""
        self.buffer = buffer
        self.ticks = ticks
        self.state = state
        self.due: float = inf
        """The tick at which `tick` must be called."""
        self.wake = threading.Event()
        """Set when `due` has moved forward."""
        self.signals = signals or Signals()
        self.models = Runner(self._step, self._take_outcome, self._model_out)
        self._engine = Engine(self)
        self._rules = RuleBook(self._engine, state)
        self._recorder = Recorder(
            state, Incidents(run, state.incidents, utc), self._rules, buffer, store_latches
        )
        self._faults = FaultMonitor(self._recorder, self._engine, self.models)
        self.faults = self._faults.problems
        self._outputs = OutputBank(
            ticks, self._rules.demands, self._output_changed, buffer.health_changed, self._output_health
        )
        self._sensors: dict[str, ConfiguredSensor] = {}
        self._ended: list[ConfiguredSensor] = []
        self._channels: dict[str, Channel] = {}
        self._echoes: deque[Batch] = deque()

    @property
    def congested(self) -> bool:
        return self.buffer.congested or self.buffer.full or self.models.congested

    def bookmark(self, sensor: ConfiguredSensor) -> bytes:
        return self.state.bookmarks.get(sensor.name, b"")

    def apply(self, plan: Plan, swap: Swap | None = None, *, on_trial: bool = False) -> None:
        """Follow a plan. What it leaves unchanged keeps its state, and its pins do not move.

        Until it is confirmed, one `on_trial` takes away no latch, interlock or alert.
        """
        swap = swap or Swap(plan, self.models.prepare(plan))
        with self._step():
            self._rules.on_trial = on_trial
            self._rules.trial_lasts = any(
                self._sensors.get(name) != new for name, new in plan.sensors.items()
            )
            self._sensors = plan.sensors
            self._outputs.apply(plan.outputs)
            self.signals.apply(plan)
            self.swap_models(swap)

    def confirm(self) -> None:
        with self._step():
            self._rules.confirm()
            self._install_rules(self._plan)

    def lock_out(self, lockout: Lockout) -> None:
        """From the next plan on, until one is confirmed."""
        self._rules.lockouts[CONFIG_MISSING] = lockout

    def swap_models(self, swap: Swap) -> None:
        """Between two readings. Sensors and outputs stay as they are."""
        plan = swap.plan
        with self._step():
            self._rules.relabel(self._channels, plan.channels)
            self._channels = plan.channels
            self._install_rules(plan)
            self.models.install(swap, self.state.drift)
            ended_sensors = [sensor for sensor in self._ended if sensor in plan.sensors.values()]
            ended = [channel.name for sensor in ended_sensors for channel in sensor.channels]
            self._engine.retire(self.models.with_results(ended))

    def take(self, sensor: ConfiguredSensor, batch: Batch, bookmark: bytes | None = None) -> None:
        """Rules act on live readings at once, and models follow. A recording waits for its models."""
        with self._step():
            taken = self.signals.take(sensor, batch)
            if not sensor.driver.keeps_own_times:
                self._conclude(sensor, taken, bookmark, [])
                self.models.offer(taken.batches, may_skip=not sensor.driver.finite)
                return
        self.models.wait_for_outcomes(taken.batches, partial(self._conclude, sensor, taken, bookmark))

    def fail(self, sensor: ConfiguredSensor, problem: str) -> None:
        with self._step():
            now = self.ticks()
            self._faults.begin(sensor.name, problem, now)
            self._engine.advance(now)
            lost = self.signals.lose(sensor)
            self._faults.lost[sensor.name] = self.models.with_results(lost)
            self._revoke_states(lost, now)
            self._engine.lose(lost)
            self.models.lose(lost)

    def finish(self, sensor: ConfiguredSensor) -> None:
        """A finite sensor has delivered everything."""
        self.models.wait()
        with self._step():
            self._ended.append(sensor)
            self.buffer.health_changed()
            self._engine.retire(self.models.with_results(self.signals.lose(sensor)))

    def tick(self) -> None:
        with self._step():
            now = self.ticks()
            self._engine.advance(now)
            self._outputs.steer_due(now)

    def execute(self, command: Command) -> None:
        """Raises `ConfigError` with the reason if the command is refused."""
        with self._step():
            self._engine.advance(self.ticks())
            if command.action == "reset":
                self._rules.reset(command.target)
                self._follow_rules()
            elif command.action == "capture":
                self.signals.capture(command.target)
            else:
                self._outputs.obey(command)

    def controls(self) -> tuple[Control, ...]:
        return self._outputs.controls()

    def sensors(self) -> dict[str, SensorState]:
        """So that the cloud can tell a dead sensor from one that is removed or has finished."""
        return {name: self._sensor_state(sensor) for name, sensor in self._sensors.items()}

    def channel_names(self) -> tuple[str, ...]:
        return tuple(self._channels)

    def lost_channels(self) -> tuple[str, ...]:
        return tuple(sorted({channel for name in self.faults for channel in self._faults.lost.get(name, ())}))

    def latched(self) -> tuple[str, ...]:
        return self._rules.latched()

    def close(self) -> None:
        """Leave every output at its safe level."""
        with self.buffer.lock:
            self._outputs.apply({})
        wait_for_closed_coils()
        self.models.close()

    def rule_changed(self, rule: Rule, time: int, timeline: str) -> None:
        self._outputs.steer(rule.settings.set)
        if self._rules.note(rule):
            log.info("rule %s %s", rule.name, "fired" if rule.active else "cleared")
            self.buffer.health_changed()
        if rule.settings.lasting:
            self._recorder.save_latches()
        if rule.active:
            self._fire(rule, time, timeline)
        else:
            self._recorder.resolve(rule.name, time, timeline)

    def input_changed(self, channel: str, overdue: bool, time: int, timeline: str) -> None:
        (self._faults.input_overdue if overdue else self._faults.input_back)(channel, time, timeline)

    @contextmanager
    def _step(self) -> Iterator[None]:
        with self.buffer.lock:
            yield
            for _ in range(_MAX_ECHOES):
                if not self._echoes:
                    break
                self._engine.feed([self._echoes.popleft()])
            self._echoes.clear()
            before, self.due = self.due, min(self._engine.due(), self._outputs.due)
            if self.due < before:
                self.wake.set()

    def _conclude(
        self, sensor: ConfiguredSensor, taken: Taken, bookmark: bytes | None, outcomes: list["Outcome"]
    ) -> None:
        """In one step, so that readings, what follows from them and their bookmark are stored together."""
        timeline = sensor.name if sensor.driver.keeps_own_times else LIVE
        had_fault = sensor.name in self.faults
        self._judge(taken.batches, outcomes, timeline)
        # Or the sensor would show as well again while its latest reading is still the old one.
        recovered = had_fault and sensor.name not in self.faults and timeline == LIVE
        for batch, lane in taken.outgoing:
            self.buffer.add(
                batch, Lane.URGENT if recovered and lane is Lane.LIVE else lane, recorded=timeline != LIVE
            )
        if bookmark is not None:
            self.state.bookmarks[sensor.name] = bookmark
            self._recorder.save()

    def _take_outcome(self, outcome: "Outcome") -> None:
        self._judge([], [outcome], LIVE)
        self._engine.resume(outcome.detector.layout.names)

    def _judge(self, measured: list[Batch], outcomes: list["Outcome"], timeline: str) -> None:
        batches = measured + [result for outcome in outcomes for result in outcome.results]
        self._engine.feed(batches, timeline, self.models.deciding_on(measured) if timeline == LIVE else ())
        for outcome in outcomes:
            for result in outcome.results:
                self.buffer.add(result, recorded=timeline != LIVE)
            for report in outcome.reports:
                self.buffer.add_event(report, recorded=timeline != LIVE)
            if outcome.drift_state:
                self.state.drift[outcome.detector.name] = outcome.drift_state
                self._recorder.save()
        if (rejected := self.signals.rejects.problems) or self.state.incidents or self.faults:
            self._faults.review(batches, rejected, timeline)

    def _install_rules(self, plan: Plan) -> None:
        self._plan = plan
        self._rules.install(plan, self.ticks() + plan.warmup_ns)
        self._follow_rules()

    def _follow_rules(self) -> None:
        """Bring outputs, alerts and the state into line with the rules and lockouts that now stand."""
        self._outputs.steer(self._outputs.by_name)
        self._recorder.save_latches()
        now = self.ticks()
        for name, lockout in self._rules.lockouts.items():
            self._recorder.fire(name, now, LIVE, lockout.severity, lockout.message, advice=lockout.advice)
        for rule in self._engine.rules.values():
            # Its alert may be lost with the outbox, or new in this config.
            if rule.tripped or (rule.active and not self._rules.on_trial):
                self._fire(rule, now, LIVE)
        for name, trip in self._rules.carried.items():
            if trip.alert:
                self._recorder.fire(
                    name, now, LIVE, trip.alert, "It has tripped, and its rule is not running"
                )
        # Alerts of rules and sensors that are gone would otherwise fire for ever.
        valid = {*self.state.active, *self._rules.lockouts, *self._faults.follow(self._plan)}
        for name in self.state.incidents.keys() - valid:
            self._recorder.resolve(name, now, LIVE)

    def _output_changed(self, output: Output) -> None:
        batch = Batch.row(output.layout, self.ticks() // 1000 * 1000, [output.level])
        self.buffer.add(batch, Lane.URGENT)
        self._echoes.append(batch)

    def _output_health(self, output: Output, problem: str) -> None:
        name = output.control.name
        with self._step():
            if self._outputs.by_name.get(name) is not output:
                return
            if problem:
                self._faults.begin(name, problem, self.ticks())
            else:
                self._faults.end(name, self.ticks())

    def _revoke_states(self, lost: list[str], now: int) -> None:
        """A channel that reports only on change never goes stale, so the next tiers have to be told."""
        for name in lost:
            if name in self._engine.states and name in self._channels:
                self.buffer.add(Batch.row(Layout((self._channels[name],)), now, [nan]), Lane.URGENT)

    def _model_out(self, name: str, problem: str) -> None:
        self._faults.model_failed(name, problem, self.ticks())
        lost = self._faults.lost[name] = [channel for channel in self._channels if owner_of(channel) == name]
        self._engine.lose(lost)
        self.models.lose(lost)

    def _fire(self, rule: Rule, time: int, timeline: str) -> None:
        if not (severity := rule.settings.alert):
            return
        if not self._rules.on_trial and self._recorder.incidents.is_milder(rule.name, severity):
            self._recorder.resolve(rule.name, time, timeline)
        if rule.name in self.state.incidents:
            return
        self.signals.capture_for_alert()
        values = {channel: self._engine.values[channel] for channel in sorted(rule.channels)}
        owners = dict.fromkeys(owner_of(channel) for channel in values)
        causes = [cause for name in owners for cause in self.models.causes(name)]
        when, advice = rule.settings.when, rule.settings.advice
        self._recorder.fire(
            rule.name, time, timeline, severity, when, advice=advice, values=values, causes=causes
        )

    def _sensor_state(self, sensor: ConfiguredSensor) -> SensorState:
        if sensor in self._ended:
            return "ended"
        return "recording" if sensor.driver.keeps_own_times else "live"

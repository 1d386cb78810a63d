"""Readings in; model results, rule decisions and pin levels out. Only models have threads of their own."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf, nan
from time import time_ns
from typing import TYPE_CHECKING

import msgspec

from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.events import Alert
from sixc_core.data.names import owner_of
from sixc_core.protocol.parcel import Lane
from sixc_core.protocol.wire import Command, Control, SensorState
from sixc_core.rules.engine import LIVE, Engine
from sixc_core.rules.incidents import Incidents, sensor_alert
from sixc_core.rules.rule import Rule
from sixc_device.config.plan import Plan
from sixc_device.drivers.coil import wait_for_closed_coils
from sixc_device.inference.runner import Runner, Swap
from sixc_device.outputs.bank import OutputBank
from sixc_device.outputs.output import Output
from sixc_device.processing.rule_book import CONFIG_MISSING, Lockout, RuleBook
from sixc_device.processing.signals import Signals, Taken
from sixc_device.processing.state import STATE_NOTE, Latches, PipelineState
from sixc_device.sensors.configured import ConfiguredSensor
from sixc_device.uplink.send_buffer import SendBuffer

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
    ) -> None:
        self.buffer = buffer
        self.ticks = ticks
        self.state = state
        self.faults: dict[str, str] = {}
        self._lost: dict[str, list[str]] = {}
        """For each failed sensor or model: its channels, with those that are computed from them."""
        self._sensors: dict[str, ConfiguredSensor] = {}
        self._ended: list[ConfiguredSensor] = []
        self.due: float = inf
        """The tick at which `tick` must be called; `on_earlier` says when that has moved forward."""
        self.on_earlier: Callable[[], object] = lambda: None
        self.on_state: Callable[[], object] = lambda: None
        self.on_measured: Callable[[list[Batch], bool], object] = lambda _batches, _recorded: None
        self.on_latches: Callable[[Latches], object] = lambda _: None
        """It must not wait for a disk."""
        self._engine = Engine(self)
        self._rules = RuleBook(self._engine, state)
        self._incidents = Incidents(run, state.incidents, utc)
        self.signals = Signals()
        self.models = Runner(self._step, self._take_outcome, self._model_out)
        self._starved: dict[str, str] = {}
        """For each model whose results are overdue for want of readings: the sensor that has paused."""
        self._channels: dict[str, Channel] = {}
        self._outputs = OutputBank(
            ticks, self._rules.demands, self._output_changed, lambda: self.on_state(), self._output_health
        )
        self._echoes: deque[Batch] = deque()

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
        recorded = sensor.driver.keeps_own_times
        with self._step():
            taken = self.signals.take(sensor, batch)
            self.on_measured(taken.batches, recorded)
            if not recorded:
                self._conclude(sensor, taken, bookmark, [])
                self.models.offer(taken.batches, may_skip=not sensor.driver.finite)
                return
        self.models.wait_for_outcomes(taken.batches, partial(self._conclude, sensor, taken, bookmark))

    def fail(self, sensor: ConfiguredSensor, problem: str) -> None:
        with self._step():
            now = self.ticks()
            self._note_fault(sensor.name, problem, now, LIVE)
            self._engine.advance(now)
            lost = self.signals.lose(sensor)
            self._lost[sensor.name] = self.models.with_results(lost)
            self._revoke_states(lost, now)
            self._engine.lose(lost)
            self.models.lose(lost)

    def finish(self, sensor: ConfiguredSensor) -> None:
        """A finite sensor has delivered everything."""
        self.models.wait()
        with self._step():
            self._ended.append(sensor)
            self.on_state()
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
        return tuple(sorted({channel for name in self.faults for channel in self._lost.get(name, ())}))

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
            self.on_state()
        if rule.settings.lasting:
            self._record_latches()
        alert = self._fire(rule, time) if rule.active else self._incidents.resolve(rule.name, time)
        self._report(alert, timeline)

    def input_changed(self, channel: str, overdue: bool, time: int, timeline: str) -> None:
        owner = owner_of(channel)
        if overdue:
            message = f"{channel} has no valid reading, so the rules that need it cannot decide"
            if sensor := self._paused_sensor(owner):
                message = (
                    f"{sensor} has paused, so the model {owner} and the rules that need it cannot decide"
                )
                self._starved[owner], owner = sensor, sensor
            self._report(self._incidents.fire(sensor_alert(owner), time, "warning", message), timeline)
            return
        sensor = None if self._engine.is_overdue(owner) else self._starved.pop(owner, None)
        for each in filter(None, (owner, sensor)):
            if each not in self.faults and not self._is_missed(each):
                self._report(self._incidents.resolve(sensor_alert(each), time), timeline)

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
                self.on_earlier()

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
            self._remember()

    def _take_outcome(self, outcome: "Outcome") -> None:
        self._judge([], [outcome], LIVE)
        self._engine.resume(self.models.channels_of(outcome.detector.name))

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
                self._remember()
        if self._incidents.firing or self.faults or self.signals.rejects.problems:
            self._review(batches, timeline)

    def _paused_sensor(self, model: str) -> str | None:
        """The one at the start of the chain, if the model is not at fault itself."""
        feeder = self._starved.get(model) or self.models.starved_by(model, self.faults)
        return feeder and (self._paused_sensor(feeder) or feeder)

    def _is_missed(self, owner: str) -> bool:
        """A sensor's alert lasts until the models that it has starved decide again."""
        return self._engine.is_overdue(owner) or owner in self._starved.values()

    def _install_rules(self, plan: Plan) -> None:
        self._plan = plan
        self._rules.install(plan, self.ticks() + plan.warmup_ns)
        self._follow_rules()

    def _follow_rules(self) -> None:
        """Bring outputs, alerts and the memory into line with the rules and lockouts that now stand."""
        self._outputs.steer(self._outputs.by_name)
        self._record_latches()
        for name, lockout in self._rules.lockouts.items():
            alert = self._incidents.fire(
                name, self.ticks(), lockout.severity, lockout.message, advice=lockout.advice
            )
            self._report(alert, LIVE)
        for rule in self._engine.rules.values():
            # Its alert may be lost with the outbox, or new in this config.
            if rule.tripped or (rule.active and not self._rules.on_trial):
                self._report(self._fire(rule, self.ticks()), LIVE)
        self._forget_all_but(self._plan)

    def _record_latches(self) -> None:
        if self._rules.revise_latches():
            self.on_latches(self.state.latches)
            self.on_state()
            self._remember()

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
                self._note_fault(name, problem, self.ticks(), LIVE)
            else:
                self._end_fault(name, self.ticks(), LIVE)

    def _revoke_states(self, lost: list[str], now: int) -> None:
        """A channel that reports only on change never goes stale, so the next tiers have to be told."""
        for name in lost:
            if name in self._engine.states and name in self._channels:
                self.buffer.add(Batch.row(Layout((self._channels[name],)), now, [nan]), Lane.URGENT)

    def _model_out(self, name: str, problem: str) -> None:
        self._starved.pop(name, None)
        self._note_fault(name, problem, self.ticks(), LIVE)
        lost = self._lost[name] = [channel for channel in self._channels if owner_of(channel) == name]
        self._engine.lose(lost)
        self.models.lose(lost)

    def _fire(self, rule: Rule, time: int) -> Alert | None:
        if not rule.settings.alert:
            return None
        if rule.name not in self._incidents.firing:
            self.signals.capture_for_alert()
        values = {channel: self._engine.values[channel] for channel in sorted(rule.channels)}
        owners = dict.fromkeys(owner_of(channel) for channel in values)
        causes = [cause for name in owners for cause in self.models.causes(name)]
        settings = rule.settings
        return self._incidents.fire(
            rule.name,
            time,
            rule.settings.alert,
            settings.when,
            advice=settings.advice,
            values=values,
            causes=causes,
        )

    def _note_fault(self, owner: str, problem: str, time: int, timeline: str) -> None:
        if self.faults.get(owner) != problem[:2000]:
            log.warning("%s %s: %s", self._kind(owner), owner, problem)
            self.faults[owner] = problem[:2000]
            self.on_state()
        self._report(self._incidents.fire(sensor_alert(owner), time, "warning", problem), timeline)

    def _review(self, batches: list[Batch], timeline: str) -> None:
        """Valid readings end a sensor's fault, also one from before a restart. Invalid ones begin one."""
        problems = {owner_of(name): text for name, text in self.signals.rejects.problems.items()}
        problems |= self.models.problems
        for batch in batches:
            for owner in {owner_of(name) for name in batch.layout.names}:
                if self._lost.pop(owner, None):
                    self.on_state()
                if owner in problems:
                    self._note_fault(owner, problems[owner], int(batch.times[-1]), timeline)
                else:
                    self._end_fault(owner, int(batch.times[-1]), timeline)

    def _end_fault(self, owner: str, time: int, timeline: str) -> None:
        if self.faults.pop(owner, None):
            log.info("%s %s works again", self._kind(owner), owner)
            self.on_state()
        if sensor_alert(owner) in self._incidents.firing and not self._is_missed(owner):
            self._report(self._incidents.resolve(sensor_alert(owner), time), timeline)

    def _sensor_state(self, sensor: ConfiguredSensor) -> SensorState:
        if sensor in self._ended:
            return "ended"
        return "recording" if sensor.driver.keeps_own_times else "live"

    def _kind(self, owner: str) -> str:
        if owner in self._outputs.by_name:
            return "output"
        return "sensor" if self.signals.has(owner) else "model"

    def _report(self, alert: Alert | None, timeline: str) -> None:
        if alert:
            self.buffer.add_event(msgspec.structs.replace(alert, by_agent=True), recorded=timeline != LIVE)
            self._remember()

    def _remember(self) -> None:
        state = msgspec.structs.replace(self.state, active=self._rules.worth_remembering())
        self.buffer.note(STATE_NOTE, msgspec.msgpack.encode(state))

    def _forget_all_but(self, plan: Plan) -> None:
        """Alerts of rules and sensors that are gone would otherwise fire for ever."""
        parts = {
            *plan.all_sensors,
            *plan.detectors,
            *plan.outages,
            *(name for name, each in plan.outputs.items() if each.link),
        }
        self.faults = {name: fault for name, fault in self.faults.items() if name in parts}
        self._starved = {name: each for name, each in self._starved.items() if self._engine.is_overdue(name)}
        valid = {*self.state.active, *self._rules.lockouts, *map(sensor_alert, parts)}
        for name in set(self._incidents.firing) - valid:
            self._report(self._incidents.resolve(name, self.ticks()), LIVE)
        self.on_state()

"""A config's sensors on their own, to check or to record them. No model or rule runs, and no output moves."""

import csv
import queue
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from math import inf
from typing import TYPE_CHECKING, NamedTuple, TextIO

from sixc_core.data.batch import Batch, Channel
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.instants import iso
from sixc_core.data.names import headings, suggest
from sixc_core.errors import ConfigError, SixcError
from sixc_device.config.plan import Plan
from sixc_device.drivers.pins import claiming, pin_factory
from sixc_device.outputs.output import OutputSettings
from sixc_device.processing.pipeline import Pipeline
from sixc_device.processing.send_buffer import SendBuffer
from sixc_device.processing.signals import Signals, Taken
from sixc_device.processing.state import PipelineState
from sixc_device.sensors.configured import ConfiguredSensor
from sixc_device.sensors.derived import Formula
from sixc_device.sensors.threads import LONGEST_READ_NS, Sensors

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Detector

_STEP_S, _RECORD_STEP_S = 0.05, 0.25
_CHECK_S = 12
# For channels that come on lines of their own, or from sensors read a moment apart.
_STRAGGLERS_S = 2


class _Sampler(Signals):
    """Keeps what a pipeline without models, rules and outputs has measured."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.pipeline = Pipeline(SendBuffer(), time.monotonic_ns, 0, PipelineState(), signals=self)
        self._failures: list[BaseException] = []
        self.sensors = Sensors(self.pipeline, self._failures.append)
        self._plan = plan
        self._batches: queue.SimpleQueue[Batch] = queue.SimpleQueue()
        self._to_utc = time.time_ns() // 1000 * 1000 - time.monotonic_ns() // 1000 * 1000
        self.pipeline.apply(Plan(plan.settings, plan.sensors, plan.derivations))

    @contextmanager
    def running(self) -> Iterator[None]:
        self.sensors.start(self._plan.sensors)
        try:
            yield
        finally:
            self.sensors.keep_only({})

    def measured(self) -> list[Batch]:
        """What has been measured since the last call, calibrated and in UTC."""
        if self._failures:
            raise self._failures[0]
        self.pipeline.buffer.empty()
        return [self._batches.get() for _ in range(self._batches.qsize())]

    def take(self, sensor: ConfiguredSensor, batch: Batch) -> Taken:
        taken, to_utc = super().take(sensor, batch), 0 if sensor.driver.keeps_own_times else self._to_utc
        for each in taken.batches:
            self._batches.put(Batch(each.layout, each.times + to_utc, each.values))
        return taken


class Finding(NamedTuple):
    part: str
    text: str
    fine: bool = True


def check(plan: Plan) -> list[Finding]:
    """Read each sensor once, and see whether each model is fast enough and each output could be driven."""
    sampler, values, faults = _Sampler(plan), dict[str, float](), dict[str, str]()
    deadline = time.monotonic() + _CHECK_S
    with sampler.running():
        while time.monotonic() < deadline:
            time.sleep(_STEP_S)
            faults = dict(sampler.pipeline.faults) | faults
            for batch in sampler.measured():
                values.update(zip(batch.layout.names, batch.values[:, -1].tolist(), strict=True))
            working = [sensor for name, sensor in plan.sensors.items() if name not in faults]
            if all(any(name in values for name in sensor.layout.names) for sensor in working):
                deadline = min(deadline, time.monotonic() + _STRAGGLERS_S)
            if all(name in values for sensor in working for name in sensor.layout.names):
                break
        rejected = set(sampler.rejects.runs)
    findings = []
    for name, sensor in plan.all_sensors.items():
        if name in faults:
            findings.append(Finding(name, faults[name], fine=False))
        else:
            findings += [_reading(sensor, channel, values, rejected) for channel in sensor.layout.channels]
    findings += map(_speed, plan.unexamined)
    return findings + [_output(name, output) for name, output in plan.outputs.items()]


def _reading(
    sensor: ConfiguredSensor, channel: Channel, values: dict[str, float], rejected: set[str]
) -> Finding:
    name, value = channel.name, values.get(channel.name)
    if value is None and isinstance(sensor.driver, Formula):
        return Finding(name, "waits for its inputs")
    if value is None:
        return Finding(name, f"gave no reading within {spell(_CHECK_S)}: is it on, and wired?", fine=False)
    if name in rejected:
        return Finding(name, "reads outside its `valid` range", fine=False)
    return Finding(
        name, f"{value:.10g} {channel.unit}" if value == value else "answers, but has no value yet"
    )


def _speed(detector: "Detector") -> Finding:
    from sixc_models.runtime.host import Host  # a device without models does without the interpreter

    with closing(Host(detector, timed=True)) as host:
        latency_ns = host.ready.result()
    text = host.problem or f"a decision takes {spell(latency_ns / SECOND)}"
    return Finding(detector.name, text, fine=not host.problem)


def _output(name: str, output: OutputSettings) -> Finding:
    try:
        if output.link and output.coil is not None:
            with output.link.shared() as connection:
                on = connection.ask(output.link, "read_coils", output.coil).bits[0] != output.active_low
            return Finding(name, f"coil {output.coil} is {'on' if on else 'off'}; not switched")
        with claiming(*output.pins()):
            pin_factory().board_info.to_gpio(output.pin)
    except SixcError as error:
        return Finding(name, str(error), fine=False)
    return Finding(name, f"pin {output.pin}; not switched")


def choose_channels(plan: Plan, wanted: Sequence[str]) -> list[str]:
    """A sensor's name stands for its own channels, without summaries."""
    own = {name: sensor.layout.names for name, sensor in plan.all_sensors.items()}
    channels = [each.name for sensor in plan.all_sensors.values() for each in sensor.channels]
    choices = {name: own.get(name, (name,)) for name in [*channels, *own]}
    for name in wanted:
        if name not in choices:
            raise ConfigError(f"no sensor or channel {name!r}; {suggest(name, choices)}")
    if not own:
        raise ConfigError("this config has no sensors: `sixc device scan` writes some")
    return list(dict.fromkeys(channel for name in wanted or own for channel in choices[name]))


def record(plan: Plan, channels: Sequence[str], stream: TextIO, over: Callable[[float], bool]) -> int:
    """Write CSV until `over`, which may wait for the seconds it is given, says so. Counts the rows."""
    sampler, sheet = _Sampler(plan), _Sheet(channels, stream)
    all_finite = all(sensor.driver.finite for sensor in plan.sensors.values())
    # A slow sensor's reading comes well after the time that it is stamped with.
    together = any(set(channels) <= set(sensor.layout.names) for sensor in plan.all_sensors.values())
    with sampler.running():
        while not over(_RECORD_STEP_S) and not (all_finite and sampler.sensors.finite_ones_ended):
            sheet.add(sampler.measured())
            sheet.write(0 if together else LONGEST_READ_NS)
    sheet.add(sampler.measured())
    sheet.write(-inf)
    return sheet.count


class _Sheet:
    """Readings of one time share a row, and rows go out in the order of time."""

    def __init__(self, channels: Sequence[str], stream: TextIO) -> None:
        self.count = 0
        self._columns = {name: column for column, name in enumerate(channels)}
        self._rows: dict[tuple[int, int], list[float | str]] = defaultdict(lambda: [""] * len(channels))
        """By time and, for a channel's several readings of one time, by their order."""
        self._last: dict[str, tuple[int, int]] = {}
        self._stream = stream
        self._writer = csv.writer(stream, lineterminator="\n")
        self._writer.writerow(headings(channels))

    def add(self, batches: Sequence[Batch]) -> None:
        for batch in batches:
            for name, line in zip(batch.layout.names, batch.values, strict=True):
                if name in self._columns:
                    self._add_line(name, batch.times.tolist(), line.tolist())

    def write(self, lag_ns: float) -> None:
        newest = max((moment for moment, _ in self._last.values()), default=0)
        ready = sorted(key for key in self._rows if key[0] < newest - lag_ns)
        self._writer.writerows([iso(key[0]), *self._rows.pop(key)] for key in ready)
        self._stream.flush()
        self.count += len(ready)

    def _add_line(self, name: str, times: list[int], values: list[float]) -> None:
        column, key = self._columns[name], self._last.get(name, (0, -1))
        for moment, value in zip(times, values, strict=True):
            key = moment, key[1] + 1 if moment == key[0] else 0
            self._rows[key][column] = value if value == value else ""
        self._last[name] = key

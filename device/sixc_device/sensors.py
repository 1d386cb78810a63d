"""Gives each sensor a thread of its own, so that one that fails or hangs costs only itself."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from math import inf
from time import monotonic

from sixc_core.batch import Batch, Times, Values
from sixc_core.durations import MILLISECOND, SECOND, spell
from sixc_core.errors import describe
from sixc_device.drivers.sensor import PolledSensor, Read
from sixc_device.hardware import HardwareError
from sixc_device.pipeline import Pipeline
from sixc_device.rounds import Round, Schedule, Seat
from sixc_device.sources import Source

log = logging.getLogger(__name__)

_FIRST_RETRY_S = 1
_LONGEST_RETRY_S = 30
_STOP_TIMEOUT_S = 2
_WATCH_EVERY_S = 1
LONGEST_READ_NS = 15 * SECOND
# A thread that hangs cannot be ended, only left behind.
_MOST_LEFT_BEHIND = 3
# Each change of a round's members makes a new layout, so a sensor that has dropped out waits longer.
_QUICK_READS_TO_JOIN, _QUICK_READS_TO_REJOIN = 3, 1000


class Crew:
    """What the sensors' threads share."""

    def __init__(self, pipeline: Pipeline, on_failure: Callable[[BaseException], None]) -> None:
        self.pipeline = pipeline
        self.epoch = 0
        self._on_failure = on_failure
        self._rounds: dict[Schedule, Round] = {}

    def round(self, schedule: Schedule) -> Round:
        return self._rounds.setdefault(schedule, Round(schedule, self.pipeline.ticks, self.deliver))

    def deliver(self, source: Source, batch: Batch, bookmark: bytes | None = None) -> None:
        try:
            self.pipeline.take(source, batch, bookmark)
        except Exception as error:  # noqa: BLE001 (not the sensor's fault: the agent must go safe and stop)
            self._on_failure(error)


class SensorThread:
    """Supervises one driver, and is its `Feed`."""

    def __init__(self, source: Source, crew: Crew, after: "SensorThread | None" = None) -> None:
        """`after` is the thread that it replaces, because that one hangs."""
        self.source = source
        self.now = crew.pipeline.ticks
        self.bookmark = crew.pipeline.memory.bookmarks.get(source.name, b"")
        self.tried = threading.Event()
        """Set by its first reading or its first fault."""
        self.finished = False
        self.expected_by = inf
        """With no reading by this tick, it hangs or has fallen silent."""
        self.patience_ns = _patience_ns(source)
        self.left_behind: list[SensorThread] = [*after.left_behind, after] if after else []
        self._crew = crew
        self._pipeline = crew.pipeline
        self._retry_s: float = after._retry_s if after else _FIRST_RETRY_S
        self._reads_to_join: int = after._reads_to_join if after else _QUICK_READS_TO_JOIN
        self._stopping = threading.Event()
        self._abandoned = False
        self._unseated = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name=source.name, daemon=True)
        self._thread.start()

    @property
    def congested(self) -> bool:
        return self._pipeline.tray.congested or self._pipeline.tray.full or self._pipeline.models.congested

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def sleep(self, seconds: float | None) -> bool:
        return not self._stopping.wait(seconds)

    def emit(self, times: Times, values: Values, bookmark: bytes | None = None) -> None:
        self._deliver(self.source, Batch(self.source.layout, times, values), bookmark)

    def emit_row(self, values: Sequence[float], time: int | None = None) -> None:
        time = self.now() // 1000 * 1000 if time is None else time
        self._deliver(self.source, Batch.row(self.source.layout, time, values))

    def emit_some(self, values: Mapping[int, float]) -> None:
        if len(values) == len(self.source.layout.channels):
            self.emit_row([value for _, value in sorted(values.items())])
            return
        time = self.now() // 1000 * 1000
        for position, value in values.items():
            single = self.source.singly[position]
            self._deliver(single, Batch.row(single.layout, time, [value]))

    def poll(self, read: Read, period_ns: int) -> None:
        schedule = Schedule(self._crew.epoch, period_ns)
        due, quick_reads = self.now() // MILLISECOND * MILLISECOND, 0
        while self.sleep((due - self.now()) / SECOND):
            began = self.now()
            values = _read_twice(read)
            quick_reads = quick_reads + 1 if self.now() - began <= schedule.quick_ns else 0
            self.emit_row(values, schedule.stamp(due, began))
            due = schedule.after(max(self.now(), due + period_ns // 2))
            if quick_reads >= self._reads_to_join and not self.source.summary:
                due, quick_reads = self._sit(self._crew.round(schedule), read, due), 0
            self.expected_by = due + self.patience_ns

    def stop(self) -> None:
        self._stopping.set()
        self._unseated.set()

    def abandon(self, deadline: float = 0) -> None:
        """A reading that is under way still counts until the deadline, and none after it."""
        self.stop()
        self._thread.join(max(0, deadline - monotonic()))
        self._abandoned = True

    def _sit(self, round_: Round, read: Read, due: int) -> int:
        """Let the round do the reading for as long as all goes well. Gives when the next reading is owed."""
        self._unseated.clear()
        if self._stopping.is_set():
            return due
        seat = Seat(self.source, read, due, self._unseated.set)
        self.expected_by, self._reads_to_join = inf, _QUICK_READS_TO_REJOIN
        round_.join(seat)
        self._unseated.wait()
        self.expected_by = seat.due + self.patience_ns
        round_.leave(seat)
        return seat.due

    def _deliver(self, source: Source, batch: Batch, bookmark: bytes | None = None) -> None:
        if batch.values.shape != (len(batch.layout.channels), len(batch)):
            raise ValueError(
                f"the driver gave {len(batch.values)} values for {len(batch.layout.channels)} channels"
            )
        if self._abandoned or not len(batch):
            return
        self.expected_by = inf  # a wait for the pipeline is not the sensor's fault
        self._crew.deliver(source, batch, bookmark)
        self.expected_by = self.now() + self.patience_ns
        self.bookmark = bookmark or self.bookmark
        self._retry_s = _FIRST_RETRY_S
        if not self.tried.is_set():
            self.tried.set()

    def _supervise(self) -> None:
        retrying = bool(self.left_behind)
        while not retrying or self._back_off():
            retrying = True
            self.expected_by = self.now() + self.patience_ns + self.source.sensor.warmup_s * SECOND
            try:
                self.source.sensor.run(self)
            except Exception as error:
                log.debug("sensor %s failed", self.source.name, exc_info=True)
                if not self._stopping.is_set():
                    self._pipeline.fail(self.source, describe(error))
            else:
                if self.source.sensor.finite and not self._stopping.is_set():
                    self._finish()
                    return
            self.expected_by = inf
            self.tried.set()

    def _back_off(self) -> bool:
        wait_s, self._retry_s = self._retry_s, min(2 * self._retry_s, _LONGEST_RETRY_S)
        return self.sleep(wait_s)

    def _finish(self) -> None:
        log.info("sensor %s has delivered everything", self.source.name)
        self._pipeline.finish(self.source)
        self.finished = True
        self.tried.set()
        self._pipeline.on_earlier()


class Sensors:
    def __init__(self, pipeline: Pipeline, on_failure: Callable[[BaseException], None]) -> None:
        self._crew = Crew(pipeline, on_failure)
        self._threads: dict[str, SensorThread] = {}
        self._changing = threading.Lock()
        self._all_gone = threading.Event()

    def keep_only(self, sources: Mapping[str, Source]) -> None:
        """Stop the sensors that are gone or changed. The others miss no reading."""
        with self._changing:
            gone = [name for name, thread in self._threads.items() if sources.get(name) != thread.source]
            for name in gone:
                self._threads[name].stop()
            deadline = monotonic() + _STOP_TIMEOUT_S
            for name in gone:
                self._threads.pop(name).abandon(deadline)
            if not self._threads:
                self._all_gone.set()

    def start(self, sources: Mapping[str, Source]) -> dict[str, threading.Event]:
        """Start those that are not running; give for each the event of its first reading or fault."""
        with self._changing:
            new = [source for name, source in sources.items() if name not in self._threads]
            if new and not self._threads:
                self._crew.epoch = self._crew.pipeline.ticks() // MILLISECOND * MILLISECOND
                self._all_gone = threading.Event()
                threading.Thread(
                    target=self._watch, args=(self._all_gone,), name="watch", daemon=True
                ).start()
            for source in new:
                self._threads[source.name] = SensorThread(source, self._crew)
            return {source.name: self._threads[source.name].tried for source in new}

    @property
    def finite_ones_ended(self) -> bool:
        return all(thread.finished for thread in list(self._threads.values()) if thread.source.sensor.finite)

    def _watch(self, all_gone: threading.Event) -> None:
        while not all_gone.wait(_WATCH_EVERY_S):
            with self._changing:
                now = self._crew.pipeline.ticks()
                for thread in [each for each in self._threads.values() if now > each.expected_by]:
                    self._replace(thread)

    def _replace(self, thread: SensorThread) -> None:
        problem = f"no reading for {spell(thread.patience_ns / SECOND)}: it is silent, or its driver hangs"
        self._crew.pipeline.fail(thread.source, problem)
        thread.tried.set()
        thread.left_behind = [each for each in thread.left_behind if each.alive]
        if len(thread.left_behind) < _MOST_LEFT_BEHIND:
            thread.abandon()
            self._threads[thread.source.name] = SensorThread(thread.source, self._crew, after=thread)


def _patience_ns(source: Source) -> float:
    sensor = source.sensor
    if isinstance(sensor, PolledSensor):
        return sensor.stale_after.ns if sensor.stale_after else LONGEST_READ_NS
    return inf if sensor.finite else min(channel.stale_after_ns or inf for channel in source.layout.channels)


def _read_twice(read: Read) -> Sequence[float]:
    """One disturbed transfer is no reason to raise an alert or to trip an interlock."""
    try:
        return read()
    except (OSError, HardwareError):
        return read()

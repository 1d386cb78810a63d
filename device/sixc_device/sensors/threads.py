"""Gives each sensor a thread of its own, so that one that fails or hangs costs only itself."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from time import monotonic
from traceback import walk_tb
from typing import Protocol

import numpy as np

from sixc_core.data.batch import Batch, Times, Values
from sixc_core.data.durations import MILLISECOND, SECOND, spell
from sixc_core.errors import describe
from sixc_device.drivers.sensor import PolledSensor, Read
from sixc_device.sensors.configured import ConfiguredSensor
from sixc_device.sensors.poll_groups import Member, PollGroup, Schedule, SharedBatches, read_twice

log = logging.getLogger(__name__)

_LONGEST_RETRY_S = 30
_STOP_TIMEOUT_S = 2
LONGEST_READ_NS = 15 * SECOND
# A thread that hangs cannot be ended, only left behind, so the tries grow ever rarer.
_QUICK_TRIES_AFTER_HANGS = 3
_LEFT_BEHIND_PER_DOUBLING = 10
_QUICK_READS_TO_JOIN = 3
_AGENT_PACKAGES = {"sixc_core", "sixc_device", "sixc_models", "paho", "gpiozero", "lgpio"}


@dataclass
class Timing:
    first_retry_s: float = 1
    watch_every_s: float = 1
    first_wait_after_hangs_ns: int = 15 * SECOND
    quick_reads_to_rejoin: int = 30
    """One that hangs in a group delays the others, so a sensor that has dropped out waits longer."""
    first_settling_ns: int = 300 * SECOND


class Sink(Protocol):
    """What the sensors need of the pipeline."""

    ticks: Callable[[], int]
    wake: threading.Event

    @property
    def congested(self) -> bool: ...
    def bookmark(self, sensor: ConfiguredSensor) -> bytes: ...
    def take(self, sensor: ConfiguredSensor, batch: Batch, bookmark: bytes | None) -> None: ...
    def fail(self, sensor: ConfiguredSensor, problem: str) -> None: ...
    def finish(self, sensor: ConfiguredSensor) -> None: ...


class SensorThread:
    """Supervises one driver, and is its `Feed`."""

    def __init__(
        self, sensor: ConfiguredSensor, owner: "Sensors", after: "SensorThread | None" = None
    ) -> None:
        """`after` is the thread that it replaces, because that one hangs or has lost a thread of its own."""
        self.sensor = sensor
        self.now = owner.sink.ticks
        self.bookmark = owner.sink.bookmark(sensor)
        self.tried = threading.Event()
        """Set by its first reading or its first fault."""
        self.finished = False
        self.broken_by = ""
        """Why it must be replaced although it may still deliver."""
        self.expected_by = inf
        """With no reading by this tick, it hangs or has fallen silent."""
        self.patience_ns = _patience_ns(sensor)
        self.left_behind: list[SensorThread] = []
        if after:
            self.left_behind = [each for each in (*after.left_behind, after) if each.alive]
            after.left_behind = []
        self.tries_in_a_row: int = after.tries_in_a_row + 1 if after else 0
        """How many threads before it were replaced since the last reading."""
        self._owner = owner
        self._retry_s: float = after._retry_s if after else owner.timing.first_retry_s
        self._reads_to_join: int = after._reads_to_join if after else _QUICK_READS_TO_JOIN
        self._stopping = threading.Event()
        self._abandoned = False
        self._left_group = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name=sensor.name, daemon=True)
        self._thread.start()

    @property
    def congested(self) -> bool:
        return self._owner.sink.congested

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def grace_ns(self) -> int:
        """How long it is left to hang before another thread tries."""
        hanging = sum(each.alive for each in self.left_behind)  # that of a merely silent sensor has ended
        in_a_row = min(hanging, self.tries_in_a_row)
        doublings = max(in_a_row - _QUICK_TRIES_AFTER_HANGS, hanging // _LEFT_BEHIND_PER_DOUBLING - 1)
        return self._owner.timing.first_wait_after_hangs_ns << doublings if doublings >= 0 else 0

    def sleep(self, seconds: float | None) -> bool:
        return not self._stopping.wait(seconds)

    def emit(self, times: Times, values: Values, bookmark: bytes | None = None) -> None:
        times, values = np.asarray(times, np.int64), np.asarray(values, np.float64)
        if times.ndim != 1 or not isinstance(bookmark, bytes | None):
            raise TypeError("`emit` takes a flat array of times, and a bookmark of bytes")
        self._deliver(self.sensor, Batch(self.sensor.layout, times, values), bookmark)

    def emit_row(self, values: Sequence[float], time: int | None = None) -> None:
        time = self.now() // 1000 * 1000 if time is None else time
        self._deliver(self.sensor, Batch.row(self.sensor.layout, time, values))

    def emit_some(self, values: Mapping[int, float]) -> None:
        if len(values) == len(self.sensor.layout.channels):
            self.emit_row([value for _, value in sorted(values.items())])
            return
        time = self.now() // 1000 * 1000
        for position, value in values.items():
            single = self.sensor.singly[position]
            self._deliver(single, Batch.row(single.layout, time, [value]))

    def poll(self, read: Read, period_ns: int) -> None:
        schedule = Schedule(self._owner.epoch, period_ns)
        due, quick_reads = self.now() // MILLISECOND * MILLISECOND, 0
        while self.sleep((due - self.now()) / SECOND):
            began = self.now()
            values = read_twice(read)
            quick_reads = quick_reads + 1 if self.now() - began <= schedule.quick_ns else 0
            self.emit_row(values, schedule.stamp(due, began))
            due = schedule.after(max(self.now(), due + period_ns // 2))
            if quick_reads >= self._reads_to_join and not self.sensor.summary:
                due, quick_reads = self._poll_in(self._owner.group(schedule), read, due), 0
            self.expected_by = due + self.patience_ns

    def stop(self) -> None:
        self._stopping.set()
        self._left_group.set()

    def abandon(self, deadline: float = 0) -> None:
        """A reading that is under way still counts until the deadline, and none after it."""
        self.stop()
        self._thread.join(max(0, deadline - monotonic()))
        self._abandoned = True

    def _poll_in(self, group: PollGroup, read: Read, due: int) -> int:
        """Let the group do the reading for as long as all goes well. Gives when the next reading is owed."""
        self._left_group.clear()
        if self._stopping.is_set():
            return due
        member = Member(self.sensor, read, due, self._left_group)
        self.expected_by, self._reads_to_join = inf, self._owner.timing.quick_reads_to_rejoin
        group.join(member)
        self._left_group.wait()
        self.expected_by = member.due + self.patience_ns
        group.leave(member)
        return member.due

    def _deliver(self, sensor: ConfiguredSensor, batch: Batch, bookmark: bytes | None = None) -> None:
        if batch.values.shape != (len(batch.layout.channels), len(batch)):
            raise ValueError(
                f"the driver gave {len(batch.values)} values for {len(batch.layout.channels)} channels"
            )
        if self._abandoned or not len(batch):
            return
        # Rules run on the readings' time, so this would stop every hold and staleness until then.
        if not sensor.driver.keeps_own_times and (ahead_ns := int(batch.times.max()) - self.now()) > SECOND:
            raise ValueError(f"the driver dated a reading {spell(ahead_ns / SECOND)} ahead of `feed.now()`")
        self.expected_by = inf  # a wait for the pipeline is not the sensor's fault
        self._owner.deliver(sensor, batch, bookmark)
        self.expected_by = self.now() + self.patience_ns
        self.bookmark = bookmark or self.bookmark
        self._retry_s, self.tries_in_a_row = self._owner.timing.first_retry_s, 0
        if not self.tried.is_set():
            self.tried.set()

    def _supervise(self) -> None:
        retrying = self.tries_in_a_row > 0 and len(self.left_behind) <= _QUICK_TRIES_AFTER_HANGS
        while not retrying or self._back_off():
            retrying = True
            self.expected_by = self.now() + self.patience_ns + self.sensor.driver.warmup_s * SECOND
            try:
                self.sensor.driver.run(self)
            except BaseException as error:  # also `sys.exit` in a driver's library
                log.debug("sensor %s failed", self.sensor.name, exc_info=True)
                if not self._stopping.is_set():
                    self._owner.sink.fail(self.sensor, describe(error))
            else:
                if self.sensor.driver.finite and not self._stopping.is_set():
                    self._finish()
                    return
            self.expected_by = inf
            self.tried.set()

    def _back_off(self) -> bool:
        wait_s, self._retry_s = self._retry_s, min(2 * self._retry_s, _LONGEST_RETRY_S)
        return self.sleep(wait_s)

    def _finish(self) -> None:
        log.info("sensor %s has delivered everything", self.sensor.name)
        self._owner.sink.finish(self.sensor)
        self.finished = True
        self.tried.set()
        self._owner.sink.wake.set()


class Sensors:
    def __init__(
        self, sink: Sink, on_failure: Callable[[BaseException], None], timing: Timing | None = None
    ) -> None:
        self.sink = sink
        self.timing = timing or Timing()
        self.epoch = 0
        self._on_failure = on_failure
        self._groups: dict[Schedule, PollGroup] = {}
        self._threads: dict[str, SensorThread] = {}
        self._changing = threading.Lock()
        self._all_gone = threading.Event()

    def keep_only(self, sensors: Mapping[str, ConfiguredSensor]) -> None:
        """Stop the sensors that are gone or changed. The others miss no reading."""
        with self._changing:
            gone = [name for name, thread in self._threads.items() if sensors.get(name) != thread.sensor]
            for name in gone:
                self._threads[name].stop()
            deadline = monotonic() + _STOP_TIMEOUT_S
            for name in gone:
                self._threads.pop(name).abandon(deadline)
            if not self._threads:
                self._all_gone.set()

    def start(self, sensors: Mapping[str, ConfiguredSensor]) -> dict[str, threading.Event]:
        """Start those that are not running; give for each the event of its first reading or fault."""
        with self._changing:
            new = [sensor for name, sensor in sensors.items() if name not in self._threads]
            if new and not self._threads:
                self.epoch = self.sink.ticks() // MILLISECOND * MILLISECOND
                self._all_gone = threading.Event()
                threading.Thread(target=self._watch, args=[self._all_gone], name="watch", daemon=True).start()
            self._expect(sensors.values())
            for sensor in new:
                self._threads[sensor.name] = SensorThread(sensor, self)
            return {sensor.name: self._threads[sensor.name].tried for sensor in new}

    def restart_owners(self, error: BaseException) -> bool:
        """Of a thread that has died, if a user's driver may have started it. Its readings could be frozen."""
        modules = {str(frame.f_globals.get("__name__")) for frame, _ in walk_tb(error.__traceback__)}
        drivers = {each: type(each.sensor.driver).__module__ for each in list(self._threads.values())}
        users = [each for each, module in drivers.items() if not module.startswith("sixc_device.")]
        owners = [each for each in users if drivers[each] in modules]
        if not owners and _AGENT_PACKAGES.isdisjoint(each.partition(".")[0] for each in modules):
            owners = users  # a library's thread does not tell who started it
        for thread in owners:
            thread.broken_by = f"a driver's thread died: {describe(error)}"
        return bool(owners)

    @property
    def finite_ones_ended(self) -> bool:
        return all(thread.finished for thread in list(self._threads.values()) if thread.sensor.driver.finite)

    def group(self, schedule: Schedule) -> PollGroup:
        batches = SharedBatches(self.timing.first_settling_ns)
        return self._groups.setdefault(schedule, PollGroup(schedule, batches, self.sink.ticks, self.deliver))

    def deliver(self, sensor: ConfiguredSensor, batch: Batch, bookmark: bytes | None = None) -> None:
        try:
            self.sink.take(sensor, batch, bookmark)
        except Exception as error:  # noqa: BLE001 (not the sensor's fault: the agent must go safe and stop)
            self._on_failure(error)

    def _expect(self, sensors: Iterable[ConfiguredSensor]) -> None:
        periods: dict[int, list[ConfiguredSensor]] = defaultdict(list)
        for sensor in sensors:
            if isinstance(sensor.driver, PolledSensor) and not sensor.summary:
                periods[sensor.driver.every.ns].append(sensor)
        for period_ns, members in periods.items():
            self.group(Schedule(self.epoch, period_ns)).expect(members)

    def _watch(self, all_gone: threading.Event) -> None:
        while not all_gone.wait(self.timing.watch_every_s):
            with self._changing:
                now = self.sink.ticks()
                for thread in list(self._threads.values()):
                    if thread.broken_by or now > thread.expected_by:
                        self._replace(thread, now)

    def _replace(self, thread: SensorThread, now: int) -> None:
        problem = thread.broken_by or (
            f"no reading for {spell(thread.patience_ns / SECOND)}: it is silent, or its driver hangs"
        )
        if replacing := thread.broken_by or now > thread.expected_by + thread.grace_ns:
            thread.abandon()
        self.sink.fail(thread.sensor, problem)
        thread.tried.set()
        if replacing:
            self._threads[thread.sensor.name] = SensorThread(thread.sensor, self, after=thread)


def _patience_ns(sensor: ConfiguredSensor) -> float:
    driver = sensor.driver
    if isinstance(driver, PolledSensor):
        return driver.stale_after.ns if driver.stale_after else LONGEST_READ_NS
    return inf if driver.finite else min(channel.stale_after_ns or inf for channel in sensor.layout.channels)

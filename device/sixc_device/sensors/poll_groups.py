"""Quick sensors of one period form a poll group: one thread reads them, and they share one batch."""

import queue
import threading
from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from sixc_core.data.batch import Batch
from sixc_core.data.durations import MILLISECOND, SECOND
from sixc_device.drivers.hardware import HardwareError
from sixc_device.drivers.sensor import Read
from sixc_device.sensors.configured import ConfiguredSensor

_PATIENCE_NS = 25 * MILLISECOND
_SLOW_READS_TO_LEAVE = 3


def read_twice(read: Read) -> Sequence[float]:
    """One disturbed transfer is no reason to raise an alert or to trip an interlock."""
    try:
        return read()
    except (OSError, HardwareError):
        return read()


@dataclass(frozen=True)
class Schedule:
    """Counting from one epoch keeps sampling from drifting, and puts sensors of one period in one row."""

    epoch: int
    period_ns: int

    @property
    def quick_ns(self) -> int:
        """The longest that a reading may take in a group."""
        return min(MILLISECOND, self.period_ns // 100)

    def after(self, time: int) -> int:
        return time - (time - self.epoch) % self.period_ns + self.period_ns

    def stamp(self, due: int, began: int) -> int:
        """The due time, unless the reading was noticeably late."""
        punctual = began - due < min(_PATIENCE_NS, self.period_ns // 2)
        return due if punctual else began // 1000 * 1000


class Member:
    """A sensor's place in a group. Its own thread waits meanwhile, and takes over at any trouble."""

    def __init__(self, sensor: ConfiguredSensor, read: Read, due: int, dismissed: threading.Event) -> None:
        self.sensor = sensor
        self.due = due
        """When its next reading is owed."""
        self.active = True
        self.reading = threading.Lock()
        self.values: array[float] | None = None
        self._read = read
        self._width = len(sensor.layout.channels)
        self._slow_reads = 0
        self._dismissed = dismissed

    def take_reading(self) -> None:
        with self.reading:
            try:
                values = array("d", read_twice(self._read)) if self.active else None
            except BaseException:  # noqa: BLE001 (its own thread reads again, and reports what persists)
                values = None
            self.values = values if values is not None and len(values) == self._width else None

    def judge(self, slow: bool) -> None:
        self._slow_reads = self._slow_reads + 1 if slow else 0

    @property
    def too_slow(self) -> bool:
        return self._slow_reads >= _SLOW_READS_TO_LEAVE

    def dismiss(self) -> None:
        self.active = False
        self._dismissed.set()


class _Reader:
    """Does the reading, so that the group can go on without it if a driver hangs."""

    def __init__(self, now: Callable[[], int], quick_ns: int) -> None:
        self._now = now
        self._quick_ns = quick_ns
        self._jobs: queue.SimpleQueue[list[Member]] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._progress = (0, 0)
        """The position of the member being read, and since when."""
        self._dismissed = False
        threading.Thread(target=self._run, name="poll reader", daemon=True).start()

    def read(self, members: list[Member]) -> int | None:
        """Gives the position of the member at which it got stuck, if any."""
        self._progress = (0, self._now())
        self._jobs.put(members)
        while True:
            try:
                return self._done.get(timeout=_PATIENCE_NS / SECOND)
            except queue.Empty:
                position, since = self._progress
                if members[position].reading.locked() and self._now() - since >= _PATIENCE_NS:
                    return position

    def dismiss(self) -> None:
        self._dismissed = True
        self._jobs.put([])

    def _run(self) -> None:
        while members := self._jobs.get():
            began = self._now()
            for position, member in enumerate(members):
                self._progress = (position, began)
                if self._dismissed:
                    return
                member.take_reading()
                ended = self._now()
                member.judge(ended - began > self._quick_ns)
                began = ended
            self._done.put(None)


class SharedBatches:
    """Chooses which sensors share a batch. Each choice is a layout, and a device may only ever have so many.

    All the sensors of a period share one at once. Any other choice must have lasted, and twice as long
    each time, so sensors that come and go make at most 17 layouts in a year. The rest are sent singly.
    """

    def __init__(self, first_settling_ns: int) -> None:
        self._configured = 0
        self._known: list[tuple[list[ConfiguredSensor], ConfiguredSensor]] = []
        self._settling_ns = first_settling_ns
        self._present: list[ConfiguredSensor] = []
        self._since = 0
        self._split: list[tuple[ConfiguredSensor, list[int]]] = []

    def split(self, present: list[ConfiguredSensor], now: int) -> list[tuple[ConfiguredSensor, list[int]]]:
        """What stands for each batch, with the positions of its sensors in `present`."""
        if present != self._present:
            self._present, self._since = present, now
            self._split = self._cover()
        if len(self._split) > 1:
            complete = len(present) >= self._configured > 0
            if complete or now - self._since >= self._settling_ns:
                self._settling_ns *= 1 if complete else 2
                self._known.append((present, ConfiguredSensor.together(present)))
                self._split = self._cover()
        return self._split

    def expect(self, sensors: Collection[ConfiguredSensor]) -> None:
        """All of the config's that could take part."""
        self._configured = len(sensors)
        self._known = [each for each in self._known if all(member in sensors for member in each[0])]

    def _cover(self) -> list[tuple[ConfiguredSensor, list[int]]]:
        left = {sensor.name: position for position, sensor in enumerate(self._present)}
        split = []
        for members, together in sorted(self._known, key=lambda each: -len(each[0])):
            if all(each.name in left and self._present[left[each.name]] == each for each in members):
                split.append((together, [left.pop(each.name) for each in members]))
        return split + [(self._present[position], [position]) for position in left.values()]


class PollGroup:
    def __init__(
        self,
        schedule: Schedule,
        batches: SharedBatches,
        now: Callable[[], int],
        deliver: Callable[[ConfiguredSensor, Batch], object],
    ) -> None:
        self._schedule = schedule
        self._now = now
        self._deliver = deliver
        self._lock = threading.Lock()
        self._members: list[Member] = []
        self._emptied = threading.Event()
        self._batches = batches

    def expect(self, sensors: Collection[ConfiguredSensor]) -> None:
        with self._lock:
            self._batches.expect(sensors)

    def join(self, member: Member) -> None:
        with self._lock:
            if not self._members:
                self._emptied = threading.Event()
                arguments = (member.due, self._emptied)
                threading.Thread(target=self._run, args=arguments, name="poll group", daemon=True).start()
            # In order, so that the same sensors always make the same layout.
            self._members = sorted([*self._members, member], key=lambda each: each.sensor.name)

    def leave(self, member: Member) -> None:
        """Returns once the group has done with the sensor, which for one that hangs is never."""
        with self._lock:
            member.active = False
            self._members = [each for each in self._members if each is not member]
            if not self._members:
                self._emptied.set()
        with member.reading:
            pass

    def _run(self, due: int, emptied: threading.Event) -> None:
        reader = _Reader(self._now, self._schedule.quick_ns)
        while not emptied.wait((due - self._now()) / SECOND):
            time = self._schedule.stamp(due, self._now())
            members = waiting = [member for member in self._members if member.due <= due and member.active]
            while waiting and (stuck := reader.read(waiting)) is not None:
                reader.dismiss()
                waiting[stuck].dismiss()
                reader, waiting = _Reader(self._now, self._schedule.quick_ns), waiting[stuck + 1 :]
            due = self._schedule.after(max(due, self._now()))
            with self._lock:
                self._close(members, time, due)
        reader.dismiss()

    def _close(self, members: Sequence[Member], time: int, next_due: int) -> None:
        read = [member for member in members if member.active and member.values is not None]
        for sensor, positions in self._batches.split([member.sensor for member in read], time):
            values = np.frombuffer(b"".join([read[each].values or b"" for each in positions]))
            self._deliver(sensor, Batch(sensor.layout, np.array((time,), np.int64), values[:, None]))
        for member in read:
            member.due = next_due
        for member in members:
            if member.values is None or member.too_slow:
                member.dismiss()

"""Quick sensors of one period are read in one round and share one batch, at a fraction of the cost."""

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
from sixc_device.sensors.configured import Source

_PATIENCE_NS = 25 * MILLISECOND
_SLOW_READS_TO_LEAVE = 3
_FIRST_SETTLING_NS = 300 * SECOND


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
        """The longest that a reading may take in a round."""
        return min(MILLISECOND, self.period_ns // 100)

    def after(self, time: int) -> int:
        return time - (time - self.epoch) % self.period_ns + self.period_ns

    def stamp(self, due: int, began: int) -> int:
        """The due time, unless the reading was noticeably late."""
        punctual = began - due < min(_PATIENCE_NS, self.period_ns // 2)
        return due if punctual else began // 1000 * 1000


class Seat:
    """A sensor's place in a round. Its own thread waits meanwhile, and takes over at any trouble."""

    def __init__(self, source: Source, read: Read, due: int, on_unseated: Callable[[], object]) -> None:
        self.source = source
        self.due = due
        """When its next reading is owed."""
        self.seated = True
        self.reading = threading.Lock()
        self.values: array[float] | None = None
        self._read = read
        self._width = len(source.layout.channels)
        self._slow_reads = 0
        self._on_unseated = on_unseated

    def take_reading(self) -> None:
        with self.reading:
            try:
                values = array("d", read_twice(self._read)) if self.seated else None
            except BaseException:  # noqa: BLE001 (its own thread reads again, and reports what persists)
                values = None
            self.values = values if values is not None and len(values) == self._width else None

    def judge(self, slow: bool) -> None:
        self._slow_reads = self._slow_reads + 1 if slow else 0

    @property
    def too_slow(self) -> bool:
        return self._slow_reads >= _SLOW_READS_TO_LEAVE

    def unseat(self) -> None:
        self.seated = False
        self._on_unseated()


class _Reader:
    """Does the reading, so that the round can go on without it if a driver hangs."""

    def __init__(self, now: Callable[[], int], quick_ns: int) -> None:
        self._now = now
        self._quick_ns = quick_ns
        self._jobs: queue.SimpleQueue[list[Seat]] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._progress = (0, 0)
        """The position of the seat being read, and since when."""
        self._dismissed = False
        threading.Thread(target=self._run, name="round reader", daemon=True).start()

    def read(self, seats: list[Seat]) -> int | None:
        """Gives the position of the seat at which it got stuck, if any."""
        self._progress = (0, self._now())
        self._jobs.put(seats)
        while True:
            try:
                return self._done.get(timeout=_PATIENCE_NS / SECOND)
            except queue.Empty:
                position, since = self._progress
                if seats[position].reading.locked() and self._now() - since >= _PATIENCE_NS:
                    return position

    def dismiss(self) -> None:
        self._dismissed = True
        self._jobs.put([])

    def _run(self) -> None:
        while seats := self._jobs.get():
            began = self._now()
            for position, seat in enumerate(seats):
                self._progress = (position, began)
                if self._dismissed:
                    return
                seat.take_reading()
                ended = self._now()
                seat.judge(ended - began > self._quick_ns)
                began = ended
            self._done.put(None)


class Groups:
    """Chooses which sensors share a batch. Each group is a layout, and a device may only ever have so many.

    All the sensors of a period form one at once. Any other choice of them must have lasted, and twice as long
    each time, so sensors that come and go make at most 17 groups in a year. The rest are sent singly.
    """

    def __init__(self) -> None:
        self._configured = 0
        self._known: list[tuple[list[Source], Source]] = []
        self._settling_ns = _FIRST_SETTLING_NS
        self._present: list[Source] = []
        self._since = 0
        self._split: list[tuple[Source, list[int]]] = []

    def split(self, present: list[Source], now: int) -> list[tuple[Source, list[int]]]:
        """A source for each batch, with the positions of its sensors in `present`."""
        if present != self._present:
            self._present, self._since = present, now
            self._split = self._cover()
        if len(self._split) > 1:
            complete = len(present) >= self._configured > 0
            if complete or now - self._since >= self._settling_ns:
                self._settling_ns *= 1 if complete else 2
                self._known.append((present, Source.together(present)))
                self._split = self._cover()
        return self._split

    def expect(self, sources: Collection[Source]) -> None:
        """All of the config's that could take part."""
        self._configured = len(sources)
        self._known = [each for each in self._known if all(member in sources for member in each[0])]

    def _cover(self) -> list[tuple[Source, list[int]]]:
        left = {source.name: position for position, source in enumerate(self._present)}
        split = []
        for members, group in sorted(self._known, key=lambda each: -len(each[0])):
            if all(each.name in left and self._present[left[each.name]] == each for each in members):
                split.append((group, [left.pop(each.name) for each in members]))
        return split + [(self._present[position], [position]) for position in left.values()]


class Round:
    def __init__(
        self, schedule: Schedule, now: Callable[[], int], deliver: Callable[[Source, Batch], object]
    ) -> None:
        self._schedule = schedule
        self._now = now
        self._deliver = deliver
        self._lock = threading.Lock()
        self._seats: list[Seat] = []
        self._emptied = threading.Event()
        self._groups = Groups()

    def expect(self, sources: Collection[Source]) -> None:
        with self._lock:
            self._groups.expect(sources)

    def join(self, seat: Seat) -> None:
        with self._lock:
            if not self._seats:
                self._emptied = threading.Event()
                arguments = (seat.due, self._emptied)
                threading.Thread(target=self._conduct, args=arguments, name="round", daemon=True).start()
            # In order, so that the same sensors always make the same layout.
            self._seats = sorted([*self._seats, seat], key=lambda each: each.source.name)

    def leave(self, seat: Seat) -> None:
        """Returns once the round has done with the sensor, which for one that hangs is never."""
        with self._lock:
            seat.seated = False
            self._seats = [each for each in self._seats if each is not seat]
            if not self._seats:
                self._emptied.set()
        with seat.reading:
            pass

    def _conduct(self, due: int, emptied: threading.Event) -> None:
        reader = _Reader(self._now, self._schedule.quick_ns)
        while not emptied.wait((due - self._now()) / SECOND):
            time = self._schedule.stamp(due, self._now())
            seats = waiting = [seat for seat in self._seats if seat.due <= due and seat.seated]
            while waiting and (stuck := reader.read(waiting)) is not None:
                reader.dismiss()
                waiting[stuck].unseat()
                reader, waiting = _Reader(self._now, self._schedule.quick_ns), waiting[stuck + 1 :]
            due = self._schedule.after(max(due, self._now()))
            with self._lock:
                self._close(seats, time, due)
        reader.dismiss()

    def _close(self, seats: Sequence[Seat], time: int, next_due: int) -> None:
        read = [seat for seat in seats if seat.seated and seat.values is not None]
        for source, positions in self._groups.split([seat.source for seat in read], time):
            values = np.frombuffer(b"".join([read[each].values or b"" for each in positions]))
            self._deliver(source, Batch(source.layout, np.array((time,), np.int64), values[:, None]))
        for seat in read:
            seat.due = next_due
        for seat in seats:
            if seat.values is None or seat.too_slow:
                seat.unseat()

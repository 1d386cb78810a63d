"""Contacts and pulse outputs on a GPIO pin."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf, nan
from typing import Annotated, Any, Literal

import msgspec

from sixc_core.data.batch import Channel
from sixc_core.data.durations import Duration
from sixc_device.drivers.pins import PinNumber, claiming, pin_factory, pins_are_simulated
from sixc_device.drivers.sensor import Feed, PolledSensor, Read, Sensor

Pull = Literal["up", "down", "none"]

_CONTACT_BOUNCE_S = 0.01
_RECHECK_S = 10
_SECONDS = {"s": 1, "min": 60, "h": 3600}


class GpioInput(Sensor, frozen=True, kw_only=True):
    """A switch, a door contact or a digital signal, reported when it changes.

    Wire a contact between the pin and ground: with the default pull-up, closed reads as 1. Signals must not
    exceed 3.3 V. The first edge counts at once; to ignore short spikes, give the rule a `for`.
    """

    pin: PinNumber
    """As in GPIO17, not its place on the header."""
    pull: Pull = "up"
    """The Pi's own resistor."""
    active_low: bool | None = None
    """Whether low reads as 1 (with a pull-up, if left out)."""
    debounce: Duration | None = None
    """How long after a change the pin is left to settle and then read again (10 ms on a real pin)."""

    def channels(self) -> Sequence[Channel]:
        return [Channel("", kind="state", simulated=pins_are_simulated())]

    def pins(self) -> Sequence[int]:
        return [self.pin]

    def run(self, feed: Feed) -> None:
        active_low = self.pull == "up" if self.active_low is None else self.active_low
        usual_s = 0 if pins_are_simulated() else _CONTACT_BOUNCE_S
        repeat_s = min(self.heartbeat or inf, (self.stale_after or inf) / 2)
        with _input(self.pin, self.pull) as pin:
            settle_s = usual_s if self.debounce is None else self.debounce
            contact = _Contact(pin, settle_s, lambda high: feed.emit_row([float(high != active_low)]))
            try:
                pin.when_changed = contact.edge
                contact.look()
                while feed.sleep(_RECHECK_S if repeat_s == inf else repeat_s):
                    contact.look(repeat=repeat_s < inf)
            finally:
                contact.close()


class _Contact:
    def __init__(self, pin: Any, settle_s: float, report: Callable[[bool], None]) -> None:
        self._pin = pin
        self._settle_s = settle_s
        self._report = report
        self._lock = threading.Lock()
        self._high: bool | None = None
        self._deaf = self._closed = False

    def edge(self, _ticks: float, level: float) -> None:
        with self._lock:
            if not self._deaf:
                self._take(bool(level))

    def look(self, *, repeat: bool = False, settled: bool = False) -> None:
        """The edge that ends a bounce may have been ignored, so the level itself has the last word."""
        with self._lock:
            self._deaf = self._closed or (self._deaf and not settled)
            if not self._deaf:
                self._take(bool(self._pin.state), repeat)

    def close(self) -> None:
        with self._lock:
            self._deaf = self._closed = True

    def _take(self, high: bool, repeat: bool = False) -> None:
        before, self._high = self._high, high
        if high != before or repeat:
            self._report(high)
        if high != before and self._settle_s:
            self._deaf = True
            threading.Timer(self._settle_s, lambda: self.look(settled=True)).start()


class Pulses(PolledSensor, frozen=True, kw_only=True):
    """Counts the pulses of a flow, water or energy meter. `total` starts at 0 when the agent does.

    Wire a reed contact, an S0 output or an open collector between the pin and ground.
    """

    pin: PinNumber
    """As in GPIO17, not its place on the header."""
    pull: Pull = "up"
    """The Pi's own resistor."""
    debounce: Duration = Duration(0)
    """The shortest pause before a pulse that counts. A reed contact needs about 10 ms."""
    counts: Annotated[str, msgspec.Meta(max_length=16)] = "pulses"
    """The unit that the meter counts, such as `l` or `kWh`."""
    pulses_per_unit: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 1
    """From the meter's label."""
    rate_per: Literal["s", "min", "h"] = "s"
    """`rate` is the mean since the last reading, in units per this."""

    def channels(self) -> Sequence[Channel]:
        rate = self.counts[:-1] if (self.counts[-2:], self.rate_per) == ("Wh", "h") else ""
        units = {"total": self.counts, "rate": rate or f"{self.counts}/{self.rate_per}"}
        return [Channel(name, unit, simulated=pins_are_simulated()) for name, unit in units.items()]

    def pins(self) -> Sequence[int]:
        return [self.pin]

    @contextmanager
    def open(self) -> Iterator[Read]:
        count, counted, counted_at, idle_since = 0, 0, nan, -inf

        def edge(ticks: float, level: float) -> None:
            nonlocal count, idle_since
            if bool(level) != (self.pull == "down"):
                idle_since = ticks
            elif ticks - idle_since >= self.debounce:
                count += 1

        def read() -> list[float]:
            nonlocal counted, counted_at
            total, now = count, time.monotonic()
            rate = (total - counted) / (now - counted_at) * _SECONDS[self.rate_per]
            counted, counted_at = total, now
            return [total / self.pulses_per_unit, float(f"{rate / self.pulses_per_unit:.5g}")]

        with _input(self.pin, self.pull) as pin:
            pin.when_changed = edge
            yield read


@contextmanager
def _input(number: int, pull: Pull) -> Iterator[Any]:
    with claiming(number):
        from gpiozero import InputDevice

        options = {"pull_up": None, "active_state": True} if pull == "none" else {"pull_up": pull == "up"}
        device = InputDevice(number, pin_factory=pin_factory(), **options)
    with device:
        device.pin.edges = "both"
        try:
            yield device.pin
        finally:
            device.pin.when_changed = None

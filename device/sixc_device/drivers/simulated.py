"""Simulated machines for the demo and for trying a set-up. Outputs act on them through simulated pins."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sixc_core.data.batch import Channel
from sixc_device.drivers.pins import PinNumber, pin_factory
from sixc_device.drivers.sensor import PolledSensor, Read


class Pump:
    """A pump under a wandering load. A worn bearing shakes it, heats it and draws more current."""

    CHANNELS = (
        ("current", "A"),
        ("pressure", "bar"),
        ("flow", "l/min"),
        ("vibration", "mm/s"),
        ("bearing", "°C"),
    )

    def __init__(self, seed: int) -> None:
        self._noise = random.Random(seed).gauss
        self._load = 0.0
        self._wear = 0.0

    def step(self, seconds: float, faulty: bool, moved: bool = False) -> list[float]:
        noise = self._noise
        # By the reading, so that a few hundred show its whole range at any rate.
        self._load = 0.94 * self._load + noise(0, 0.32)
        self._wear = _settle(self._wear, faulty, seconds, 4 if faulty else 1.5)
        load, wear = self._load, self._wear
        return [
            round(4.2 + 0.08 * load + 0.45 * wear + noise(0, 0.02), 3),
            round(3.1 - 0.05 * load + noise(0, 0.015), 3),
            round(62 + 1.6 * load - 2 * wear + noise(0, 0.3), 2),
            round(1.8 + 0.9 * moved + 0.03 * load + 2.4 * wear + noise(0, 0.06 + 0.25 * wear), 3),
            round(46 + 0.2 * load + 5 * wear + noise(0, 0.08), 2),
        ]


class ColdRoom:
    """A cold room that warms and cools in seconds, so that there is something to watch."""

    CHANNELS = (("temperature", "°C"), ("humidity", "%"))

    def __init__(self, seed: int) -> None:
        self._noise = random.Random(seed).gauss
        self._temperature = 4.4
        self._humidity = 84.0

    def step(self, seconds: float, cooling: bool, door_open: bool) -> list[float]:
        heading = (22 if door_open else 9) - 10 * cooling
        self._temperature = _settle(self._temperature, heading, seconds, 18 if door_open else 60)
        self._humidity = _settle(self._humidity, 65 if door_open else 86 - 5 * cooling, seconds, 25)
        return [
            round(self._temperature + self._noise(0, 0.02), 2),
            round(self._humidity + self._noise(0, 0.1), 1),
        ]


class SimulatedPump(PolledSensor, frozen=True, kw_only=True):
    """A simulated pump, for trying a set-up without hardware."""

    fault_pin: PinNumber | None = None
    """An output's pin: while it is high, the bearing is worn."""
    moved_pin: PinNumber | None = None
    """An output's pin: while it is high, the vibration sensor sits elsewhere and reads higher."""
    seed: int = 0
    """Of its noise."""

    summarised_when_fast = False

    def channels(self) -> Sequence[Channel]:
        return [Channel(name, unit, simulated=True) for name, unit in Pump.CHANNELS]

    @contextmanager
    def open(self) -> Iterator[Read]:
        pump, faulty, moved = Pump(self.seed), _watch(self.fault_pin), _watch(self.moved_pin)
        yield lambda: pump.step(self.every, faulty(), moved())


class SimulatedColdRoom(PolledSensor, frozen=True, kw_only=True):
    """A simulated cold room, for trying a set-up without hardware."""

    compressor_pin: PinNumber | None = None
    """An output's pin: while it is high, the room is cooled."""
    door_pin: PinNumber | None = None
    """An output's pin: while it is high, the door stands open."""
    seed: int = 0
    """Of its noise."""

    summarised_when_fast = False

    def channels(self) -> Sequence[Channel]:
        return [Channel(name, unit, simulated=True) for name, unit in ColdRoom.CHANNELS]

    @contextmanager
    def open(self) -> Iterator[Read]:
        room, cooling, door_open = ColdRoom(self.seed), _watch(self.compressor_pin), _watch(self.door_pin)
        yield lambda: room.step(self.every, cooling(), door_open())


def _settle(level: float, goal: float, seconds: float, time_constant_s: float) -> float:
    return goal + (level - goal) * math.exp(-seconds / time_constant_s)


def _watch(number: int | None) -> Callable[[], bool]:
    if number is None:
        return lambda: False
    pin = pin_factory().pin(number)
    return lambda: bool(pin.state)

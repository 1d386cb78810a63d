"""Simulated weeks of a pump, a cold room and an office. The seed draws machine, use and weather."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from sixc_core.data.durations import SECOND
from sixc_models.training import Recording

HOUR, DAY = 3600, 86_400
FAULT_S = 4 * HOUR
_START_NS = 1_704_067_200 * SECOND


@dataclass
class Scene:
    """The clock, the weather and the faults of one run."""

    rng: np.random.Generator
    period_s: int
    seconds: np.ndarray
    faults: dict[str, float]
    """When each begins."""

    def fault(self, name: str, ramp_s: float = 1) -> np.ndarray:
        """How far a fault has developed, from 0 to 1."""
        since = self.seconds - self.faults.get(name, np.inf)
        return np.clip(since / ramp_s, 0, 1) * (since < FAULT_S)

    def noise(self, deviation: float) -> np.ndarray:
        return self.rng.normal(0, deviation, len(self.seconds))

    def lag(self, values: np.ndarray, time_constant_s: float) -> np.ndarray:
        kept = np.exp(-self.period_s / time_constant_s)
        return lfilter([1 - kept], [1, -kept], values - values[0]) + values[0]

    def wander(self, deviation: float, time_constant_s: float) -> np.ndarray:
        kept = np.exp(-self.period_s / time_constant_s)
        start = [self.rng.normal(0, deviation)]
        return lfilter([1], [1, -kept], self.noise(deviation * np.sqrt(1 - kept**2)), zi=start)[0]

    def ambient(self, mean: float) -> np.ndarray:
        swing = self.rng.uniform(2, 5) * (1 + self.wander(0.2, 2 * DAY))
        daily = swing * np.sin(2 * np.pi * (self.seconds / DAY - 0.35))
        return mean + daily + self.lag(self.wander(1.5, 3 * DAY), HOUR)

    def spells(self, on_s: float, off_s: float, levels: tuple[float, ...] = (1,)) -> np.ndarray:
        """Alternately 0 and one of `levels`, for random times around these."""
        count = int(2 * self.seconds[-1] / (on_s + off_s)) + 10
        edges = np.cumsum(self.rng.lognormal(np.log([off_s, on_s]), 0.45, (count, 2)).ravel())
        values = np.column_stack([np.zeros(count), self.rng.choice(levels, count)]).ravel()
        return values[np.searchsorted(edges, self.seconds)]


def pump(scene: Scene) -> dict[str, np.ndarray]:
    rng, noise = scene.rng, scene.noise
    speeds = [(1,), (0.7, 1), (0.6, 0.8, 1)][rng.integers(3)]
    demand = scene.spells(rng.uniform(600, 3600), rng.uniform(600, 3600), speeds)
    speed = scene.lag(demand, rng.uniform(2, 10))
    inrush = 3 * np.maximum(demand - scene.lag(demand, 3), 0)
    head = 1 + 0.03 * np.sin(2 * np.pi * scene.seconds / DAY) + scene.wander(0.01, HOUR)
    worn, blocked = scene.fault("worn bearing", HOUR), scene.fault("blocked outlet")
    cavitating, hot = scene.fault("cavitation"), scene.fault("overheating")
    ambient = scene.ambient(18)
    heat = scene.lag(25 * speed**2 * (1 + 0.2 * worn) + 20 * hot, rng.uniform(400, 1200))
    return {
        "current": (8 * speed**2 * head * (1 - 0.15 * blocked) + inrush + noise(0.08) * (speed + 0.1)).round(
            2
        ),
        "pressure": (
            1 + 3 * speed**2 * head * (1 + 0.2 * blocked) + noise(0.03) * (1 + 6 * cavitating * speed)
        ),
        "flow": (40 * speed / head * (1 - 0.3 * blocked) * (1 + noise(0.015))).round(1),
        "vibration": (0.05 + 2 * speed * (1 + worn + 0.3 * cavitating) + inrush / 2) * np.exp(noise(0.07)),
        "bearing": (ambient + heat + noise(0.1)).round(1),
        "ambient": (ambient + noise(0.05)).round(1),
    }


def cold_room(scene: Scene) -> dict[str, np.ndarray]:
    rng, noise, step = scene.rng, scene.noise, scene.period_s
    ambient = scene.ambient(20)
    defrost = (scene.seconds + rng.uniform(0, DAY)) % (rng.choice([6, 8, 12]) * HOUR) < rng.uniform(900, 1800)
    working_hours = np.abs(scene.seconds % DAY - 13 * HOUR) < 5 * HOUR
    door = np.maximum(scene.spells(60, 2700) * working_hours, scene.fault("door left open"))
    broken, weak = scene.fault("compressor failure"), scene.fault("low refrigerant", HOUR)
    pull = (1 - broken) * (1 - 0.6 * weak) * rng.uniform(0.9, 1.3)
    leak = (1 + 5 * door) / rng.uniform(9000, 14000)
    air, coil, running, lines = 4.0, 0.0, False, []
    for outside, heating, power, loss in zip(
        *(a.tolist() for a in (ambient, defrost, pull, leak)), strict=True
    ):
        running = not heating and air > (3 if running else 5)
        coil += (air + (14 if heating else -13 * power * running) - coil) * min(1, step / 200)
        air += step * ((outside - air) * loss + (coil - air) / (9000 if heating else 2800))
        lines.append((air, coil, running))
    airs, coils, runs = np.array(lines).T
    load = runs * (1 - broken) * (1 - 0.25 * weak) * (4 + 0.05 * ambient)
    damp = scene.lag(82 + 9 * defrost + 12 * door - 5 * runs, 400) + scene.wander(1, 6 * HOUR)
    return {
        "air": ((airs + noise(0.04)) * 16).round() / 16,
        "coil": ((coils + noise(0.08)) * 16).round() / 16,
        "current": (0.4 + load + 7 * defrost + noise(0.05)).round(2),
        "humidity": (damp + noise(0.4)).round(1),
        "ambient": (ambient + noise(0.05)).round(1),
    }


def office(scene: Scene) -> dict[str, np.ndarray]:
    rng, noise, seconds = scene.rng, scene.noise, scene.seconds
    days = (seconds // DAY).astype(int)
    opens, crowd = rng.normal(8, 0.5, days[-1] + 1)[days], rng.uniform(0.6, 1.1, days[-1] + 1)[days]
    is_open = (np.abs(seconds % DAY / HOUR - opens - 4.5) < 4.5) & (days % 7 < 5)
    people = is_open * crowd * (1 - 0.4 * scene.spells(1800, 5400))
    outside = scene.ambient(8)
    warmth = 18.5 + 2.5 * is_open + people + 0.1 * (outside - 8) + 9 * scene.fault("heater stuck on")
    stale = 430 + 500 * people + 1400 * scene.fault("fumes")
    damp = 38 + 4 * people + scene.wander(3, 2 * DAY) + 30 * scene.fault("water leak")
    return {
        "temperature": (scene.lag(warmth, 2400) + noise(0.03)).round(2),
        "humidity": (scene.lag(damp, 1800) + noise(0.15)).round(1),
        "co2": (scene.lag(stale, 2400) + noise(8)).round(),
    }


@dataclass(frozen=True)
class Machine:
    simulate: Callable[[Scene], dict[str, np.ndarray]]
    periods_s: tuple[int, ...]
    faults: tuple[str, ...]


MACHINES = {
    "pump": Machine(pump, (5, 10, 30), ("worn bearing", "blocked outlet", "cavitation", "overheating")),
    "cold room": Machine(
        cold_room, (10, 30, 60), ("compressor failure", "door left open", "low refrigerant")
    ),
    "office": Machine(office, (60,), ("heater stuck on", "fumes", "water leak")),
}


@dataclass(frozen=True)
class Weeks:
    training: Recording
    healthy: Recording
    faulty: Recording
    """One fault a day, each lasting `FAULT_S`."""
    faults: dict[str, int]
    """When each begins, in nanoseconds."""


def weeks(kind: str, seed: int, training_days: int = 7, healthy_days: int = 14) -> Weeks:
    machine, rng = MACHINES[kind], np.random.default_rng(seed)
    period_s = machine.periods_s[seed % len(machine.periods_s)]
    first_fault_day = training_days + healthy_days
    seconds = np.arange(0, (first_fault_day + len(machine.faults) + 1) * DAY, period_s)
    faults = {
        name: (first_fault_day + n + rng.uniform(0.1, 0.6)) * DAY for n, name in enumerate(machine.faults)
    }
    columns = machine.simulate(Scene(rng, period_s, seconds, faults))
    whole = Recording(tuple(columns), _START_NS + seconds * SECOND, np.array(list(columns.values())))
    trained, healthy = np.searchsorted(seconds, [training_days * DAY, first_fault_day * DAY])
    starts = {name: _START_NS + int(start * SECOND) for name, start in faults.items()}
    return Weeks(whole[:trained], whole[trained:healthy], whole[healthy:], starts)

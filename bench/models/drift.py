"""False reports of drift on healthy data, and how a shift in one channel is found.

`python -m bench.models drift development` scores the data on which the settings were chosen instead.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bench.models import public
from bench.models.simulated import MACHINES, weeks
from bench.models.speed import seconds_each, window_to_decision
from sixc_core.data.batch import Channel
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import encode_events
from sixc_core.data.events import InputReport
from sixc_models import Model
from sixc_models.runtime.drift import Monitor
from sixc_models.training import ReadOptions, Recording, read_recording, train_anomaly

SHIFTS = (1, 3, 10)
"""In standard deviations of the training data."""
_DAY_NS = 86_400 * SECOND

Cases = Iterator[tuple[Recording, Recording]]
"""What to train on, and what follows."""


@dataclass
class Tally:
    runs: int = 0
    false_runs: int = 0
    false_reports: int = 0
    watched_ns: int = 0
    sent_bytes: int = 0
    trials: int = 0
    delays_s: dict[int, list[float]] = field(default_factory=lambda: {size: [] for size in SHIFTS})
    others_named: int = 0

    def __str__(self) -> str:
        days = self.watched_ns / _DAY_NS
        found = "; ".join(
            f"{size} sd {len(delays) / self.trials:.0%} after {np.median(delays or [np.nan]):,.0f} s"
            for size, delays in self.delays_s.items()
        )
        return (
            f"{self.false_reports} reports in {self.false_runs} of {self.runs} unshifted runs "
            f"({days:.2f} days, {self.sent_bytes / days:,.0f} bytes a day); "
            f"of {self.trials} shifts of each size: {found}; "
            f"another channel named for a shift: {self.others_named}"
        )


def monitor_of(model: Model) -> Monitor:
    return Monitor("health", model, [Channel(f"machine.{name}") for name in model.inputs], lambda: 0.0)


def watch(model: Model, times: np.ndarray, values: np.ndarray) -> list[InputReport]:
    monitor = monitor_of(model)
    monitor.offer(times, values)
    return monitor.collect()


def onsets(reports: list[InputReport]) -> list[tuple[str, int]]:
    """Each time that a channel is newly named."""
    found, before = [], set()
    for report in reports:
        named = {each.channel.partition(".")[2] for each in report.inputs if each.move}
        found += [(name, report.time) for name in sorted(named - before)]
        before = named
    return found


def score(training: Recording, healthy: Recording, tally: Tally) -> None:
    """Each channel is shifted up and down, a tenth into the run, for the rest of it or at most a day."""
    model = train_anomaly([training]).model
    times, values = healthy.times, healthy.select(model.inputs)
    reports = watch(model, times, values)
    unshifted = onsets(reports)
    tally.runs += 1
    tally.false_runs += bool(unshifted)
    tally.false_reports += len(unshifted)
    tally.watched_ns += len(times) * model.period_ns
    tally.sent_bytes += sum(len(encode_events([each])) for each in reports)
    first = len(times) // 10
    last = min(len(times), first + max(_DAY_NS // model.period_ns, 200))
    for line, trained in enumerate(model.metadata.inputs):
        for sign in (1, -1):
            tally.trials += 1
            for size in SHIFTS:
                shifted = values[:, :last].copy()
                shifted[line, first:] += sign * size * trained.deviation
                new = [each for each in onsets(watch(model, times[:last], shifted)) if each not in unshifted]
                tally.others_named += any(name != trained.name for name, _ in new)
                if hits := [time for name, time in new if name == trained.name]:
                    tally.delays_s[size].append((hits[0] - times[first]) / SECOND)


def skab(*, held_out: bool) -> Cases:
    """The rows before each file's fault."""
    for path in public.skab_files(held_out=held_out):
        recording = read_recording(path, ReadOptions(ignore=["anomaly", "changepoint"]))
        if (healthy := int(np.argmax(read_recording(path).select(["anomaly"])[0] > 0))) >= 500:
            yield recording[:300], recording[300:healthy]


def skab_warming() -> Cases:
    recording = read_recording(public.folder() / "skab/anomaly-free/anomaly-free.csv")
    for rows in (400, 1000, 2000, 4000):
        yield recording[:rows], recording[rows:]


def occupancy() -> Cases:
    """A week of an office, and the days before and after it."""
    training, *tests = (
        read_recording(public.folder() / f"occupancy/{name}.txt", ReadOptions(ignore=["Occupancy"]))
        for name in ("datatraining", "datatest", "datatest2")
    )
    return ((training, each) for each in tests)


def nab() -> Cases:
    """The rows before the first labelled window, in halves."""
    windows = json.loads((public.folder() / "nab/windows.json").read_text())
    for name, spans in windows.items():
        recording = read_recording(public.folder() / "nab" / name.rpartition("/")[2])
        healthy = int(np.searchsorted(recording.times, np.datetime64(spans[0][0], "ns").astype(np.int64)))
        yield recording[: healthy // 2], recording[healthy // 2 : healthy]


def hapt(users: range) -> Cases:
    """A phone on the waist at 50 Hz. Each person put it on again for a second session."""
    raw, names = (
        np.load(public.folder() / "hapt/raw.npz"),
        ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"),
    )
    for user in users:
        sessions = [raw[key].astype(float) for key in sorted(raw) if key.endswith(f"user{user:02}")]
        first, second = (
            Recording(names, np.arange(each.shape[1]) * (SECOND // 50), each) for each in sessions[:2]
        )
        yield first, second


def simulated(kind: str, seeds: range, training_days: int) -> Cases:
    for seed in seeds:
        run = weeks(kind, seed, training_days)
        yield run.training, run.healthy


def data_sets(*, held_out: bool) -> dict[str, Cases]:
    seeds = range(3000, 3006) if held_out else range(3)
    sets = {"SKAB": skab(held_out=held_out), "HAPT": hapt(range(11, 31) if held_out else range(1, 7))}
    sets |= {"Occupancy": occupancy(), "NAB": nab()} if held_out else {"SKAB's warming pump": skab_warming()}
    for days in (7, 2):
        sets |= {
            f"simulated {kind}, trained on {days} days": simulated(kind, seeds, days) for kind in MACHINES
        }
    return sets


def seconds_per_batch(recording: Recording, rows: int) -> float:
    model = train_anomaly([recording]).model
    monitor, values = monitor_of(model), recording.select(model.inputs)

    def look(times: np.ndarray, values: np.ndarray) -> None:
        monitor.offer(times, values)
        monitor.collect()

    firsts = range(0, min(len(recording), 4000 * rows), rows)
    batches = [(recording.times[n : n + rows], values[:, n : n + rows].copy()) for n in firsts]
    return min(seconds_each(look, batches) for _ in range(9))


def cost() -> None:
    slow, (decision, _) = seconds_per_batch(weeks("pump", 1000, 2, 0).training, 1), window_to_decision()
    print(f"a row of 6 inputs: {slow * 1e6:.1f} µs, {slow / decision:.0%} of its decision")
    times = np.arange(60 * 3200) * (SECOND // 3200)
    fast = Recording(("x", "y", "z"), times, np.random.default_rng(0).normal(size=(3, len(times))))
    print(f"3 axes at 3,200 Hz, 16 rows at a time: {200 * seconds_per_batch(fast, 16):.3%} of a core")


def main() -> None:
    cost()
    for name, cases in data_sets(held_out="development" not in sys.argv[1:]).items():
        tally = Tally()
        for training, healthy in cases:
            score(training, healthy, tally)
        print(f"{name}: {tally}", flush=True)

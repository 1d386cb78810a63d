"""False incidents and caught faults on simulated weeks, with the default model and the suggested rule."""

from dataclasses import dataclass, field

import numpy as np

from bench.models.accuracy import peer_alarms
from bench.models.simulated import FAULT_S, MACHINES, Weeks, weeks
from sixc_core.data.durations import SECOND
from sixc_models.training import predict, train_anomaly

FRESH_SEEDS = range(2000, 2010)
"""The defaults were developed on seeds below 100."""
HEALTHY_WEEKS = 2


@dataclass
class Tally:
    weeks: int = 0
    false_incidents: int = 0
    peer_false_incidents: int = 0
    faults: int = 0
    missed: list[str] = field(default_factory=list)
    delays_s: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        ours, peer = self.false_incidents / self.weeks, self.peer_false_incidents / self.weeks
        return (
            f"{ours:.2f} false incidents per week over {self.weeks} weeks (peer {peer:.1f}); "
            f"{len(self.delays_s)} of {self.faults} faults caught, after {np.median(self.delays_s) / 60:.0f} "
            f"min (median); missed: {', '.join(self.missed) or 'none'}"
        )


def rule_state(scores: np.ndarray) -> np.ndarray:
    """`when = "health.anomaly"` with `clear = "health.score < 0.8"`."""
    decisive = (scores > 1) | (scores < 0.8)
    return scores[np.maximum.accumulate(decisive * np.arange(len(scores)))] > 1


def raised(state: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(state.astype(int), prepend=0) == 1))


def watch(run: Weeks, tally: Tally) -> None:
    model = train_anomaly([run.training]).model
    tally.weeks += HEALTHY_WEEKS
    tally.false_incidents += raised(rule_state(predict(model, run.healthy)["score"]))
    alarms = run.faulty.times[predict(model, run.faulty)["anomaly"] > 0]
    for name, start in run.faults.items():
        tally.faults += 1
        if len(during := alarms[(alarms >= start) & (alarms < start + FAULT_S * SECOND)]):
            tally.delays_s.append((during[0] - start) / SECOND)
        else:
            tally.missed.append(name)


def main() -> None:
    for training_days in (7, 2):
        for kind in MACHINES:
            tally = Tally()
            for seed in FRESH_SEEDS:
                run = weeks(kind, seed, training_days, 7 * HEALTHY_WEEKS)
                watch(run, tally)
                tally.peer_false_incidents += raised(peer_alarms(run.training, run.healthy))
            print(f"simulated {kind}, trained on {training_days} days: {tally}", flush=True)

"""CPU and memory. The gateways take turns, so that a slow minute of the machine falls on all of them."""

import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from statistics import median
from typing import NamedTuple

from bench.measuring import cpu_seconds, peak_mb
from bench.peers.contender import Contender, Setting, all_running
from bench.peers.load import play
from bench.peers.others import Bridge, NodeRed, ThingsBoard
from bench.peers.ours import Sixc, SixcEmbedded, SixcOnYourBroker, SixcWithAgents

# Only the figures that a target rests on are worth the time of three turns.
TURNS = {
    Sixc: 3,
    SixcOnYourBroker: 1,
    SixcWithAgents: 1,
    SixcEmbedded: 1,
    Bridge: 1,
    NodeRed: 3,
    ThingsBoard: 3,
}
_TURN_S = 10
_WARM_UP_S = 2
_QUIET_S = 15


class Job(NamedTuple):
    samples_each: int
    samples_per_s: int


SINGLE, BATCHED = Job(1, 2000), Job(100, 20_000)


class Cost(NamedTuple):
    turns_us: list[float]
    """CPU for a sample in each turn, from its first message to its last delivery."""
    memory_mb: float
    broker_us: float | None
    broker_mb: float | None

    @property
    def cpu_us(self) -> float:
        return median(self.turns_us)


Costs = dict[type[Contender], Cost]


def measure(job: Job) -> Costs:
    with all_running(TURNS, Setting(job.samples_each)) as contenders, ThreadPoolExecutor(len(TURNS)) as pool:
        turns = {contender: [] for contender in contenders}
        for contender in contenders:  # Node.js compiles what it runs often
            _take_turn(contender, job, _WARM_UP_S, pool)
        for number in range(max(TURNS.values())):
            for contender in contenders:
                if number < TURNS[type(contender)]:
                    turns[contender].append(_take_turn(contender, job, _TURN_S, pool))
        return {type(each): _cost(each, [turn.result() for turn in turns[each]]) for each in contenders}


def _take_turn(contender: Contender, job: Job, seconds: int, pool: ThreadPoolExecutor) -> Future[list[float]]:
    """It may still be waiting for its flush while the next one has its turn."""
    samples = job.samples_per_s * seconds
    messages, pids = contender.load(samples), list(filter(None, (contender.pid, contender.broker_pid)))
    before = [cpu_seconds(pid) for pid in pids]
    play(messages, job.samples_per_s / job.samples_each, contender.devices.send)

    def spent_us() -> list[float]:
        contender.await_deliveries(_QUIET_S)
        return [(cpu_seconds(pid) - began) * 1e6 / samples for pid, began in zip(pids, before, strict=True)]

    return pool.submit(spent_us)


def _cost(contender: Contender, turns: Sequence[list[float]]) -> Cost:
    if missing := contender.missing():
        sys.exit(f"{contender.name} has not delivered {missing:,} samples: is the machine too busy?")
    memory_mb, broker = peak_mb(contender.pid), contender.broker_pid
    of_broker = (median(turn[1] for turn in turns), peak_mb(broker)) if broker else (None, None)
    return Cost([turn[0] for turn in turns], memory_mb, *of_broker)

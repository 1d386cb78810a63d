"""What each gateway loses and duplicates when its link fails or it is killed, during 30 s of load."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import NamedTuple

from bench.peers.contender import Contender, Losses, Setting, all_running
from bench.peers.load import play
from bench.peers.others import Bridge, NodeRed, ThingsBoard
from bench.peers.ours import Sixc, SixcOnYourBroker

CONTENDERS = (Sixc, SixcOnYourBroker, Bridge, NodeRed, ThingsBoard)
_LOAD_S = 30
# Longer than any of them waits before it connects again.
_QUIET_S = 30
_DOWN_S = 1


class Scenario(NamedTuple):
    name: str
    kills_s: tuple[float, ...] = ()
    outage_s: tuple[float, ...] = ()
    """Its start and its end."""
    samples_per_s: int = 200
    round_trip_s: float = 0
    broker_dies: bool = False

    @property
    def samples(self) -> int:
        return self.samples_per_s * _LOAD_S


_KILLS_S, _OUTAGE_S = (4.3, 14.6, 24.9), (5, 25)
SCENARIOS = (
    Scenario("20 s without the cloud", outage_s=_OUTAGE_S),
    Scenario("A kill during those 20 s", (15.4,), _OUTAGE_S),
    Scenario("Three kills", _KILLS_S),
    Scenario("Three kills that take the broker too", _KILLS_S, broker_dies=True),
    Scenario("Three kills at 1,000 a second, 50 ms round trip", _KILLS_S, (), 1000, 0.05),
)

Outcome = dict[type[Contender], Losses]


def measure(scenario: Scenario, started: Event) -> Outcome:
    with all_running(CONTENDERS, Setting(broker_saves=scenario.broker_dies)) as contenders:
        started.set()
        with ThreadPoolExecutor(len(contenders)) as pool:
            return dict(zip(CONTENDERS, pool.map(partial(_suffer, scenario), contenders), strict=True))


def _suffer(scenario: Scenario, contender: Contender) -> Losses:
    contender.link.delay_s = scenario.round_trip_s / 2
    faults = dict.fromkeys(scenario.kills_s, partial(_crash, contender, scenario.broker_dies))
    faults.update(zip(scenario.outage_s, (contender.link.cut, contender.link.heal), strict=False))
    messages, began = contender.load(scenario.samples), time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(play, messages, scenario.samples_per_s, contender.devices.send)
        for due_s in sorted(faults):
            time.sleep(max(0, began + due_s - time.monotonic()))
            faults[due_s]()
        playing.result()
    contender.await_deliveries(_QUIET_S)
    return contender.losses()


def _crash(contender: Contender, with_broker: bool) -> None:
    if with_broker and (broker := contender.broker_pid):
        os.kill(broker, signal.SIGKILL)
    contender.kill()
    time.sleep(_DOWN_S)
    if with_broker and contender.broker:
        contender.broker.start()
    contender.start()

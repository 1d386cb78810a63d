"""Strikes an installation with seeded faults, lets it settle, and judges its readings and decisions."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import NamedTuple

from chaos.checks import Checks
from chaos.controls import INPUTS
from chaos.faults import CARD_FAULTS, CLOUD_RESTORE, RESPITE_S, menu
from chaos.installation import Installation
from chaos.verdict import judge
from support.waiting import wait_for

# These excuse the loss of a whole queue. In every round, they would leave too little to check.
_DESTRUCTIVE = ("corrupt outbox", "all files damaged", "restored from an old copy", CLOUD_RESTORE)
_REFUSED_PUSH = "refused push"


class Strike(NamedTuple):
    number: int
    part: str
    name: str
    fault: Callable | None
    lasts_s: float
    dice: random.Random


def run(
    folder, *, seed, faults, devices=3, rows=50, database="postgres", patience=120, longest=20, say=print
):
    def tell(text):
        say(f"{time.strftime('%H:%M:%S')} {text}")

    with ExitStack() as cleanup:
        installation = Installation(folder, cleanup, devices=devices, rows=rows, database=database, say=tell)
        if not installation.devices[0].card.is_mounted:
            tell(f"Left out, as only root may mount a card: {', '.join(CARD_FAULTS)}")
        rounds, checks = _rounds(installation, seed, faults, longest), Checks(installation, patience)
        for number, strikes in enumerate(rounds):
            _play(installation, checks, strikes, random.Random(f"{seed} {number}"))
        _settle(installation)
        return judge(installation), Counter(each.name for strikes in rounds for each in strikes)


def _rounds(installation, seed, count, longest_s):
    """Each has each fault once, in random order."""
    dice, rounds, number = random.Random(seed), [], 0
    every = [
        (part, name, fault) for part, faults in menu(installation).items() for name, fault in faults.items()
    ]
    every += [(device.name, _REFUSED_PUSH, None) for device in installation.devices]
    survivable = [each for each in every if each[1] not in _DESTRUCTIVE]
    # Alone, a restored cloud must leave each device its newer layer.
    restore = [each for each in every if each[1] == CLOUD_RESTORE]
    for faults in cycle([every, survivable + restore, survivable]):
        if number >= count:
            break
        rounds.append([])
        for each in dice.sample(faults, len(faults))[: count - number]:
            lasts_s = min(longest_s, dice.choice([0.2, 0.5, 1, 2, 4])) if dice.random() > 0.03 else longest_s
            rounds[-1].append(Strike(number := number + 1, *each, lasts_s, random.Random(dice.random())))
    return rounds


def _play(installation, checks, strikes, dice):
    if any(each.name == CLOUD_RESTORE for each in strikes):
        checks.push()  # or the backup might have a refused layer
        installation.back_up()
    checks.push()
    checks.repair()
    with _changing_inputs(installation, dice):
        _strike(installation, [each for each in strikes if each.fault])
    installation.say("checking pins and alerts")
    checks.agree()
    # A push needs every tier and link, and they are seldom all up at once during a round.
    if refused := [each for each in strikes if each.name == _REFUSED_PUSH]:
        checks.push()
        checks.repair()
        for each in refused:
            installation.say(f"{each.number:4} {each.part}: {each.name}")
        checks.push_refused(
            [each for each in installation.devices if each.name in {one.part for one in refused}]
        )
        checks.agree()


@contextmanager
def _changing_inputs(installation, dice):
    done = threading.Event()

    def change():
        left_s = {
            (each.ledger, name): dice.randint(1, 15) for each in installation.devices for name in INPUTS
        }
        while not done.wait(1):
            left_s = {key: seconds - 1 for key, seconds in left_s.items()}
            for ledger, name in (key for key, seconds in left_s.items() if not seconds):
                state = "high" if ledger.state(name) == "low" else "low"
                ledger.set(name, state, unless_dead=True)
                # The flame is mostly low, so that the latch alone keeps the burner off.
                left_s[ledger, name] = dice.randint(3, 40 if (name, state) == ("flame", "low") else 10)

    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        try:
            yield
        finally:
            done.set()
        changing.result()


def _strike(installation, strikes):
    """In order, several at once, except that a fault waits for the one before it on the same part."""
    earlier = {}

    def strike(each, before):
        for future in before:
            future.result()
        installation.say(f"{each.number:4} {each.part}: {each.name} for {each.lasts_s} s")
        for _ in each.fault(each.dice):
            time.sleep(each.lasts_s)
        time.sleep(RESPITE_S)

    with ThreadPoolExecutor(len(strikes) or 1) as pool:
        for each in strikes:
            parts = (each.part, "uplink", "database") if each.name == CLOUD_RESTORE else (each.part,)
            future = pool.submit(strike, each, [earlier[part] for part in parts if part in earlier])
            earlier |= dict.fromkeys(parts, future)
        for last in earlier.values():
            last.result()


def _settle(installation):
    """Each agent ends its run in good order and then delivers all that it has."""
    running = [device for device in installation.devices if device.is_running()]
    for device in set(installation.devices).difference(running):
        device.kill()  # which counts it as a finding
    for device in running:
        device.stop()
        device.process.arguments.append("--until-done")
        device.start()
    for device in running:
        assert device.process.popen.wait(600) == 0, device.process.log[-3000:]

    # A restart makes it report all that it holds, however fresh.
    assert installation.gateway.stop() == 0
    wait_for(lambda: not _gateway(installation).get("online", True), "the gateway to leave", timeout=180)
    installation.gateway.start()
    wait_for(
        lambda: (it := _gateway(installation)).get("online") and not it["queue_bytes"],
        "it to drain",
        timeout=600,
    )


def _gateway(installation):
    reply = installation.site.api.get("/api/gateways")
    return reply.json()[0] if reply.is_success else {}

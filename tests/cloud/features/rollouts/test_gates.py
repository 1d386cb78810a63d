"""The gates and the stages of a roll-out, with no store."""

from dataclasses import replace
from itertools import count

import pytest

from sixc_cloud.features.registry.summary import ModelSummary
from sixc_cloud.features.rollouts.gates import objection, trial_windows
from sixc_cloud.features.rollouts.steps import ModelStep
from sixc_cloud.features.staging.stages import advance
from sixc_cloud.features.staging.steps import Timers
from sixc_core.data.durations import MILLISECOND, SECOND
from sixc_core.protocol.deployment import ModelState, Running, Trial
from sixc_core.protocol.wire import Health

MODEL = ModelSummary("anomaly", [], 1, 8, 1, 16, [], "", "", [], 0, {})
DIGEST, ATTEMPT = "d" * 64, 7
INCUMBENT = Running("c" * 64)
IDS = count(1)


@pytest.mark.parametrize(
    ("period_s", "hop", "trial_s", "windows"),
    [(1 / 800, 128, 0, 60), (1, 1, 0, 12), (60, 1, 0, 10), (1, 1, 86_400, 86_400), (60, 1, 5, 10)],
)
def test_a_trial_is_sized_by_the_models_rate(period_s, hop, trial_s, windows):
    assert trial_windows(replace(MODEL, period_s=period_s, hop=hop), trial_s) == windows


@pytest.mark.parametrize(
    ("windows", "alarms", "incumbent_alarms", "passes"),
    [
        (60, 0, 0, True),
        (60, 0, 60, True),  # a normal that was learned again
        (60, 20, 60, True),
        (60, 20, 0, True),  # one run of alarms proves nothing
        (60, 45, 0, False),
        (60, 45, 40, True),
        (60, 57, 60, False),
        (86_400, 2000, 0, True),
        (86_400, 8000, 0, False),
        (86_400, 8000, 7000, True),
    ],
)
def test_the_alarm_gate(windows, alarms, incumbent_alarms, passes):
    reason = objection(Trial(windows, alarms, compared=windows, incumbent_alarms=incumbent_alarms), MODEL)
    assert not reason if passes else f"alarmed on {alarms:,} of {windows:,} windows" in reason


def test_the_latency_gate_gives_its_figures():
    assert not objection(Trial(60, latency_ns=40 * MILLISECOND, allowed_ns=100 * MILLISECOND), MODEL)
    reason = objection(Trial(60, latency_ns=80 * MILLISECOND, allowed_ns=100 * MILLISECOND), MODEL)
    assert "a decision takes 80 ms and one is due every 100 ms" in reason


def step(state, *, online=True, canary=False, **report):
    health = Health(1, "1", 1, True, models={"health": ModelState(**report)})
    machine = {
        "machine_id": next(IDS),
        "machine": "pump",
        "kind": "device",
        "gateway_id": 0,
        "revoked": False,
    }
    model = {"attempt": ATTEMPT, "name": "health", "digest": DIGEST, "model": MODEL, "trial_windows": 12}
    return ModelStep(
        change_id=1, online=online, health=health, state=state, canary=canary, **machine, **model
    )


def states(*batch, after_s=0, proven=False):
    canaries, ticks = [replace(step("active", canary=True), proven=True)] * proven, 0
    timers = Timers(lambda: ticks)
    advance([*batch, *canaries], 0, timers)
    if ticks := after_s * SECOND:
        advance([*batch, *canaries], 0, timers)
    return [each.state for each in batch]


def test_the_report_of_an_earlier_attempt_decides_nothing():
    earlier = Running(DIGEST, ATTEMPT - 1, Trial(12, 12))
    assert states(step("shadow", active=INCUMBENT, shadow=earlier, refused=ATTEMPT - 1)) == ["shadow"]


def test_the_canary_is_one_that_has_been_through_shadow():
    passed = replace(step("passed"), shadow_trial=Trial(12, 3))
    assert states(step("waiting"), passed) == ["waiting", "watched"]


@pytest.mark.parametrize("online", [True, False])
def test_a_canary_that_is_offline_or_silent_holds_the_rest(online):
    canary = step("watched", canary=True, online=online)
    assert states(canary, step("passed"), after_s=600) == ["watched", "passed"]
    assert canary.silence


def test_after_the_canary_each_device_still_needs_its_own_shadow():
    batch = (step("waiting", active=INCUMBENT), step("shadow"), step("passed"), step("passed", online=False))
    assert states(*batch, proven=True) == ["shadow", "shadow", "watched", "passed"]

"""The gates and the stages of a roll-out, with no store."""

from dataclasses import replace

import pytest

from sixc_cloud.registry import Summary
from sixc_cloud.rollouts.gates import objection, trial_windows
from sixc_cloud.rollouts.steps import Step, advance
from sixc_core.delivery.deployment import ModelState, Running, Trial
from sixc_core.delivery.wire import Health
from sixc_core.durations import MILLISECOND, SECOND

MODEL = Summary("anomaly", [], 1, 8, 1, 16, [], "", "", [], 0, {})
DIGEST, ATTEMPT = "d" * 64, 7
INCUMBENT = Running("c" * 64)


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
    return Step(
        1, ATTEMPT, "health", DIGEST, MODEL, 12, 1, "pump", 1, False, online, health, state, canary=canary
    )


def states(*batch, now=0, proven=False):
    advance(batch, now, proven=proven)
    return [each.state for each in batch]


def test_the_report_of_an_earlier_attempt_decides_nothing():
    earlier = Running(DIGEST, ATTEMPT - 1, Trial(12, 12))
    assert states(step("shadow", active=INCUMBENT, shadow=earlier, refused=ATTEMPT - 1)) == ["shadow"]


def test_the_canary_is_one_that_has_been_through_shadow():
    passed = replace(step("passed"), shadow_trial=Trial(12, 3))
    assert states(step("waiting"), passed) == ["waiting", "watched"]


def test_a_canary_that_is_offline_or_silent_is_joined_by_another():
    assert states(step("watched", canary=True), step("passed")) == ["watched", "passed"]
    assert states(step("watched", canary=True, online=False), step("passed")) == ["watched"] * 2
    assert states(step("watched", canary=True), step("passed"), now=600 * SECOND) == ["watched"] * 2


def test_after_the_canary_each_device_still_needs_its_own_shadow():
    batch = (step("waiting", active=INCUMBENT), step("shadow"), step("passed"), step("passed", online=False))
    assert states(*batch, proven=True) == ["shadow", "shadow", "watched", "passed"]

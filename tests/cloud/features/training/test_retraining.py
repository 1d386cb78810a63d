"""When a schedule promotes. It looks back 4,000 s, of which the last 1,000 are held back."""

import numpy as np
import pytest

from sixc_core.data.durations import SECOND

from support.recorded_pumps import PUMP

FAST = (8, 30)


def first_model(pumps, **fields):
    pumps.record(6000, 2000)
    pumps.put_in_charge(pumps.learn(name="health", **fields))


def alternate(pumps, from_ago_s=4000, other=FAST, usual=(4, 60)):
    for ago_s in range(from_ago_s, 0, -250):
        pumps.record(ago_s, 250, levels=usual if ago_s % 500 else other)


def retrain(pumps):
    schedule = pumps.call("POST", "retrainings", {"name": "health", "device": "pump", "look_back_s": 4000})
    pumps.call("POST", f"retrainings/{schedule['id']}/run")
    training = pumps.work_here()
    (step,) = training["devices"]
    assert bool(training["rollout_id"]) == bool(step["model"]) == (step["state"] == "done")
    return step


def test_a_new_way_of_running_is_learned_without_the_held_back_readings(pumps):
    first_model(pumps)
    alternate(pumps)
    pumps.record(7000, 300, levels=(6, 80))
    pumps.label("worn", 7000, 6700)

    step = retrain(pumps)

    assert "better: on the held-back readings it alarms 0.0 %" in step["reason"]
    assert "catches 1 of 1 known faults" in step["reason"]
    assert pumps.model(step).metadata.training.last_ns < pumps.now - 1000 * SECOND


def test_a_model_that_alarms_on_everything_since_a_move_is_replaced(pumps):
    first_model(pumps)
    pumps.record(4000, levels=FAST)
    pumps.alarm(1, 3990, verdict=False)
    assert retrain(pumps)["state"] == "done"


def test_an_equal_model_is_not_promoted(pumps):
    first_model(pumps)
    pumps.record(4000)
    assert "no better" in retrain(pumps)["reason"]


def test_a_keener_model_with_no_more_false_alarms_is_promoted(pumps):
    pumps.record(6000, 2000, noise=1)
    pumps.put_in_charge(pumps.learn())
    pumps.record(4000)
    assert "times smaller" in retrain(pumps)["reason"]


def test_a_blind_model_is_not_promoted_for_its_fewer_alarms(pumps):
    first_model(pumps)
    pumps.record(4000, noise=1)
    assert "less sensitive: to alarm, it needs a shift of" in retrain(pumps)["reason"]


def test_a_model_that_has_learned_a_known_fault_as_normal_is_not_promoted(pumps):
    first_model(pumps)
    alternate(pumps)
    pumps.record(7000, 300, levels=FAST)
    pumps.alarm(1, 6980, 6700, verdict=True)
    assert "misses 1 of the 1 known faults" in retrain(pumps)["reason"]


@pytest.mark.parametrize(("ended_ago_s", "verdict"), [(None, None), (0, None), (0, True)])
def test_nothing_is_learned_under_an_alert_that_nobody_called_false(pumps, ended_ago_s, verdict):
    first_model(pumps)
    pumps.record(4000, levels=FAST)
    pumps.alarm(1, 3990, ended_ago_s, verdict)
    step = retrain(pumps)
    assert "only 0 recent readings" in step["reason"]
    assert ("a confirmed alert" if verdict else "alert 1, which nobody called false") in step["notes"][0]


def test_what_the_model_in_charge_has_learned_is_no_test(pumps):
    pumps.record(4000)
    pumps.put_in_charge(pumps.learn())
    assert "only 0 recent readings are new" in retrain(pumps)["reason"]


def test_a_roll_out_under_way_is_not_taken_over(pumps):
    first_model(pumps)
    alternate(pumps)
    pumps.learn(deploy=True)
    pumps.call("POST", "retrainings", {"name": "health", "device": "pump", "look_back_s": 4000})
    pumps.call("POST", "retrainings/1/run")
    training = pumps.work_here()
    assert training["rollout_id"] is None
    assert "another roll-out" in training["devices"][0]["notes"][0]


def test_a_model_that_was_removed_during_a_run_does_not_come_back(pumps):
    pumps.record(6000, 2000)
    pumps.put_in_charge(pumps.learn(deploy=True))
    alternate(pumps)
    pumps.call("POST", "retrainings", {"name": "health", "device": "pump", "look_back_s": 4000})
    pumps.call("POST", "retrainings/1/run")
    pumps.call("DELETE", "devices/pump/models/health")
    training = pumps.work_here()
    assert (training["devices"][0]["state"], training["rollout_id"]) == ("done", None)


@pytest.mark.parametrize(("worn", "state"), [((2, 70), "done"), (FAST, "kept")])
def test_a_classifier_must_make_clearly_fewer_mistakes(pumps, worn, state):
    pumps.record(5000, 300)
    pumps.record(4700, 300, levels=FAST)
    pumps.label("normal", 5000, 0)
    pumps.label("worn", 4700, 4400)
    pumps.put_in_charge(pumps.learn(name="health", task="classify", window=1))
    alternate(pumps, other=worn)
    for ago_s in range(4000, 0, -500):
        pumps.label("worn", ago_s, ago_s - 250)
    step = retrain(pumps)
    assert (step["state"], "share of mistakes" in step["reason"]) == (state, True)


@pytest.mark.parametrize(("cycle_s", "state"), [(17, "done"), (60, "kept")])
def test_a_forecast_must_be_clearly_closer(pumps, cycle_s, state):
    def swing(ago_s, length_s, cycle_s):
        seconds = np.arange(length_s) - ago_s
        flow = np.sin(2 * np.pi * seconds / cycle_s) + pumps.random.normal(0, 0.05, length_s)
        pumps.store("pump", PUMP, pumps.now + seconds * SECOND, flow, flow)

    swing(7000, 3000, 60)
    fields = {"target": "pump.flow", "channels": ["pump.flow"], "horizon": 3, "window": 12}
    pumps.put_in_charge(pumps.learn(name="health", task="forecast", **fields))
    swing(4000, 4000, cycle_s)
    step = retrain(pumps)
    assert (step["state"], "squared error" in step["reason"]) == (state, True)


def test_states_must_keep_their_meaning(pumps):
    pumps.record(5000, 600)
    pumps.record(4400, 300, levels=FAST)
    pumps.put_in_charge(pumps.learn(name="health", task="cluster"))
    for ago_s in range(4000, 0, -400):
        pumps.record(ago_s, 300, levels=FAST)
        pumps.record(ago_s - 300, 100)
    assert "another meaning" in retrain(pumps)["reason"]

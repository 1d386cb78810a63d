"""When a schedule promotes. It looks back 4,000 s, of which the last 1,000 are held back."""

import numpy as np
import pytest

from sixc_core.data.durations import SECOND

from support.school import PUMP

FAST = (8, 30)


def first_model(school, **fields):
    school.record(6000, 2000)
    school.put_in_charge(school.learn(name="health", **fields))


def alternate(school, from_ago_s=4000, other=FAST, usual=(4, 60)):
    for ago_s in range(from_ago_s, 0, -250):
        school.record(ago_s, 250, levels=usual if ago_s % 500 else other)


def retrain(school):
    schedule = school.call("POST", "retrainings", {"name": "health", "device": "pump", "look_back_s": 4000})
    school.call("POST", f"retrainings/{schedule['id']}/run")
    training = school.work_here()
    (step,) = training["devices"]
    assert bool(training["rollout_id"]) == bool(step["model"]) == (step["state"] == "done")
    return step


def test_a_new_way_of_running_is_learned_without_the_held_back_readings(school):
    first_model(school)
    alternate(school)
    school.record(7000, 300, levels=(6, 80))
    school.label("worn", 7000, 6700)

    step = retrain(school)

    assert "better: on the held-back readings it alarms 0.0 %" in step["reason"]
    assert "catches 1 of 1 known faults" in step["reason"]
    assert school.model(step).metadata.training.last_ns < school.now - 1000 * SECOND


def test_a_model_that_alarms_on_everything_since_a_move_is_replaced(school):
    first_model(school)
    school.record(4000, levels=FAST)
    school.alarm(1, 3990, verdict=False)
    assert retrain(school)["state"] == "done"


def test_an_equal_model_is_not_promoted(school):
    first_model(school)
    school.record(4000)
    assert "no better" in retrain(school)["reason"]


def test_a_keener_model_with_no_more_false_alarms_is_promoted(school):
    school.record(6000, 2000, noise=1)
    school.put_in_charge(school.learn())
    school.record(4000)
    assert "times smaller" in retrain(school)["reason"]


def test_a_blind_model_is_not_promoted_for_its_fewer_alarms(school):
    first_model(school)
    school.record(4000, noise=1)
    assert "less sensitive: to alarm, it needs a shift of" in retrain(school)["reason"]


def test_a_model_that_has_learned_a_known_fault_as_normal_is_not_promoted(school):
    first_model(school)
    alternate(school)
    school.record(7000, 300, levels=FAST)
    school.alarm(1, 6980, 6700, verdict=True)
    assert "misses 1 of the 1 known faults" in retrain(school)["reason"]


@pytest.mark.parametrize(("ended_ago_s", "verdict"), [(None, None), (0, None), (0, True)])
def test_nothing_is_learned_under_an_alert_that_nobody_called_false(school, ended_ago_s, verdict):
    first_model(school)
    school.record(4000, levels=FAST)
    school.alarm(1, 3990, ended_ago_s, verdict)
    step = retrain(school)
    assert "only 0 recent readings" in step["reason"]
    assert ("a confirmed alert" if verdict else "alert 1, which nobody called false") in step["notes"][0]


def test_what_the_model_in_charge_has_learned_is_no_test(school):
    school.record(4000)
    school.put_in_charge(school.learn())
    assert "only 0 recent readings are new" in retrain(school)["reason"]


def test_a_roll_out_under_way_is_not_taken_over(school):
    first_model(school)
    alternate(school)
    school.learn(deploy=True)
    school.call("POST", "retrainings", {"name": "health", "device": "pump", "look_back_s": 4000})
    school.call("POST", "retrainings/1/run")
    training = school.work_here()
    assert training["rollout_id"] is None
    assert "another roll-out" in training["devices"][0]["notes"][0]


def test_a_model_that_was_removed_during_a_run_does_not_come_back(school):
    school.record(6000, 2000)
    school.put_in_charge(school.learn(deploy=True))
    alternate(school)
    school.call("POST", "retrainings", {"name": "health", "device": "pump", "look_back_s": 4000})
    school.call("POST", "retrainings/1/run")
    school.call("DELETE", "devices/pump/models/health")
    training = school.work_here()
    assert (training["devices"][0]["state"], training["rollout_id"]) == ("done", None)


@pytest.mark.parametrize(("worn", "state"), [((2, 70), "done"), (FAST, "kept")])
def test_a_classifier_must_make_clearly_fewer_mistakes(school, worn, state):
    school.record(5000, 300)
    school.record(4700, 300, levels=FAST)
    school.label("normal", 5000, 0)
    school.label("worn", 4700, 4400)
    school.put_in_charge(school.learn(name="health", task="classify", window=1))
    alternate(school, other=worn)
    for ago_s in range(4000, 0, -500):
        school.label("worn", ago_s, ago_s - 250)
    step = retrain(school)
    assert (step["state"], "share of mistakes" in step["reason"]) == (state, True)


@pytest.mark.parametrize(("cycle_s", "state"), [(17, "done"), (60, "kept")])
def test_a_forecast_must_be_clearly_closer(school, cycle_s, state):
    def swing(ago_s, length_s, cycle_s):
        seconds = np.arange(length_s) - ago_s
        flow = np.sin(2 * np.pi * seconds / cycle_s) + school.random.normal(0, 0.05, length_s)
        school.store("pump", PUMP, school.now + seconds * SECOND, flow, flow)

    swing(7000, 3000, 60)
    fields = {"target": "pump.flow", "channels": ["pump.flow"], "horizon": 3, "window": 12}
    school.put_in_charge(school.learn(name="health", task="forecast", **fields))
    swing(4000, 4000, cycle_s)
    step = retrain(school)
    assert (step["state"], "squared error" in step["reason"]) == (state, True)


def test_states_must_keep_their_meaning(school):
    school.record(5000, 600)
    school.record(4400, 300, levels=FAST)
    school.put_in_charge(school.learn(name="health", task="cluster"))
    for ago_s in range(4000, 0, -400):
        school.record(ago_s, 300, levels=FAST)
        school.record(ago_s - 300, 100)
    assert "another meaning" in retrain(school)["reason"]

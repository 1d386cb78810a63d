"""A model takes over, is watched in shadow, and makes way again."""

import random
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from msgspec.structs import replace

from sixc_core.protocol.deployment import ModelState, Running
from sixc_core.protocol.wire import ConfigLayer
from sixc_models import Model
from sixc_models.runtime import probe
from sixc_models.runtime.detector import Detector
from sixc_models.training import train_classify, train_cluster, train_forecast

from support.deploying import PUMP, detector, digest_of, variant
from support.signals import START_NS, machine
from support.waiting import wait_for

INPUTS = ("pump.current", "pump.flow", "pump.draught")
SIREN = '[outputs.siren]\npin = 17\n[rules.odd]\nwhen = "health.anomaly"\nset = { siren = true }\n'
CONFIGS = ['flush = "2s"', '[sensors.pump]\ncolumns = ["current"]', "unknown = 1"]


def trial(device, role, windows):
    def finished():
        counts = getattr(device.state(), role).trial
        return counts.windows == windows and counts

    return wait_for(finished, f"{windows} decisions of the {role} model")


@contextmanager
def streaming(device):
    over = threading.Event()

    def stream():
        while not over.wait(0.001):
            device.feed(1)

    (thread := threading.Thread(target=stream)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def test_health_lists_a_configured_model(start):
    assert start(configured=detector()).state() == ModelState(Running(digest_of(detector()), inputs=INPUTS))


def test_first_model_finds_its_inputs_and_decides_on_the_next_reading(start):
    device = start()
    device.feed(30)
    assert device.deploy(detector(), 1).active == Running(digest_of(detector()), 1, inputs=INPUTS)
    device.feed(1)
    assert device.seconds("health.score") == [30]


def test_swaps_under_a_stream_of_readings_give_the_scores_of_one_unbroken_model(start):
    device = start(configured=detector())
    device.feed(10)
    with streaming(device):
        for attempt in (2, 3):
            assert device.deploy(detector(attempt), attempt).active.attempt == attempt
        assert device.order().active.attempt == 0
    device.feed(5)
    rows = np.arange(device.fed)
    _, expected = Model(detector()).stream().push(START_NS + rows * 10**9, device.rows[:, rows % 3000])
    assert device.seconds("pump.flow") == rows.tolist()
    np.testing.assert_allclose(device.values("health.score"), expected[0])


@pytest.mark.parametrize("watched_rows", [0, 3, 7])
def test_swap_never_stretches_the_time_between_two_decisions(start, watched_rows):
    windowing = replace(Model(detector()).metadata.windowing, hop=10)
    device = start(configured=variant(detector(), windowing=windowing))
    device.feed(402)
    new = device.offer(variant(detector(2), windowing=windowing), 2)
    device.order(shadow=new)
    device.feed(watched_rows)
    device.order(new)
    device.feed(30)
    assert set(np.diff(device.seconds("health.score"))) <= set(range(1, 11))


def test_alarm_that_stands_is_not_interrupted_by_a_swap(start):
    device = start(PUMP + SIREN + 'alert = "critical"\n', detector())
    device.feed(40, shift=50)
    device.deploy(detector(2), 2)
    device.feed(40, shift=50)
    assert device.values("siren") == [0, 1]
    assert device.alerts() == [("odd", True)]


@pytest.mark.parametrize("at_once", [1, 50])
def test_shadow_that_always_alarms_shows_as_such_and_moves_nothing(start, at_once):
    device = start(PUMP + SIREN, detector())
    device.order(shadow=device.offer(detector(threshold=1e-3, usual=0.0), 1, trial_windows=60))
    device.feed(150, at_once=at_once)
    counts = trial(device, "shadow", 60)
    assert (counts.alarms, counts.compared, counts.agreed, counts.incumbent_alarms) == (60, 60, 0, 0)
    assert counts.allowed_ns == 10**9
    assert device.values("siren") == [0]
    assert not any(device.values("health.anomaly"))
    assert not device.alerts()


def test_trial_reports_in_a_few_steps_and_then_stays_as_it_is(start):
    device = start()
    device.deploy(detector(), 1, trial_windows=200)
    reports = []
    device.agent.forwarder.report_soon = lambda: reports.append(1)
    device.feed(250)
    counts = trial(device, "active", 200)
    device.feed(100, shift=50)
    assert len(reports) <= 8
    device.restart()
    assert device.state().active.trial == counts


def test_promotion_needs_no_file_and_starts_a_new_trial(start):
    device = start(configured=detector())
    new = device.offer(detector(2), 2, trial_windows=10)
    device.order(shadow=new)
    device.feed(40)
    assert trial(device, "shadow", 10).agreed == 10
    device.files.clear()
    state = device.order(new)
    assert (state.active.attempt, state.active.trial.windows, state.shadow) == (2, 0, None)
    device.feed(10)
    assert trial(device, "active", 10).compared == 0


def test_previous_file_is_kept_for_a_roll_back_and_older_ones_are_not(start):
    device = start()
    versions = [device.offer(detector(attempt), attempt) for attempt in (1, 2, 3)]
    for each in versions:
        device.order(each)
    assert device.stored_files() == {versions[1].digest, versions[2].digest}
    device.files.clear()
    assert device.order(versions[1]).active.attempt == 2
    assert device.stored_files() == {versions[1].digest}
    device.order()
    assert not device.health().models
    assert not device.stored_files()


@pytest.mark.parametrize("task", ["classify", "cluster", "forecast"])
def test_every_task_is_compared(start, task):
    content = {
        "classify": lambda: train_classify([machine(900, labelled=True)], label="state"),
        "cluster": lambda: train_cluster([machine(900)]),
        "forecast": lambda: train_forecast([machine(900)], target="flow", horizon=2),
    }[task]().content
    device = start(configured=content)
    device.order(shadow=device.offer(variant(content), 1, trial_windows=200))
    device.feed(400, at_once=20)
    counts = trial(device, "shadow", 200)
    assert (counts.compared, counts.alarms) == (200, 0)
    assert counts.agreed == 200


def test_rule_keeps_its_meaning_when_a_new_model_numbers_the_labels_differently(start):
    recording = machine(900, labelled=True)
    model = train_classify([recording], label="state")
    assert Model(model.content).metadata.head.labels == ("fast", "off", "slow")
    recording.texts["state"][recording.texts["state"] == "off"] = "z"
    content = variant(train_classify([recording], label="state").content, {"labels": ("fast", "slow", "off")})

    device = start(PUMP + SIREN.replace("health.anomaly", "health.label == 'off'"), model.content)
    device.feed(60)
    device.deploy(content, 1)
    device.feed(30)
    assert device.values("siren") == [0, 1]
    device.feed(80)
    assert device.values("siren") == [0, 1, 0]


def test_deployed_detector_alerts_after_a_hold_and_clears(start):
    device = start()
    device.deploy(detector(), 1)
    device.feed(40)
    while not any(device.values("health.anomaly")):
        device.feed(1, shift=50)
    device.feed(4, shift=50)
    assert not device.alerts()
    device.feed(2, shift=50)
    assert device.alerts() == [("health_alert", True)]
    device.feed(200)
    assert device.alerts() == [("health_alert", True), ("health_alert", False)]


@pytest.mark.parametrize(
    ("toml", "alerts"),
    [
        ("[rules.health_alert]\nenabled = false", []),
        ('[rules.health_alert]\nfor = "1h"', []),
        ('[rules.health_alert]\nadvice = "Listen to it."', ["health_alert"]),
        ('[rules.mine]\nwhen = "health.score > 2"\nalert = "info"', ["mine"]),
        (SIREN, ["health_alert"]),
    ],
)
def test_config_changes_or_replaces_that_alert(start, toml, alerts):
    device = start()
    device.deploy(detector(), 1)
    assert not device.configure(toml).reason
    device.feed(60, shift=50)
    assert [rule for rule, _ in device.alerts()] == alerts


def test_config_that_takes_away_a_deployed_models_inputs_is_refused(start):
    device = start()
    device.deploy(detector(), 1)
    outcome = device.configure('[sensors.pump]\ncolumns = ["current", "draught"]')
    assert "model health could not go on (it reads pump.flow" in outcome.reason
    device.feed(30)
    assert device.seconds("health.score")[-1] == 29


def test_config_that_takes_away_a_shadows_inputs_ends_the_shadow(start):
    device = start()
    device.order(shadow=device.offer(detector(), 1))
    assert not device.configure('[sensors.pump]\ncolumns = ["current"]').reason
    wait_for(lambda: "it reads pump.flow, pump.draught" in device.state().reason)
    assert not device.state().shadow


def test_model_waits_out_a_local_config_without_its_inputs(start):
    device = start()
    device.deploy(detector(), 1)
    device.restart(PUMP + 'columns = ["current"]')
    assert (device.state().active, device.state().refused) == (None, 1)
    assert "it reads pump.flow" in device.health().faults["health"]
    device.restart(PUMP)
    assert (device.state().active.attempt, device.state().reason) == (1, "")


def test_withdrawn_model_that_a_rule_reads_leaves_a_fault_and_the_config_running(start):
    device = start()
    device.deploy(detector(), 1)
    config = device.configure(SIREN + "interlock = true")
    device.feed(30)
    assert device.values("siren")[-1] == 0
    device.order()
    assert device.values("siren")[-1] == 1
    device.restart()
    assert device.health().config == config
    assert "withdrawn, and the config still needs it (" in device.health().faults["health"]
    device.configure("")
    wait_for(lambda: not device.health().models)
    assert not device.health().faults


def test_model_that_is_rolled_back_while_it_is_checked_never_takes_over(start, monkeypatch):
    device = start()
    device.order(old := device.offer(detector(), 1))
    in_charge, take_over = [], Detector.take_over
    monkeypatch.setattr(Detector, "take_over", lambda self: (in_charge.append(self.digest), take_over(self)))

    def examine_until_rolled_back(_):
        device.tell(old)
        device.health()  # the forwarder has passed it on
        return 1

    monkeypatch.setattr(probe, "examine", examine_until_rolled_back)
    device.tell(device.offer(detector(2), 2))
    wait_for(lambda: device.settle() and device.orders["health"].active == old)
    assert device.settle().active.attempt == 1
    assert not in_charge


def test_short_stale_after_of_a_sensor_does_not_trip_an_interlock_between_two_decisions(start):
    windowing = replace(Model(detector()).metadata.windowing, hop=10)
    device = start(PUMP.replace("1h", "3s") + SIREN + "interlock = true\n", detector())
    device.feed(40)
    levels = device.values("siren")
    device.deploy(variant(detector(), windowing=windowing), 1)
    device.feed(40)
    assert device.values("siren") == levels
    assert not device.alerts()


@pytest.mark.parametrize("seed", range(2))
def test_orders_and_configs_in_any_order_move_no_pin_and_miss_no_decision(start, seed):
    chance, files = random.Random(seed), [detector(version, threshold=1e6) for version in range(3)]
    device = start(PUMP + SIREN + "interlock = true\n", files[0])
    device.feed(30)
    levels, in_charge, shadow = device.values("siren"), [], None
    with streaming(device):
        for attempt in range(1, 60):
            event = chance.choice(["shadow", "promote", "roll back", "configure"])
            if event == "shadow":
                shadow = device.offer(chance.choice(files), attempt, trial_windows=5)
            elif event == "promote" and shadow:
                in_charge, shadow = [*in_charge, shadow], None
            elif event == "roll back":
                in_charge = in_charge[:-1]
            elif event == "configure":
                device.config = str(attempt), (ConfigLayer("device", chance.choice(CONFIGS)),)
            device.tell(in_charge[-1] if in_charge else None, shadow)
            if chance.random() < 0.5:
                state = device.settle()
                assert state.active.attempt == (in_charge[-1].attempt if in_charge else 0)
                assert (bool(state.shadow), state.reason) == (bool(shadow), "")
    assert device.values("siren") == levels
    decided = device.seconds("health.score")
    assert decided == list(range(decided[0], device.fed))


def test_config_that_comes_with_a_roll_back_must_fit_the_model_that_returns(start):
    device = start(PUMP + SIREN + "interlock = true\n", detector())
    device.deploy(detector(2), 2)
    device.orders.clear()
    assert "no channel 'pump.flow'" in device.configure('[sensors.pump]\ncolumns = ["current"]').reason
    assert (device.settle().active.attempt, device.health().faults) == (0, {})

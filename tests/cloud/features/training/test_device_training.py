"""What is learned from, and what is said when nothing can be."""

import numpy as np
import pytest

from sixc_cloud.features.training.recordings import stored_recordings
from sixc_cloud.features.training.sampling import CLASS_COLUMN, Sampler
from sixc_cloud.features.training.trainer import Limits
from sixc_cloud.machines.records import find
from sixc_cloud.readings.streams import load_streams
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import DAY, SECOND
from sixc_models.training import predict, read_recording

from support.recorded_pumps import PUMP, regular
from support.scripted_fleet import DOOR

AXES = regular("shake.x", "shake.y", period_s=0.005)
SUMMARY = regular("shake.x_rms", "shake.y_rms", "shake.sample_rate")


def reads(model):
    return [each.heading for each in model.metadata.inputs]


def alarms_at(model, *levels):
    values = np.random.default_rng(1).normal(np.array(levels)[:, None], 0.05, (len(levels), 100))
    return bool(model.predict(np.arange(100) * SECOND, values)["anomaly"][-1])


def streams_of(pumps):
    with pumps.cloud.database.read() as connection:
        return load_streams(connection, [find(connection, "device", "pump").id])


def test_a_device_is_all_that_normal_needs_and_only_sensors_count(pumps):
    pumps.record(1000)
    for layout in (
        regular("agent.queue"),
        regular("inject_fault", kind="output"),
        Layout((Channel("old.score", kind="score", period_ns=SECOND), *regular("old.anomaly").channels)),
        regular("outlook.value", ahead_ns=SECOND),
        regular("kind.label", "kind.confidence"),
        regular("system.cpu", "system.memory", "system.disk"),
    ):
        pumps.record(1000, layout=layout)
    times = pumps.now - np.arange(1000, 0, -1) * SECOND
    pumps.store("pump", regular("meter.energy"), times, np.arange(1000))
    pumps.store("pump", DOOR, times[::300], [0, 1, 0, 1])

    pumps.order()
    training = pumps.work_here()

    (step,) = training["devices"]
    model, version = pumps.model(step), pumps.call("GET", f"models/{step['model']}")
    assert reads(model) == version["channels"] == ["pump.current", "pump.flow"]
    assert (alarms_at(model, 4, 60), alarms_at(model, 5, 60)) == (False, True)
    assert "Left out (stored only on change): door." in step["notes"]
    assert (version["name"], version["device"], version["author"]) == ("health", "pump", training["author"])
    assert (version["first_time"], version["last_time"]) == (pumps.ago(1000), pumps.ago(1))
    assert version["settings"] == {"task": "anomaly", "seed": 0, "training": 1}
    assert "health on pump" in pumps.admin.get(f"/api/models/{step['model']}/report").text
    rollout = pumps.call("GET", f"rollouts/{training['rollout_id']}")
    assert rollout["inputs"] == {"current": "pump.current", "flow": "pump.flow"}


@pytest.mark.parametrize(
    ("said", "is_fault"),
    [
        (lambda pumps: pumps.label("worn", 1000, 600), True),
        (lambda pumps: pumps.label("priming", 1000, 600, fault=False), False),
        (lambda pumps: pumps.alarm(1, 980, 600, verdict=True), True),
        (lambda pumps: pumps.alarm(1, 980, 600, verdict=False), False),
        (lambda pumps: pumps.alarm(1, 980, 600, verdict=True, rule="sensor:air"), False),
        (lambda pumps: [pumps.alarm(1, 980, 600, verdict=True), pumps.label("normal", 1000, 600)], False),
    ],
    ids=["fault label", "healthy class", "true alert", "false alert", "silence", "label outranks alert"],
)
def test_faults_are_left_out_of_normal(pumps, said, is_fault):
    pumps.record(2000, 1000)
    pumps.record(1000, 400, levels=(6, 50))
    pumps.record(600)
    said(pumps)
    assert alarms_at(pumps.model(pumps.learn()), 6, 50) == is_fault


def test_a_moved_sensor_is_relearned_from_minutes_under_an_open_alert(pumps):
    pumps.record(2200, 2000)
    pumps.put_in_charge(pumps.learn(name="bearing", channels=["pump.flow"]), "bearing")
    pumps.record(200, levels=(4, 70))
    pumps.alarm(1, 200)

    refused = pumps.learn(start="-200s")
    model = pumps.model(pumps.learn(start="-200s", checked=True))

    assert (refused["state"], refused["model"]) == ("failed", None)
    assert "lies under alert 1, which nobody called false. Check the machine" in refused["reason"]
    assert "with the machine checked" in pumps.call("GET", "audit")[0]["detail"]
    assert (pumps.latest()["name"], reads(model)) == ("bearing", ["pump.flow"])
    assert "since the machine was checked (under alert 1," in pumps.latest()["devices"][0]["notes"][0]
    assert (alarms_at(model, 70), alarms_at(model, 60)) == (False, True)


@pytest.mark.parametrize(
    ("ended_ago_s", "verdict", "checked", "note"),
    [
        (None, None, False, "Left out (under alert 2, which nobody called false): 11 min."),
        (0, None, False, "Left out (under alert 2, which nobody called false): 11 min."),
        (0, True, True, "Left out (labelled as a fault, or under a confirmed alert): 11 min."),
        (0, False, False, None),
    ],
)
def test_a_reported_fault_is_learned_only_if_its_alert_was_called_false(
    pumps, ended_ago_s, verdict, checked, note
):
    pumps.record(3000, 2400)
    pumps.record(600, levels=(4, 70))
    pumps.alarm(1, 9000, 8000)
    pumps.alarm(2, 600, ended_ago_s, verdict)

    step = pumps.learn(start="-1h", channels=["pump.flow"], checked=checked)

    assert alarms_at(pumps.model(step), 70) == bool(note)
    assert [each for each in step["notes"] if "alert" in each] == [note] * bool(note)


def test_an_imported_files_label_column_is_no_input(pumps):
    pumps.record(1000, layout=regular("current", "flow", "anomaly"))
    step = pumps.learn()
    assert reads(pumps.model(step)) == ["current", "flow"]
    assert "Left out (looks like a label): anomaly." in step["notes"]


def test_the_fastest_sensor_leads_and_the_model_reads_an_export_too(pumps, tmp_path):
    pumps.record(3000, layout=regular("air.temperature", period_s=60))
    pumps.record(3000)
    pumps.record(3000, layout=regular("tank.level", period_s=600))
    pumps.record(500, layout=regular("new.speed"))

    model = pumps.model(step := pumps.learn())

    assert (reads(model), model.period_ns) == (["pump.current", "pump.flow", "air.temperature"], SECOND)
    assert {
        "Left out (under 20 readings): tank.level.",
        "Left out (missing for most of the range): new.speed.",
    } <= set(step["notes"])
    (file := tmp_path / "export.csv").write_text(pumps.admin.get("/api/devices/pump/export").text)
    assert (predict(model, read_recording(file))["anomaly"][30:] == 0).all()


def test_a_constant_fast_channel_does_not_set_the_pace(pumps):
    pumps.record(3000, layout=regular("setpoint"), noise=0)
    pumps.record(3000, layout=regular("air.temperature", period_s=10))
    model = pumps.model(pumps.learn())
    assert (reads(model), model.period_ns) == (["air.temperature"], 10 * SECOND)


def test_only_what_the_device_still_measures_at_that_rate_is_learned(pumps):
    pumps.record(20_000, 10_000, layout=regular("pump.current", "pump.gone", period_s=5))
    pumps.record(10_000, layout=regular("pump.current", period_s=20))
    model = pumps.model(pumps.learn())
    assert (reads(model), model.period_ns, model.metadata.training.rows) == (
        ["pump.current"],
        20 * SECOND,
        500,
    )


def test_summaries_are_the_default_and_bursts_of_raw_samples_the_option(pumps):
    pumps.record(1200, layout=SUMMARY)
    for ago_s in range(1200, 0, -100):
        pumps.record(ago_s, 4, levels=(0, 1), layout=AXES)

    summarised, raw = pumps.model(pumps.learn()), pumps.model(pumps.learn(waveform=True))

    assert reads(summarised) == ["shake.x_rms", "shake.y_rms"]
    assert (reads(raw), raw.period_ns) == (["shake.x", "shake.y"], SECOND // 200)
    assert "bands" in raw.metadata.features.kinds


def test_classes_are_learned_from_bursts_of_raw_samples(pumps):
    for ago_s in range(800, 0, -100):
        pumps.record(ago_s, 4, noise=0.05 if ago_s > 400 else 0.5, layout=AXES)
    pumps.label("normal", 800, 400)
    pumps.label("rattling", 400, 0)
    model = pumps.model(pumps.learn(task="classify", waveform=True))
    samples = pumps.random.normal([[4], [60]], 0.5, (2, 800))
    assert model.predict(np.arange(800) * model.period_ns, samples)["label"][-1] == 1


def test_a_row_has_the_other_channels_while_they_are_fresh(pumps):
    pumps.record(100)
    pumps.store("pump", DOOR, [pumps.now - 5000 * SECOND, pumps.now - 50 * SECOND], [1, 0])
    pumps.store("pump", regular("air"), [pumps.now - 102 * SECOND], [7])
    names = ["pump.flow", "door", "air"]

    (recording,) = stored_recordings(
        pumps.cloud.database, streams_of(pumps), names, pumps.now - 100 * SECOND, pumps.now
    )

    assert recording.values[1].tolist() == [1] * 50 + [0] * 50
    assert np.nan_to_num(recording.values[2]).tolist() == [7] * 4 + [0] * 96


def test_classes_come_from_labels_and_false_alarms(pumps):
    pumps.record(900, 300)
    pumps.record(600, 300, levels=(6, 50))
    pumps.record(300, levels=(9, 9))
    pumps.label("Worn  Bearing", 600, 300)
    pumps.alarm(1, 850, 600, verdict=False)

    model = pumps.model(pumps.learn(task="classify", start="-1h"))

    assert (pumps.latest()["name"], model.outputs[0].labels) == ("condition", ("normal", "worn bearing"))
    assert model.predict(np.arange(2) * SECOND, np.array([[4, 6], [60, 50]]))["label"].tolist() == [0, 1]


def test_forecast_and_states(pumps):
    for ago_s in range(1200, 0, -100):
        pumps.record(ago_s, 100, levels=(4, 60) if ago_s % 200 else (8, 30))
    forecast = pumps.model(pumps.learn(task="forecast", target="pump.flow", horizon=5))
    states = pumps.model(pumps.learn(task="cluster"))
    assert (reads(forecast)[0], forecast.columns[-1]) == ("pump.flow", "step_5")
    assert states.outputs[0].labels == ("0", "1")


def test_too_large_a_range_is_thinned_and_says_so(pumps):
    pumps.record(100_000)
    step = pumps.learn(Limits(200, 0))
    training = pumps.model(step).metadata.training
    assert 30_000 < training.rows <= 100_000 // 3
    assert training.last_ns - training.first_ns > 80_000 * SECOND
    assert any("holds about 100,000 rows" in note for note in step["notes"])


def test_thinning_spares_small_groups_and_sees_every_time_of_day(pumps):
    layout = regular("air", period_s=10)
    pumps.record(20 * 86_400, layout=layout)
    start, rare = pumps.now - 20 * DAY, pumps.now - 3000 * SECOND
    sampler = Sampler(pumps.cloud.database, streams_of(pumps), layout.channels, 2 * 40_000)

    recording = sampler.read({"common": [(start, rare)], "rare": [(rare, pumps.now)]})

    assert (recording.texts[CLASS_COLUMN] == "rare").sum() == 300
    assert 39_000 < len(recording) <= 40_000
    assert (np.diff(recording.times) > 0).all()
    assert len(np.unique(recording.times % DAY // (3600 * SECOND))) == 24


@pytest.mark.parametrize(
    ("prepare", "fields", "reason"),
    [
        (lambda pumps: None, {}, "no sensor's readings yet"),
        (lambda pumps: pumps.record(50), {}, "50 usable readings of pump.current, and 100 are needed"),
        (lambda pumps: pumps.record(900, 300), {"start": "-100s"}, "no readings lie in this range"),
        (lambda pumps: pumps.record(300, noise=0), {}, "no regular channel varies"),
        (lambda pumps: pumps.record(300), {"waveform": True}, "no raw waveform is stored"),
        (lambda pumps: pumps.record(300), {"window": 5000}, "too little data: 0 windows"),
        (lambda pumps: pumps.store("pump", DOOR, [pumps.now - 1], [1]), {}, "only when it changes"),
        (
            lambda pumps: [pumps.record(300), pumps.alarm(1, 300, verdict=True)],
            {},
            "label the span as normal",
        ),
        (
            lambda pumps: pumps.record(300),
            {"task": "classify", "start": "-1h"},
            "nothing in this range is labelled",
        ),
        (
            lambda pumps: [pumps.record(300), pumps.label("worn", 300, 0)],
            {"task": "classify"},
            "only class",
        ),
        (
            lambda pumps: [pumps.record(300), pumps.label("normal", 300, 0), pumps.label("worn", 5, 0)],
            {"task": "classify"},
            "295 of normal, 5 of worn",
        ),
    ],
)
def test_what_cannot_be_learned_says_why(pumps, prepare, fields, reason):
    prepare(pumps)
    step = pumps.learn(**fields)
    assert (step["state"], pumps.latest()["state"]) == ("failed", "failed")
    assert reason in step["reason"]


def test_default_range_finds_an_old_import_whose_device_cannot_run_the_model(pumps):
    times = pumps.now - 90 * DAY + np.arange(300) * SECOND
    channels = [{"name": name, "period_ns": SECOND} for name in PUMP.names]
    values = pumps.random.normal(size=(2, 300)).tolist()
    pumps.call(
        "POST", "devices/archive/import", {"channels": channels, "time_ns": times.tolist(), "values": values}
    )

    pumps.order(devices=["archive"])
    training = pumps.work_here()

    assert (training["state"], training["rollout_id"]) == ("done", None)
    assert training["devices"][0]["notes"][0] == "It was not deployed: archive does not run sixc's agent."
    assert "nothing to deploy" in pumps.refusal("POST", "trainings/1/deploy")

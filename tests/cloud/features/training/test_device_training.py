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

from support.plant import DOOR
from support.school import PUMP, regular

AXES = regular("shake.x", "shake.y", period_s=0.005)
SUMMARY = regular("shake.x_rms", "shake.y_rms", "shake.sample_rate")


def reads(model):
    return [each.heading for each in model.metadata.inputs]


def alarms_at(model, *levels):
    values = np.random.default_rng(1).normal(np.array(levels)[:, None], 0.05, (len(levels), 100))
    return bool(model.predict(np.arange(100) * SECOND, values)["anomaly"][-1])


def streams_of(school):
    with school.cloud.database.read() as connection:
        return load_streams(connection, [find(connection, "device", "pump").id])


def test_a_device_is_all_that_normal_needs_and_only_sensors_count(school):
    school.record(1000)
    for layout in (
        regular("agent.queue"),
        regular("inject_fault", kind="output"),
        Layout((Channel("old.score", kind="score", period_ns=SECOND), *regular("old.anomaly").channels)),
        regular("outlook.value", ahead_ns=SECOND),
        regular("kind.label", "kind.confidence"),
        regular("system.cpu", "system.memory", "system.disk"),
    ):
        school.record(1000, layout=layout)
    times = school.now - np.arange(1000, 0, -1) * SECOND
    school.store("pump", regular("meter.energy"), times, np.arange(1000))
    school.store("pump", DOOR, times[::300], [0, 1, 0, 1])

    school.order()
    training = school.work_here()

    (step,) = training["devices"]
    model, version = school.model(step), school.call("GET", f"models/{step['model']}")
    assert reads(model) == version["channels"] == ["pump.current", "pump.flow"]
    assert (alarms_at(model, 4, 60), alarms_at(model, 5, 60)) == (False, True)
    assert "Left out (stored only on change): door." in step["notes"]
    assert (version["name"], version["device"], version["author"]) == ("health", "pump", training["author"])
    assert (version["first_time"], version["last_time"]) == (school.ago(1000), school.ago(1))
    assert version["settings"] == {"task": "anomaly", "seed": 0, "training": 1}
    assert "health on pump" in school.admin.get(f"/api/models/{step['model']}/report").text
    rollout = school.call("GET", f"rollouts/{training['rollout_id']}")
    assert rollout["inputs"] == {"current": "pump.current", "flow": "pump.flow"}


@pytest.mark.parametrize(
    ("said", "is_fault"),
    [
        (lambda school: school.label("worn", 1000, 600), True),
        (lambda school: school.label("priming", 1000, 600, fault=False), False),
        (lambda school: school.alarm(1, 980, 600, verdict=True), True),
        (lambda school: school.alarm(1, 980, 600, verdict=False), False),
        (lambda school: school.alarm(1, 980, 600, verdict=True, rule="sensor:air"), False),
        (lambda school: [school.alarm(1, 980, 600, verdict=True), school.label("normal", 1000, 600)], False),
    ],
    ids=["fault label", "healthy class", "true alert", "false alert", "silence", "label outranks alert"],
)
def test_faults_are_left_out_of_normal(school, said, is_fault):
    school.record(2000, 1000)
    school.record(1000, 400, levels=(6, 50))
    school.record(600)
    said(school)
    assert alarms_at(school.model(school.learn()), 6, 50) == is_fault


def test_a_moved_sensor_is_relearned_from_minutes_under_an_open_alert(school):
    school.record(2200, 2000)
    school.put_in_charge(school.learn(name="bearing", channels=["pump.flow"]), "bearing")
    school.record(200, levels=(4, 70))
    school.alarm(1, 200)

    refused = school.learn(start="-200s")
    model = school.model(school.learn(start="-200s", checked=True))

    assert (refused["state"], refused["model"]) == ("failed", None)
    assert "lies under alert 1, which nobody called false. Check the machine" in refused["reason"]
    assert "with the machine checked" in school.call("GET", "audit")[0]["detail"]
    assert (school.latest()["name"], reads(model)) == ("bearing", ["pump.flow"])
    assert "since the machine was checked (under alert 1," in school.latest()["devices"][0]["notes"][0]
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
    school, ended_ago_s, verdict, checked, note
):
    school.record(3000, 2400)
    school.record(600, levels=(4, 70))
    school.alarm(1, 9000, 8000)
    school.alarm(2, 600, ended_ago_s, verdict)

    step = school.learn(start="-1h", channels=["pump.flow"], checked=checked)

    assert alarms_at(school.model(step), 70) == bool(note)
    assert [each for each in step["notes"] if "alert" in each] == [note] * bool(note)


def test_an_imported_files_label_column_is_no_input(school):
    school.record(1000, layout=regular("current", "flow", "anomaly"))
    step = school.learn()
    assert reads(school.model(step)) == ["current", "flow"]
    assert "Left out (looks like a label): anomaly." in step["notes"]


def test_the_fastest_sensor_leads_and_the_model_reads_an_export_too(school, tmp_path):
    school.record(3000, layout=regular("air.temperature", period_s=60))
    school.record(3000)
    school.record(3000, layout=regular("tank.level", period_s=600))
    school.record(500, layout=regular("new.speed"))

    model = school.model(step := school.learn())

    assert (reads(model), model.period_ns) == (["pump.current", "pump.flow", "air.temperature"], SECOND)
    assert {
        "Left out (under 20 readings): tank.level.",
        "Left out (missing for most of the range): new.speed.",
    } <= set(step["notes"])
    (file := tmp_path / "export.csv").write_text(school.admin.get("/api/devices/pump/export").text)
    assert (predict(model, read_recording(file))["anomaly"][30:] == 0).all()


def test_a_constant_fast_channel_does_not_set_the_pace(school):
    school.record(3000, layout=regular("setpoint"), noise=0)
    school.record(3000, layout=regular("air.temperature", period_s=10))
    model = school.model(school.learn())
    assert (reads(model), model.period_ns) == (["air.temperature"], 10 * SECOND)


def test_only_what_the_device_still_measures_at_that_rate_is_learned(school):
    school.record(20_000, 10_000, layout=regular("pump.current", "pump.gone", period_s=5))
    school.record(10_000, layout=regular("pump.current", period_s=20))
    model = school.model(school.learn())
    assert (reads(model), model.period_ns, model.metadata.training.rows) == (
        ["pump.current"],
        20 * SECOND,
        500,
    )


def test_summaries_are_the_default_and_bursts_of_raw_samples_the_option(school):
    school.record(1200, layout=SUMMARY)
    for ago_s in range(1200, 0, -100):
        school.record(ago_s, 4, levels=(0, 1), layout=AXES)

    summarised, raw = school.model(school.learn()), school.model(school.learn(waveform=True))

    assert reads(summarised) == ["shake.x_rms", "shake.y_rms"]
    assert (reads(raw), raw.period_ns) == (["shake.x", "shake.y"], SECOND // 200)
    assert "bands" in raw.metadata.features.kinds


def test_classes_are_learned_from_bursts_of_raw_samples(school):
    for ago_s in range(800, 0, -100):
        school.record(ago_s, 4, noise=0.05 if ago_s > 400 else 0.5, layout=AXES)
    school.label("normal", 800, 400)
    school.label("rattling", 400, 0)
    model = school.model(school.learn(task="classify", waveform=True))
    samples = school.random.normal([[4], [60]], 0.5, (2, 800))
    assert model.predict(np.arange(800) * model.period_ns, samples)["label"][-1] == 1


def test_a_row_has_the_other_channels_while_they_are_fresh(school):
    school.record(100)
    school.store("pump", DOOR, [school.now - 5000 * SECOND, school.now - 50 * SECOND], [1, 0])
    school.store("pump", regular("air"), [school.now - 102 * SECOND], [7])
    names = ["pump.flow", "door", "air"]

    (recording,) = stored_recordings(
        school.cloud.database, streams_of(school), names, school.now - 100 * SECOND, school.now
    )

    assert recording.values[1].tolist() == [1] * 50 + [0] * 50
    assert np.nan_to_num(recording.values[2]).tolist() == [7] * 4 + [0] * 96


def test_classes_come_from_labels_and_false_alarms(school):
    school.record(900, 300)
    school.record(600, 300, levels=(6, 50))
    school.record(300, levels=(9, 9))
    school.label("Worn  Bearing", 600, 300)
    school.alarm(1, 850, 600, verdict=False)

    model = school.model(school.learn(task="classify", start="-1h"))

    assert (school.latest()["name"], model.outputs[0].labels) == ("condition", ("normal", "worn bearing"))
    assert model.predict(np.arange(2) * SECOND, np.array([[4, 6], [60, 50]]))["label"].tolist() == [0, 1]


def test_forecast_and_states(school):
    for ago_s in range(1200, 0, -100):
        school.record(ago_s, 100, levels=(4, 60) if ago_s % 200 else (8, 30))
    forecast = school.model(school.learn(task="forecast", target="pump.flow", horizon=5))
    states = school.model(school.learn(task="cluster"))
    assert (reads(forecast)[0], forecast.columns[-1]) == ("pump.flow", "step_5")
    assert states.outputs[0].labels == ("0", "1")


def test_too_large_a_range_is_thinned_and_says_so(school):
    school.record(100_000)
    step = school.learn(Limits(200, 0))
    training = school.model(step).metadata.training
    assert 30_000 < training.rows <= 100_000 // 3
    assert training.last_ns - training.first_ns > 80_000 * SECOND
    assert any("holds about 100,000 rows" in note for note in step["notes"])


def test_thinning_spares_small_groups_and_sees_every_time_of_day(school):
    layout = regular("air", period_s=10)
    school.record(20 * 86_400, layout=layout)
    start, rare = school.now - 20 * DAY, school.now - 3000 * SECOND
    sampler = Sampler(school.cloud.database, streams_of(school), layout.channels, 2 * 40_000)

    recording = sampler.read({"common": [(start, rare)], "rare": [(rare, school.now)]})

    assert (recording.texts[CLASS_COLUMN] == "rare").sum() == 300
    assert 39_000 < len(recording) <= 40_000
    assert (np.diff(recording.times) > 0).all()
    assert len(np.unique(recording.times % DAY // (3600 * SECOND))) == 24


@pytest.mark.parametrize(
    ("prepare", "fields", "reason"),
    [
        (lambda school: None, {}, "no sensor's readings yet"),
        (lambda school: school.record(50), {}, "50 usable readings of pump.current, and 100 are needed"),
        (lambda school: school.record(900, 300), {"start": "-100s"}, "no readings lie in this range"),
        (lambda school: school.record(300, noise=0), {}, "no regular channel varies"),
        (lambda school: school.record(300), {"waveform": True}, "no raw waveform is stored"),
        (lambda school: school.record(300), {"window": 5000}, "too little data: 0 windows"),
        (lambda school: school.store("pump", DOOR, [school.now - 1], [1]), {}, "only when it changes"),
        (
            lambda school: [school.record(300), school.alarm(1, 300, verdict=True)],
            {},
            "label the span as normal",
        ),
        (
            lambda school: school.record(300),
            {"task": "classify", "start": "-1h"},
            "nothing in this range is labelled",
        ),
        (
            lambda school: [school.record(300), school.label("worn", 300, 0)],
            {"task": "classify"},
            "only class",
        ),
        (
            lambda school: [school.record(300), school.label("normal", 300, 0), school.label("worn", 5, 0)],
            {"task": "classify"},
            "295 of normal, 5 of worn",
        ),
    ],
)
def test_what_cannot_be_learned_says_why(school, prepare, fields, reason):
    prepare(school)
    step = school.learn(**fields)
    assert (step["state"], school.latest()["state"]) == ("failed", "failed")
    assert reason in step["reason"]


def test_default_range_finds_an_old_import_whose_device_cannot_run_the_model(school):
    times = school.now - 90 * DAY + np.arange(300) * SECOND
    channels = [{"name": name, "period_ns": SECOND} for name in PUMP.names]
    values = school.random.normal(size=(2, 300)).tolist()
    school.call(
        "POST", "devices/archive/import", {"channels": channels, "time_ns": times.tolist(), "values": values}
    )

    school.order(devices=["archive"])
    training = school.work_here()

    assert (training["state"], training["rollout_id"]) == ("done", None)
    assert training["devices"][0]["notes"][0] == "It was not deployed: archive does not run sixc's agent."
    assert "nothing to deploy" in school.refusal("POST", "trainings/1/deploy")

import numpy as np
import pytest

from sixc_core.errors import ConfigError, DataError
from sixc_models.training import (
    Recording,
    evaluate,
    predict,
    train_anomaly,
    train_classify,
    train_cluster,
    train_forecast,
)

from support.signals import changed, machine, recording, tank, vibration


def table(report, title):
    return next(each for each in report.tables if each.title.startswith(title)).rows


def noise(seed, rows=1500):
    return np.random.default_rng(seed).normal(size=rows)


def test_changes_between_known_modes_raise_no_alarm(example):
    trained, healthy = example("anomaly")
    assert np.nanmax(predict(trained.model, healthy)["anomaly"]) == 0
    assert trained.report.useful
    assert trained.report["false_incidents"] == 0


def test_a_value_that_is_normal_only_in_another_mode_alarms(example):
    trained, healthy = example("anomaly")
    blocked = changed(healthy, "flow", slice(520, 600), -10)
    blocked = Recording(
        [*blocked.names, "fault"], blocked.times, [*blocked.values, blocked.values[1] != healthy.values[1]]
    )
    report = evaluate(trained.model, [blocked], label="fault")
    assert (report["faults_caught"], report["false_incidents"]) == (1, 0)
    assert report["recall"] > 0.75
    assert report["auc"] > 0.9


def test_a_small_fault_is_explained_by_its_channel(example):
    trained, healthy = example("anomaly")
    report = evaluate(trained.model, [changed(healthy, "current", slice(520, 600), 0.5)])
    assert [row[3].split(",")[0] for row in table(report, "Incidents")] == ["current"]


def test_one_stray_reading_raises_no_alarm_unless_patience_is_one(example):
    trained, healthy = example("anomaly")
    glitch = changed(healthy, "current", 550, 1000)
    assert np.nanmax(predict(trained.model, glitch)["anomaly"]) == 0
    assert predict(train_anomaly([machine()], patience=1).model, glitch)["anomaly"][550] == 1


def test_a_short_recording_with_two_modes_gets_both():
    model = train_anomaly([machine()[100:300]]).model
    between = changed(machine(seed=1)[100:200], "current", slice(None), 2.5)
    assert predict(model, changed(between, "flow", slice(None), 5))["anomaly"][30:].all()


def test_marked_faults_are_left_out_of_training():
    faulty = changed(machine(), "flow", slice(500, 600), -10)
    marks = np.where(faulty.values[1] == machine().values[1], "ok", "blocked").astype(object)
    model = train_anomaly(
        [Recording(faulty.names, faulty.times, faulty.values, texts={"note": marks})], label="note"
    ).model
    assert predict(model, faulty)["anomaly"][530:600].all()


def test_a_bearing_tone_alarms_though_it_hardly_changes_the_rms(example):
    trained, healthy = example("vibration")
    assert np.nanmax(predict(trained.model, healthy)["anomaly"]) == 0
    stream, worn = trained.model.stream(), vibration(3, seed=2, ring=0.15)
    assert worn.values[1].std() < 1.02 * healthy.values[1].std()
    assert stream.push(worn.times, worn.values)[1][1, -5:].all()
    assert stream.causes() == ["y"]


def test_the_simplest_classifier_wins_a_tie(example):
    trained, unseen = example("classify")
    assert trained.model.metadata.training.method == "linear discriminant on the latest row"
    assert trained.model.outputs[0].labels == ("fast", "off", "slow")
    report = evaluate(trained.model, [unseen])
    assert report["accuracy"] == 1
    assert table(report, "Confusion") == [
        ["fast", "1,000", "0", "0"],
        ["off", "0", "1,000", "0"],
        ["slow", "0", "0", "1,000"],
    ]
    assert table(report, "What the model")[-1][0] == "draught"


def test_a_network_wins_where_no_line_separates_the_classes():
    a, b = noise(0), noise(1)
    trained = train_classify([recording(a=a, b=b, y=a * b > 0)], label="y")
    assert "network" in trained.model.metadata.training.method
    assert trained.report["accuracy"] > 0.93
    assert abs(trained.report["quantisation_cost"]) <= 0.01


def test_a_file_per_class_of_vibration_is_told_apart_by_its_spectrum():
    def labelled(tone_hz, seed):
        each = vibration(8, seed, tone_hz)
        return Recording(
            each.names, each.times, each.values, texts={"speed": np.full(len(each), f"{tone_hz} Hz", object)}
        )

    model = train_classify([labelled(tone_hz, 0) for tone_hz in (25, 50, 75)], label="speed").model
    assert evaluate(model, [labelled(tone_hz, 1) for tone_hz in (25, 50, 75)])["accuracy"] == 1


def test_labels_that_only_follow_time_are_not_mistaken_for_skill():
    """Shuffled splits would score this highly: neighbouring rows share their drift and their label."""
    labels = np.repeat(np.random.default_rng(3).integers(2, size=30), 50)
    drifts = {name: noise(n).cumsum() for n, name in enumerate("abc")}
    report = train_classify([recording(**drifts, y=labels)], label="y").report
    assert not report.useful
    assert "no better than the trivial baseline" in report.verdict


def test_classifier_that_finds_one_short_episode_is_useful_but_unproven():
    fault = np.zeros(len(noise(0)))
    fault[300:340] = 1
    report = train_classify([recording(a=noise(0) + 20 * fault, fault=fault)], label="fault").report
    assert report.useful
    assert "very few episodes" in report.verdict


def test_a_class_that_the_model_does_not_know_counts_against_it(example):
    trained, unseen = example("classify")
    states = np.where(unseen.texts["state"] == "off", "jammed", unseen.texts["state"])
    report = evaluate(
        trained.model, [Recording(unseen.names, unseen.times, unseen.values, texts={"state": states})]
    )
    assert report["accuracy"] == pytest.approx(2 / 3)
    assert "jammed" in report.warnings[0]


def test_a_forecast_uses_the_input_that_foretells_it_and_its_band_holds(example):
    trained, unseen = example("forecast")
    report = evaluate(trained.model, [unseen])
    assert trained.model.inputs == ("level", "valve")
    assert report.useful
    assert report["skill"] > 0.8
    assert 0.83 < report["coverage"] < 0.96


def test_a_forecast_says_ahead_of_time_that_a_level_will_be_passed():
    def saw(seed):
        return recording(60, air=2 + 7 * (np.arange(3000) % 200 / 200) + 0.02 * noise(seed, 3000))

    model, unseen = train_forecast([saw(0)], target="air", horizon=30).model, saw(1)
    decided, results = model.stream().push(unseen.times, unseen.values)
    outlook = dict(zip((channel.name for channel in model.outputs), results, strict=True))
    phase = np.searchsorted(unseen.times, decided) % 200
    assert (outlook["high"][(phase > 148) & (phase < 170)] > 8).all()
    assert (outlook["high"][(phase > 70) & (phase < 100)] < 8).all()
    assert (np.diff([outlook[name] for name in ("low", "min", "value", "max", "high")], axis=0) >= 0).all()


def test_a_long_horizon_gives_every_step_from_a_small_file():
    wave = recording(10, air=np.sin(np.arange(6000) / 150) + 0.01 * noise(0, 6000))
    trained = train_forecast([wave], target="air", horizon=500)
    assert len(trained.content) < 100_000
    np.testing.assert_allclose(
        predict(trained.model, wave[:5001]).values[:, -1], wave.values[0, 5001:5501], atol=0.1
    )


def test_a_random_walk_is_said_to_be_unpredictable():
    report = train_forecast([recording(walk=noise(0).cumsum())], target="walk", horizon=10).report
    assert not report.useful
    assert "no better than the trivial baseline" in report.verdict


def test_a_target_that_stops_changing_still_gives_a_model():
    trained = train_forecast([recording(a=np.eye(400)[30], b=noise(0, 400))], target="a", horizon=2, window=2)
    assert not trained.report.useful


def test_the_unit_of_a_column_does_not_matter():
    source = machine(900)
    assert train_cluster([Recording(source.names, source.times, source.values * 1e-14)]).report["states"] == 3


def test_states_are_found_without_labels(example):
    trained, _ = example("cluster")
    assert trained.report.useful
    assert trained.report["states"] == 3
    assert evaluate(trained.model, [machine(seed=1, labelled=True)], label="state")["adjusted_rand"] > 0.99


@pytest.mark.parametrize("states", [2, 5])
def test_the_number_of_states_can_be_given(states):
    assert train_cluster([machine(900)], states=states).report["states"] == states


def test_noise_is_said_to_have_no_states():
    assert not train_cluster([recording(a=noise(0), b=noise(1))]).report.useful


@pytest.mark.parametrize(
    "train",
    [train_anomaly, train_cluster, lambda given: train_forecast(given, target="flow", horizon=3, window=8)],
)
def test_training_is_repeatable(train):
    assert train([machine(900)]).content == train([machine(900)]).content


def test_no_window_spans_two_files():
    short = machine()[:30]
    with pytest.raises(DataError, match="0 windows of 40 rows"):
        train_anomaly([short] * 50, window=40)


@pytest.mark.parametrize(
    ("train", "error", "message"),
    [
        (lambda: train_anomaly([machine()[:10]]), DataError, "too little data"),
        (lambda: train_anomaly([machine()], window=0), ConfigError, "--window"),
        (lambda: train_anomaly([recording(a=np.ones(99))]), DataError, "constant"),
        (
            lambda: train_anomaly([recording(1, a=noise(0)), recording(60, a=noise(1)[:99])]),
            DataError,
            "one rate",
        ),
        (lambda: train_anomaly([machine(), recording(current=noise(0))]), DataError, "no column 'flow'"),
        (lambda: train_classify([machine()], label="flow"), DataError, "does not hold classes"),
        (
            lambda: train_classify([recording(a=noise(0), y=np.ones(1500))], label="y"),
            DataError,
            "two classes",
        ),
        (lambda: train_forecast([tank()], target="levle", horizon=5), DataError, "did you mean 'level'"),
        (lambda: train_forecast([tank()], target="level", horizon=5000), DataError, "--horizon"),
        (lambda: train_cluster([machine()], states=1), ConfigError, "--states"),
    ],
)
def test_what_cannot_be_learned_is_refused_with_its_cause(train, error, message):
    with pytest.raises(error, match=message):
        train()


def test_data_at_another_rate_is_refused(example):
    trained, healthy = example("anomaly")
    with pytest.raises(DataError, match="every 3 s, and the model expects one every 1 s"):
        predict(trained.model, healthy[::3])


def test_the_report_names_what_is_wrong_with_the_data():
    stuck = noise(1)
    stuck[300:700] = 2.5
    columns = {"a": noise(0), "stuck": stuck, "fixed": np.full(1500, 7), "meter": np.abs(noise(2)).cumsum()}
    source = recording(**columns, label=noise(3) > 0, texts={"remark": np.full(1500, "fine", object)})
    report = train_anomaly([source[np.r_[:100, 99, 200:1500]]]).report
    assert table(report, "Files")[0][3:5] == ["1", "1"]
    warnings = " ".join(report.warnings)
    for finding in (
        "stuck was stuck at 2.5",
        "fixed is constant",
        "meter only ever rises",
        "label looks like",
        "remark holds",
    ):
        assert finding in warnings


def test_export_of_a_device_with_models_is_learned_without_their_results():
    healthy = machine(900)
    results = ("health.score", "health.anomaly", "kind.label", "kind.confidence")
    headings = (*(f"pump.{name}" for name in healthy.names), *results)
    values = np.vstack([healthy.values, *(noise(seed, 900) for seed in range(4))])
    names = tuple(heading.replace(".", "_") for heading in headings)
    trained = train_anomaly([Recording(names, healthy.times, values, headings=headings)])
    assert trained.model.inputs == healthy.names
    assert "The column health_score is a model's result, so it was left out." in trained.report.warnings


def test_machine_that_reports_in_short_bursts_is_judged_within_each(example):
    whole = machine()
    bursts = Recording(whole.names, whole.times + np.arange(len(whole)) // 15 * 600 * 10**9, whole.values)
    model = train_anomaly([bursts]).model
    alarms = predict(model, changed(bursts, "flow", slice(1500, None), 1e4))["anomaly"]
    assert (alarms[14:1500:15] == 0).all()
    assert (alarms[1514::15] == 1).all()
    with pytest.raises(DataError, match="no stretch without a gap is long enough"):
        evaluate(example("anomaly")[0].model, [bursts])

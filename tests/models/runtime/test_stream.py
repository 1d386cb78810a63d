import subprocess
import sys

import numpy as np
import pytest

from sixc_core.data.durations import SECOND
from sixc_models import Model
from sixc_models.training import Recording, predict, train_anomaly

from support.deploying import variant
from support.signals import changed, machine


def pushed(model, times, values, edges=(), **options):
    stream = model.stream(**options)
    parts = [
        stream.push(*part) for part in zip(np.split(times, edges), np.split(values, edges, 1), strict=True)
    ]
    return np.concatenate([part[0] for part in parts]), np.hstack([part[1] for part in parts])


def damaged(recording, names):
    """With a gap, stray missing cells, empty rows and a sensor that is out for a while."""
    times, values = recording.times[:2400].copy(), recording.select(names)[:, :2400].copy()
    times[700:] += 3600 * SECOND
    values[0, 100::97] = values[-1, 400:420] = values[:, 1000:1002] = np.nan
    values[0, 1200] = np.inf
    return times, values


def test_decisions_do_not_depend_on_batch_boundaries(each_example):
    model = each_example[0].model
    times, values = damaged(each_example[1], model.inputs)
    whole = pushed(model, times, values)
    assert len(whole[0]) > 3
    assert np.isfinite(whole[1]).all()
    assert len(whole[1]) == len(model.outputs)
    random_edges = np.sort(np.random.default_rng(0).integers(0, len(times), 40))
    for edges in (np.arange(len(times)), np.arange(0, len(times), 32), random_edges):
        for expected, found in zip(whole, pushed(model, times, values, edges), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_predict_is_causal_and_agrees_with_the_stream(each_example):
    model = each_example[0].model
    times, values = damaged(each_example[1], model.inputs)
    everything = model.predict(times, values).values
    np.testing.assert_array_equal(model.predict(times[:901], values[:, :901]).values, everything[:, :901])
    decided, results = pushed(model, times, values)
    column = -1 if model.task == "forecast" else 0
    np.testing.assert_array_equal(everything[column, np.searchsorted(times, decided)], results[0])


def test_no_window_spans_a_gap(example):
    trained, recording = example("anomaly")
    model, times = trained.model, recording.times + (np.arange(len(recording)) >= 50) * 10 * SECOND
    empty = np.flatnonzero(np.isnan(model.predict(times, recording.values)["score"]))
    wait = model.window + model.metadata.head.patience - 2
    assert empty.tolist() == [*range(wait), *range(50, 50 + wait)]
    patient = pushed(model, times, recording.values, max_gap_ns=60 * SECOND)
    assert len(patient[0]) == len(times) - wait


@pytest.mark.parametrize("gap", ["in time", "of missing values"])
def test_broken_machine_never_scores_healthy_after_a_gap(example, gap):
    trained, recording = example("anomaly")
    times, values = recording.times[:400].copy(), recording.values[:, :400] * 1000
    if gap == "in time":
        times[200:] += 60 * SECOND
    else:
        values[:, 150:200] = np.nan
    alarms = trained.model.predict(times, values)["anomaly"]
    assert np.isnan(alarms[200:210]).all()
    assert set(alarms[~np.isnan(alarms)]) == {1}
    assert alarms[-1] == 1


@pytest.mark.parametrize("at_once", [1, 7, 300])
def test_slight_fault_that_alarms_only_by_lasting_is_not_called_normal_after_a_gap(example, at_once):
    trained, recording = example("anomaly")
    model = Model(variant(trained.content, {"gain": 20.0, "stride": 4, "usual": 0.01}))
    times, values = recording.times[:300].copy(), recording.values[:, :300]
    times[150:] += 60 * SECOND
    decided, (_, alarms) = pushed(model, times, values, np.arange(0, 300, at_once))
    assert decided[0] < times[150] < decided[-1]
    assert alarms.all()


def test_a_missing_value_is_bridged_briefly_and_is_never_zero(example):
    trained, recording = example("anomaly")
    scores = predict(trained.model, changed(recording, "flow", np.r_[220:223, 250:280], np.nan))["score"]
    assert (scores[220:250] < 1).all()
    assert np.isnan(scores[262:280]).all()


def test_rows_that_come_faster_give_the_same_results(example):
    trained, recording = example("anomaly")
    hurried = pushed(trained.model, recording.times // 50, recording.values)
    np.testing.assert_array_equal(hurried[1], pushed(trained.model, recording.times, recording.values)[1])


def test_vibration_is_decided_once_per_hop(example):
    trained, recording = example("vibration")
    decided, _ = pushed(trained.model, recording.times, recording.values)
    assert decided.tolist() == recording.times[255::128][trained.model.metadata.head.patience - 1 :].tolist()
    assert trained.model.outputs[0].period_ns == 128 * recording.period_ns


@pytest.mark.parametrize("by", [60, -60, 1e6, 1e20])
def test_an_input_far_outside_int8_alarms_and_is_reported_as_saturated(example, by):
    trained, recording = example("anomaly")
    stream = trained.model.stream()
    stream.push(recording.times[:300], recording.values[:, :300])
    assert stream.saturation < 0.01
    _, (_, anomaly) = stream.push(
        recording.times[300:400], changed(recording, "draught", slice(None), by).values[:, 300:400]
    )
    assert anomaly[30:].all()
    assert stream.saturation > 0.03
    assert stream.causes()[0] == "draught"


def test_sensors_that_report_at_different_moments_and_rates():
    """As in an export: each sensor has its own rows, and the others' cells are empty there."""
    whole = machine()
    times, values = np.repeat(whole.times, 2), np.repeat(whole.values, 2, axis=1)
    times[1::2] += SECOND // 3
    values[0, 1::2] = values[1, ::2] = values[2, np.arange(len(times)) % 120 != 1] = np.nan
    export = Recording(whole.names[::-1], times, values[::-1])
    model = train_anomaly([export]).model
    assert (model.period_ns, model.inputs) == (SECOND, ("flow", "draught", "current"))
    assert (predict(model, export)["anomaly"][2 * (model.window + model.metadata.head.patience) :] == 0).all()


def test_inference_needs_neither_pandas_nor_scikit_learn(example, tmp_path):
    example("classify")[0].save(tmp_path / "m.tflite")
    script = (
        "import sys; from sixc_models import Model; Model.load('m.tflite').self_test(); "
        "assert not {'pandas', 'sklearn', 'scipy', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

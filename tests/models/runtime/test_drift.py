"""What counts as drift, and what does not."""

from pathlib import Path

import numpy as np
import pytest

from sixc_core.data.batch import Channel
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import decode_events, encode_events
from sixc_core.data.events import FIGURES
from sixc_models import Model
from sixc_models.runtime.drift import Monitor
from sixc_models.training import Recording, read_recording, train_anomaly

from support.signals import changed, machine, recording, vibration


@pytest.fixture(scope="module")
def model():
    return train_anomaly([machine()]).model


def monitor_of(model, saturation=lambda: 0.0):
    return Monitor("health", model, [Channel(f"pump.{name}") for name in model.inputs], saturation)


def watch(model, run, rows=None, monitor=None):
    monitor, values, rows = monitor or monitor_of(model), run.select(model.inputs), rows or len(run)
    for first in range(0, len(run), rows):
        monitor.offer(run.times[first : first + rows], values[:, first : first + rows])
    return monitor.collect()


def moves(report):
    return {each.channel + " spread" * each.of_spread: each.move for each in report.inputs if each.move}


def named(reports):
    return [list(moves(each)) for each in reports]


@pytest.fixture(scope="module")
def warming_pump(recordings):
    return read_recording(recordings / "skab/anomaly-free/anomaly-free.csv")


@pytest.mark.parametrize("rows", [400, 2000])
def test_a_real_pump_that_warms_up_for_hours_is_not_drift(warming_pump, rows):
    assert named(watch(train_anomaly([warming_pump[:rows]]).model, warming_pump[rows:])) == [[]]


@pytest.mark.parametrize("start", [0, 3000])
def test_each_shifted_channel_of_a_real_pump_is_named_alone_with_its_size_and_time(warming_pump, start):
    model, rest = train_anomaly([warming_pump[:2000]]).model, warming_pump[2000:]
    for each in model.metadata.inputs:
        by = -20 * each.deviation
        _, report, *later = watch(model, changed(rest, each.name, slice(start, None), by))
        assert named([report, *later]) == [[f"pump.{each.name}"]] * (1 + len(later))
        (move,) = moves(report).values()
        assert move.by == pytest.approx(by, rel=0.2)
        assert report.time - rest.times[start] < 120 * SECOND
        assert abs(report.time - move.ago_ns - rest.times[start]) < 20 * SECOND
        assert report.time - move.settled_ago_ns >= rest.times[start]


@pytest.mark.parametrize(("current", "flow"), [(0, 0), (4, 20), (9, 30)])
def test_a_day_in_one_mode_is_not_drift_and_costs_four_small_reports(model, current, flow):
    noise = np.random.default_rng(1).normal(size=(3, 86_400))
    run = recording(current=current + 0.05 * noise[0], flow=flow + 0.2 * noise[1], draught=5 + noise[2])
    reports = watch(model, run)
    assert named(reports) == [[]] * 4
    assert len(encode_events(reports[:1])) < 250
    assert decode_events(encode_events(reports), 4) == reports
    assert FIGURES.unpack(reports[-1].inputs[1].figures)[4] == pytest.approx(flow, abs=0.2)


def test_a_shifted_mode_that_looks_like_another_does_not_clear_it_but_a_return_does(model):
    run = changed(machine(6000, seed=1), "flow", slice(0, 3000), 20)  # stopped now looks like slow
    reports = watch(model, run)
    assert [round(moves(each)["pump.flow"].by) for each in reports[1:-1]] == [10, 20]  # slow, and then fast
    assert not moves(reports[-1])
    assert 3000 < (reports[-1].time - run.times[0]) / SECOND < 3120


def test_a_creep_is_reported_in_the_end(model):
    run = changed(machine(50_000, seed=1), "draught", slice(None), np.arange(50_000) / 1000)
    assert named(watch(model, run))[-1] == ["pump.draught"]


def test_spikes_error_codes_and_missing_values_are_not_drift(model):
    run = machine(3000, seed=1)
    run.values[0, ::9], run.values[1, 500:1500], run.values[2, 1000:2000] = 1e6, np.nan, np.inf
    assert named(watch(model, run)) == [[]]


def test_an_input_that_comes_and_goes_is_reported_a_few_times_only(model):
    run = changed(machine(20_000, seed=1), "draught", np.arange(20_000) // 200 % 2 == 1, 10)
    assert len(watch(model, run)) <= 8


@pytest.mark.parametrize("rows", [1, 37])
def test_the_size_of_the_batches_changes_nothing(model, rows):
    run = changed(machine(1000, seed=1), "draught", slice(300, 600), 10)
    assert watch(model, run, rows) == watch(model, run)


def test_a_restart_keeps_the_move_but_not_for_another_model(model):
    run, before = changed(machine(400, seed=1), "flow", slice(None), 20), monitor_of(model)
    watch(model, run[:300], monitor=before)
    assert before.unsaved
    saved = before.save()
    for successor, expected in ((model, ["pump.flow"]), (train_anomaly([machine(seed=2)]).model, [])):
        after = monitor_of(successor)
        after.restore(saved)
        assert named(watch(successor, run[300:], monitor=after)) == [expected]


def test_a_waveform_is_watched_for_its_level_and_its_spread():
    model, run = train_anomaly([vibration()]).model, vibration(120, seed=1)
    assert named(watch(model, run, 25)) == [[]]
    gains, offsets = np.array([[3], [1], [1]]), np.array([[0], [0], [-2]])
    found = moves(watch(model, Recording(run.names, run.times, run.values * gains + offsets), 25)[-1])
    assert {name: round(move.by, 1) for name, move in found.items()} == {"pump.z": -2, "pump.x spread": 1.4}


def test_lasting_saturation_is_reported_and_so_is_its_end(model):
    shares = iter([0.5] * 20 + [0.0] * 200)
    reports = watch(model, machine(1000, seed=1), monitor=monitor_of(model, lambda: next(shares)))
    assert [(each.saturated, each.saturation_percent) for each in reports] == [
        (False, 50),
        (True, 50),
        (False, 0),
    ]


def test_a_file_with_quantiles_alone_is_judged_by_them():
    model = Model.load(Path(__file__).parents[2] / "formats/model-1.tflite")
    first, *others = model.metadata.inputs
    levels = {first.name: first.mean + 100 * first.deviation} | {each.name: each.mean for each in others}
    run = recording(**{name: np.full(200, level) for name, level in levels.items()})
    assert named(watch(model, run)) == [[], [f"pump.{first.name}"]]

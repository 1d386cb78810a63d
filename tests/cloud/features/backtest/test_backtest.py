"""A version from the registry over stored readings, against the same model in this process."""

import signal
from contextlib import closing

import numpy as np
import pytest

from sixc_cloud.features.backtest import runner
from sixc_cloud.features.backtest.chart import chart
from sixc_cloud.features.backtest.messages import BacktestRequest
from sixc_cloud.features.registry.versions import find_version
from sixc_cloud.machines.records import find
from sixc_cloud.platform.errors import ThrottledError
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST, LATEST, iso
from sixc_core.errors import DataError
from sixc_models.training import Recording, predict, train_anomaly, train_classify
from sixc_models.training.predictions import parts_csv, predictions_csv

from support.scripted_fleet import ScriptedFleet
from support.signals import changed, machine, vibration

PUMP = Layout(tuple(Channel(f"pump.{name}", period_ns=SECOND) for name in ("current", "flow", "draught")))
# More than one part of the store, with two faults and a gap.
DAY = changed(machine(70_000, seed=1), "flow", np.r_[1000:1200, 60_000:60_100], 50)
DAY = Recording(DAY.names, DAY.times + (np.arange(len(DAY)) > 30_000) * 600 * SECOND, DAY.values)


@pytest.fixture(scope="module")
def trained():
    return train_anomaly([machine()])


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, trained):
    with ScriptedFleet(tmp_path_factory.mktemp("plant")) as fleet:
        fleet.store("pump", PUMP, DAY.times, *DAY.values)
        fleet.model = fleet.admin.post("/api/models", content=trained.content).json()["id"]
        yield fleet


def test_csv_is_what_predict_writes_for_the_same_rows(fleet, trained):
    reply = fleet.admin.get(f"/api/models/{fleet.model}/backtest", params={"device": "pump"})
    assert reply.content == b"".join(predictions_csv(trained.model, DAY))


def test_chart_keeps_the_peaks_and_lists_the_alarms(fleet, trained):
    reply = fleet.call("GET", f"models/{fleet.model}/backtest/series", device="pump", points=50)
    expected = predict(trained.model, DAY)
    alarming = DAY.times[expected["anomaly"] > 0]
    split = np.diff(alarming).argmax()
    assert [(each["start"], each["end"]) for each in reply["episodes"]] == [
        (iso(int(alarming[0])), iso(int(alarming[split]))),
        (iso(int(alarming[split + 1])), iso(int(alarming[-1]))),
    ]
    score = reply["outputs"][0]
    assert (len(reply["time"]), reply["alarms"], reply["inputs"]["flow"]) == (50, len(alarming), "pump.flow")
    assert (
        max(score["max"]) == max(each["peak"] for each in reply["episodes"]) == np.nanmax(expected["score"])
    )


def cut(recording, rows):
    edges = range(0, len(recording), rows)
    return [(recording.times[n : n + rows], recording.values[:, n : n + rows]) for n in edges]


@pytest.mark.parametrize("rows", [7, 1100])
def test_the_size_of_the_parts_changes_nothing(trained, rows):
    part = DAY[:1500]
    span = int(part.times[0]), int(part.times[-1])
    whole, pieces = (chart(trained.model, PUMP.names, cut(part, n), *span, 10) for n in (1500, rows))
    assert (pieces.episodes, pieces.episode_count) == (whole.episodes, 1)


def test_a_decision_stands_across_parts_but_not_across_a_gap():
    model, run = train_anomaly([vibration()]).model, vibration(2, seed=1)
    run = Recording(run.names, run.times + (np.arange(len(run)) >= 900) * SECOND // 100, run.values)
    assert b"".join(parts_csv(model, cut(run, 25), "us", detail=False)) == b"".join(
        predictions_csv(model, run)
    )


def test_a_classifier_is_charted_by_its_commonest_class():
    model, run = train_classify([machine(900, labelled=True)], label="state").model, machine(300, seed=1)
    parts = [(run.times, run.select(model.inputs))]
    label = chart(model, model.inputs, parts, int(run.times[0]), int(run.times[-1]), 3).outputs[0]
    assert [label.labels[int(each)] for each in label.mean] == ["off", "slow", "fast"]


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ({}, "name the device"),
        ({"device": "pump", "input": "flow"}, "current=pump.amps"),
        ({"device": "pump", "input": "flow=pump.flwo"}, "'pump.flwo'"),
        ({"device": "pump", "to": "2001-01-01"}, "no reading of pump.current is stored in this range"),
    ],
)
def test_a_request_that_cannot_work_says_why(fleet, query, problem):
    assert problem in fleet.refusal("GET", f"models/{fleet.model}/backtest", **query)


def test_runs_are_limited_and_a_crash_is_an_error_that_frees_its_place(fleet):
    with fleet.cloud.database.read() as connection:
        digest, pump = find_version(connection, fleet.model).digest, find(connection, "device", "pump")
    url = fleet.cloud.database.engine.url.render_as_string(hide_password=False)
    job = BacktestRequest(url, digest, pump.id, {}, [], EARLIEST, LATEST)
    runs = [runner.Backtest(job) for _ in range(runner.MAX_RUNNING)]
    try:
        with pytest.raises(ThrottledError):
            runner.Backtest(job)
        runs[0]._child.process.send_signal(signal.SIGSEGV)
        with pytest.raises(DataError, match="as a damaged model can"):
            list(runs[0].blocks())
        runs.append(runner.Backtest(job))
    finally:
        for run in runs:
            run.close()


def test_a_store_that_cannot_be_read_is_not_blamed_on_the_model(tmp_path):
    job = BacktestRequest(f"sqlite:///{tmp_path}/gone/cloud.sqlite", "0" * 64, 1, {}, [], EARLIEST, LATEST)
    with closing(runner.Backtest(job)) as run, pytest.raises(DataError, match=r"^cannot read the store"):
        list(run.blocks())

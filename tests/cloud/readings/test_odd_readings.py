"""Values near the largest float, and a channel that is called `time`."""

import io

import numpy as np
import pyarrow.parquet as pq
import pytest

from sixc_cloud.readings.compaction import compact
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND

from support.scripted_fleet import ScriptedFleet

HUGE = 1.7e308


@pytest.fixture
def fleet(tmp_path):
    with ScriptedFleet(tmp_path) as fleet:
        yield fleet


@pytest.mark.parametrize("rolled_up", [False, True])
def test_huge_values_have_true_means_and_spreads(fleet, rolled_up):
    layout = Layout(tuple(Channel(name, period_ns=SECOND // 50) for name in ("half", "swing", "small")))
    times, odd = fleet.now - np.arange(20_000)[::-1] * SECOND // 50, np.arange(20_000) % 2
    fleet.store("pump", layout, times, odd * HUGE, np.where(odd, HUGE, -HUGE / 2), odd * 1e-200)
    if rolled_up:
        list(compact(fleet.cloud.database, everything=True))

    means = {"half": HUGE / 2, "swing": HUGE / 4, "small": 0.5e-200}
    figures = {each["name"]: each for each in fleet.call("GET", "devices/pump/statistics")["channels"]}
    for name, mean in means.items():
        series = fleet.call("GET", "devices/pump/series", channel=name, points=1)
        assert [*series["mean"], figures[name]["mean"]] == pytest.approx([mean, mean], rel=1e-9, abs=0)
    assert figures["swing"]["distribution"]["std"] == pytest.approx(0.75 * HUGE)
    assert fleet.call("GET", "devices/pump/waveform", channel="swing")["rms"] == pytest.approx(0.75 * HUGE)
    for page in ("/", "/devices/pump", "/devices/pump/analysis", "/metrics"):
        assert fleet.admin.get(page).is_success


def test_every_heading_of_an_export_is_its_own(fleet):
    names = ["time", "time_", "=a", "'=a"]
    fleet.store("pump", Layout(tuple(map(Channel, names))), [fleet.now], [1], [2], [3], [4])
    text, parquet = (fleet.admin.get(f"/api/devices/pump/export?format={f}") for f in ("csv", "parquet"))
    assert text.text.splitlines()[0] == "time,time__,time_,'=a,'=a_"
    (row,) = pq.read_table(io.BytesIO(parquet.content)).drop_columns("time").to_pylist()
    assert row == {"time__": 1, "time_": 2, "=a": 3, "'=a": 4}

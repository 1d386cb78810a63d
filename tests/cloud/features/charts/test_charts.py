"""What the charts and the analysis are given, against plain NumPy."""

import numpy as np
import pytest

from sixc_cloud.features.charts.outlook import Limit, Outlook, limits_in
from sixc_cloud.platform.web.wording import number
from sixc_cloud.readings import chunks
from sixc_cloud.readings.compaction import compact
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import iso, parse_instant

from support.scripted_fleet import AIR, DOOR, ScriptedFleet

START = 1_700_000_000 * SECOND
FAST = Layout((Channel("vib", "g", period_ns=SECOND // 500),))


@pytest.fixture
def fleet(tmp_path):
    with ScriptedFleet(tmp_path) as fleet:
        yield fleet


def stock(fleet, layout, seconds, values):
    fleet.store("pump", layout, START + (np.asarray(seconds) * SECOND).round().astype(np.int64), values)
    list(compact(fleet.cloud.database, everything=True))


def ask(fleet, what, start_s=None, end_s=None, **query):
    ends = {
        end: iso(START + round(s * SECOND)) for end, s in (("from", start_s), ("to", end_s)) if s is not None
    }
    return fleet.call("GET", f"devices/pump/{what}", **ends, **query)


def test_fast_channel_is_exact_without_unpacking_it_all(fleet, monkeypatch):
    seconds, values = np.arange(450_000) / 750, np.random.default_rng(0).normal(size=450_000)
    stock(fleet, FAST, seconds, values)
    unpacked, unpack = [], chunks.unpack
    monkeypatch.setattr(
        chunks, "unpack", lambda stream, rows, *rest: unpacked.append(rows) or unpack(stream, rows, *rest)
    )
    reply = ask(fleet, "series", 0.5, 599, channel="vib")
    assert (reply["bucket_s"], sum(unpacked) < 20_000) == (3, True)
    edges = np.searchsorted(seconds, [(parse_instant(time, 0) - START) / SECOND for time in reply["time"]])
    assert reply["max"] == np.maximum.reduceat(values[: 599 * 750 + 1], edges).tolist()
    assert reply["min"] == np.minimum.reduceat(values[: 599 * 750 + 1], edges).tolist()


def test_slower_channel_falls_back_to_rollups_when_the_range_holds_too_much(fleet):
    stock(fleet, AIR, np.arange(450_000), np.arange(450_000))
    reply = ask(fleet, "series", channel="air.temperature")
    assert (reply["bucket_s"], reply["min"][0], reply["max"][-1]) == (900, 0, 449_999)


@pytest.mark.parametrize("points", [1000, 20])
def test_only_a_silence_is_a_gap(fleet, points):
    seconds = [*range(100), 102, *range(104, 200), *range(500, 600)]
    stock(fleet, AIR, seconds, seconds)
    reply = ask(fleet, "series", channel="air.temperature", points=points)
    ((start, end),) = [[(parse_instant(time, 0) - START) / SECOND for time in gap] for gap in reply["gaps"]]
    assert 199 <= start <= 199 + reply["bucket_s"]
    assert 500 - reply["bucket_s"] <= end <= 500


def test_state_holds_from_before_the_range_and_after_a_bucket(fleet):
    stock(fleet, DOOR, [0, 1000, 1001, 1002, 5000, 5001], [1, 0, 1, 0, 0, 1])
    assert ask(fleet, "series", 9000, channel="door")["before"] == 1
    assert ask(fleet, "series", -5, channel="door")["before"] is None
    reply = ask(fleet, "series", 500, channel="door", points=3)
    assert (reply["before"], reply["max"], reply["last"], reply["gaps"]) == (1, [1, 1], [0, 1], [])


def test_spectrum_is_of_the_last_unbroken_run(fleet):
    early, late = np.arange(1000) / 500, 60 + np.arange(500) / 500
    values = [*np.sin(2 * np.pi * 20 * early), *(1 + 0.3 * np.sin(2 * np.pi * 125 * late))]
    stock(fleet, FAST, [*early, *late], values)
    wave = ask(fleet, "waveform", channel="vib")
    assert (len(wave["values"]), wave["rate_hz"], wave["strongest_hz"]) == (500, 500, 125)
    assert (max(wave["amplitudes"]), wave["rms"]) == pytest.approx((0.3, 0.3 / 2**0.5), rel=1e-3)
    assert ask(fleet, "waveform", end_s=59, channel="vib")["strongest_hz"] == 20
    assert ask(fleet, "waveform", 10, 59, channel="vib") is None


@pytest.mark.parametrize("sampled", [False, True])
def test_statistics_equal_a_recomputation(fleet, sampled):
    quarter = 100_000 if sampled else 10_000
    seconds = np.delete(np.arange(4 * quarter), slice(quarter, 2 * quarter))
    values = np.random.default_rng(0).normal(5, 2, len(seconds))
    stock(fleet, AIR, seconds, values)
    (found,) = ask(fleet, "statistics")["channels"]
    assert (found["count"], found["min"], found["max"]) == (len(seconds), values.min(), values.max())
    assert (found["mean"], found["completeness"]) == pytest.approx((values.mean(), 0.75))
    assert np.mean(found["coverage"]) == pytest.approx(0.75, abs=0.005)
    spread, expected = found["distribution"], (values.std(), *np.percentile(values, [5, 50, 95]))
    assert (spread["sampled"], sum(spread["histogram"]) < len(seconds)) == (sampled, sampled)
    assert [spread[key] for key in ("std", "p5", "median", "p95")] == pytest.approx(
        expected, rel=0.05 * sampled
    )


def test_silence_at_the_end_of_a_range_is_incomplete(fleet):
    stock(fleet, AIR, np.arange(1000), np.ones(1000))
    assert ask(fleet, "statistics", 0, 3999)["channels"][0]["completeness"] == 0.25


def test_correlation_spans_rates_and_ignores_a_constant(fleet):
    seconds = np.arange(6000)
    stock(fleet, AIR, seconds, seconds // 600 % 2 * 3.0)
    stock(fleet, DOOR, seconds[::600], 1 - np.arange(10) % 2)
    stock(fleet, Layout((Channel("level", period_ns=7 * SECOND),)), seconds[::7], np.full(858, 0.1))
    (air, _, _) = ask(fleet, "statistics")["correlations"]
    assert air == [1, pytest.approx(-1, abs=0.02), None]


def test_extreme_values_break_no_page(fleet):
    stock(fleet, AIR, range(6), [1e308, -1e308, 1e308, np.inf, np.nan, 5e-324])
    stock(fleet, FAST, np.arange(20) / 500, [1e308, -1e308] * 10)
    for path in ("/", "/devices/pump", "/devices/pump/analysis", "/api/devices/pump/statistics"):
        assert fleet.admin.get(path).is_success
    assert ask(fleet, "waveform", channel="vib")["rate_hz"] == 500


def test_fleet_is_paged_and_an_empty_one_says_what_to_do(tmp_path):
    with ScriptedFleet(tmp_path, devices=()) as fleet:
        assert "Add a Pi" in (empty := fleet.admin.get("/").text)
        assert 'href="/gateways/plant"' in empty
        for index in range(40):
            fleet.join("device", f"pi-{index:02}")
        first, second = (fleet.admin.get("/", params={"page": page}).text for page in (1, 2))
        assert (first.count("<article"), second.count("<article"), "pi-39" in second) == (36, 4, True)
        assert "No readings yet" in fleet.admin.get("/devices/pi-00").text


def test_limits_come_only_from_plain_comparisons():
    conditions = ["air.t > 8 and (door or air.t <= -2.5)", "a + b > 3", "not c > 1", "d > 2 * e", "air.t > 8"]
    assert limits_in(conditions) == {"air.t": [Limit(-2.5, False), Limit(8, True)]}


@pytest.mark.parametrize(
    ("limit", "verdict", "in_s"),
    [
        (Limit(3, True), "beyond", None),
        (Limit(5, True), "expected", 150),
        (Limit(9, True), "possible", None),
        (Limit(11, True), "clear", None),
        (Limit(3, False), "possible", None),
        (Limit(1, False), "clear", None),
    ],
)
def test_time_to_a_limit(limit, verdict, in_s):
    outlook = Outlook("m", "air", "°C", 0, 600, current=4, value=8, min=4, max=8, low=2, high=10)
    assert outlook.approach(limit) == (limit, verdict, in_s)


def test_numbers_read_well():
    values = [None, 0, 0.012345, -18.0, 999.99, 123456.7, 1e12]
    assert list(map(number, values)) == ["–", "0", "0.01235", "-18", "1000", "123,457", "1.00e+12"]

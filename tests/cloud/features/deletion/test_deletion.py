"""Deleting, held against a store that never had the deleted readings."""

import numpy as np
import pytest
import sqlalchemy as sa

from sixc_cloud.features.deletion.job import finish_deletions
from sixc_cloud.machines.found import adopt_found, revoked_found
from sixc_cloud.machines.records import machines
from sixc_cloud.readings.chunks import chunks
from sixc_cloud.readings.compaction import compact
from sixc_cloud.readings.retention import Retention, prune, save_retention
from sixc_cloud.readings.rollups import channels, rollups
from sixc_cloud.readings.streams import streams
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import iso
from sixc_core.protocol import wire

from support.postgres import ON_POSTGRES
from support.scripted_fleet import AIR, ScriptedFleet

DAY = 86_400 * SECOND
START = 1_700_000_000 * SECOND
FAST = Layout((Channel("a", period_ns=SECOND // 100), Channel("b", period_ns=SECOND // 100)))
SLOW = Layout((Channel("a", period_ns=10 * SECOND),))


@pytest.fixture
def fleet(tmp_path):
    with ScriptedFleet(tmp_path) as fleet:
        yield fleet


def ask(fleet, device="fridge", **wanted):
    return fleet.call("POST", f"devices/{device}/delete", wanted, wait_s=0)


def delete(fleet, device="fridge", **wanted):
    reply = ask(fleet, device, **ask(fleet, device, **wanted)["request"])
    list(finish_deletions(fleet.cloud))
    return reply


def between(start, end):
    return {"from": iso(start), "to": iso(end)}


def tidy(fleet):
    list(compact(fleet.cloud.database, everything=True))


def export(fleet, device="fridge"):
    return fleet.admin.get(f"/api/devices/{device}/export").text


def latest(fleet, device="fridge"):
    found = fleet.call("GET", f"devices/{device}")["channels"]
    return {name: (each["time"], each["value"]) for name, each in found.items()}


def rollups_of(fleet, device):
    query = sa.select(channels.c.name, *list(rollups.c)[1:]).join_from(rollups, channels).join(machines)
    with fleet.cloud.database.read() as connection:
        return sorted(map(tuple, connection.execute(query.where(machines.c.name == device))))


def rows_in(fleet, table):
    with fleet.cloud.database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def deletions_logged(fleet):
    return [each["subject"] for each in fleet.call("GET", "audit") if each["action"] == "deleted"]


def store_seconds(fleet, count, device="fridge", start=START):
    fleet.store(device, AIR, start + np.arange(count) * SECOND, np.arange(count))


@pytest.mark.parametrize(
    ("chosen", "first", "last"),
    [([], 0.2, 0.7), (["a"], 0.31, 0.3101), (["a"], 0.5, 1), (["b"], 0, 0.4), ([], 0.9, 1), (["b"], 0, 1)],
)
def test_all_that_is_derived_is_as_if_the_readings_had_never_come(fleet, chosen, first, last):
    """The fridge has them deleted, and the pump never gets them. Whole values make the sums exact."""
    random, count = np.random.default_rng(1), 0
    start, end = (START + round(share * 3 * DAY) for share in (first, last))
    for layout, rows in ((FAST, 9000), (SLOW, 3000)):
        times = START + np.sort(random.choice(3 * DAY // 1000, rows, replace=False)) * 1000
        times[:200] = np.linspace(start - 70 * SECOND, start + 70 * SECOND, 200).astype(int) // 1000 * 1000
        times = np.unique(times[times >= START] + 1000 * (layout is SLOW))
        values = random.integers(-999, 999, (len(layout.names), len(times))).astype(float)
        gone = np.isin(layout.names, chosen or layout.names)[:, None] & (times >= start) & (times <= end)
        kept, left = ~gone.all(axis=0), np.where(gone, np.nan, values)
        count += gone.sum()
        fleet.store("fridge", layout, times[:-50], *values[:, :-50])
        fleet.store("pump", layout, times[kept], *left[:, kept])
        tidy(fleet)
        fleet.store("fridge", layout, times[-50:], *values[:, -50:])  # these stay fresh
    untouched = export(fleet, "pump"), rollups_of(fleet, "pump")

    assert delete(fleet, channels=chosen, **between(start, end))["readings"] == count
    tidy(fleet)

    assert (export(fleet, "pump"), rollups_of(fleet, "pump")) == untouched
    assert rollups_of(fleet, "fridge") == rollups_of(fleet, "pump")
    assert latest(fleet) == {name: each for name, each in latest(fleet, "pump").items() if each[0]}
    for name in latest(fleet):
        for page in ("export", "series", "statistics"):
            ours, theirs = (
                fleet.admin.get(f"/api/devices/{each}/{page}?channel={name}") for each in fleet.keys
            )
            assert ours.text == theirs.text or (page == "statistics" and _same_figures(ours, theirs))


def _same_figures(*replies):
    ours, theirs = (
        {k: each.json()["channels"][0][k] for k in ("count", "min", "max", "mean")} for each in replies
    )
    return ours == pytest.approx(theirs)


def test_nothing_goes_unconfirmed_and_a_second_click_is_harmless(fleet):
    store_seconds(fleet, 100)
    before, plan = export(fleet), ask(fleet, **{"from": iso(START + 90 * SECOND)})
    list(finish_deletions(fleet.cloud))
    assert plan["summary"].startswith("10 readings of all channels on fridge, 2023-11-14T22:14:50")
    assert (export(fleet), deletions_logged(fleet)) == (before, [])

    store_seconds(fleet, 5, start=START + DAY)  # while the question is open
    assert [ask(fleet, **plan["request"])["finished"] for _ in range(2)] == [False, False]
    assert [each["device"] for each in fleet.call("GET", "deletions")] == ["fridge"]
    list(finish_deletions(fleet.cloud))
    again = ask(fleet, **plan["request"])
    assert (again["readings"], again["finished"]) == (0, True)
    assert len(export(fleet).splitlines()) == 1 + 95
    assert deletions_logged(fleet) == [plan["summary"]]


def test_a_batch_that_comes_again_brings_nothing_back(fleet):
    store_seconds(fleet, 100)
    delete(fleet, channels=["air.temperature"])
    assert (latest(fleet), rows_in(fleet, streams), fleet.call("GET", "storage")["oldest"]) == ({}, 0, None)
    fleet.rows.clear()
    store_seconds(fleet, 101)
    assert export(fleet).splitlines()[1:] == [f"{iso(START + 100 * SECOND)},100.0"]
    assert fleet.call("GET", "devices/fridge")["lost"] == 0


def test_readings_in_the_future_can_be_deleted(fleet):
    store_seconds(fleet, 10, start=fleet.now - 20 * SECOND)
    true = latest(fleet), export(fleet)
    fleet.store("fridge", AIR, [fleet.now + 365 * DAY], [99])
    fleet.wait(1)
    assert delete(fleet, **{"from": "now"})["readings"] == 1
    assert (latest(fleet), export(fleet)) == true


def test_readings_that_no_chart_shows_can_be_deleted(fleet):
    fleet.store("fridge", AIR, START + np.arange(3) * SECOND, [1, np.inf, 3])
    assert delete(fleet, **between(START + SECOND, START + SECOND))["readings"] == 1
    assert "inf" not in export(fleet)
    with fleet.cloud.database.write() as connection:
        connection.execute(chunks.update().values(body=b"\x01damaged"))
    assert delete(fleet, to="now")["readings"] == 2
    assert rows_in(fleet, chunks) == 0


def test_what_retention_left_of_other_times_stays(fleet):
    start = START // DAY * DAY
    fleet.store("fridge", SLOW, start + np.arange(3 * 8640) * 10 * SECOND, np.ones(3 * 8640))
    tidy(fleet)
    with fleet.cloud.database.write() as connection:
        save_retention(connection, Retention(raw_days=1))
    list(prune(fleet.cloud.database, fleet.now))
    assert rows_in(fleet, chunks) == 0

    reply = delete(fleet, to=iso(start + DAY + 1800 * SECOND))
    assert (reply["readings"], "goes whole" in reply["notes"][0]) == (8640 + 360, True)
    assert fleet.call("GET", "devices/fridge/statistics")["channels"][0]["count"] == 2 * 8640 - 360
    assert fleet.call("GET", "storage")["oldest"] == iso(start + DAY + 3600 * SECOND)
    delete(fleet, to="now")
    assert (rows_in(fleet, rollups), latest(fleet)) == (0, {})


def test_a_deletion_lets_the_ingest_in_and_outlasts_a_restart(fleet):
    rows = 200_000
    fleet.store("fridge", FAST, START + np.arange(rows) * 10**7, *np.random.default_rng(0).random((2, rows)))
    tidy(fleet)
    full_bytes, file = fleet.call("GET", "storage")["size_bytes"], fleet.folder / "cloud.sqlite"
    ask(fleet, to="now", confirm=True)
    steps = finish_deletions(fleet.cloud)
    next(steps)
    assert 0 < len(export(fleet).splitlines()) < rows
    fleet.store("fridge", FAST, [START + DAY], [1], [2])
    tidy(fleet)
    fleet.restart()
    list(finish_deletions(fleet.cloud))
    tidy(fleet)

    assert export(fleet).splitlines()[1:] == [f"{iso(START + DAY)},1.0,2.0"]
    assert {row[-4] for row in rollups_of(fleet, "fridge")} == {1}
    assert fleet.call("GET", "storage")["size_bytes"] < full_bytes - 2_500_000
    assert ON_POSTGRES or file.stat().st_size < 500_000


def test_a_whole_device_goes_with_its_history_and_frees_its_name(fleet):
    for device in fleet.keys:
        store_seconds(fleet, 100, device)
        fleet.fire(device=device)
        fleet.call("POST", f"devices/{device}/labels", {"start": "-1h", "end": "now", "label": "worn"})
    fleet.call("POST", "rules", {"name": "cold", "device": "fridge", "when": "air.temperature < 1"})
    tidy(fleet)
    pump = export(fleet, "pump")

    reply = delete(fleet, whole_device=True)
    assert (reply["readings"], "shut out" in reply["notes"][0]) == (100, True)
    store_seconds(fleet, 5, start=START + DAY)  # its gateway still had these
    fleet.fire(2)
    fleet.report()
    fleet.run(30)
    assert [each["name"] for each in fleet.call("GET", "devices")] == ["pump"]
    assert [each["device"] for each in fleet.call("GET", "alerts")] == ["pump"]
    assert (fleet.call("GET", "rules"), rows_in(fleet, streams), export(fleet, "pump")) == ([], 1, pump)
    assert deletions_logged(fleet) == [reply["summary"]]
    assert all(
        "fridge" not in fleet.admin.get(page).text for page in ("/", "/alerts", "/gateways/plant", "/metrics")
    )
    fleet.join("device", "fridge")
    assert latest(fleet) == {}


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"channels": ["air.temprature"]}, "did you mean 'air.temperature'"),
        ({"channel": "air.temperature"}, "Extra inputs"),
        ({"from": ""}, "at least 1 character"),
        ({"from": "yesterday"}, "is not a time"),
        ({"from": "now", "to": "2h"}, "the range is empty"),
        ({"whole_device": True, "to": "2h"}, "leave out the channels and the range"),
    ],
)
def test_a_mistaken_request_deletes_nothing(fleet, wanted, cause):
    store_seconds(fleet, 10)
    reply = fleet.admin.post("/api/devices/fridge/delete?wait_s=0", json=wanted | {"confirm": True})
    assert (reply.is_client_error, cause in reply.text) == (True, True)
    assert fleet.call("GET", "deletions") == []


@pytest.mark.parametrize("sending", [False, True])
@pytest.mark.parametrize("revoked", [False, True])
def test_another_vendors_device_starts_a_new_history_unless_it_was_revoked(fleet, sending, revoked):
    def is_listed():
        return "plug" in [each["name"] for each in fleet.call("GET", "devices")]

    def report(online):
        devices = {"s1": wire.Presence(online, wire.Health(1, "", 1, True, source="z"), name="plug")}
        with fleet.cloud.database.write() as connection:
            adopt_found(connection, fleet.gateway.id, devices)
        fleet.hello("plant", wire.Site(None, devices))
        return is_listed()

    assert report(sending)
    fleet.keys["plug"] = "s1"
    fleet.store("plug", AIR, [START], [1])
    if revoked:
        fleet.call("POST", "devices/plug/revoke")
    delete(fleet, "plug", whole_device=True)
    stays = sending and not revoked
    assert (is_listed(), report(False), report(True)) == (stays, stays, not revoked)
    fleet.store("plug", AIR, [fleet.now], [2])
    with fleet.cloud.database.read() as connection:
        assert revoked_found(connection, fleet.gateway.id) == ("s1",) * revoked
        assert connection.scalars(sa.select(chunks.c.first_time)).all() == [fleet.now] * (not revoked)


@pytest.mark.parametrize("wanted", [{}, {"whole_device": True}])
def test_a_confirmation_spares_a_device_that_has_got_the_name_since(fleet, wanted):
    for device in fleet.keys:
        fleet.store(device, AIR, [START], [1])
    request = ask(fleet, **wanted)["request"]
    fleet.call("PATCH", "devices/fridge", {"name": "freezer"})
    fleet.call("PATCH", "devices/pump", {"name": "fridge"})
    assert "another device is called fridge" in fleet.refusal("POST", "devices/fridge/delete", request)
    assert fleet.call("GET", "deletions") == []


def test_deleting_the_future_spares_what_is_measured_until_it_is_done(fleet):
    fleet.store("fridge", AIR, [fleet.now + DAY], [1])
    request = ask(fleet, **{"from": "now"})["request"]
    fleet.wait(120)
    fleet.store("fridge", AIR, [fleet.now - SECOND], [2])
    ask(fleet, **request)
    fleet.store("fridge", AIR, [fleet.now + SECOND], [3])
    list(finish_deletions(fleet.cloud))
    lines = fleet.admin.get("/api/devices/fridge/export").text.splitlines()[1:]
    assert [line.partition(",")[2] for line in lines] == ["2.0", "3.0"]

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

from support.plant import AIR, Plant
from support.postgres import ON_POSTGRES

DAY = 86_400 * SECOND
START = 1_700_000_000 * SECOND
FAST = Layout((Channel("a", period_ns=SECOND // 100), Channel("b", period_ns=SECOND // 100)))
SLOW = Layout((Channel("a", period_ns=10 * SECOND),))


@pytest.fixture
def plant(tmp_path):
    with Plant(tmp_path) as plant:
        yield plant


def ask(plant, device="fridge", **wanted):
    return plant.call("POST", f"devices/{device}/delete", wanted, wait_s=0)


def delete(plant, device="fridge", **wanted):
    reply = ask(plant, device, **ask(plant, device, **wanted)["request"])
    list(finish_deletions(plant.cloud))
    return reply


def between(start, end):
    return {"from": iso(start), "to": iso(end)}


def tidy(plant):
    list(compact(plant.cloud.database, everything=True))


def export(plant, device="fridge"):
    return plant.admin.get(f"/api/devices/{device}/export").text


def latest(plant, device="fridge"):
    found = plant.call("GET", f"devices/{device}")["channels"]
    return {name: (each["time"], each["value"]) for name, each in found.items()}


def rollups_of(plant, device):
    query = sa.select(channels.c.name, *list(rollups.c)[1:]).join_from(rollups, channels).join(machines)
    with plant.cloud.database.read() as connection:
        return sorted(map(tuple, connection.execute(query.where(machines.c.name == device))))


def rows_in(plant, table):
    with plant.cloud.database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def deletions_logged(plant):
    return [each["subject"] for each in plant.call("GET", "audit") if each["action"] == "deleted"]


def store_seconds(plant, count, device="fridge", start=START):
    plant.store(device, AIR, start + np.arange(count) * SECOND, np.arange(count))


@pytest.mark.parametrize(
    ("chosen", "first", "last"),
    [([], 0.2, 0.7), (["a"], 0.31, 0.3101), (["a"], 0.5, 1), (["b"], 0, 0.4), ([], 0.9, 1), (["b"], 0, 1)],
)
def test_all_that_is_derived_is_as_if_the_readings_had_never_come(plant, chosen, first, last):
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
        plant.store("fridge", layout, times[:-50], *values[:, :-50])
        plant.store("pump", layout, times[kept], *left[:, kept])
        tidy(plant)
        plant.store("fridge", layout, times[-50:], *values[:, -50:])  # these stay fresh
    untouched = export(plant, "pump"), rollups_of(plant, "pump")

    assert delete(plant, channels=chosen, **between(start, end))["readings"] == count
    tidy(plant)

    assert (export(plant, "pump"), rollups_of(plant, "pump")) == untouched
    assert rollups_of(plant, "fridge") == rollups_of(plant, "pump")
    assert latest(plant) == {name: each for name, each in latest(plant, "pump").items() if each[0]}
    for name in latest(plant):
        for page in ("export", "series", "statistics"):
            ours, theirs = (
                plant.admin.get(f"/api/devices/{each}/{page}?channel={name}") for each in plant.keys
            )
            assert ours.text == theirs.text or (page == "statistics" and _same_figures(ours, theirs))


def _same_figures(*replies):
    ours, theirs = (
        {k: each.json()["channels"][0][k] for k in ("count", "min", "max", "mean")} for each in replies
    )
    return ours == pytest.approx(theirs)


def test_nothing_goes_unconfirmed_and_a_second_click_is_harmless(plant):
    store_seconds(plant, 100)
    before, plan = export(plant), ask(plant, **{"from": iso(START + 90 * SECOND)})
    list(finish_deletions(plant.cloud))
    assert plan["summary"].startswith("10 readings of all channels on fridge, 2023-11-14T22:14:50")
    assert (export(plant), deletions_logged(plant)) == (before, [])

    store_seconds(plant, 5, start=START + DAY)  # while the question is open
    assert [ask(plant, **plan["request"])["finished"] for _ in range(2)] == [False, False]
    assert [each["device"] for each in plant.call("GET", "deletions")] == ["fridge"]
    list(finish_deletions(plant.cloud))
    again = ask(plant, **plan["request"])
    assert (again["readings"], again["finished"]) == (0, True)
    assert len(export(plant).splitlines()) == 1 + 95
    assert deletions_logged(plant) == [plan["summary"]]


def test_a_batch_that_comes_again_brings_nothing_back(plant):
    store_seconds(plant, 100)
    delete(plant, channels=["air.temperature"])
    assert (latest(plant), rows_in(plant, streams), plant.call("GET", "storage")["oldest"]) == ({}, 0, None)
    plant.rows.clear()
    store_seconds(plant, 101)
    assert export(plant).splitlines()[1:] == [f"{iso(START + 100 * SECOND)},100.0"]
    assert plant.call("GET", "devices/fridge")["lost"] == 0


def test_readings_in_the_future_can_be_deleted(plant):
    store_seconds(plant, 10, start=plant.now - 20 * SECOND)
    true = latest(plant), export(plant)
    plant.store("fridge", AIR, [plant.now + 365 * DAY], [99])
    plant.wait(1)
    assert delete(plant, **{"from": "now"})["readings"] == 1
    assert (latest(plant), export(plant)) == true


def test_readings_that_no_chart_shows_can_be_deleted(plant):
    plant.store("fridge", AIR, START + np.arange(3) * SECOND, [1, np.inf, 3])
    assert delete(plant, **between(START + SECOND, START + SECOND))["readings"] == 1
    assert "inf" not in export(plant)
    with plant.cloud.database.write() as connection:
        connection.execute(chunks.update().values(body=b"\x01damaged"))
    assert delete(plant, to="now")["readings"] == 2
    assert rows_in(plant, chunks) == 0


def test_what_retention_left_of_other_times_stays(plant):
    start = START // DAY * DAY
    plant.store("fridge", SLOW, start + np.arange(3 * 8640) * 10 * SECOND, np.ones(3 * 8640))
    tidy(plant)
    with plant.cloud.database.write() as connection:
        save_retention(connection, Retention(raw_days=1))
    list(prune(plant.cloud.database, plant.now))
    assert rows_in(plant, chunks) == 0

    reply = delete(plant, to=iso(start + DAY + 1800 * SECOND))
    assert (reply["readings"], "goes whole" in reply["notes"][0]) == (8640 + 360, True)
    assert plant.call("GET", "devices/fridge/statistics")["channels"][0]["count"] == 2 * 8640 - 360
    assert plant.call("GET", "storage")["oldest"] == iso(start + DAY + 3600 * SECOND)
    delete(plant, to="now")
    assert (rows_in(plant, rollups), latest(plant)) == (0, {})


def test_a_deletion_lets_the_ingest_in_and_outlasts_a_restart(plant):
    rows = 200_000
    plant.store("fridge", FAST, START + np.arange(rows) * 10**7, *np.random.default_rng(0).random((2, rows)))
    tidy(plant)
    full_bytes, file = plant.call("GET", "storage")["size_bytes"], plant.folder / "cloud.sqlite"
    ask(plant, to="now", confirm=True)
    steps = finish_deletions(plant.cloud)
    next(steps)
    assert 0 < len(export(plant).splitlines()) < rows
    plant.store("fridge", FAST, [START + DAY], [1], [2])
    tidy(plant)
    plant.restart()
    list(finish_deletions(plant.cloud))
    tidy(plant)

    assert export(plant).splitlines()[1:] == [f"{iso(START + DAY)},1.0,2.0"]
    assert {row[-4] for row in rollups_of(plant, "fridge")} == {1}
    assert plant.call("GET", "storage")["size_bytes"] < full_bytes - 2_500_000
    assert ON_POSTGRES or file.stat().st_size < 500_000


def test_a_whole_device_goes_with_its_history_and_frees_its_name(plant):
    for device in plant.keys:
        store_seconds(plant, 100, device)
        plant.fire(device=device)
        plant.call("POST", f"devices/{device}/labels", {"start": "-1h", "end": "now", "label": "worn"})
    plant.call("POST", "rules", {"name": "cold", "device": "fridge", "when": "air.temperature < 1"})
    tidy(plant)
    pump = export(plant, "pump")

    reply = delete(plant, whole_device=True)
    assert (reply["readings"], "shut out" in reply["notes"][0]) == (100, True)
    store_seconds(plant, 5, start=START + DAY)  # its gateway still had these
    plant.fire(2)
    plant.report()
    plant.run(30)
    assert [each["name"] for each in plant.call("GET", "devices")] == ["pump"]
    assert [each["device"] for each in plant.call("GET", "alerts")] == ["pump"]
    assert (plant.call("GET", "rules"), rows_in(plant, streams), export(plant, "pump")) == ([], 1, pump)
    assert deletions_logged(plant) == [reply["summary"]]
    assert all(
        "fridge" not in plant.admin.get(page).text for page in ("/", "/alerts", "/gateways/plant", "/metrics")
    )
    plant.join("device", "fridge")
    assert latest(plant) == {}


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
def test_a_mistaken_request_deletes_nothing(plant, wanted, cause):
    store_seconds(plant, 10)
    reply = plant.admin.post("/api/devices/fridge/delete?wait_s=0", json=wanted | {"confirm": True})
    assert (reply.is_client_error, cause in reply.text) == (True, True)
    assert plant.call("GET", "deletions") == []


@pytest.mark.parametrize("sending", [False, True])
@pytest.mark.parametrize("revoked", [False, True])
def test_another_vendors_device_starts_a_new_history_unless_it_was_revoked(plant, sending, revoked):
    def is_listed():
        return "plug" in [each["name"] for each in plant.call("GET", "devices")]

    def report(online):
        devices = {"s1": wire.Presence(online, wire.Health(1, "", 1, True, source="z"), name="plug")}
        with plant.cloud.database.write() as connection:
            adopt_found(connection, plant.gateway.id, devices)
        plant.hello("plant", wire.Site(None, devices))
        return is_listed()

    assert report(sending)
    plant.keys["plug"] = "s1"
    plant.store("plug", AIR, [START], [1])
    if revoked:
        plant.call("POST", "devices/plug/revoke")
    delete(plant, "plug", whole_device=True)
    stays = sending and not revoked
    assert (is_listed(), report(False), report(True)) == (stays, stays, not revoked)
    plant.store("plug", AIR, [plant.now], [2])
    with plant.cloud.database.read() as connection:
        assert revoked_found(connection, plant.gateway.id) == ("s1",) * revoked
        assert connection.scalars(sa.select(chunks.c.first_time)).all() == [plant.now] * (not revoked)


@pytest.mark.parametrize("wanted", [{}, {"whole_device": True}])
def test_a_confirmation_spares_a_device_that_has_got_the_name_since(plant, wanted):
    for device in plant.keys:
        plant.store(device, AIR, [START], [1])
    request = ask(plant, **wanted)["request"]
    plant.call("PATCH", "devices/fridge", {"name": "freezer"})
    plant.call("PATCH", "devices/pump", {"name": "fridge"})
    assert "another device is called fridge" in plant.refusal("POST", "devices/fridge/delete", request)
    assert plant.call("GET", "deletions") == []


def test_deleting_the_future_spares_what_is_measured_until_it_is_done(plant):
    plant.store("fridge", AIR, [plant.now + DAY], [1])
    request = ask(plant, **{"from": "now"})["request"]
    plant.wait(120)
    plant.store("fridge", AIR, [plant.now - SECOND], [2])
    ask(plant, **request)
    plant.store("fridge", AIR, [plant.now + SECOND], [3])
    list(finish_deletions(plant.cloud))
    lines = plant.admin.get("/api/devices/fridge/export").text.splitlines()[1:]
    assert [line.partition(",")[2] for line in lines] == ["2.0", "3.0"]

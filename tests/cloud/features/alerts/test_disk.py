"""The cloud's disk, whose size the test sets."""

import pytest
import sqlalchemy as sa

from sixc_cloud.platform.db.disk import RESERVE, Space
from sixc_core.data.durations import SECOND

from support.cloud_app import PASSWORD
from support.postgres import ON_POSTGRES
from support.scripted_fleet import AIR, ScriptedFleet

GB, MB, HOUR = 10**9, 10**6, 3600


class Volume:
    """Of 100 GB. Like a real one, it gains what the reserve gives up."""

    def __init__(self, fleet, free_bytes):
        self.fleet, self.free_bytes = fleet, free_bytes
        self.attach()

    def attach(self):
        self.fleet.cloud.disk.measure = self.measure
        self.fleet.cloud.disk.check()

    def reserve_bytes(self):
        reserve = self.fleet.folder / RESERVE
        return reserve.stat().st_size if reserve.exists() else 0

    def measure(self, _folder):
        return Space(100 * GB, max(0, self.free_bytes - self.reserve_bytes()))

    def run(self, seconds, *, per_day=0, step_s=600):
        def use():
            self.free_bytes -= round(per_day * min(step_s, seconds) / 86_400)
            self.fleet.cloud.disk.check()

        self.fleet.run(seconds, step_s, use)


@pytest.fixture
def fleet(tmp_path):
    with ScriptedFleet(tmp_path) as fleet:
        yield fleet


def disk_alerts(fleet, state="firing"):
    found = fleet.call("GET", "alerts")
    return {a["rule"]: a for a in found if a["rule"].startswith("disk:") and a["state"] == state}


def test_a_filling_disk_is_announced_a_week_ahead_and_once(fleet):
    volume = Volume(fleet, 30 * GB)
    volume.run(20 * HOUR, per_day=3.7 * GB)
    assert not disk_alerts(fleet)
    volume.run(24 * HOUR, per_day=3.7 * GB)
    alert = disk_alerts(fleet)["disk:filling"]
    assert alert["severity"] == "warning"
    assert "room for 23 GB more, and at this rate is full in about 6 d" in alert["message"]

    fleet.restart()
    volume.attach()
    volume.run(4 * HOUR, per_day=3.7 * GB)
    assert disk_alerts(fleet)["disk:filling"]["id"] == alert["id"]
    volume.free_bytes += 50 * GB
    volume.run(5)
    assert not disk_alerts(fleet)


def test_one_large_file_is_no_trend_but_little_room_is_announced(fleet):
    volume = Volume(fleet, 30 * GB)
    volume.run(HOUR)
    volume.free_bytes -= 25 * GB
    volume.run(HOUR)
    assert not disk_alerts(fleet)
    volume.free_bytes = GB // 2
    volume.run(5)
    assert set(disk_alerts(fleet)) == {"disk:filling"}


def test_a_full_disk_shows_everywhere_and_takes_no_imports_or_backups(fleet):
    volume = Volume(fleet, 30 * GB)
    fleet.add_user("ann", "viewer")
    assert volume.reserve_bytes() == 32 * MB
    volume.free_bytes = 32 * MB
    volume.run(5)

    assert volume.reserve_bytes() == 8 * MB
    assert disk_alerts(fleet)["disk:full"]["severity"] == "critical"
    health = fleet.client().get("/healthz")
    assert (health.status_code, "disk is full" in health.text) == (503, True)
    assert fleet.client().get("/healthz?ignore=disk").status_code == 200
    assert "disk is full" in fleet.browser(name="ann", password=PASSWORD).get("/").text
    assert "sixc delete" in fleet.call("GET", "storage")["problem"]
    readings = {"channels": [{"name": "a"}], "time_ns": [fleet.now - SECOND], "values": [[1]]}
    for refused in (fleet.admin.post("/api/devices/x/import", json=readings), fleet.admin.get("/api/backup")):
        assert (refused.status_code, "disk is full" in refused.text) == (507, True)

    volume.free_bytes = 30 * GB
    volume.run(5)
    assert not disk_alerts(fleet)
    assert fleet.client().get("/healthz").status_code == 200
    assert volume.reserve_bytes() == 32 * MB


def test_a_full_disk_leaves_readings_with_the_gateway_and_takes_alerts(fleet):
    volume = Volume(fleet, 0)
    with pytest.raises(AssertionError, match="its disk is full"):
        fleet.store("fridge", AIR, [fleet.now], [9])
    fleet.fire()
    assert [each["rule"] for each in fleet.call("GET", "alerts")] == ["too_warm"]

    volume.free_bytes = 30 * GB
    volume.run(5)
    fleet.rows["fridge", AIR.id] = 0
    fleet.store("fridge", AIR, [fleet.now - 5 * SECOND], [9])
    fridge = fleet.call("GET", "devices/fridge")
    assert (fridge["channels"]["air.temperature"]["value"], fridge["lost"]) == (9, 0)


def test_a_database_that_refuses_for_lack_of_room_counts_as_full(fleet):
    """As under a quota, or on another machine, where the free space tells nothing."""
    volume, database = Volume(fleet, 30 * GB), fleet.cloud.database

    def limit(connection):
        if ON_POSTGRES:
            connection.exec_driver_sql("DO $$ BEGIN RAISE disk_full; END $$")
        connection.exec_driver_sql("PRAGMA max_page_count = 1")

    def before_insert(connection, statement, *_):
        if isinstance(statement, sa.Insert):
            limit(connection)

    sa.event.listen(database.engine, "before_execute", before_insert)
    readings = {"channels": [{"name": f"{n:200}"} for n in range(99)], "time_ns": [1], "values": [[1]] * 99}
    refused = fleet.admin.post("/api/devices/x/import", json=readings)
    assert (refused.status_code, "no room" in refused.text) == (507, True)
    sa.event.remove(database.engine, "before_execute", before_insert)
    database.engine.dispose()

    volume.run(5)
    assert fleet.cloud.disk.is_full
    volume.run(30)
    assert (fleet.cloud.disk.is_full, set(disk_alerts(fleet))) == (False, {"disk:full"})
    volume.run(60)
    assert not disk_alerts(fleet)

"""Import, export, backup and metrics through the command line."""

import io
import json
import shutil
import stat

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.site import Site
from support.waiting import wait_for

LOG = """\
Cold room 2;;
Date;Air temp. (°C);Door
13.01.2026 08:00:00;4,25;0
13.01.2026 08:01:00;;1
13.01.2026 08:02:00;-0,1;0
"""
EXPORTED = """\
time,air_temp_c_,door
2026-01-13T07:00:00.000000Z,4.25,0.0
2026-01-13T07:01:00.000000Z,,1.0
2026-01-13T07:02:00.000000Z,-0.1,0.0
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("files")) as site:
        site.start_cloud()
        (site.folder / "log.csv").write_text(LOG)
        site.first = site.sixc("import", "room", site.folder / "log.csv", "--timezone", "Europe/Berlin")
        yield site


def test_same_file_twice_adds_nothing(site):
    assert "added 5 readings" in site.first.stdout
    again = site.sixc("import", "room", site.folder / "log.csv", "--timezone", "Europe/Berlin")
    assert "added 0 readings" in again.stdout
    assert site.sixc("export", "room").stdout == EXPORTED


def test_a_devices_own_export_finds_its_channels_again(tmp_path):
    with Site(tmp_path) as site:
        site.start_cloud()
        site.start_gateway()
        site.start_device("pump", '[sensors.pump]\ndriver = "simulated_pump"\nevery = "100ms"')
        wait_for(lambda: len(site.export("pump", "pump.flow")) > 1)
        site.sixc("export", "pump", "-o", file := tmp_path / "pump.csv")
        assert "added 0 readings of pump." in site.sixc("import", "pump", file).stdout
        assert site.device("pump")["channels"]["pump.flow"]["unit"] == "l/min"


def test_export_takes_channels_and_a_range_with_both_ends(site):
    range_ = ["--from", "2026-01-13T08:01+01:00", "--to", "2026-01-13 07:02"]
    assert site.sixc("export", "room", "--channel", "door", *range_).stdout.splitlines() == [
        "time,door",
        "2026-01-13T07:01:00.000000Z,1.0",
        "2026-01-13T07:02:00.000000Z,0.0",
    ]


def test_parquet_holds_what_the_csv_holds(site):
    site.sixc("export", "room", "-o", site.folder / "room.parquet")
    expected = pd.read_csv(io.StringIO(EXPORTED), parse_dates=["time"])
    pd.testing.assert_frame_equal(pd.read_parquet(site.folder / "room.parquet"), expected, check_dtype=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "rooom"], "did you mean 'room'?"),
        (["export", "room", "--channel", "dor"], "did you mean 'door'?"),
        (["export", "room", "--from", "yesterday"], "is not a time"),
        (["retention", "--raw", "3h"], "whole number of days"),
    ],
)
def test_mistake_is_one_line_that_names_it(site, arguments, message):
    done = site.sixc(*arguments, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    "body",
    [
        {"channels": [{"name": "a"}], "time_ns": [1, 2], "values": [[1]]},
        {"channels": [{"name": "a"}, {"name": "a"}], "time_ns": [1], "values": [[1], [2]]},
        {"channels": [{"name": "a"}], "time_ns": [2**64], "values": [[1]]},
        {"channels": [], "time_ns": [1], "values": []},
    ],
)
def test_malformed_import_is_refused_and_makes_no_device(site, body):
    assert site.api.post("/api/devices/ghost/import", json=body).status_code == 400
    assert [device["name"] for device in site.get("/api/devices")] == ["room"]


def test_retention_is_shown_and_set(site):
    assert site.sixc("retention", "--raw", "3650d").stdout.splitlines()[:2] == [
        "raw readings  3650 days",
        "rollups       forever",
    ]


def test_status_and_metrics_show_the_device(site):
    assert json.loads(site.sixc("status", "--json").stdout)["devices"][0]["name"] == "room"
    families = text_string_to_metric_families(site.api.get("/metrics").text)
    samples = {
        (each.name, *sorted(each.labels.values())): each.value
        for family in families
        for each in family.samples
    }
    assert samples["sixc_channel_value", "air_temp_c_", "room"] == -0.1
    assert samples["sixc_device_lost_readings", "room"] == samples["sixc_open_alerts", "critical"] == 0


def test_fleet_reconnects_to_a_cloud_restored_from_an_online_backup(tmp_path):
    with Site(tmp_path) as site:
        site.start_cloud()
        site.start_gateway()
        site.start_device(
            "pump", 'flush = "100ms"\n[sensors.pump]\ndriver = "simulated_pump"\nevery = "20ms"'
        )
        before = wait_for(lambda: site.export("pump", "pump.flow"))
        backup = tmp_path / "backup.tar"
        site.sixc("backup", backup)
        assert stat.S_IMODE(backup.stat().st_mode) == 0o600
        wait_for(
            lambda: len(site.export("pump", "pump.flow")) > len(before) + 250, "readings after the backup"
        )

        site.cloud.kill()
        assert (
            "already has"
            in site.sixc("cloud", "restore", backup, "--data", site.cloud.folder, check=False).stderr
        )
        shutil.rmtree(site.cloud.folder)
        (tmp_path / "cut.tar").write_bytes(backup.read_bytes()[:30_000])
        cut = site.sixc("cloud", "restore", tmp_path / "cut.tar", "--data", site.cloud.folder, check=False)
        assert "not a whole backup" in cut.stderr
        site.sixc("cloud", "restore", backup, "--data", site.cloud.folder)
        site.cloud.start()
        site.wait_for_cloud()

        # What only the lost cloud held is counted.
        wait_for(
            lambda: site.device("pump")["online"] and site.device("pump")["lost"] > 0, "the fleet to return"
        )
        assert site.export("pump", "pump.flow")[: len(before)] == before

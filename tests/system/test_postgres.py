"""Several cloud processes on one PostgreSQL, and moving there. tests/cloud runs on it too (`make test`)."""

import json

import httpx2
import pytest

from support.ports import free_port
from support.postgres import shared_postgres
from support.proxy import Proxy
from support.recording import assert_comes_back, replay, stored, write_recording
from support.site import Site
from support.waiting import wait_for

LEASE = "holds the lease"


@pytest.fixture
def pair(tmp_path):
    """Two processes behind a load balancer, the second from an empty folder. Both are called directly too."""
    database, second_port = shared_postgres().new_database(), free_port()
    with Site(tmp_path) as site:
        balancer = Proxy(site.port, second_port)
        options = ["--database", database, "--public-url", f"http://127.0.0.1:{balancer.port}"]
        site.start_cloud(*options).wait_for_log(LEASE)
        site.second = site.launch("second", "cloud", "run", "--listen", f"127.0.0.1:{second_port}", *options)
        site.second.wait_for_log("the cloud is at")
        site.second_url = f"http://127.0.0.1:{second_port}"
        yield site
        balancer.close()


def events(reply):
    for line in reply.iter_lines():
        if line.startswith("event: "):
            kind = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield kind, json.loads(line.removeprefix("data: "))


def test_live_updates_and_commands_cross_processes(pair):
    pair.start_gateway()
    toml = '[sensors.air]\ndriver = "simulated_cold_room"\nevery = "2ms"\n[outputs.lamp]\npin = 17'
    pair.start_device("room", toml).wait_for_log("connected to the gateway")
    assert LEASE not in pair.second.log

    # Whichever process holds the gateway's link, one of these two does not.
    for url, level in ((pair.url, 1), (pair.second_url, 0)):
        with (
            httpx2.Client(base_url=url, headers=pair.api.headers, trust_env=False, timeout=60) as client,
            client.stream("GET", "/api/live?device=room") as reply,
        ):
            news = events(reply)
            assert next(data for kind, data in news if kind == "readings")["values"]
            client.post(
                "/api/devices/room/commands", json={"action": "set", "target": "lamp", "level": level}
            )
            assert next(data for kind, data in news if kind == "command")["state"] == "done"
        wait_for(lambda level=level: pair.value("room", "lamp") == level)


def test_killing_either_process_under_load_loses_and_repeats_nothing(pair):
    expected = write_recording(pair.folder / "pump.csv", 30_000)
    pair.start_gateway(settings='flush = "0s"')
    device = pair.start_device("pump", replay(25), "--until-done")
    wait_for(lambda: stored(pair) > 100)

    pair.cloud.kill()
    pair.second.wait_for_log(LEASE)
    pair.cloud.start()
    pair.wait_for_cloud()
    pair.second.kill()

    assert device.wait() == 0
    assert_comes_back(pair, expected)


def test_one_command_moves_a_fleet_from_sqlite_and_a_backup_brings_it_back(tmp_path):
    expected = write_recording(tmp_path / "pump.csv", 3000)
    database = shared_postgres().new_database()
    with Site(tmp_path) as site:
        site.start_cloud("--database", f"sqlite:///{tmp_path}/cloud/cloud.sqlite")
        site.start_gateway(settings='flush = "0s"')
        device = site.start_device("pump", replay(4), "--until-done")
        wait_for(lambda: stored(site) > 100)
        move = ["cloud", "move", "--data", site.cloud.folder, "--database", database]
        assert "another sixc is using" in site.sixc(*move, check=False).stderr
        site.cloud.stop()

        site.sixc(*move)
        assert "already holds a fleet" in site.sixc(*move, check=False).stderr
        site.cloud.arguments += ["--database", database]
        site.cloud.start()
        site.wait_for_cloud()
        assert device.wait() == 0
        assert_comes_back(site, expected)
        site.enroll("device", "new", gateway="plant")  # ids go on after the copied ones

        site.sixc("backup", tmp_path / "backup.tar")
        site.cloud.stop()
        site.sixc("cloud", "restore", tmp_path / "backup.tar", "--data", tmp_path / "restored")
        site.cloud = site.launch("restored", "cloud", "run", "--listen", f"127.0.0.1:{site.port}")
        site.wait_for_cloud()
        assert_comes_back(site, expected)

"""Config from the command line, through the gateway, to a running agent and back."""

import subprocess

import pytest

from support.site import SIXC, Site
from support.waiting import wait_for

LOCAL = """
flush = "50ms"
[sensors.pump]
driver = "simulated_pump"
every = "200ms"
[outputs.lamp]
pin = 5
"""
ROOM = '[sensors.room]\ndriver = "simulated_cold_room"\nevery = "200ms"\n'
ROOMS = ("--tag", "rooms", "--trial", "1s")
STARTED = "the config from the cloud is running"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("config")) as site:
        site.start_cloud()
        site.gateway = site.start_gateway()
        site.agent = site.start_device("one", LOCAL)
        wait_for(lambda: site.device("one")["online"], "the device")
        yield site


def push(site, toml, *target, check=True):
    file = site.folder / "layer.toml"
    file.write_text(toml)
    return site.sixc("config", "push", file, *target, check=check)


def put(site, toml, device="one"):
    assert site.api.put(f"/api/devices/{device}/config", json={"toml": toml}).is_success


def verdict(site, device="one"):
    def settled():
        (progress,) = site.get(f"/api/devices/{device}/config")["devices"]
        return progress["state"] != "pending" and progress

    return wait_for(settled, "the device's verdict")


def keeps_coming(site, channel, device="one"):
    before = len(site.export(device, channel))
    wait_for(lambda: len(site.export(device, channel)) > before + 2, f"readings of {channel}")


def test_tags_layer_lies_between_the_local_file_and_the_devices_own(site):
    site.sixc("tag", "add", "rooms", "one")
    assert push(site, ROOM + "[outputs.fan]\npin = 5\nenabled = false", *ROOMS).stdout.split()[3:] == [
        "one",
        "running",
    ]
    keeps_coming(site, "room.temperature")
    push(site, "[outputs.fan]\npin = 6\nenabled = true", "one")
    push(site, ROOM + "[outputs.fan]\npin = 5\nsafe = true", *ROOMS)
    wait_for(lambda: site.value("one", "fan") == 1, "the tag's safe level on the device's pin")
    shown = [
        line.split(None, 2) for line in site.sixc("config", "show", "one", "--effective").stdout.splitlines()
    ]
    assert ["outputs.lamp.pin", "5", "local file"] in shown
    assert ["outputs.fan.safe", "true", "tag rooms"] in shown
    assert ["outputs.fan.pin", "6", "device layer"] in shown
    site.sixc("config", "clear", *ROOMS)
    site.sixc("config", "clear", "one")
    assert set(site.device("one")["outputs"]) == {"lamp"}


def test_config_that_fails_is_rolled_back_and_its_cause_reported(site):
    put(site, ROOM)
    assert verdict(site)["state"] == "running"
    done = push(site, '[sensors.pump]\nevry = "1s"', "one", check=False)
    assert done.returncode == 1
    assert "device layer: sensors.pump.evry: unknown setting; did you mean 'every'?" in done.stdout
    assert "evry" in site.sixc("status").stdout
    put(site, '[rules.hot]\nwhen = "pump.baering > 60"\nalert = "info"')
    assert verdict(site)["reason"].startswith("rules.hot.when: no channel")
    put(
        site,
        '[sensors.pump]\nenabled = false\n[sensors.gps]\ndriver = "nmea"\nport = "/dev/serial/by-id/absent"',
    )
    assert verdict(site)["reason"].startswith("sensors.gps did not start")
    for channel in "pump.flow", "room.temperature":
        keeps_coming(site, channel)
    assert site.device("one")["faults"] == {}
    history = site.sixc("config", "history", "one").stdout
    assert '\n-evry = "1s"\n+[rules.hot]' in history
    site.sixc("config", "restore", int(history.split()[1].rstrip(",")) - 3, "one")
    assert site.sixc("config", "show", "one").stdout == ROOM


def test_device_refuses_a_file_outside_its_folder_that_the_cloud_cannot_tell(site):
    outside = site.folder / "outside"
    put(site, f'watchdog = "{outside}"')
    assert "outside the data folder" in verdict(site)["reason"]
    assert not outside.exists()


def test_change_costs_no_reading(site):
    rows = 600
    (site.folder / "count.csv").write_text(
        "time,n\n" + "".join(f"{1.7e9 + n:.0f},{n}\n" for n in range(rows))
    )
    local = 'flush = "50ms"\n[sensors.count]\ndriver = "replay"\nfile = "count.csv"\nspeed = 20\n'
    agent = site.start_device("two", local)
    for layer, state in (ROOM, "running"), ("[sensors.count]\nspeed = 30", "running"), ("a = 1", "refused"):
        keeps_coming(site, "count.n", "two")
        put(site, layer, "two")
        assert verdict(site, "two")["state"] == state
    put(site, '[sensors.count]\nspeed = "max"', "two")
    wait_for(lambda: site.value("two", "count.n") == rows - 1, "the last row")
    assert [float(row["count.n"]) for row in site.export("two", "count.n")] == list(range(rows))
    agent.stop()


def test_offline_device_gets_it_on_its_return_and_no_reconnect_applies_it_again(site):
    site.agent.stop()
    wait_for(lambda: not site.device("one")["online"], "the device to leave")
    assert "offline" in push(site, "[outputs.horn]\npin = 20", "one").stdout
    before = site.agent.log.count(STARTED)
    site.agent.start()
    assert verdict(site)["state"] == "running"
    site.gateway.stop()
    site.gateway.start()
    keeps_coming(site, "pump.flow")
    assert len(site.export("one", "horn")) == 1
    site.agent.stop()
    site.agent.start()
    wait_for(lambda: len(site.export("one", "horn")) == 2, "the stored config to start")
    keeps_coming(site, "pump.flow")
    assert site.agent.log.count(STARTED) == before + 1


def test_a_push_to_a_tag_is_halted_resumed_and_rolled_back_from_the_command_line(site):
    def outputs():
        return ["bell" in site.device(name)["outputs"] for name in names]

    names = ("left", "right")
    for name in names:
        site.start_device(name, LOCAL)
    wait_for(lambda: all(site.device(name)["online"] for name in names), "both devices")
    site.sixc("tag", "add", "pair", *names)
    (file := site.folder / "bell.toml").write_text("[outputs.bell]\npin = 21")
    command = [*SIXC, "config", "push", file, "--tag", "pair", "--trial", "1h"]
    with subprocess.Popen(command, env=site.environment, stderr=subprocess.PIPE, text=True) as waiting:
        try:
            wait_for(lambda: outputs() == [True, False], "the canary")
            site.sixc("config", "halt", "--tag", "pair")
            assert "is halted" in waiting.communicate(timeout=60)[1].splitlines()[-1]
        finally:
            waiting.kill()
    assert waiting.returncode == 1
    impatient = site.sixc("config", "resume", "--tag", "pair", "--timeout", "1ms", check=False)
    assert (impatient.returncode, "has not passed on 2 of 2" in impatient.stderr) == (1, True)
    site.sixc("config", "rollback", "--tag", "pair")
    assert outputs() == [False, False]
    site.sixc("config", "push", file, "--tag", "pair", "--trial", "1s")
    assert outputs() == [True, True]
    refused = push(site, '[sensors.pump]\nevry = "1s"', "--tag", "pair", check=False)
    assert (refused.returncode, "left went first and failed" in refused.stdout) == (1, True)
    assert "evry" in refused.stderr.splitlines()[-1]

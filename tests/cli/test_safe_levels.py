"""Outputs after the agent was killed, and the signs of life that tell systemd of a hang."""

import json
import signal
import socket

import pytest

from sixc_core.protocol.wire import ConfigLayer
from sixc_core.runtime.watchdog import Watchdog
from sixc_device.config.plan import load_plan
from sixc_device.drivers.pins import pin_factory
from sixc_device.safe_levels import has_record, make_safe, record_boot_levels, record_outputs

from support.relay_module import RelayModule
from support.site import Site, free_port
from support.waiting import wait_for

CONFIG = """
[outputs.heater]
pin = 17
min_off = "3m"
[outputs.valve]
pin = 22
active_low = true
[outputs.spare]
pin = 5
"""
LAYER = ConfigLayer("tag", "[outputs.fan]\npin = 23\nsafe = true\n[outputs.spare]\nenabled = false")


@pytest.fixture
def pins(monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    pin_factory().reset()
    yield pin_factory()
    pin_factory().reset()


@pytest.fixture
def recorded(tmp_path, pins):
    (file := tmp_path / "device.toml").write_text(CONFIG)
    plan = load_plan(file, [LAYER])
    record_outputs(tmp_path, plan)
    record_boot_levels(tmp_path, plan)
    file.write_text("[half edited")
    return tmp_path


@pytest.fixture
def systemd():
    """The socket on which it hears from a service."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")
        listener.settimeout(60)
        yield listener, "@" + listener.getsockname()[1:].decode()


def test_every_output_of_file_and_layers_is_driven_to_its_safe_level(recorded, pins):
    for number, unsafe in {17: True, 22: False, 23: False}.items():
        pins.pin(number).output_with_state(unsafe)
    assert make_safe(recorded) == {"heater": "", "valve": "", "fan": ""}
    assert [bool(pins.pin(number).state) for number in (17, 22, 23)] == [False, True, True]
    assert json.loads((recorded / "boot-levels.json").read_text()) == {"17": False, "22": True, "23": True}


@pytest.mark.parametrize(
    "harm",
    [lambda file: file.write_bytes(b"\0" * 100), lambda file: file.unlink()],
    ids=["damaged", "deleted"],
)
def test_lost_record_leaves_no_output_unsafe(recorded, pins, harm):
    harm(recorded / "outputs.json")
    assert has_record(recorded)
    pins.pin(17).output_with_state(True)
    make_safe(recorded)
    assert not pins.pin(17).state


def test_an_output_that_fails_does_not_keep_the_others_unsafe(tmp_path, pins):
    dead = f'[outputs.pump]\ncoil = 1\nlink = {{ host = "127.0.0.1", tcp_port = {free_port()} }}\n'
    (tmp_path / "device.toml").write_text(dead + CONFIG)
    record_outputs(tmp_path, load_plan(tmp_path / "device.toml"))
    pins.pin(17).output_with_state(True)
    assert [name for name, problem in make_safe(tmp_path).items() if problem] == ["pump"]
    assert not pins.pin(17).state


def test_a_running_agent_feeds_systemd_and_a_killed_one_is_made_safe(tmp_path, systemd):
    listener, address = systemd
    (tmp_path / "device.toml").write_text(CONFIG)
    with Site(tmp_path) as site:
        site.environment["NOTIFY_SOCKET"] = address
        agent = site.launch("pi", "device", "run", tmp_path / "device.toml")
        assert [listener.recv(64), listener.recv(64)] == [b"READY=1", b"WATCHDOG=1"]
        refused = site.sixc("device", "safe", "--data", agent.folder, check=False)
        assert "another sixc is using" in refused.stderr
        agent.kill()
        assert site.sixc("device", "safe", "--data", agent.folder).stdout.count("at its safe level") == 3


def test_agent_whose_terminal_closes_leaves_its_outputs_safe(tmp_path):
    with RelayModule() as relay, Site(tmp_path) as site:
        (tmp_path / "device.toml").write_text(f"""
            sensors.door = {{ driver = "gpio", pin = 27 }}
            outputs.heater = {relay.output}
            rules.heat = {{ when = "door or not door", set = {{ heater = true }} }}
        """)
        inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under `nohup`
        agent = site.launch("pi", "device", "run", tmp_path / "device.toml")
        signal.signal(signal.SIGHUP, inherited)
        wait_for(lambda: relay.on, "the heater")
        agent.popen.send_signal(signal.SIGHUP)
        assert (agent.wait(), relay.on) == (0, False)


def test_waiting_for_the_cloud_is_no_hang(systemd, monkeypatch):
    listener, address = systemd
    monkeypatch.setenv("NOTIFY_SOCKET", address)
    monkeypatch.setattr("sixc_core.runtime.watchdog.FEED_EVERY_S", 0.05)
    with Watchdog().excused():
        assert [listener.recv(64) for _ in range(4)] == [b"READY=1", b"WATCHDOG=1"] * 2

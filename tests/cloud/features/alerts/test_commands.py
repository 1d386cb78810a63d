"""The commands, in this process, against the cloud's application."""

import pytest
from typer.testing import CliRunner

from sixc.client import Client
from sixc.main import build_app

from support.mailboxes import SECRET
from support.scripted_fleet import AIR


@pytest.fixture
def sixc(fleet, monkeypatch):
    class InProcess:
        def call(self, method, *path, body=None, **query):
            return fleet.call(method, "/".join(path), body, **query)

    def run(*arguments):
        result = CliRunner().invoke(build_app(arguments[0]), arguments)
        return result.output + str(result.exception or "")

    monkeypatch.setattr(Client, "configured", InProcess)
    return run


def test_alerts_lists_the_open_ones_without_control_codes(fleet, sixc):
    assert sixc("alerts") == "No open alerts.\n"
    fleet.fire(1, message="hot\x1b[2J")
    fleet.resolve(2, device="pump")
    assert sixc("alerts").splitlines()[1].split()[:5] == ["1", "firing", "warning", "fridge", "too_warm"]
    assert "\x1b" not in sixc("alerts")
    assert "resolved" in sixc("alerts", "--all", "--device", "pump")


def test_mute_adds_lists_and_ends(fleet, sixc):
    assert "--for 2h" in sixc("mute", "--device", "pump")
    assert sixc("mute", "--for", "2h", "--device", "pump").splitlines()[1].split()[:3] == ["1", "pump", "*"]
    fleet.call("POST", "mutes", {"weekly": {"days": ["sun"], "opens": "22:00", "closes": "06:00"}})
    assert "sun 22:00-06:00 UTC" in sixc("mute")
    assert sixc("unmute", "1") + sixc("unmute", "2") + sixc("mute") == "Nothing is muted.\n"


def test_notify_adds_tests_and_removes(sixc, hook):
    assert SECRET not in sixc("notify", "add", "crew", hook.url, "--min-severity", "critical")
    assert (sixc("notify", "test", "crew"), len(hook.received)) == ("sent\n", 1)
    assert "did you mean 'crew'" in sixc("notify", "remove", "crwe")
    assert "critical" in sixc("notify", "list")
    assert "Nobody" in sixc("notify", "remove", "crew") + sixc("notify", "list")


def test_rules_says_which_cannot_run(fleet, sixc):
    assert sixc("rules").startswith("No rules.")
    fleet.store("fridge", AIR, [fleet.now], [4])
    for name in ("cold", "warm"):
        fleet.call("POST", "rules", {"name": name, "device": "fridge", "when": "air.temperature"})
    fleet.report(stopped_rules={"warm": "has no channel"}, own={"faults": {"rule door": "no device"}})
    assert [" ".join(line.split()) for line in sixc("rules").splitlines()[1:]] == [
        "cold fridge active air.temperature",
        "warm fridge cannot run air.temperature fridge has no channel",
        "door site plant cannot run in gateway.toml no device",
    ]

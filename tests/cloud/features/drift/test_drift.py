"""What the cloud makes of a device's reports on its models' inputs."""

import math
from types import SimpleNamespace

import pytest

from sixc.client import Client
from sixc.commands import drift as commands
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.events import FIGURES, InputReport, InputSummary, Move
from sixc_core.data.instants import iso
from sixc_core.protocol.deployment import ModelState, Running

from support.scripted_fleet import AIR, ScriptedFleet

DIGEST = "ab" * 32


@pytest.fixture
def fleet(tmp_path):
    with ScriptedFleet(tmp_path) as fleet:
        fleet.report(models={"health": ModelState(Running(DIGEST))})
        yield fleet


def send(fleet, move, *, ago_s=0, figures=(3, 4, 5, 4, 9, 9), digest=DIGEST, **fields):
    inputs = [InputSummary("air.temperature", "°C", FIGURES.pack(*figures), move=move)]
    time = fleet.now - ago_s * SECOND
    fleet.event("fridge", InputReport(time, "health", bytes.fromhex(digest[:12]), inputs, **fields))


def drift(fleet):
    return fleet.call("GET", "devices/fridge/drift")


def test_a_move_shows_everywhere_with_the_range_to_learn_from(fleet):
    fleet.store("fridge", AIR, [fleet.now + 30 * SECOND], [9])
    send(fleet, Move(5.004, 80 * SECOND, 64 * SECOND))
    (model,) = drift(fleet)
    assert (model["summary"], model["since"]) == (
        "air.temperature is 5 °C higher",
        iso(fleet.now - 80 * SECOND),
    )
    assert model["relearn"] == {
        "start": iso(fleet.now - 64 * SECOND),
        "end": iso(fleet.now + 30 * SECOND),
        "channels": ["air.temperature"],
    }
    assert fleet.call("GET", "devices/fridge")["drifting"] == {"health": ["air.temperature"]}
    metric = 'sixc_input_drifting{channel="air.temperature",device="fridge",model="health"} 1'
    assert metric in fleet.admin.get("/metrics").text


@pytest.mark.parametrize("output", ["health.score", "health.label"])
def test_only_a_detector_is_told_to_learn_normal_again(fleet, output, monkeypatch, capsys):
    fleet.store("fridge", Layout((Channel(output),)), [fleet.now], [1])
    send(fleet, Move(5, 0, 0))
    client = SimpleNamespace(call=lambda method, *path: fleet.call(method, "/".join(path)))
    monkeypatch.setattr(Client, "configured", lambda: client)
    commands.drift("fridge")
    advice = capsys.readouterr().out.splitlines()[-1]
    assert ("--deploy" in advice, "--task" in advice) == (output == "health.score", output != "health.score")


def test_the_beginning_outlasts_a_restart_of_the_device_and_a_late_report(fleet):
    send(fleet, Move(5, 0, 0), ago_s=3600)
    send(fleet, Move(6, 16 * SECOND, 16 * SECOND))
    send(fleet, None, ago_s=7200)
    (moved,) = drift(fleet)[0]["inputs"]
    assert (moved["moved_by"], moved["since"]) == (6, iso(fleet.now - 3600 * SECOND))


def test_it_clears_when_the_input_returns(fleet):
    send(fleet, Move(5, 0, 0), ago_s=60)
    send(fleet, None)
    assert [(each["drifting"], each["relearn"]) for each in drift(fleet)] == [(False, None)]


@pytest.mark.parametrize("models", [{}, {"health": ModelState(Running("cd" * 32))}])
def test_it_clears_when_the_model_is_removed_or_replaced(fleet, models):
    send(fleet, Move(5, 0, 0))
    fleet.report(models=models)
    assert (drift(fleet), fleet.call("GET", "devices/fridge")["drifting"]) == ([], {})


def test_a_gateways_model_counts_until_the_gateway_takes_it_back(fleet):
    fleet.report()
    send(fleet, Move(5, 0, 0), at_gateway=True)
    assert drift(fleet)[0]["drifting"]
    send(fleet, None, digest="", at_gateway=True)
    assert drift(fleet) == []


def test_absurd_figures_break_nothing(fleet):
    for ago_s in (60, 0):
        send(fleet, Move(math.inf, 2**63 - 1, 2**63 - 1), ago_s=ago_s, figures=[math.nan] * 6)
    (moved,) = drift(fleet)[0]["inputs"]
    assert (moved["trained"], moved["recent"], moved["moved_by"]) == (None, None, None)

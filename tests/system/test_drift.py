"""A real pump's recording, replayed by real agents to a real cloud, with and without a shifted channel."""

import os

import pytest

from sixc_core.data.durations import SECOND
from sixc_core.data.instants import parse_instant
from sixc_models.training import read_recording, train_anomaly

from support.signals import changed, write_csv
from support.waiting import wait_for

REPLAY = """
sensors.pump = {{ driver = "replay", file = "{name}.csv", speed = "max" }}
models.health = {{ file = "pump.tflite", sensor = "pump" }}
"""


def learn_at_a_terminal(site, answer):
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        keys.write(f"{answer}\n".encode())
        options = ("--from", "2000-01-01", "--no-deploy", "--detach")
        return site.sixc("model", "learn", "moved", *options, stdin=stdin, check=False)


def test_the_shifted_channel_is_named_until_a_new_model_takes_over(site, recordings):
    whole = read_recording(recordings / "skab/anomaly-free/anomaly-free.csv")
    train_anomaly([whole[:2000]]).save(site.folder / "pump.tflite")
    steady, moved = whole[2000:], changed(whole[2000:], "current", slice(3000, None), 2)
    site.start_gateway()
    agents = {}
    for name, run in (("steady", steady), ("moved", moved)):
        write_csv(site.folder / f"{name}.csv", run)
        agents[name] = site.start_device(name, REPLAY.format(name=name), "--until-done")
    assert [agent.wait() for agent in agents.values()] == [0, 0]

    def drift(name):
        return site.get(f"/api/devices/{name}/drift")

    (calm,) = wait_for(lambda: drift("steady"), "the first report")
    wait_for(lambda: site.device("moved")["drifting"], "the drift")
    wait_for(lambda: not site.get("/api/gateways/plant")["queue_bytes"], "the backlog")
    assert drift("steady") == [calm]
    assert (calm["drifting"], site.device("moved")["drifting"]) == (False, {"health": ["pump.current"]})
    (model,) = drift("moved")
    assert [each["moved_by"] for each in model["inputs"] if each["since"]] == [pytest.approx(2, abs=0.2)]
    assert 0 <= parse_instant(model["relearn"]["start"], 0) - moved.times[3000] < 40 * SECOND
    assert "health: pump.current is 2" in site.sixc("model", "drift", "moved").stdout

    question = "Has moved been checked, and found well?"
    refused, accepted = learn_at_a_terminal(site, "n"), learn_at_a_terminal(site, "y")
    assert (refused.returncode, question in refused.stderr) == (1, True)
    assert (accepted.returncode, question in accepted.stderr) == (0, True)
    assert [each["recipe"]["checked"] for each in site.get("/api/trainings")] == [True]

    version = site.sixc("model", "upload", site.folder / "pump.tflite").stdout.strip()
    alarms = site.sixc("model", "backtest", version, "moved", "--alarms").stdout
    assert model["since"][:15] in alarms

    train_anomaly([moved[3000:]]).save(site.folder / "pump.tflite")
    agents["moved"].start()
    wait_for(lambda: not site.device("moved")["drifting"], "the new model")

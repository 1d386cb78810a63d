"""`sixc model deploy` to real agents, through a real gateway and cloud."""

import json
import subprocess
from hashlib import sha256

import numpy as np
import pytest

from sixc_core.data.durations import MILLISECOND
from sixc_device.drivers.simulated import Pump
from sixc_models.training import Recording, train_anomaly

from support.site import SIXC
from support.waiting import wait_for

BARE = """
flush = "100ms"
[sensors.pump]
driver = "simulated_pump"
every = "50ms"
"""
GUARDED = f"""{BARE}
[outputs.siren]
pin = 17
[models.health]
file = "old.tflite"
sensor = "pump"
[rules.fault]
when = "health.anomaly"
set = {{ siren = true }}
"""


@pytest.fixture(scope="module")
def files():
    """The good ones have seen the very readings that the simulated pump will give, so they never alarm."""
    pump, names = Pump(seed=0), tuple(name for name, _ in Pump.CHANNELS)
    healthy = np.array([pump.step(0.05, faulty=False) for _ in range(4000)]).T

    def trained(names, values):
        times = np.arange(values.shape[1]) * 50 * MILLISECOND
        return train_anomaly([Recording(names, times, values)], window=4).content

    new = trained(names, healthy[:, :3900])
    return {
        "old": trained(names, healthy),
        "new": new,
        "truncated": new[:-100],
        "stranger": trained(("torque", *names[1:]), healthy[:, :600]),
        "nervous": trained(names, 3 * healthy[:, :600]),
    }


@pytest.fixture
def ids(site, files):
    for name, content in files.items():
        (site.folder / f"{name}.tflite").write_bytes(content)
    return {name: sha256(content).hexdigest()[:10] for name, content in files.items()}


def deploy(site, name, *more):
    return ["model", "deploy", site.folder / f"{name}.tflite", "--name", "health", "--wait", "--to", *more]


def in_charge(site, device):
    return site.device(device)["models"].get("health")


def test_bad_models_leave_the_old_one_in_charge_and_the_pin_untouched(site, ids):
    site.start_gateway()
    site.start_device("pump", GUARDED)
    wait_for(lambda: site.value("pump", "health.score") is not None, "decisions")
    for name, reason in [
        ("truncated", "cut short or damaged"),
        ("stranger", "torque"),
        ("nervous", "in shadow, it alarmed on 60 of 60 windows"),
    ]:
        refused = site.sixc(*deploy(site, name, "pump"), check=False)
        assert refused.returncode == 1
        assert reason in refused.stderr.splitlines()[-1]
        assert in_charge(site, "pump") == ids["old"]
    assert "alarmed on 60 of 60" in site.sixc("status").stdout
    assert len(site.get("/api/models")) == 2
    site.sixc("model", "download", ids["nervous"], "-o", site.folder / "copy")
    assert (site.folder / "copy").read_bytes() == (site.folder / "nervous.tflite").read_bytes()

    site.sixc(*deploy(site, "new", "pump"))
    assert in_charge(site, "pump") == ids["new"]
    assert "unchanged" in site.sixc(*deploy(site, "new", "pump")).stdout
    site.sixc("model", "rollback", "health")
    wait_for(lambda: in_charge(site, "pump") == ids["old"], "the configured model")
    assert {row["siren"] for row in site.export("pump", "siren")} == {"0"}
    assert {(each["rule"], each["state"]) for each in site.get("/api/alerts")} == {
        ("rollout:health", "resolved")
    }


def test_wait_outlasts_a_cloud_restart_and_an_offline_device_catches_up(site, ids):
    def states():
        return [device["state"] for each in site.get("/api/rollouts") for device in each["devices"]]

    site.start_gateway()
    site.start_device("a", GUARDED)
    away = site.start_device("b", BARE)
    wait_for(lambda: in_charge(site, "a") and site.device("b")["online"], "both devices")
    away.stop()
    wait_for(lambda: not site.device("b")["online"], "b to leave")

    command = [*SIXC, *deploy(site, "new", "a", "b", "--json")]
    with subprocess.Popen(command, env=site.environment, stdout=subprocess.PIPE) as waiting:
        try:
            wait_for(lambda: states()[:1] not in ([], ["waiting"]), "the roll-out to begin")
            site.cloud.kill()
            site.cloud.start()
            site.wait_for_cloud()
            wait_for(lambda: states() == ["active", "waiting"], "a to go ahead alone")
            impatient = site.sixc("model", "rollouts", 1, "--timeout", "1ms", check=False)
            assert (impatient.returncode, waiting.poll()) == (1, None)
            assert "b waiting: it is offline" in impatient.stderr.splitlines()[-1]
            away.start()
            result = json.loads(waiting.communicate(timeout=60)[0])
        finally:
            waiting.kill()
    assert waiting.returncode == 0
    assert [bool(each["shadow_trial"]) for each in result["devices"]] == [True, False]
    assert in_charge(site, "a") == in_charge(site, "b") == ids["new"]
    wait_for(lambda: site.value("b", "health.score") is not None, "b's decisions")

    site.sixc("model", "remove", "health", "--from", "a", "b")
    wait_for(lambda: (in_charge(site, "a"), in_charge(site, "b")) == (ids["old"], None), "the removal")

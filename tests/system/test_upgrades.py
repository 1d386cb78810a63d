"""Upgrades of installed services between locally built wheels, through real processes."""

import json
import shutil
import signal

import pytest

from sixc_core.version import VERSION

from support.services import Service, build_wheel, offline_pip, vary_wheel
from support.site import free_port, need_mosquitto
from support.waiting import wait_for

AGENT = "sixc_device/agent.py"
CONFIG = """
flush = "100ms"
[sensors.system]
driver = "system"
every = "200ms"
[outputs.heater]
pin = 17
"""


class Bench:
    def __init__(self, site):
        self.site = site
        self.wheel = build_wheel(site.folder / "wheels")
        self.pip = offline_pip(site.folder / "libraries")
        self.services = []

    def install(self, tier, name, *options, like=None, **fields):
        """`like` is a service whose program to start from, which saves a run of pip."""
        root = self.site.folder / f"root-{name}"
        if like:
            shutil.copytree(like.root / "opt", root / "opt", symlinks=True)
        token = self.site.enroll(tier, name, **fields)
        places = ["--root", root, "--source", self.wheel, "--upgrades-from", self.wheel.parent]
        plain, self.site.environment = self.site.environment, self.site.environment | self.pip
        self.site.sixc(tier, "install", *options, *places, "--join", "-", input=token)
        self.site.environment = plain
        service = Service(root, tier, plain | self.pip)
        service.token = token
        service.tune(settle_s=0.5)
        self.services.append(service.start())
        wait_for(lambda: self.machine(tier, name)["online"], name)
        return service

    def machine(self, tier, name):
        return next(each for each in self.site.get(f"/api/{tier}s") if each["name"] == name)

    def upgrade(self, *arguments):
        done = self.site.sixc("upgrade", *arguments, "--json", check=False)
        (status,) = json.loads(done.stdout)
        assert done.returncode == (status["state"] == "failed"), done.stderr
        return {each["name"]: each for each in status["machines"]}


@pytest.fixture
def bench(site):
    bench = Bench(site)
    yield bench
    for service in reversed(bench.services):
        service.stop(signal.SIGKILL)
        print(f"--- {service.root.name}\n{service.log}")
        assert service.token not in service.log


def progress(site):
    return {
        each["name"]: (each["state"], each["version"]) for each in site.get("/api/upgrades/1")["machines"]
    }


def is_whole(device):
    """Every run has ended in good order, and no numbered reading is missing."""
    return device["online"] and not any(
        device[key] for key in ("queue_bytes", "awaited", "lost", "gaps_after")
    )


def releases(service):
    return sorted(folder.name for folder in service.data.glob("releases/*/"))


def test_a_site_upgrades_with_its_queues_and_an_offline_device_catches_up(site, bench):
    need_mosquitto()
    ports = ["--mqtt", f"127.0.0.1:{free_port()}", "--http", f"127.0.0.1:{free_port()}"]
    gateway = bench.install("gateway", "plant", *ports)
    assert (gateway.data / "mosquitto.conf").exists()
    pump = bench.install("device", "pump", gateway="plant")
    wait_for(lambda: site.value("pump", "system.memory"), "the starter config's chart")
    (site.folder / "cold.toml").write_text(CONFIG)
    cold = bench.install("device", "cold", site.folder / "cold.toml", like=pump, gateway="plant")
    for path in ("gateways/plant", "devices/pump", "devices/cold"):
        assert site.api.patch(f"/api/{path}", json={"tags": ["north"]}).is_success

    cold.stop()
    wait_for(lambda: not site.device("cold")["online"])
    vary_wheel(bench.wheel, "90.0")
    site.sixc("upgrade", "90.0", "--tag", "north", "--no-wait")

    # Each switches over with readings in its queue, since the next tier is down at that moment.
    wait_for(lambda: "installing 90.0" in gateway.log, "the gateway's turn")
    site.cloud.kill()
    wait_for(lambda: gateway.log.count("devices reach this gateway") == 2, "the gateway's trial")
    assert "installing" not in pump.log
    site.cloud.start()
    site.wait_for_cloud()
    wait_for(lambda: progress(site)["pump"] == ("done", "90.0"), "the first device")
    assert progress(site) == {
        "plant": ("done", "90.0"),
        "pump": ("done", "90.0"),
        "cold": ("waiting", VERSION),
    }
    assert "it is offline" in site.sixc("upgrade").stdout

    cold.start()
    wait_for(lambda: "installing 90.0" in cold.log, "the offline device to catch up")
    gateway.stop()
    wait_for(lambda: cold.log.partition("restarting")[2].count("no link to the gateway"), "its trial")
    assert progress(site)["cold"][0] != "done"
    gateway.start()
    wait_for(lambda: site.get("/api/upgrades/1")["state"] == "done", "the end of the upgrade")
    for name in ("pump", "cold"):
        wait_for(lambda: is_whole(site.device(name)), f"every reading of {name}")  # noqa: B023
    assert site.device("cold")["version"] == "90.0"
    assert releases(cold) == releases(gateway) == ["90.0-1"]
    assert "Traceback" not in cold.log + pump.log + gateway.log

    pump.popen.kill()
    started = site.device("pump")["started"]
    wait_for(lambda: site.device("pump")["started"] != started, "the next start")
    assert bench.upgrade("v90.0", "--all")["pump"]["reason"] == "it already had this version"


def test_a_device_goes_back_from_bad_releases_and_the_others_are_spared(site, bench):
    site.start_gateway()
    (site.folder / "a.toml").write_text(CONFIG)
    first = bench.install("device", "a", site.folder / "a.toml", gateway="plant")
    site.start_device("b", CONFIG)
    wait_for(lambda: site.device("b")["online"])

    def fails(version):
        machines = bench.upgrade(version, "--device", "a", "--device", "b")
        assert (machines["a"]["state"], machines["a"]["version"]) == ("failed", VERSION)
        assert (machines["b"]["state"], machines["b"]["reason"]) == ("cancelled", "a went first and failed")
        wait_for(lambda: not releases(first), "the bad release to be deleted")
        return machines["a"]["reason"]

    assert "sixc-91.0-py3-none-any.whl" in fails("91.0")

    # The same version again, now that it exists.
    vary_wheel(bench.wheel, "91.0", {AGENT: "raise ImportError('no such symbol')\n"})
    assert fails("91.0") == "it crashed: ImportError('no such symbol')"

    first.tune(trial_s=1)
    vary_wheel(bench.wheel, "92.0", {AGENT: "import time; time.sleep(3600)\n"})
    assert fails("92.0") == "it hung or was killed before it had come up"

    assert first.log.count("heater is at its safe level") == 4
    wait_for(lambda: is_whole(site.device("a")), "every reading")
    assert "started by hand" in bench.upgrade("92.0", "--device", "b")["b"]["reason"]

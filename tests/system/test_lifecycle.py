"""Revoking, replacing, moving and cloning machines. Every address is on loopback."""

import shutil
import time

import pytest

from support.neighbours import metric
from support.site import BROKERS, Site
from support.waiting import wait_for

CONFIG = 'flush = "50ms"\n[sensors.pump]\ndriver = "simulated_pump"\nevery = "100ms"\n'
REFUSED = "does not accept this identity"


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("lifecycle")) as site:
        site.start_cloud()
        yield site


@pytest.fixture
def site(cloud):
    before = len(cloud.processes)
    yield cloud
    for process in cloud.processes[before:]:
        process.kill()


def keeps_coming(site, device):
    before = len(site.export(device, "pump.flow"))
    wait_for(lambda: len(site.export(device, "pump.flow")) > before + 2, f"readings of {device}")


def has_everything(site, device):
    def settled():
        status = site.device(device)
        return status["online"] and not (status["queue_bytes"] or status["awaited"]) and status

    status = wait_for(settled, f"the queues of {device} to empty")
    return (status["lost"], status["gaps_after"]) == (0, [])


@pytest.mark.parametrize("broker", BROKERS)
def test_revoking_ends_open_connections_and_a_new_card_keeps_the_history(site, broker):
    name = f"pump-{broker}"
    gateway = site.start_gateway(broker, broker)
    agent = site.start_device("pump", CONFIG, gateway=broker, folder=name)
    keeps_coming(site, "pump")
    site.sixc("rename", "device", "pump", name)
    keeps_coming(site, name)
    site.api.put(f"/api/devices/{name}/config", json={"toml": "[outputs.lamp]\npin = 5"})
    wait_for(lambda: "lamp" in site.device(name)["outputs"], "the config")

    site.sixc("revoke", "device", name, "--yes")
    agent.wait_for_log(REFUSED)
    assert [name, broker, "revoked"] in [line.split()[:3] for line in site.sixc("status").stdout.splitlines()]
    history = site.export(name, "pump.flow")

    successor = site.start_device(name, CONFIG, gateway=broker, folder=f"{name}-new")
    successor.wait_for_log("connected to the gateway")
    keeps_coming(site, name)
    assert site.export(name, "pump.flow")[: len(history)] == history
    wait_for(lambda: "lamp" in site.device(name)["outputs"], "the config to follow")
    assert agent.log.count("connected to the gateway") == 1

    site.sixc("revoke", "gateway", broker)
    gateway.wait_for_log(REFUSED)
    successor.wait_for_log(REFUSED)  # it keeps its readings, which that gateway could never pass on
    assert not site.device(name)["online"]


def test_pis_follow_a_renumbered_gateway_and_then_its_replacement(site):
    old = site.start_gateway("plant", host="127.0.0.2")
    agent = site.start_device("roaming", CONFIG)
    keeps_coming(site, "roaming")
    old.stop()
    old.arguments = [argument.replace("127.0.0.2", "127.0.0.3") for argument in old.arguments]
    old.start()
    wait_for(lambda: "127.0.0.3" in (agent.folder / "identity.json").read_text(), "the new address")
    keeps_coming(site, "roaming")
    assert has_everything(site, "roaming")

    new = site.start_gateway(
        "plant", "mosquitto", host="127.0.0.4", folder="plant-new"
    )  # the old one runs on
    wait_for(lambda: f"127.0.0.4:{new.mqtt_port}" in (agent.folder / "identity.json").read_text(), "the move")
    keeps_coming(site, "roaming")
    old.wait_for_log(REFUSED)


def test_readings_left_at_the_former_site_still_arrive(site):
    left = site.start_gateway("north", settings='flush = "1h"')
    site.start_gateway("south")
    agent = site.start_device("mover", CONFIG, gateway="north")
    wait_for(lambda: site.get("/api/gateways/north")["online"] and site.export("mover", "pump.flow"))
    # The first flush is over, so a reading that comes a while after it stays at the gateway.
    flushed = time.time()
    wait_for(lambda: (metric(left, "reading_time_seconds", channel="pump.flow") or 0) > flushed + 1)
    agent.stop()
    agent.start()
    wait_for(lambda: agent.log.count("connected to the gateway") == 2)
    agent.stop()
    left.kill()  # one that is stopped in good order delivers first

    site.start_device("mover", CONFIG, gateway="south")
    wait_for(
        lambda: site.device("mover")["gateway"] == "south" and site.device("mover")["lost"], "a shortfall"
    )
    left.start()
    wait_for(lambda: has_everything(site, "mover"), "what the former site held")


def test_cloned_card_is_named_and_can_join_under_its_own_name(site):
    site.start_gateway("clones")
    original = site.start_device("twin", CONFIG, gateway="clones")
    keeps_coming(site, "twin")
    original.stop()
    shutil.copytree(original.folder, site.folder / "copy")
    original.start()
    copy = site.launch("copy", "device", "run", site.folder / "twin.toml")
    wait_for(lambda: site.device("twin")["clash"], "the clash")
    (line,) = (line for line in site.sixc("status").stdout.splitlines() if "two machines" in line)
    assert line.startswith("twin")
    copy.stop()
    site.start_device("other-twin", CONFIG, gateway="clones", folder="copy")
    for name in "twin", "other-twin":
        keeps_coming(site, name)


def test_cloned_gateway_is_named(site):
    original = site.start_gateway("double")
    shutil.copytree(original.folder, site.folder / "double-copy", ignore=shutil.ignore_patterns("outbox*"))
    site.launch("double-copy", "gateway", "run", "--mqtt", "127.0.0.1:0", "--http", "127.0.0.1:0")
    wait_for(lambda: site.get("/api/gateways/double")["clash"], "the clash")

"""Real processes on an SD card that is full or read-only."""

import signal

import psutil
import pytest

from support.card import Card
from support.relay_module import RelayModule
from support.site import BROKERS, Site, free_port, need_mosquitto
from support.waiting import wait_for

PROBE = """
from contextlib import contextmanager
from pathlib import Path
from sixc_device.drivers import Channel, PolledSensor

class File(PolledSensor, frozen=True, kw_only=True):
    def channels(self):
        return [Channel("")]

    @contextmanager
    def open(self):
        yield lambda: [float(Path(__file__).with_name("temperature").read_text())]
"""
DEVICE = """
flush = "200ms"
sensors.temp = {{ driver = "probe.py:File", every = "100ms" }}
outputs.heater = {output}
rules.heat = {{ when = "temp > 0", set.heater = true }}
rules.cutout = {{ when = "temp > 80", set.heater = false, interlock = true, latch = true }}
"""


@pytest.fixture
def site(tmp_path):
    with RelayModule() as heater, Site(tmp_path) as site, Card(site) as site.card:
        site.heater, site.file = heater, tmp_path / "pi.toml"
        (tmp_path / "probe.py").write_text(PROBE)
        site.file.write_text(DEVICE.format(output=heater.output))
        warm(site, 10)
        yield site


def warm(site, temperature):
    (draft := site.folder / "draft").write_text(str(temperature))
    draft.replace(site.folder / "temperature")


def reports(site, temperature):
    warm(site, temperature)
    wait_for(lambda: site.value("pi", "temp") == temperature, f"a reading of {temperature}")


@pytest.mark.parametrize("how", ["read-only", "full"])
def test_agent_is_made_safe_starts_keeps_its_latch_reports_and_recovers(site, how):
    site.start_cloud()
    site.start_gateway()
    agent = site.card.launch(
        "device", "run", site.file, "--join", site.enroll("device", "pi", gateway="plant")
    )
    reports(site, 11)
    wait_for(lambda: site.heater.on, "the heater")
    agent.kill()
    site.card.fail(how)
    assert (site.card.launch("device", "safe").wait(), site.heater.on) == (0, False)

    agent.start()
    reports(site, 12)
    wait_for(lambda: site.heater.on and how in site.device("pi")["faults"].get("outbox", ""), "the fault")
    reports(site, 95)
    wait_for(lambda: site.device("pi")["latched"] == ["cutout"] and not site.heater.on, "the latch")
    agent.kill()
    warm(site, 13)
    writes = len(site.heater.writes)
    agent.start()
    reports(site, 13)
    (layer := site.folder / "layer.toml").write_text('flush = "300ms"')
    assert how in site.sixc("config", "push", layer, "pi", check=False).stdout

    site.card.recover()
    wait_for(lambda: not (site.device("pi")["faults"] or site.device("pi")["config_refused"]), "recovery")
    wait_for(lambda: not list((site.folder / "ram").glob("*/latches.bin")), "the latch to reach the card")
    agent.kill()
    agent.start()
    reports(site, 14)
    assert (site.device("pi")["latched"], any(site.heater.writes[writes:])) == (["cutout"], False)


@pytest.mark.parametrize("broker", BROKERS)
def test_gateway_starts_on_a_read_only_card_and_delivers_its_backlog_and_all_that_follows(site, broker):
    if broker == "mosquitto":
        need_mosquitto()
    site.start_cloud()
    (file := site.folder / "gateway.toml").write_text(f'broker = "{broker}"\nflush = "1s"')
    ports = [f"{option}=127.0.0.1:{free_port()}" for option in ("--mqtt", "--http")]
    gateway = site.card.launch("gateway", "run", file, "--join", site.enroll("gateway", "plant"), *ports)
    wait_for(lambda: site.get("/api/gateways/plant")["online"], "the gateway")
    site.start_device("pi", site.file.read_text())
    reports(site, 11)
    site.cloud.stop()
    queued = (log := site.card.files / "outbox.sqlite-wal").stat().st_mtime_ns
    wait_for(lambda: log.stat().st_mtime_ns > queued, "a backlog")
    gateway.stop()
    site.card.fail("read-only")
    site.cloud.start()
    site.wait_for_cloud()
    gateway.start()
    reports(site, 12)
    wait_for(lambda: "read-only" in site.get("/api/gateways/plant")["faults"].get("outbox", ""), "the fault")
    wait_for(lambda: not site.device("pi")["awaited"], "the backlog")
    assert not site.device("pi")["lost"]


def agent_of(solo):
    children = psutil.Process(solo.popen.pid).children()
    return next(each for each in children if each.cmdline()[3:5] == ["device", "run"])


def test_solo_runs_its_rules_on_a_read_only_card_and_leaves_no_dead_agent_unsafe(site):
    ports = [f"{option}=127.0.0.1:{free_port()}" for option in ("--listen", "--mqtt", "--http")]
    solo = site.card.launch("solo", site.file, "--name", "pi", *ports)
    solo.wait_for_log("signs you in")
    assert solo.stop() == 0
    site.card.fail("read-only")
    connections = solo.log.count("connected to the gateway")
    solo.start()
    wait_for(lambda: solo.log.count("connected to the gateway") > connections and site.heater.on, "the agent")
    toml = site.file.read_text()
    for blow in (signal.SIGKILL, signal.SIGSTOP):
        site.file.write_text("[half edited")  # so that no new agent can do it
        agent_of(solo).send_signal(blow)
        wait_for(lambda: not site.heater.on, "the safe level")
        site.file.write_text(toml)
        wait_for(lambda: site.heater.on, "the next agent")
    assert solo.stop() == 0

"""Commands, from the command line and the API to a simulated pin."""

import queue
import threading
from types import SimpleNamespace

import pytest
from paho.mqtt import publish

from sixc_core.forwarding.mqtt import down_topic
from sixc_core.protocol import wire
from sixc_core.runtime.addresses import Address
from sixc_core.runtime.workers import Workers
from sixc_core.trust.identity import IdentityFile
from sixc_core.trust.tls import gateway_context
from sixc_core.trust.tokens import JoinToken, verifier
from sixc_device.uplink.gateway_link import GatewayLink
from sixc_gateway.brokers import GATEWAY_USER
from sixc_gateway.brokers.mosquitto import Mosquitto
from sixc_gateway.credentials import obtain

from support.site import Site
from support.waiting import wait_for

# `leak` stands in for a sensor: rules may read outputs.
CONFIG = """
flush = "50ms"
[outputs]
lamp = { pin = 5 }
bell = { pin = 6 }
fan = { pin = 12, pwm_hz = 100 }
valve = { pin = 13 }
leak = { pin = 16 }
[rules.flooded]
when = "leak"
set = { valve = false }
interlock = true
latch = true
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("commands")) as site:
        site.start_cloud()
        site.gateway = site.start_gateway(broker="mosquitto")
        site.agent = site.start_device("pump", CONFIG)
        wait_until_ready(site)
        yield site


def wait_until_ready(site):
    wait_for(lambda: (device := site.device("pump"))["online"] and device["clock_exact"], "the device")


def stop_agent(site):
    site.agent.stop()
    wait_for(lambda: not site.device("pump")["online"], "the device to leave")


def send(site, target, level, **fields):
    body = {"action": "set", "target": target, "level": level, **fields}
    return site.post("/api/devices/pump/commands", body)["id"]


def outcome(site, command):
    def settled():
        state = site.get(f"/api/devices/pump/commands/{command}")["state"]
        return state != "pending" and state

    return wait_for(settled, "the command's result")


def reaches(site, output, level):
    wait_for(lambda: site.value("pump", output) == level, f"{output} to be {level}")


def test_set_moves_the_pin_and_auto_hands_it_back(site):
    assert site.sixc("set", "pump", "fan", "0.25").stdout == "done\n"
    reaches(site, "fan", 0.25)
    wait_for(lambda: site.device("pump")["outputs"]["fan"]["decided_by"] == "manual")
    site.sixc("set", "pump", "fan", "auto")
    reaches(site, "fan", 0)
    assert site.get("/api/audit", search="fan")[1]["detail"] == "set fan to 0.25"


def test_setting_twice_sets_and_does_not_toggle(site):
    before = len(site.export("pump", "lamp"))
    assert [outcome(site, send(site, "lamp", level)) for level in (1, 1, 0)] == ["done"] * 3
    assert [row["lamp"] for row in site.export("pump", "lamp")[before:]] == ["1", "0"]


def test_timed_setting_ends_by_itself(site):
    before = len(site.export("pump", "lamp"))
    site.sixc("set", "pump", "lamp", "on", "--for", "300ms")
    wait_for(lambda: [row["lamp"] for row in site.export("pump", "lamp")[before:]] == ["1", "0"])
    wait_for(lambda: site.device("pump")["outputs"]["lamp"]["decided_by"] == "safe")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["lmap", "on"], "did you mean 'lamp'?"), (["lamp", "0.5"], "pwm_hz"), (["lamp", "up"], "not a level")],
)
def test_refusal_names_its_cause(site, arguments, cause):
    done = site.sixc("set", "pump", *arguments, check=False)
    assert (done.returncode, cause in done.stderr) == (1, True)


def test_interlock_beats_a_command_until_its_latch_is_reset(site):
    assert [outcome(site, send(site, output, 1)) for output in ("valve", "leak")] == ["done"] * 2
    assert site.value("pump", "valve") == 0
    assert "the interlock flooded holds valve" in site.sixc("set", "pump", "valve", "on", check=False).stderr
    assert "cannot clear yet" in site.sixc("reset", "pump", "flooded", check=False).stderr
    outcome(site, send(site, "leak", 0))
    assert outcome(site, send(site, "valve", 1)) == "refused"
    site.sixc("reset", "pump", "flooded")
    assert outcome(site, send(site, "valve", 1)) == "done"
    reaches(site, "valve", 1)


def test_returning_device_runs_what_still_holds_and_nothing_twice(site):
    assert outcome(site, send(site, "bell", 1, valid_s=3600)) == "done"
    site.agent.kill()
    wait_for(lambda: not site.device("pump")["online"], "the device to leave")
    stale, replaced = send(site, "lamp", 1, valid_s=0.1), send(site, "fan", 0.5, valid_s=3600)
    waiting = send(site, "fan", 0.75, valid_s=3600)
    assert (outcome(site, stale), outcome(site, replaced)) == ("expired", "refused")
    before = len(site.agent.log)
    site.agent.start()
    assert outcome(site, waiting) == outcome(site, send(site, "leak", 0)) == "done"
    assert [site.value("pump", output) for output in ("bell", "lamp", "fan")] == [0, 0, 0.75]
    site.agent.wait_for_log("command: set leak")
    assert site.agent.log[before:].count("command: set fan") == 1


def test_new_card_does_not_run_a_command_that_the_old_one_has_done(site):
    assert outcome(site, send(site, "bell", 1, valid_s=3600)) == "done"
    stop_agent(site)
    site.agent = site.start_device("pump", CONFIG, folder="new-card")
    wait_until_ready(site)
    assert outcome(site, send(site, "leak", 0)) == "done"
    assert site.value("pump", "bell") == 0


def test_retained_command_does_not_reach_the_agent(site, tmp_path):
    """Our gateway retains nothing, so its broker runs here with a publisher that does."""
    gateway, file = site.start_gateway("annex", "mosquitto"), IdentityFile(tmp_path)
    identity = file.join(JoinToken.parse(site.enroll("device", "relay", gateway="annex"), "device"))
    gateway.stop()
    key, credentials = identity.admission.key, obtain(gateway.folder, None, threading.Event())
    broker = Mosquitto(Address("127.0.0.1", gateway.mqtt_port), credentials, gateway.folder, Workers(), print)
    broker.admit({key: verifier(identity.secret), GATEWAY_USER: verifier("secret")})
    link, up, heard = GatewayLink(file, None), threading.Event(), queue.SimpleQueue()

    def command(number, retain):
        payload = wire.encode(wire.Command(key, number, 2**62, "set", "relay", 1))
        options = {"auth": {"username": GATEWAY_USER, "password": "secret"}, "port": gateway.mqtt_port}
        tls = gateway_context(identity.ca, identity.gateway)
        try:
            publish.single(down_topic(key), payload, 1, retain, "127.0.0.1", tls=tls, **options)
        except Exception:  # noqa: BLE001 (the broker is still starting)
            return False
        return True

    try:
        wait_for(lambda: command(1, retain=True), "the broker")
        listener = SimpleNamespace(link_up=up.set, link_down=list, link_message=lambda _, raw: heard.put(raw))
        threading.Thread(target=link.run, args=[listener], daemon=True).start()
        assert up.wait(60)
        # Repeated, since the broker may still be reloading its passwords.
        wait_for(lambda: command(2, retain=False) and not heard.empty(), "a command")
        assert wire.read_downward(heard.get(timeout=60)).id == 2
    finally:
        link.close()
        broker.close()

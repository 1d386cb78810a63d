"""A site with its cloud stopped: rules across devices, a model, Home Assistant and the local page."""

import json
import time

import jinja2
import numpy as np
import pytest

from sixc_models.training import Recording, train_anomaly

from support.neighbours import PASSWORD, Listener, local_client, metric, mosquitto_pub
from support.site import Site, free_port
from support.waiting import wait_for

GATEWAY = """
plain_mqtt = "127.0.0.1:{port}"
publish = {{ home_assistant = true, commands = true }}
sources.zigbee.format = "zigbee2mqtt"
sources.meters = {{ format = "json", topic = "meters/{{device}}", time = "ts", every = "1s" }}
models.health = {{ file = "meter.tflite", device = "meter" }}

[clients]
zigbee = {{ password = "{password}", source = "zigbee" }}
meters = {{ password = "{password}", source = "meters" }}
ha = {{ password = "{password}", topics = ["site/#", "homeassistant/#"] }}
late = {{ password = "{password}", read = ["#"] }}

[rules.door_open]
when = "not cold_door.contact and cold_room.compressor"
set = {{ "cold-room.siren" = true }}
alert = "critical"
"""
DEVICE = """
flush = "200ms"
sensors.system = { driver = "system", every = "1s" }
outputs.compressor.pin = 17
outputs.siren.pin = 18
"""


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("plant")) as site:
        site.start_cloud()
        times, values = np.arange(600) * 10**9, np.random.default_rng(1).normal(10, 1, (1, 600))
        train_anomaly([Recording(("current",), times, values)]).save(site.folder / "meter.tflite")
        site.plain_port = port = free_port()
        site.gateway = site.start_gateway("plant", "mosquitto", GATEWAY.format(port=port, password=PASSWORD))
        site.pi = site.start_device("cold-room", DEVICE)
        wait_for(lambda: site.value("cold-room", "siren") == 0, "the device")
        site.cloud.stop()
        with Listener(port, "ha", "site/#", "homeassistant/#") as site.ha:
            yield site


def state(plant, device, part="readings"):
    return (plant.ha.latest(f"site/{device}/state") or {}).get(part, {})


def door(plant, *, closed):
    mosquitto_pub(plant.plain_port, "zigbee", "zigbee2mqtt/cold door", {"contact": closed, "temperature": 4})


def switch(plant, output, word):
    plant.ha.client.publish(f"site/cold-room/{output}/set", word)


def siren_is(plant, level):
    wait_for(
        lambda: metric(plant.gateway, "reading", device="cold-room", channel="siren") == level, "the pin"
    )


def described(plant, name):
    configs = [json.loads(text) for topic, text in list(plant.ha.heard) if topic.endswith("/config")]
    return [each for each in configs if each["device"]["name"] == name]


def test_rule_across_devices_switches_a_pin_with_the_cloud_stopped(plant):
    door(plant, closed=False)
    wait_for(lambda: state(plant, "cold-door") == {"contact": False, "temperature": 4}, "the door")
    siren_is(plant, 0)
    switch(plant, "compressor", "ON")
    siren_is(plant, 1)
    wait_for(lambda: state(plant, "cold-door", "alerts") == {"door_open": True}, "the alert")

    switch(plant, "siren", "OFF")  # a person beats the rule, until they hand back
    siren_is(plant, 0)
    switch(plant, "siren", "AUTO")
    siren_is(plant, 1)

    plant.gateway.stop()
    plant.gateway.start()
    wait_for(lambda: plant.gateway.log.count("connected to the broker of source zigbee") == 2, "the gateway")
    wait_for(lambda: metric(plant.gateway, "device_online", device="cold-room"), "the device")
    assert metric(plant.gateway, "alert_firing", device="cold-door", rule="door_open") == 1
    door(plant, closed=True)
    siren_is(plant, 0)
    assert metric(plant.gateway, "alert_firing") is None
    assert plant.gateway.log.count("rule door_open fired") == 1


def test_model_scores_a_device_that_cannot_run_one(plant):
    start, currents = round(time.time()) - 199, np.random.default_rng(2).normal(10, 1, 200)
    currents[120:] += 30
    rows = [{"ts": start + at, "current": each} for at, each in enumerate(currents.tolist())]
    mosquitto_pub(plant.plain_port, "meters", "meters/meter", rows[:120])
    wait_for(lambda: metric(plant.gateway, "reading_time_seconds", channel="health.score"), "a score")
    assert state(plant, "meter").get("health.anomaly") is None  # it is stale, and so is never published
    mosquitto_pub(plant.plain_port, "meters", "meters/meter", rows[120:])
    later = iter(range(start + 200, start + 400))

    def keeps_up():
        mosquitto_pub(plant.plain_port, "meters", "meters/meter", {"ts": next(later), "current": 40})
        time.sleep(0.3)
        return state(plant, "meter").get("health.anomaly")

    assert wait_for(keeps_up, "the anomaly") is True


def test_home_assistant_gets_entities_that_read_the_state_and_gets_them_again_at_its_birth(plant):
    heard = len(plant.ha.on("site/cold-room/state"))  # the last may be from before the broker's restart
    wait_for(lambda: described(plant, "cold-room") and plant.ha.on("site/cold-room/state")[heard:], "a state")
    config, current = described(plant, "cold-room")[-1], plant.ha.latest("site/cold-room/state")
    entities = {each["name"]: each for each in config["components"].values()}
    assert {each["topic"] for each in config["availability"]} == {"site/status", "site/cold-room/status"}
    wait_for(lambda: plant.ha.on("site/status")[-1] == plant.ha.on("site/cold-room/status")[-1] == "online")
    assert entities["Siren"]["command_topic"] == "site/cold-room/siren/set"

    def shown(name):
        return jinja2.Template(entities[name]["value_template"]).render(value_json=current)

    assert (shown("Siren"), shown("Alert")) == (
        entities["Siren"]["state_off"],
        entities["Alert"]["payload_off"],
    )
    assert all(float(shown(name)) >= 0 for name in entities if name.startswith("System memory"))

    before = len(described(plant, "cold-room"))
    plant.ha.client.publish("homeassistant/status", "online")
    wait_for(lambda: len(described(plant, "cold-room")) > before, "discovery again")
    with Listener(plant.plain_port, "late", "#") as late:
        wait_for(lambda: any(topic.endswith("/config") for topic, _ in late.heard), "what is retained")


def test_local_page_needs_its_token_and_shows_the_site(plant):
    door(plant, closed=True)
    token = (plant.gateway.folder / "local-token").read_text()
    with local_client(plant.gateway, signed_in=False) as visitor:
        assert "cold-room" not in visitor.get("/").text
        assert visitor.get("/metrics").status_code == 401
        assert (
            visitor.get("/metrics", headers={"Cookie": "__Host-sixc-gateway=9" + "9" * 30}).status_code == 401
        )
        for wrong in ("", "wrong", "é" * 5000):
            assert visitor.post("/sign-in", data={"token": wrong}).status_code == 401
        assert visitor.post("/sign-in", data={"token": token}).status_code == 303
        wait_for(lambda: "4 °C" in visitor.get("/").text, "the door's reading")
        assert all(text in visitor.get("/").text for text in ("cold-room", "Unreachable", "Backlog"))
        visitor.post("/sign-out")
        assert "cold-room" not in visitor.get("/").text
    assert metric(plant.gateway, "cloud_connected") == 0


def test_cloud_learns_of_it_all_when_it_returns(plant):
    seen = {topic.split("/")[1] for topic, _ in plant.ha.heard if topic.endswith("/state")}
    fired = plant.gateway.log.count("rule door_open fired")
    plant.cloud.start()
    plant.wait_for_cloud()
    wait_for(lambda: {each["name"] for each in plant.get("/api/devices") if each["channels"]} >= seen, "them")
    alerts = [("cold-door", "door_open", "resolved")] * fired
    wait_for(lambda: [(a["device"], a["rule"], a["state"]) for a in plant.get("/api/alerts")] == alerts)
    if "meter" in seen:
        wait_for(lambda: plant.value("meter", "health.anomaly") == 1, "the model's results")
    wait_for(lambda: not plant.get("/api/gateways/plant")["queue_bytes"], "the backlog")
    assert not any(each["lost"] or each["gaps_after"] for each in plant.get("/api/devices"))

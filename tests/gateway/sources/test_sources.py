"""Other vendors' devices, from `mosquitto_pub` through a real Mosquitto to the cloud."""

import json
import subprocess
import time

import pytest

from support.neighbours import PASSWORD, Listener, OwnBroker, local_client, metric, mosquitto_pub
from support.site import Site, free_port
from support.waiting import wait_for

SETTINGS = """
flush = "0s"
plain_mqtt = "127.0.0.1:{port}"

[sources]
plugs.format = "tasmota"
zigbee.format = "zigbee2mqtt"
nodes.format = "esphome"
shellies = {{ format = "shelly", units = {{ humidity = "%" }} }}
meters = {{ format = "json", topic = "meters/{{device}}", max_devices = 3, max_channels = 2 }}
tanks = {{ format = "json", topic = "tanks/{{device}}", time = "at", fields = {{ level = "data.0.cm" }} }}

[clients]
plug = {{ password = "{password}", source = "plugs" }}
zigbee = {{ password = "{password}", source = "zigbee" }}
node = {{ password = "{password}", source = "nodes", topics = ["homeassistant/#"] }}
shelly = {{ password = "{password}", source = "shellies" }}
script = {{ password = "{password}", topics = ["#"] }}
"""


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("plant")) as site:
        site.start_cloud()
        port = free_port()
        site.gateway = site.start_gateway("plant", "mosquitto", SETTINGS.format(port=port, password=PASSWORD))
        wait_for(lambda: site.gateway.log.count("connected to the broker of source") == 6, "the sources")
        site.plain_port = port
        site.publish = lambda *arguments: mosquitto_pub(port, *arguments)
        yield site


def readings(site, device):
    reply = site.api.get(f"/api/devices/{device}")
    channels = reply.json()["channels"] if reply.is_success else {}
    return {name: (each["value"], each["unit"] or each["kind"]) for name, each in channels.items()}


def expect(site, device, wanted):
    wait_for(lambda: readings(site, device).keys() >= wanted.keys(), f"{wanted} of {device}")
    assert readings(site, device) == wanted


def test_tasmota(plant):
    sensors = {"Time": "2026-03-01T08:15:00", "DS18B20-1": {"Id": "0000071A2B3C", "Temperature": 39.2}}
    plant.publish("plug", "tele/freezer/SENSOR", sensors | {"TempUnit": "F"})
    plant.publish(
        "plug", "tele/freezer/SENSOR", {"ENERGY": {"Total": 12.5, "Power": 410, "Current": [1.5, 2]}}
    )
    plant.publish("plug", "stat/freezer/POWER", "ON")
    wanted = {"ds18b20_1.temperature": (4, "°C"), "energy.total": (12.5, "kWh"), "energy.power": (410, "W")}
    wanted |= {"energy.current.0": (1.5, "A"), "energy.current.1": (2, "A"), "power": (1, "state")}
    expect(plant, "freezer", wanted)
    device = plant.device("freezer")
    assert (device["online"], device["source"], device["lost"], device["gaps_after"]) == (
        True,
        "plugs",
        0,
        [],
    )
    plant.publish("plug", "tele/freezer/LWT", "Offline", "-r")
    wait_for(lambda: not plant.device("freezer")["online"], "its will")


def test_zigbee2mqtt(plant):
    plant.publish("zigbee", "zigbee2mqtt/bridge/info", {"restart_required": False})
    plant.publish("zigbee", "zigbee2mqtt/Kühlraum/door/set", {"state": "ON"})
    state = {"temperature": 4.2, "contact": False, "battery": 90, "voltage": 2995, "update": {"progress": 3}}
    plant.publish("zigbee", "zigbee2mqtt/Kühlraum/door", state)
    wanted = {
        "temperature": (4.2, "°C"),
        "contact": (0, "state"),
        "battery": (90, "%"),
        "voltage": (2.995, "V"),
    }
    expect(plant, "Kuhlraum-door", wanted)
    assert [each["name"] for each in plant.get("/api/devices") if each["source"] == "zigbee"] == [
        "Kuhlraum-door"
    ]


def test_esphome(plant):
    description = {"stat_t": "shed/sensor/air/state", "unit_of_meas": "°F"}
    plant.publish("node", "homeassistant/sensor/shed/air/config", description, "-r")
    plant.publish("node", "homeassistant/status", "online")
    plant.publish("node", "shed/sensor/air/state", "50.0")
    plant.publish("node", "shed/binary_sensor/motion/state", "OFF")
    expect(plant, "shed", {"air": (10, "°C"), "motion": (0, "state")})
    assert plant.api.get("/api/devices/homeassistant").status_code == 404


def test_shelly_of_both_generations(plant):
    plant.publish("shelly", "shellies/shellyht-1/sensor/temperature", "4.25")
    plant.publish("shelly", "shellies/shellyht-1/relay/0/energy", "120000")
    expect(plant, "shellyht-1", {"temperature": (4.25, "°C"), "relay_0.energy": (2, "kWh")})
    params = {
        "ts": 1772352900.5,
        "temperature:0": {"id": 0, "tC": 4.2, "tF": 39.6},
        "humidity:0": {"rh": 70.1},
    }
    plant.publish(
        "shelly", "plusht/events/rpc", {"src": "plusht", "method": "NotifyStatus", "params": params}
    )
    plant.publish("shelly", "plusht/status/switch:0", {"id": 0, "output": True, "aenergy": {"total": 1500}})
    wanted = {"temperature": (4.2, "°C"), "humidity": (70.1, "%"), "switch_0.output": (1, "state")}
    expect(plant, "plusht", wanted | {"switch_0.energy": (1.5, "kWh")})


def test_json_with_paths_and_times(plant):
    rows = [
        {"at": "2026-03-01T09:00:00+01:00", "data": [{"cm": 7}]},
        {"at": 1772352001500, "data": [{"cm": "8"}]},
    ]
    plant.publish("script", "tanks/north", rows)
    expect(plant, "north", {"level": (8, "value")})
    stored = [(row["time"][:23], float(row["level"])) for row in plant.export("north")]
    assert stored == [("2026-03-01T08:00:00.000", 7), ("2026-03-01T08:00:01.500", 8)]


def test_bad_payloads_and_floods_cost_only_themselves_and_are_shown(plant):
    plant.enroll("device", "taken", gateway="plant")
    for device, payload in [
        ("taken", {"a": 1}),
        ("b", '{"a": <script>'),
        ("b", {"a": 1, "b": 2, "c": 3}),
        ("c", '{"a": NaN, "b": 5}'),
        ("d", {"a": 1}),
        ("b", {"a": 9}),
    ]:
        plant.publish("script", f"meters/{device}", payload)
    wait_for(lambda: readings(plant, "b") == {"a": (9, "value"), "b": (2, "value")}, "the good payloads")
    expect(plant, "c", {"b": (5, "value")})
    expect(plant, "taken-meters", {"a": (1, "value")})
    assert readings(plant, "taken") == readings(plant, "d") == {}
    assert metric(plant.gateway, "source_messages_total", source="meters", outcome="rejected") == 3

    def shown():
        return plant.get("/api/gateways/plant/site")["sources"]["meters"]

    wait_for(lambda: shown()["rejected"] == 3, "the report")
    reasons = [each["reason"] for each in shown()["latest_rejected"]]
    assert ("max_devices" in reasons[0], "max_channels" in reasons[1], "not valid JSON" in reasons[2]) == (
        True,
    ) * 3
    with local_client(plant.gateway) as local:
        for page in (plant.api.get("/gateways/plant").text, local.get("/").text):
            assert ": &lt;script&gt;" in page


def test_clients_are_kept_to_their_topics(plant):
    with pytest.raises(subprocess.CalledProcessError):
        plant.publish("", "tele/stranger/SENSOR", {"A": {"Power": 1}})
    device = plant.start_device("pi", '[sensors.system]\ndriver = "system"\nevery = "200ms"')
    with Listener(plant.plain_port, "script", "#") as everything:
        plant.publish("plug", "zigbee2mqtt/posing", {"temperature": 1})
        plant.publish("plug", "tele/honest/SENSOR", {"A": {"Power": 1}})
        wait_for(lambda: plant.device("pi")["channels"] and readings(plant, "honest"), "readings")
        assert [
            topic for topic, _ in everything.heard if "posing" in topic or topic.startswith("sixc/")
        ] == []
    device.stop()


def test_found_device_gets_rules_but_no_orders_and_can_be_revoked(plant):
    plant.publish("plug", "tele/heater/SENSOR", {"ENERGY": {"Power": 10}})
    expect(plant, "heater", {"energy.power": (10, "W")})
    plant.post("/api/rules", {"name": "greedy", "device": "heater", "when": "energy.power > 100", "for_s": 1})

    def alerts_after_a_reading():
        plant.publish("plug", "tele/heater/SENSOR", {"ENERGY": {"Power": 900}})
        time.sleep(0.5)
        return [each["rule"] for each in plant.get("/api/alerts") if each["device"] == "heater"]

    assert wait_for(alerts_after_a_reading, "the alert") == ["greedy"]

    order = {"action": "set", "target": "power", "level": 1}
    assert plant.api.post("/api/devices/heater/commands", json=order).status_code == 409
    assert plant.api.put("/api/devices/heater/config", json={"toml": 'flush = "1s"'}).status_code == 409
    plant.api.post("/api/devices/heater/revoke").raise_for_status()
    wait_for(lambda: metric(plant.gateway, "device_online", device="heater") is None, "the gateway to hear")
    plant.publish("plug", "tele/heater/SENSOR", {"ENERGY": {"Power": 1}})
    plant.publish("plug", "tele/other/SENSOR", {"ENERGY": {"Power": 1}})
    expect(plant, "other", {"energy.power": (1, "W")})
    assert plant.value("heater", "energy.power") == 900


@pytest.mark.parametrize("broker", ["the user's", "the site's"])
def test_every_message_is_stored_once_through_kills_and_an_outage(site, broker):
    """A retained message comes again at each start, and must not count again."""
    with OwnBroker(site.folder, "max_queued_messages 100000") as own:
        source = '[sources.s]\nformat = "json"\ntopic = "s/{device}"\n'
        if broker == "the user's":
            port, settings = own.port, f'{source}broker = "mqtt://127.0.0.1:{own.port}"'
        else:
            port = free_port()
            settings = (
                f'plain_mqtt = "127.0.0.1:{port}"\nclients.c = {{ password = "{PASSWORD}", source = "s" }}\n'
            )
            settings += source
        gateway = site.start_gateway("plant", "mosquitto", settings)
        gateway.wait_for_log("connected to the broker of source s")
        mosquitto_pub(port, "c", "s/a", {"n": 0}, "-r")
        site.cloud.kill()
        for life in range(3):
            lines = "".join(f"{json.dumps({'n': life * 3000 + n})}\n" for n in range(1, 3001))
            login = ["-h", "127.0.0.1", "-p", str(port), "-u", "c", "-P", PASSWORD]
            subprocess.run(
                ["mosquitto_pub", *login, "-q", "1", "-t", "s/a", "-l"], input=lines, text=True, check=True
            )
            gateway.kill()
            time.sleep(0.5)  # as a service manager would, which lets its Mosquitto end
            gateway.start()
            wait_for(lambda: gateway.log.count("connected to the broker of source s") == life + 2, "it")  # noqa: B023
        site.cloud.start()
        site.wait_for_cloud()
        wait_for(lambda: readings(site, "a") == {"n": (9000, "value")}, "the last message")
        wait_for(lambda: len(site.export("a")) >= 9001, "the backlog")
        assert sorted(float(row["n"]) for row in site.export("a")) == list(range(9001))

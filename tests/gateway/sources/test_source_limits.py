"""One-off keys and topics against a source's limits, on a clock that the test turns."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa

from sixc_cloud.machines import found
from sixc_cloud.machines.records import machines
from sixc_core.data.durations import SECOND, Duration
from sixc_core.protocol import wire
from sixc_core.rules.site_rule import Assignment, SiteRule
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources import places
from sixc_gateway.sources.collector import MAX_PAYLOAD_BYTES, Collector
from sixc_gateway.sources.subscriber import Burst

from support.chain import GATEWAY_ID, Chain


class Vendors(Chain):
    def start_gateway(self):
        super().start_gateway()
        self.sources, self.context = {}, self.source_context()

    def add_source(self, name="m", **settings):
        source = SourceSettings(format="json", topic=f"{name}/{{device}}", **settings)
        self.sources[name] = Collector(name, source, self.context)
        self.gateway.dispatcher.add_task(self.sources[name].tick)
        places.report_removed(self.sources.keys(), self.context)

    def publish(self, topic, content, after_s=1):
        self.gateway_system.now += after_s * SECOND
        message = (topic, json.dumps(content).encode(), False, 0)
        self.sources[topic.partition("/")[0]].take(Burst(self.gateway_system.now, [message]))
        self.step()
        with self.database.write() as connection:
            found.adopt_found(connection, GATEWAY_ID, self.gateway.presences.devices)

    def key(self, name):
        return {name: key for key, name in self.gateway.devices.directory.names.items()}[name]

    def values(self, name):
        self.wait(1)
        return {
            channel: each.value
            for channel, each in self.gateway.devices.latest[self.key(name)].readings.items()
        }

    def fault(self):
        self.wait(1)
        return self.gateway.health().faults.get("source m limits", "")

    def in_cloud(self):
        """Whether each is expected."""
        query = sa.select(machines.c.name, machines.c.verifier).where(machines.c.key.startswith("s"))
        with self.database.read() as connection:
            return {name: bool(verifier) for name, verifier in connection.execute(query)}


@pytest.fixture
def site(tmp_path):
    with closing(Vendors(tmp_path)) as site:
        yield site


def test_real_key_takes_the_place_of_a_one_off_at_its_second_reading(site):
    site.add_source(max_channels=4)
    for number in range(20):
        site.publish("m/tank", {"level": number, "seen": {f"tag{number}": -60}})
    assert "max_channels" in site.fault()
    for level in (20, 21):
        site.publish("m/tank", {"leak": 1, "level": level})
    one_offs = {f"seen.tag{number}": -60 for number in range(3)}
    assert site.values("tank") == {"level": 21, "leak": 1} | one_offs
    site.publish("m/tank", {"level": 22}, after_s=3 * 3600)
    assert site.fault() == ""


def test_keys_that_come_and_go_for_ever_cannot_flood_the_store(site):
    site.add_source(max_channels=4)
    for minute in range(400):
        site.publish("m/tank", {"level": minute, f"tag{minute // 15}": -60}, after_s=60)
    assert len(site.values("tank")) <= 13
    for minute in range(31):
        site.publish("m/tank", {"level": minute, "leak": 1}, after_s=60)
    assert site.values("tank")["leak"] == 1


def test_real_device_takes_the_place_of_a_one_off_also_after_a_restart(site, monkeypatch):
    monkeypatch.setattr(found, "MAX_FOUND_DEVICES", 3)
    site.add_source(max_devices=3)
    for topic in ["m/tank", "m/tank", *(f"m/boot-{number}" for number in range(20))]:
        site.publish(topic, {"x": 1})
    assert "max_devices" in site.fault()
    site.gateway.save()
    site.crash_gateway()
    site.add_source(max_devices=3)
    for temperature in (-3, -4):
        site.publish("m/freezer", {"temp": temperature})
    assert site.values("freezer") == {"temp": -4}
    assert site.in_cloud() == {"tank": True, "boot-0": False, "boot-1": True, "freezer": True}

    site.publish("m/boot-0", {"x": 2})  # it was real, and only slow
    assert site.values("boot-0") == {"x": 2}
    assert site.in_cloud() == {"tank": True, "boot-0": True, "boot-1": False, "freezer": True}


def test_dead_device_keeps_its_place_if_it_ran_for_long_or_has_a_rule(site):
    site.add_source(max_devices=2)
    for topic, after_s in [("m/old", 1), ("m/old", 13 * 3600), ("m/watched", 1)]:
        site.publish(topic, {"x": 1}, after_s)
    rules = wire.SiteRules((SiteRule("r", ("x",), "x > 5", "info"),), {site.key("watched"): Assignment((0,))})
    site.deliver(site.from_cloud, wire.encode(rules))
    for _ in range(5):
        site.publish("m/new", {"x": 1}, after_s=86_400)
    assert site.in_cloud() == {"old": True, "watched": True}
    assert "m/new" in site.fault()


def test_one_offs_of_one_source_do_not_lock_out_another(site, monkeypatch):
    monkeypatch.setattr(places, "MAX_FOUND_DEVICES", 2)
    site.add_source()
    site.add_source("noisy")
    for topic in ("noisy/a", "noisy/b", "m/freezer"):
        site.publish(topic, {"x": 1})
    assert "beyond the site's 2" in site.fault()
    site.publish("m/freezer", {"x": 1})
    assert site.in_cloud() == {"a": False, "b": True, "freezer": True}


@pytest.mark.parametrize(
    ("topic", "content", "fault"),
    [
        ("m/a", {"x": "a" * MAX_PAYLOAD_BYTES}, "larger than 256 kB"),
        ("m/" + "a" * 300, {"x": 1}, "longer than 256"),
        ("m/a", json.loads('{"a":' * 9 + "1" + "}" * 9), "nested"),
    ],
)
def test_each_limit_shows_as_a_fault_and_a_bad_payload_does_not(site, topic, content, fault):
    site.add_source()
    site.publish("m/a", "nonsense")
    assert site.fault() == ""
    site.publish(topic, content)
    assert fault in site.fault()


@pytest.mark.parametrize(
    ("later", "stays", "problem"),
    [({"temperature": 9, "rssi": 1}, False, "no longer has"), ({"rssi": 1}, True, "gone stale")],
    ids=["renamed", "dead"],
)
def test_rule_on_a_key_that_ceases_says_so(site, later, stays, problem):
    site.add_source(stale_after=Duration(30))
    site.publish("m/tank", {"temp": 4, "rssi": 1})
    key = site.key("tank")
    rules = wire.SiteRules((SiteRule("warm", ("temp",), "temp > 8", "info"),), {key: Assignment((0,))})
    site.deliver(site.from_cloud, wire.encode(rules))
    for content in [{"temp": 9, "rssi": 1}] + [later] * 6:
        site.publish("m/tank", content, after_s=10)
    assert problem in site.gateway.presences.devices[key].health.stopped_rules["warm"]
    assert bool(site.gateway.dispatcher.open_incidents()) == stays
    site.publish("m/tank", {"temp": 9, "rssi": 1})
    assert site.gateway.presences.devices[key].health.stopped_rules == {}
    assert len(site.gateway.dispatcher.open_incidents()) == 1


def test_rule_on_a_device_of_a_removed_source_says_so_and_ends_its_alert(site):
    site.add_source()
    site.publish("m/tank", {"temp": 4})
    key = site.key("tank")
    rules = wire.SiteRules((SiteRule("warm", ("temp",), "temp > 8", "info"),), {key: Assignment((0,))})
    for order in (wire.Names({key: "tank"}), rules):
        site.deliver(site.from_cloud, wire.encode(order))
    site.publish("m/tank", {"temp": 9})
    site.crash_gateway()
    assert len(site.gateway.dispatcher.open_incidents()) == 1
    places.report_removed(set(), site.context)
    site.wait(2)
    assert "no longer in gateway.toml" in site.gateway.presences.devices[key].health.stopped_rules["warm"]
    assert site.gateway.dispatcher.open_incidents() == []

"""The cloud's side of rules made in the browser."""

from dataclasses import replace
from math import nan

import numpy as np
import pytest

from sixc_cloud.app import FEATURES
from sixc_cloud.features.alerts import preview
from sixc_cloud.features.alerts.rules import RuleDefinition
from sixc_cloud.ingest.desired_state import orders_for
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import LATEST, iso
from sixc_core.protocol import wire
from sixc_core.rules.engine import Engine
from sixc_core.rules.site_rule import SiteRule

from support.scripted_fleet import AIR, DOOR

MODE = Layout((Channel("mode", kind="state", labels=("idle", "defrost")),))
WARM = {"name": "warm", "device": "fridge", "when": "air.temperature > 8"}


def site_rules(fleet):
    with fleet.cloud.database.read() as connection:
        orders = orders_for(connection, FEATURES, fleet.gateway.id, fleet.now)
    (order,) = [each for each in orders if isinstance(each, wire.SiteRules)]
    return wire.read_downward(wire.encode(order))


def test_gateway_gets_each_devices_rules_and_the_states_that_they_need(fleet):
    fleet.store("fridge", AIR, [fleet.now], [4])
    fleet.store("fridge", MODE, [fleet.now - 10**6 * SECOND], [1])
    fleet.call("PATCH", "devices/fridge", {"tags": ["cold"]})
    fleet.call("POST", "rules", WARM | {"for_s": "5m"})
    fleet.call("POST", "rules", {"name": "thaw", "tag": "cold", "when": "mode == 'defrost'"})
    order, fridge, pump = site_rules(fleet), *fleet.keys.values()
    assert [(rule.name, rule.channels, rule.for_s) for rule in order.rules] == [
        ("thaw", ("mode",), 0),
        ("warm", ("air.temperature",), 300),
    ]
    assert {key: each.rules for key, each in order.devices.items()} == {fridge: (0, 1)}
    assert [(each.channel.name, each.value) for each in order.devices[fridge].states] == [("mode", 1)]

    fleet.call("PATCH", "devices/pump", {"tags": ["cold"]})
    assert fleet.call("PATCH", "rules/warm", {"enabled": False})["for_s"] == 300
    assert {key: each.rules for key, each in site_rules(fleet).devices.items()} == {fridge: (0,), pump: (0,)}
    fleet.call("DELETE", "rules/thaw")
    assert site_rules(fleet) == wire.SiteRules()


def test_bad_rules_are_refused_with_the_cause(fleet):
    fleet.store("fridge", AIR, [fleet.now], [4])
    fleet.store("fridge", MODE, [fleet.now], [1])
    for change, cause in [
        ({"when": "air.temprature > 8"}, "did you mean 'air.temperature'"),
        ({"when": "air.temperature = 8"}, "write `==`"),
        ({"when": "mode == 'defrots'"}, "did you mean 'defrost'"),
        ({"when": "1 > 0"}, "names no channel"),
        ({"when": ""}, "when: expected"),
        ({"when": "(" * 400}, "at most"),
        ({"clear": "air.temperature <"}, "clear: expected"),
        ({"for_s": "5 parsecs"}, "is not a duration"),
        ({"name": "<b>"}, "cannot be a name"),
        ({"tag": "cold"}, "one of the two"),
        ({"device": "pump"}, "no channel 'air.temperature' has reported"),
        ({"for": "5m"}, "for: Extra"),
    ]:
        assert cause in fleet.refusal("POST", "rules", WARM | change)
    fleet.call("POST", "rules", WARM)
    assert "already" in fleet.refusal("POST", "rules", WARM)
    assert "expected" in fleet.refusal("PATCH", "rules/warm", {"enabled": False, "when": ">"})
    assert [rule["when"] for rule in fleet.call("GET", "rules")] == [WARM["when"]]


class Changes(list):
    def rule_changed(self, rule, time, timeline):
        self.append(iso(time))

    def input_changed(self, *_):
        pass


@pytest.mark.parametrize(
    "terms",
    [
        {"when": "air.temperature > 8"},
        {"when": "air.temperature > 8", "for_s": 20, "clear": "air.temperature < 7", "clear_for_s": 7},
        {"when": "abs(air.temperature - 8) > 1 and not door", "for_s": 11},
        {"when": "door or air.temperature > 9", "for_s": 45, "clear_for_s": 3},
    ],
)
def test_preview_equals_the_engine_on_every_reading(fleet, terms):
    random, start = np.random.default_rng(1), fleet.now // SECOND * SECOND - 6 * 86_400 * SECOND
    times = start + SECOND * np.cumsum(random.choice([1, 5, 6, 40], 4000, p=[0.97, 0.01, 0.01, 0.01]))
    air = 8 + 2 * np.sin(np.arange(4000) / 30) + random.normal(0, 0.3, 4000)
    air[random.random(4000) < 0.01] = nan
    flips = np.concatenate(
        [[start - 30 * 86_400 * SECOND], np.sort(random.choice(times[:-1], 60, replace=False))]
    )
    batches = [Batch(AIR, times, air[None]), Batch(DOOR, flips, np.arange(61.0)[None] % 2)]
    for batch in batches:
        fleet.store("fridge", batch.layout, batch.times, *batch.values)
    engine = Engine(expected := Changes())
    engine.install([SiteRule("warm", (), severity="info", **terms).compile(lambda _: ())], LATEST)
    engine.feed(batches)

    stepwise = last_week(fleet, WARM | terms, readings_per_step=700, listed=10**6)
    ends = [end for each in stepwise.latest for end in (each.fired_at, each.resolved_at) if end]
    assert sorted(map(iso, ends)) == expected
    result = fleet.call("POST", "rules/preview", WARM | terms)
    assert result["incidents"] == (len(expected) + 1) // 2 > 10
    assert fleet.call("GET", "rules") == []


def test_preview_covers_the_last_week_and_owns_up_to_what_it_left_out(fleet):
    for device in fleet.keys:
        fleet.call("PATCH", f"devices/{device}", {"tags": ["cold"]})
    times = fleet.now + SECOND * np.array(
        [-8 * 86_400, 1 - 8 * 86_400, -6 * 86_400, 2 - 6 * 86_400, -60, -57]
    )
    fleet.store("fridge", AIR, times, [9, 4] * 3)
    rule = {"tag": "cold", "when": WARM["when"]}
    fridge, pump = fleet.call("POST", "rules/preview", rule)["devices"]
    assert (fridge["incidents"], fridge["firing_s"], fridge["readings"], fridge["judged_until"]) == (
        2,
        5,
        4,
        None,
    )
    assert 5.9 < fridge["undecided_s"] / 86_400 < 7
    assert "no channel" in pump["problem"]
    fridge, _ = last_week(fleet, rule, budget_rows=1).devices
    assert (fridge.incidents, bool(fridge.judged_until)) == (1, True)


def last_week(fleet, rule, **limits):
    definition = replace(RuleDefinition("trial", "", "", "", 0, "", 0, "info", "", True), **rule)
    with fleet.cloud.database.read() as connection:
        return preview.preview(connection, definition, fleet.now - 7 * 86_400 * SECOND, fleet.now, **limits)

from datetime import time

import pytest

from sixc_cloud.features.alerts.mutes import Weekly
from sixc_core.data.instants import iso, parse_instant

from support.scripted_fleet import ScriptedFleet


@pytest.fixture
def muted(fleet, hook):
    fleet.add_target(hook.url)
    return lambda **fields: fleet.call("POST", "mutes", {"for_s": "1h"} | fields)


def at(text):
    return parse_instant(text, 0)


@pytest.mark.parametrize(
    ("scope", "heard"),
    [
        ({}, set()),
        ({"site": "plant"}, set()),
        ({"site": "farm"}, {1, 2, 3}),
        ({"device": "fridge"}, {3}),
        ({"tag": "wet"}, {1, 2}),
        ({"rule": "dry"}, {1}),
        ({"device": "fridge", "rule": "dry"}, {1, 3}),
    ],
)
def test_mute_covers_what_matches_all_of_its_parts(fleet, hook, muted, scope, heard):
    fleet.join("gateway", "farm")
    fleet.call("PATCH", "devices/pump", {"tags": ["wet"]})
    muted(**scope)
    fleet.fire(1)
    fleet.fire(2, rule="dry")
    fleet.fire(3, device="pump", rule="dry")
    fleet.later(2)
    assert {int(each["message"].rpartition("/")[2]) for each in hook.received} == heard
    assert len(fleet.alerts(state="firing")) == 3


def test_end_of_a_mute_tells_only_of_what_still_fires_unacknowledged(fleet, hook, muted):
    muted()
    for incident, rule in enumerate(["over", "seen", "lasting"], 1):
        fleet.fire(incident, rule=rule)
    fleet.later(600)
    fleet.resolve(1)
    fleet.call("POST", "alerts/2/acknowledge")
    fleet.later(2999)
    assert hook.received == []
    fleet.later(1)
    fleet.later(600)
    assert [each["title"] for each in hook.received] == ["Warning: lasting on fridge"]
    assert fleet.call("GET", "mutes") == []


def test_backlog_is_muted_by_when_it_was_measured(fleet, hook, muted):
    fleet.wait(7200)
    mute = muted(for_s="1d")
    fleet.fire(1, ago_s=3600, rule="before")
    fleet.resolve(1, ago_s=3000)
    fleet.later(1800)
    assert hook.received == []
    fleet.call("DELETE", f"mutes/{mute['id']}")
    fleet.notify()
    fleet.wait(3600)
    fleet.fire(2, ago_s=5000, rule="during")
    fleet.resolve(2, ago_s=4000)
    fleet.later(600)
    assert [each["title"] for each in hook.received] == ["Resolved (warning): before on fridge"]


def test_weekly_mute_holds_each_night(tmp_path, hook):
    with ScriptedFleet(tmp_path) as fleet:
        fleet.now = at("2030-01-04T20:00Z")
        fleet.add_target(hook.url)
        nights = {"days": ["fri", "sat"], "opens": "22:00", "closes": "06:00", "timezone": "Europe/Berlin"}
        assert fleet.call("POST", "mutes", {"weekly": nights})["weekly"]["days"] == ["fri", "sat"]
        for incident, moment in enumerate(["04T20:30", "04T21:30", "06T04:30", "06T21:30"]):
            fleet.now = at(f"2030-01-{moment}Z")
            fleet.fire(incident, rule=moment)
            fleet.later(60)
            fleet.resolve(incident)
            fleet.later(60)
    assert [each["title"].split()[1] for each in hook.received] == ["04T20:30", "06T21:30"]


def test_weekly_window_follows_daylight_saving_and_may_last_a_day():
    night = Weekly(["sat"], time(22), time(6), "Europe/Berlin")
    assert iso(night.closing(at("2030-03-30T21:00Z"))).startswith("2030-03-31T04:00")
    assert night.closing(at("2030-03-30T20:59:59Z")) is night.closing(at("2030-03-31T04:00Z")) is None
    assert Weekly(["sun"], time(0), time(0), "UTC").closing(at("2030-03-31T12:00Z")) == at("2030-04-01")


def test_bad_mutes_are_refused_with_the_cause(fleet):
    nightly = {"opens": "22:00", "closes": "06:00"}
    for body, cause in [
        ({}, "say when the mute ends"),
        ({"ends": "2001-01-01"}, "in the future"),
        ({"ends": "soon"}, "is not a time"),
        ({"for_s": "a while"}, "is not a duration"),
        ({"for_s": -1}, "out of range"),
        ({"for_s": 60, "device": "frigde"}, "did you mean 'fridge'"),
        ({"for_s": 60, "tag": "cold"}, "has the tag"),
        ({"for_s": 60, "devise": "fridge"}, "devise"),
        ({"weekly": nightly | {"timezone": "../../etc"}}, "is not a time zone"),
        ({"weekly": nightly | {"timezone": "Europe"}}, "is not a time zone"),
        ({"weekly": nightly | {"days": []}}, "weekly.days"),
        ({"weekly": nightly | {"opens": "22:00Z"}}, "name their zone"),
    ]:
        assert cause in fleet.refusal("POST", "mutes", body)
    assert fleet.call("GET", "mutes") == []

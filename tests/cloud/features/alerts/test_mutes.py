from datetime import time

import pytest

from sixc_cloud.features.alerts.mutes import Weekly
from sixc_core.data.instants import iso, parse_instant

from support.plant import Plant


@pytest.fixture
def muted(plant, hook):
    plant.add_target(hook.url)
    return lambda **fields: plant.call("POST", "mutes", {"for_s": "1h"} | fields)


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
def test_mute_covers_what_matches_all_of_its_parts(plant, hook, muted, scope, heard):
    plant.join("gateway", "farm")
    plant.call("PATCH", "devices/pump", {"tags": ["wet"]})
    muted(**scope)
    plant.fire(1)
    plant.fire(2, rule="dry")
    plant.fire(3, device="pump", rule="dry")
    plant.later(2)
    assert {int(each["message"].rpartition("/")[2]) for each in hook.received} == heard
    assert len(plant.alerts(state="firing")) == 3


def test_end_of_a_mute_tells_only_of_what_still_fires_unacknowledged(plant, hook, muted):
    muted()
    for incident, rule in enumerate(["over", "seen", "lasting"], 1):
        plant.fire(incident, rule=rule)
    plant.later(600)
    plant.resolve(1)
    plant.call("POST", "alerts/2/acknowledge")
    plant.later(2999)
    assert hook.received == []
    plant.later(1)
    plant.later(600)
    assert [each["title"] for each in hook.received] == ["Warning: lasting on fridge"]
    assert plant.call("GET", "mutes") == []


def test_backlog_is_muted_by_when_it_was_measured(plant, hook, muted):
    plant.wait(7200)
    mute = muted(for_s="1d")
    plant.fire(1, ago_s=3600, rule="before")
    plant.resolve(1, ago_s=3000)
    plant.later(1800)
    assert hook.received == []
    plant.call("DELETE", f"mutes/{mute['id']}")
    plant.notify()
    plant.wait(3600)
    plant.fire(2, ago_s=5000, rule="during")
    plant.resolve(2, ago_s=4000)
    plant.later(600)
    assert [each["title"] for each in hook.received] == ["Resolved (warning): before on fridge"]


def test_weekly_mute_holds_each_night(tmp_path, hook):
    with Plant(tmp_path) as plant:
        plant.now = at("2030-01-04T20:00Z")
        plant.add_target(hook.url)
        nights = {"days": ["fri", "sat"], "opens": "22:00", "closes": "06:00", "timezone": "Europe/Berlin"}
        assert plant.call("POST", "mutes", {"weekly": nights})["weekly"]["days"] == ["fri", "sat"]
        for incident, moment in enumerate(["04T20:30", "04T21:30", "06T04:30", "06T21:30"]):
            plant.now = at(f"2030-01-{moment}Z")
            plant.fire(incident, rule=moment)
            plant.later(60)
            plant.resolve(incident)
            plant.later(60)
    assert [each["title"].split()[1] for each in hook.received] == ["04T20:30", "06T21:30"]


def test_weekly_window_follows_daylight_saving_and_may_last_a_day():
    night = Weekly(["sat"], time(22), time(6), "Europe/Berlin")
    assert iso(night.closing(at("2030-03-30T21:00Z"))).startswith("2030-03-31T04:00")
    assert night.closing(at("2030-03-30T20:59:59Z")) is night.closing(at("2030-03-31T04:00Z")) is None
    assert Weekly(["sun"], time(0), time(0), "UTC").closing(at("2030-03-31T12:00Z")) == at("2030-04-01")


def test_bad_mutes_are_refused_with_the_cause(plant):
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
        assert cause in plant.refusal("POST", "mutes", body)
    assert plant.call("GET", "mutes") == []

"""What is particular to config that is pushed to a tag."""

import pytest
from msgspec.structs import replace

from support.cloud_app import CloudApp
from support.staging import StagedFleet

OLD, NEW, NEWER = (f'flush = "{seconds}s"\n' for seconds in (1, 2, 3))


@pytest.fixture
def cloud_app(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        yield cloud_app


@pytest.fixture
def fleet(cloud_app):
    fleet = StagedFleet(cloud_app, "a", "b", "c")
    fleet.push(OLD, trial_s=0)
    fleet.play(6)
    assert fleet.texts() == [OLD] * 3
    return fleet


def layer(cloud_app):
    return cloud_app.call("GET", "tags/all/config")


def change(device, **health):
    device.health = replace(device.health, **health)


def test_the_rest_keep_the_old_layer_also_when_their_own_changes(fleet, cloud_app):
    fleet.push(NEW)
    cloud_app.call("PUT", "devices/b/config", {"toml": "# own\n"})
    fleet.play(3)
    assert fleet.texts() == [NEW, f"{OLD}# own\n", OLD]
    assert [(each["state"], each["reason"]) for each in layer(cloud_app)["devices"][:2]] == [
        ("pending", "it is on trial for 30 s"),
        ("pending", "a goes first"),
    ]


def test_a_trial_lasts_as_long_as_asked_and_a_restart_of_the_cloud_keeps_most_of_it(fleet, cloud_app):
    fleet.push(NEW, trial_s=600)
    fleet.play(14, each_s=50)
    cloud_app.timers.forget()
    assert (fleet.texts(), 0 < layer(cloud_app)["push"]["devices"][0]["tried_s"] < 600) == (
        [NEW, OLD, OLD],
        True,
    )
    fleet.play(12, each_s=50)
    assert fleet.texts() == [NEW] * 3


def test_a_new_fault_that_lasts_takes_the_canary_back_and_an_old_or_brief_one_does_not(fleet, cloud_app):
    for device in fleet.devices.values():
        change(device, faults={"door": "stuck"})
    fleet.report()
    fleet.push(NEW)
    for faults, rounds in ({"air": "no answer"}, 1), ({}, 3):
        change(fleet.devices["a"], faults={"door": "stuck", **faults})
        fleet.play(rounds)
    assert layer(cloud_app)["push"]["state"] == "running"
    change(fleet.devices["a"], faults={"air": "no answer"})
    fleet.play(5)
    assert layer(cloud_app)["push"]["reason"] == "a: on trial, air got a fault: no answer"
    assert (fleet.texts(), {each["state"] for each in layer(cloud_app)["devices"]}) == (
        [OLD] * 3,
        {"refused"},
    )
    fleet.add("d")
    fleet.play()
    assert fleet.texts() == [OLD] * 4


def test_one_restart_begins_the_trial_again_and_a_second_fails_it(fleet, cloud_app):
    fleet.push(NEW)
    fleet.play(8)
    change(fleet.devices["a"], run=2)
    fleet.play(8)
    assert fleet.texts() == [NEW, OLD, OLD]
    change(fleet.devices["a"], run=3)
    fleet.play(3)
    assert (fleet.texts(), layer(cloud_app)["push"]["reason"]) == (
        [OLD] * 3,
        "a: on trial, its agent restarted twice",
    )


def test_a_second_push_takes_over_and_the_first_never_reaches_the_rest(fleet, cloud_app):
    fleet.push(NEW)
    fleet.play(8)
    assert fleet.push(NEW)["push"]["id"] == 2
    fleet.push(NEWER)
    for _ in range(8):
        fleet.play(1)
        assert fleet.texts() == [NEWER, OLD, OLD]
    assert cloud_app.call("GET", "config-pushes/2")["state"] == "superseded"
    assert "was replaced" in cloud_app.admin.post("/api/config-pushes/2/rollback").text
    cloud_app.call("POST", "config-pushes/3/rollback")
    fleet.play(1)
    assert fleet.texts() == [OLD] * 3


def test_pushing_what_is_in_force_again_needs_no_trial(fleet, cloud_app):
    fleet.push(NEW)
    fleet.play(2)
    assert fleet.push(OLD)["push"]["state"] == "done"
    fleet.play(1)
    assert fleet.texts() == [OLD] * 3


def test_a_finished_push_rolls_back_everywhere_at_once_as_a_new_version(fleet, cloud_app):
    fleet.push(NEW)
    fleet.play()
    assert cloud_app.call("POST", "config-pushes/2/rollback")["state"] == "rolled_back"
    fleet.play(1)
    assert (fleet.texts(), layer(cloud_app)["version"], layer(cloud_app)["toml"]) == ([OLD] * 3, 3, OLD)
    assert {each["state"] for each in layer(cloud_app)["devices"]} == {"running"}


def test_a_device_that_joins_the_tag_waits_with_the_rest_and_one_that_leaves_hands_over(fleet, cloud_app):
    fleet.push(NEW)
    fleet.play(2)
    fleet.add("d")
    cloud_app.call("PATCH", "devices/a", {"tags": []})
    fleet.play(2)
    assert fleet.texts() == ["", NEW, OLD, OLD]
    cloud_app.call("PATCH", "devices/a", {"tags": ["all"]})
    fleet.play(2)
    assert fleet.texts() == [OLD, NEW, OLD, OLD]
    fleet.play()
    fleet.add("e")
    fleet.play(1)
    assert fleet.texts() == [NEW] * 5


def test_the_canary_is_a_device_whose_own_layer_does_not_hide_the_change(fleet, cloud_app):
    cloud_app.call("PUT", "devices/a/config", {"toml": NEWER})
    assert [each["name"] for each in fleet.push(NEW)["push"]["devices"] if each["canary"]] == ["b"]


def test_one_of_the_rest_that_refuses_goes_back_alone_and_is_tried_again_alone(fleet, cloud_app):
    fleet.devices["c"].refuses = True
    fleet.push(NEW)
    fleet.play()
    assert (fleet.texts(), fleet.alerts()) == ([NEW, NEW, OLD], [("c", "rollout:config:all")])
    fleet.devices["c"].refuses = False
    again = fleet.push(NEW)
    assert (again["version"], [each["state"] for each in again["devices"]]) == (
        2,
        ["running", "running", "pending"],
    )
    fleet.play()
    assert (fleet.texts(), fleet.alerts()) == ([NEW] * 3, [])


def test_clearing_a_layer_is_staged_too(fleet):
    fleet.push("")
    fleet.play(2)
    assert fleet.texts() == ["", OLD, OLD]


def test_the_only_device_of_a_tag_has_its_trial_also_if_it_was_offline(cloud_app):
    fleet = StagedFleet(cloud_app, "a")
    fleet.devices["a"].online = False
    fleet.report()
    fleet.push(NEW)
    fleet.play()
    assert (fleet.offered(), fleet.alerts(), layer(cloud_app)["push"]["proven"]) == ("a", [], False)
    fleet.devices["a"].online = True
    fleet.play(4)
    assert (fleet.texts(), layer(cloud_app)["push"]["state"]) == ([NEW], "running")
    fleet.play()
    assert layer(cloud_app)["push"]["state"] == "done"

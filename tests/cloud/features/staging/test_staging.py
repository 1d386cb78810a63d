"""What holds for models, upgrades and config pushed to a tag alike."""

import pytest

from sixc_cloud.features.recovery.restores import begin_restore
from sixc_core.data.durations import SECOND
from sixc_core.protocol import wire

from support.cloud_app import CloudApp
from support.staging import StagedFleet

pytestmark = pytest.mark.one_database

SUBJECTS = {"model": "health", "upgrade": "sixc:upgrade", "config": "config:all"}
each_kind = pytest.mark.parametrize("kind", SUBJECTS)


@pytest.fixture
def cloud_app(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        yield cloud_app


@pytest.fixture
def fleet(cloud_app):
    return StagedFleet(cloud_app, "a", "b", "c")


def silence_canary(fleet, kind, how="online"):
    route = fleet.start(kind)
    fleet.play(1)
    setattr(fleet.devices["a"], how, how == "hangs")
    fleet.play(6, each_s=1000)
    return route


@each_kind
def test_the_rest_follow_once_the_canary_has_passed(fleet, cloud_app, kind):
    route = fleet.start(kind)
    fleet.play(2)
    assert (fleet.offered(), cloud_app.call("GET", route)["proven"]) == ("a", False)
    fleet.play()
    assert (fleet.verdicts(route), cloud_app.call("GET", route)["state"]) == (["passed"] * 3, "done")
    assert cloud_app.call("GET", "alerts") == []


@each_kind
@pytest.mark.parametrize("how", ["online", "hangs"])
def test_a_silent_canary_halts_the_rest_until_it_is_back_and_has_passed(fleet, cloud_app, kind, how):
    route = silence_canary(fleet, kind, how)
    fleet.play(10, each_s=1000)
    assert (fleet.offered(), fleet.alerts()) == ("a", [("a", f"halted:{SUBJECTS[kind]}")])
    assert cloud_app.call("GET", route)["halted"].startswith("the canary a has")
    fleet.devices["a"].online, fleet.devices["a"].hangs = True, False
    fleet.play()
    assert (fleet.verdicts(route), fleet.alerts()) == (["passed"] * 3, [])


@each_kind
def test_resuming_picks_one_other_canary_and_skips_no_trial(fleet, cloud_app, kind):
    route = silence_canary(fleet, kind)
    fleet.devices["b"].hangs = True
    assert cloud_app.client(cloud_app.token("operator")).post(f"/api/{route}/resume").status_code == 403
    assert not cloud_app.call("POST", f"{route}/resume")["halted"]
    fleet.play(6, each_s=1000)
    assert (fleet.offered(), fleet.alerts()) == ("ab", [("b", f"halted:{SUBJECTS[kind]}")])
    cloud_app.call("POST", f"{route}/resume")
    fleet.play()
    assert fleet.verdicts(route) == ["pending", "pending", "passed"]


@each_kind
def test_a_halt_and_its_alert_outlast_a_restart_of_the_cloud(fleet, cloud_app, kind):
    route = silence_canary(fleet, kind)
    cloud_app.timers.forget()
    fleet.play(2)
    assert cloud_app.call("GET", route)["halted"]
    assert [each["state"] for each in cloud_app.call("GET", "alerts")] == ["firing"]


@each_kind
def test_a_step_of_the_wall_clock_neither_ends_a_trial_nor_halts_it(fleet, cloud_app, kind):
    route = fleet.start(kind)
    fleet.play(1, each_s=0)
    fleet.devices["a"].hangs = kind != "config"
    cloud_app.now += 86_400 * SECOND
    fleet.report()
    fleet.play(12, each_s=0)
    assert (fleet.offered(), cloud_app.call("GET", route)["halted"]) == ("a", "")


@each_kind
def test_a_person_halts_it_and_resumes_it(fleet, cloud_app, kind):
    route = fleet.start(kind)
    fleet.play(1)
    assert "is not halted" in cloud_app.admin.post(f"/api/{route}/resume").text
    assert cloud_app.client(cloud_app.token("operator")).post(f"/api/{route}/halt").is_success
    fleet.play()
    assert (fleet.offered(), fleet.verdicts(route)) == ("a", ["passed", "pending", "pending"])
    cloud_app.call("POST", f"{route}/resume")
    fleet.play()
    assert fleet.verdicts(route) == ["passed"] * 3
    assert "is over" in cloud_app.admin.post(f"/api/{route}/halt").text
    assert [each["action"] for each in cloud_app.call("GET", "audit")[:2]] == ["resumed", "halted"]


@each_kind
def test_a_device_that_is_offline_at_the_start_is_no_canary_and_a_halt_keeps_it_as_it_is(
    fleet, cloud_app, kind
):
    a = fleet.devices["a"]
    a.online = False
    fleet.report()
    route = fleet.start(kind)
    fleet.play()
    assert (fleet.verdicts(route), cloud_app.call("GET", route)["proven"]) == (
        ["pending", "passed", "passed"],
        True,
    )
    cloud_app.call("POST", f"{route}/halt")
    a.online, a.was_offered = True, False
    fleet.play()
    assert not a.was_offered
    cloud_app.call("POST", f"{route}/resume")
    fleet.play()
    assert fleet.verdicts(route) == ["passed"] * 3


@each_kind
def test_a_canary_that_fails_spares_the_rest_and_raises_an_alert_that_the_next_try_ends(
    fleet, cloud_app, kind
):
    fleet.devices["a"].refuses = True
    route = fleet.start(kind)
    fleet.play()
    assert (fleet.offered(), fleet.verdicts(route)) == ("a", ["ended"] * 3)
    assert fleet.alerts() == [("a", f"rollout:{SUBJECTS[kind]}")]
    assert list(cloud_app.call("GET", "devices/a")["failed_rollouts"]) == ["health"] * (kind == "model")
    fleet.devices["a"].refuses = False
    route = fleet.start(kind)
    fleet.play()
    assert (fleet.verdicts(route), fleet.alerts()) == (["passed"] * 3, [])


@each_kind
def test_another_canary_takes_over_from_one_that_is_revoked(fleet, cloud_app, kind):
    silence_canary(fleet, kind)
    cloud_app.call("POST", "devices/a/revoke")
    fleet.play(2)
    assert (fleet.offered(), fleet.alerts()) == ("ab", [])


@pytest.mark.parametrize("kind", ["model", "config"])
def test_a_restore_halts_what_may_have_been_rolled_back_since(fleet, cloud_app, kind):
    route = fleet.start(kind)
    fleet.play(1)
    with cloud_app.cloud.database.write() as connection:
        begin_restore(connection, cloud_app.now)
    assert cloud_app.call("GET", route)["halted"] == "the restore has halted it"


def test_devices_behind_a_silent_gateway_are_halted_and_cannot_go_around_it(fleet, cloud_app):
    cloud_app.call("POST", "upgrades", {"version": "2.0", "all": True})
    fleet.play(3, each_s=1000)
    assert (fleet.offered(), fleet.alerts()) == ("", [("plant", "halted:sixc:upgrade")])
    assert "can only follow plant" in cloud_app.admin.post("/api/upgrades/1/resume").text


def test_a_canary_that_restarts_for_its_upgrade_is_not_yet_silent(fleet, cloud_app):
    fleet.start("upgrade")
    fleet.devices["a"].online = False
    fleet.play(4, each_s=40)
    cloud_app.hello("plant", wire.Site())
    assert (cloud_app.call("GET", "upgrades/1")["halted"], fleet.alerts()) == ("", [])


@each_kind
def test_starting_the_same_change_again_does_not_get_around_a_silent_canary(fleet, cloud_app, kind):
    silence_canary(fleet, kind, "hangs")
    route = fleet.start(kind)
    fleet.play(6, each_s=1000)
    assert (fleet.offered(), fleet.verdicts(route)) == ("a", ["pending"] * 3)
    assert fleet.alerts() == [("a", f"halted:{SUBJECTS[kind]}")]
    fleet.devices["a"].hangs = False
    fleet.play()
    assert (fleet.verdicts(route), fleet.alerts()) == (["passed"] * 3, [])


def test_a_model_that_fails_its_repeated_trial_is_taken_off_the_canary(fleet, cloud_app):
    silence_canary(fleet, "model", "hangs")
    route = fleet.start("model")
    fleet.devices["a"].hangs, fleet.devices["a"].refuses = False, True
    fleet.play()
    assert (cloud_app.call("GET", route)["state"], fleet.offered()) == ("failed", "a")
    assert fleet.devices["a"].health.models == {}

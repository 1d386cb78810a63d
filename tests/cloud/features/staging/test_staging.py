"""What holds for models, upgrades and config pushed to a tag alike."""

import pytest

from sixc_cloud.features.recovery.restores import begin_restore
from sixc_core.data.durations import SECOND
from sixc_core.protocol import wire

from support.office import Office
from support.staging import StagedFleet

SUBJECTS = {"model": "health", "upgrade": "sixc:upgrade", "config": "config:all"}
each_kind = pytest.mark.parametrize("kind", SUBJECTS)


@pytest.fixture
def office(tmp_path):
    with Office(tmp_path) as office:
        yield office


@pytest.fixture
def fleet(office):
    return StagedFleet(office, "a", "b", "c")


def silence_canary(fleet, kind, how="online"):
    route = fleet.start(kind)
    fleet.play(1)
    setattr(fleet.devices["a"], how, how == "hangs")
    fleet.play(6, each_s=1000)
    return route


@each_kind
def test_the_rest_follow_once_the_canary_has_passed(fleet, office, kind):
    route = fleet.start(kind)
    fleet.play(2)
    assert (fleet.offered(), office.call("GET", route)["proven"]) == ("a", False)
    fleet.play()
    assert (fleet.verdicts(route), office.call("GET", route)["state"]) == (["passed"] * 3, "done")
    assert office.call("GET", "alerts") == []


@each_kind
@pytest.mark.parametrize("how", ["online", "hangs"])
def test_a_silent_canary_halts_the_rest_until_it_is_back_and_has_passed(fleet, office, kind, how):
    route = silence_canary(fleet, kind, how)
    fleet.play(10, each_s=1000)
    assert (fleet.offered(), fleet.alerts()) == ("a", [("a", f"halted:{SUBJECTS[kind]}")])
    assert office.call("GET", route)["halted"].startswith("the canary a has")
    fleet.devices["a"].online, fleet.devices["a"].hangs = True, False
    fleet.play()
    assert (fleet.verdicts(route), fleet.alerts()) == (["passed"] * 3, [])


@each_kind
def test_resuming_picks_one_other_canary_and_skips_no_trial(fleet, office, kind):
    route = silence_canary(fleet, kind)
    fleet.devices["b"].hangs = True
    assert office.client(office.token("operator")).post(f"/api/{route}/resume").status_code == 403
    assert not office.call("POST", f"{route}/resume")["halted"]
    fleet.play(6, each_s=1000)
    assert (fleet.offered(), fleet.alerts()) == ("ab", [("b", f"halted:{SUBJECTS[kind]}")])
    office.call("POST", f"{route}/resume")
    fleet.play()
    assert fleet.verdicts(route) == ["pending", "pending", "passed"]


@each_kind
def test_a_halt_and_its_alert_outlast_a_restart_of_the_cloud(fleet, office, kind):
    route = silence_canary(fleet, kind)
    office.timers.forget()
    fleet.play(2)
    assert office.call("GET", route)["halted"]
    assert [each["state"] for each in office.call("GET", "alerts")] == ["firing"]


@each_kind
def test_a_step_of_the_wall_clock_neither_ends_a_trial_nor_halts_it(fleet, office, kind):
    route = fleet.start(kind)
    fleet.play(1, each_s=0)
    fleet.devices["a"].hangs = kind != "config"
    office.now += 86_400 * SECOND
    fleet.report()
    fleet.play(12, each_s=0)
    assert (fleet.offered(), office.call("GET", route)["halted"]) == ("a", "")


@each_kind
def test_a_person_halts_it_and_resumes_it(fleet, office, kind):
    route = fleet.start(kind)
    fleet.play(1)
    assert "is not halted" in office.admin.post(f"/api/{route}/resume").text
    assert office.client(office.token("operator")).post(f"/api/{route}/halt").is_success
    fleet.play()
    assert (fleet.offered(), fleet.verdicts(route)) == ("a", ["passed", "pending", "pending"])
    office.call("POST", f"{route}/resume")
    fleet.play()
    assert fleet.verdicts(route) == ["passed"] * 3
    assert "is over" in office.admin.post(f"/api/{route}/halt").text
    assert [each["action"] for each in office.call("GET", "audit")[:2]] == ["resumed", "halted"]


@each_kind
def test_a_device_that_is_offline_at_the_start_is_no_canary_and_a_halt_keeps_it_as_it_is(fleet, office, kind):
    a = fleet.devices["a"]
    a.online = False
    fleet.report()
    route = fleet.start(kind)
    fleet.play()
    assert (fleet.verdicts(route), office.call("GET", route)["proven"]) == (
        ["pending", "passed", "passed"],
        True,
    )
    office.call("POST", f"{route}/halt")
    a.online, a.was_offered = True, False
    fleet.play()
    assert not a.was_offered
    office.call("POST", f"{route}/resume")
    fleet.play()
    assert fleet.verdicts(route) == ["passed"] * 3


@each_kind
def test_a_canary_that_fails_spares_the_rest_and_raises_an_alert_that_the_next_try_ends(fleet, office, kind):
    fleet.devices["a"].refuses = True
    route = fleet.start(kind)
    fleet.play()
    assert (fleet.offered(), fleet.verdicts(route)) == ("a", ["ended"] * 3)
    assert fleet.alerts() == [("a", f"rollout:{SUBJECTS[kind]}")]
    assert list(office.call("GET", "devices/a")["failed_rollouts"]) == ["health"] * (kind == "model")
    fleet.devices["a"].refuses = False
    route = fleet.start(kind)
    fleet.play()
    assert (fleet.verdicts(route), fleet.alerts()) == (["passed"] * 3, [])


@each_kind
def test_another_canary_takes_over_from_one_that_is_revoked(fleet, office, kind):
    silence_canary(fleet, kind)
    office.call("POST", "devices/a/revoke")
    fleet.play(2)
    assert (fleet.offered(), fleet.alerts()) == ("ab", [])


@pytest.mark.parametrize("kind", ["model", "config"])
def test_a_restore_halts_what_may_have_been_rolled_back_since(fleet, office, kind):
    route = fleet.start(kind)
    fleet.play(1)
    with office.cloud.database.write() as connection:
        begin_restore(connection, office.now)
    assert office.call("GET", route)["halted"] == "the restore has halted it"


def test_devices_behind_a_silent_gateway_are_halted_and_cannot_go_around_it(fleet, office):
    office.call("POST", "upgrades", {"version": "2.0", "all": True})
    fleet.play(3, each_s=1000)
    assert (fleet.offered(), fleet.alerts()) == ("", [("plant", "halted:sixc:upgrade")])
    assert "can only follow plant" in office.admin.post("/api/upgrades/1/resume").text


def test_a_canary_that_restarts_for_its_upgrade_is_not_yet_silent(fleet, office):
    fleet.start("upgrade")
    fleet.devices["a"].online = False
    fleet.play(4, each_s=40)
    office.hello("plant", wire.Site())
    assert (office.call("GET", "upgrades/1")["halted"], fleet.alerts()) == ("", [])


@each_kind
def test_starting_the_same_change_again_does_not_get_around_a_silent_canary(fleet, office, kind):
    silence_canary(fleet, kind, "hangs")
    route = fleet.start(kind)
    fleet.play(6, each_s=1000)
    assert (fleet.offered(), fleet.verdicts(route)) == ("a", ["pending"] * 3)
    assert fleet.alerts() == [("a", f"halted:{SUBJECTS[kind]}")]
    fleet.devices["a"].hangs = False
    fleet.play()
    assert (fleet.verdicts(route), fleet.alerts()) == (["passed"] * 3, [])


def test_a_model_that_fails_its_repeated_trial_is_taken_off_the_canary(fleet, office):
    silence_canary(fleet, "model", "hangs")
    route = fleet.start("model")
    fleet.devices["a"].hangs, fleet.devices["a"].refuses = False, True
    fleet.play()
    assert (office.call("GET", route)["state"], fleet.offered()) == ("failed", "a")
    assert fleet.devices["a"].health.models == {}

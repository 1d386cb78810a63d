"""Roll-outs through the API and the store, against devices that the tests play."""

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from sixc_cloud.features.registry.versions import find_version
from sixc_cloud.features.rollouts import launch
from sixc_cloud.machines.found import adopt_found
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import ModelOrder, ModelState, Running

from support.deployments import CONFIGURED, Theatre, digest_of
from support.office import Office

OWN = CONFIGURED.digest


@pytest.fixture
def office(tmp_path):
    with Office(tmp_path) as office:
        yield office


@pytest.fixture
def theatre(office):
    return Theatre(office)


def refusal(office, method, path, body=None):
    reply = office.admin.request(method, f"/api/{path}", json=body)
    assert reply.is_client_error, reply.text
    return reply.json()["detail"]


def test_shadow_everywhere_then_a_canary_then_the_rest(theatre, office):
    theatre.add("a", "b", "c")
    rollout, seen = theatre.deploy(1), []
    for _ in range(7):
        theatre.play(1)
        if (states := theatre.states(rollout)) not in seen:
            seen.append(states)
    assert seen == [
        ["shadow"] * 3,
        ["watched", "passed", "passed"],
        ["active", "watched", "watched"],
        ["active"] * 3,
    ]
    status = theatre.status(rollout)
    assert (status["state"], status["stage"]) == ("done", "rest")
    assert status["devices"][1]["shadow_trial"]["windows"] == status["devices"][1]["trial_windows"]
    assert office.call("GET", "devices/b")["models"] == {"health": digest_of(1)[:10]}
    assert [each["device"] for each in office.call("GET", "models")[0]["runs_on"]] == ["a", "b", "c"]
    assert f'model="health",version="{digest_of(1)[:10]}"}} 1' in office.admin.get("/metrics").text


def test_a_model_is_in_charge_only_once_the_device_says_so(theatre, office):
    theatre.add("a", configured=None)
    rollout = theatre.deploy(1)
    office.move_on()
    assert theatre.orders()["a"].shadow is None
    (device,) = theatre.status(rollout)["devices"]
    assert (device["state"], device["in_charge"]) == ("switching", False)
    theatre.play(1)
    assert theatre.status(rollout)["devices"][0]["in_charge"]


def test_a_failure_in_shadow_halts_all_and_raises_an_alert_that_the_next_rollout_ends(theatre, office):
    a, b = theatre.add("a", "b")
    (bare,) = theatre.add("bare", configured=None)
    b.alarms_with.add(digest_of(1))
    rollout = theatre.deploy(1)
    theatre.play()
    assert theatre.states(rollout) == ["halted", "failed", "halted"]
    assert a.has_had_in_charge | b.has_had_in_charge | bare.has_had_in_charge == {OWN, None}
    assert set(map(repr, theatre.orders().values())) == {repr(ModelOrder())}
    assert theatre.status(rollout)["reason"].startswith("b: in shadow, it alarmed on 12 of 12 windows")
    (alert,) = office.call("GET", "alerts")
    assert (alert["device"], alert["rule"], alert["state"]) == ("b", "rollout:health", "firing")
    assert "alarmed on 12" in office.call("GET", "devices/b")["failed_rollouts"]["health"]
    assert 'sixc_rollout_failed{device="b",model="health"} 1' in office.admin.get("/metrics").text
    theatre.deploy(2)
    assert office.call("GET", "alerts")[0]["state"] == "resolved"


def test_a_canary_that_fails_in_charge_goes_back_and_the_rest_never_switch(theatre):
    a, b = theatre.add("a", "b")
    theatre.deploy(1)
    theatre.play()
    rollout = theatre.deploy(2)
    theatre.play(3)
    assert theatre.in_charge() == [digest_of(2), digest_of(1)]
    a.alarms_with.add(digest_of(2))
    theatre.play(3)
    assert theatre.states(rollout) == ["failed", "halted"]
    assert theatre.in_charge() == [digest_of(1)] * 2
    assert digest_of(2) not in b.has_had_in_charge


def test_an_offline_device_blocks_nobody_and_fails_alone_when_it_returns(theatre):
    a, b, _ = theatre.add("a", "b", "c")
    a.online = b.online = False
    theatre.report()
    rollout = theatre.deploy(1)
    theatre.play(6)
    assert theatre.states(rollout) == ["waiting", "waiting", "active"]
    assert "offline" in theatre.status(rollout)["devices"][0]["reason"]
    a.online = b.online = True
    b.alarms_with.add(digest_of(1))
    theatre.play()
    assert theatre.states(rollout) == ["active", "failed", "active"]
    assert theatre.in_charge() == [digest_of(1), OWN, digest_of(1)]


def test_a_device_without_readings_says_so_and_holds_the_others_only_for_a_while(theatre, office):
    a, _ = theatre.add("a", "b")
    a.gives_readings = False
    rollout = theatre.deploy(1)
    theatre.play(4)
    assert theatre.status(rollout)["devices"][1]["reason"] == "a is still in shadow"
    office.wait(600)
    theatre.play(4)
    assert theatre.states(rollout) == ["shadow", "active"]
    assert theatre.status(rollout)["devices"][0]["reason"].startswith("it gives no readings")


def test_one_pumps_bad_model_leaves_the_others_theirs(theatre, office):
    pumps = theatre.add("a", "b", "c")
    pumps[0].refuses.add(digest_of(0))
    ids = [theatre.upload(number) for number in range(3)]
    with office.cloud.database.write() as connection:
        files = {
            pump.id: find_version(connection, each).digest for pump, each in zip(pumps, ids, strict=True)
        }
        rollout = launch.start(connection, "health", files, "admin", office.now)
    theatre.play(6)
    assert theatre.in_charge() == [OWN, digest_of(1), digest_of(2)]
    assert theatre.status(rollout)["reason"] == "a: it broke"


def test_a_new_rollout_takes_over_and_what_already_runs_is_done_at_once(theatre):
    theatre.add("a", "b")
    theatre.add("c", configured=Running(digest_of(1)))
    first = theatre.deploy(1)
    assert theatre.states(first) == ["waiting", "waiting", "unchanged"]
    theatre.play()
    second = theatre.deploy(2, "a", "b")
    theatre.play(1)
    third = theatre.deploy(1, "a")
    assert theatre.status(third)["state"] == "done"
    theatre.play(6)
    assert theatre.states(second) == ["superseded", "active"]
    assert theatre.in_charge() == [digest_of(1), digest_of(2), digest_of(1)]
    remapped = theatre.deploy(1, "a", inputs={"a": "pump.amps"})
    theatre.play(1)
    assert theatre.states(remapped) == ["shadow"]
    assert theatre.orders()["a"].shadow.inputs == {"a": "pump.amps"}


def test_the_same_file_is_done_at_once_unless_an_input_is_to_change(theatre):
    (a,) = theatre.add("a")
    theatre.deploy(1, inputs={"a": "pump.amps"})
    theatre.play()
    a.state = replace(a.state, active=replace(a.state.active, inputs=("pump.amps", "pump.b")))
    theatre.report()
    for inputs, state in [({}, "unchanged"), ({"b": "pump.b"}, "unchanged"), ({"b": "fan.b"}, "waiting")]:
        assert theatre.states(theatre.deploy(1, inputs=inputs)) == [state]


def test_the_canary_is_the_device_whose_shadow_was_quietest(theatre, office):
    theatre.add("bare", configured=None)
    noisy, _ = theatre.add("noisy", "quiet")
    rollout = theatre.deploy(1)
    theatre.play(2)
    shadow = noisy.state.shadow
    noisy.state = replace(noisy.state, shadow=replace(shadow, trial=replace(shadow.trial, alarms=9)))
    theatre.report()
    office.move_on()
    assert [each["name"] for each in theatre.status(rollout)["devices"] if each["canary"]] == ["quiet"]


def test_rolling_back_goes_one_step_at_a_time_down_to_the_config(theatre, office):
    theatre.add("a")
    theatre.add("bare", configured=None)
    first = theatre.deploy(1)
    theatre.play()
    second = theatre.deploy(2)
    theatre.play()
    assert office.call("GET", "devices/a/models")[0]["previous"] == digest_of(1)[:10]
    assert "a later roll-out has replaced" in refusal(office, "POST", f"rollouts/{first}/rollback")
    office.call("POST", "devices/a/models/health/rollback")
    theatre.play(1)
    assert theatre.in_charge() == [digest_of(1), digest_of(2)]
    assert office.call("POST", f"rollouts/{second}/rollback")["state"] == "rolled_back"
    assert [each["id"] for each in office.call("GET", "rollouts", name="health", live=True)] == [first]
    office.call("POST", f"rollouts/{first}/rollback")
    theatre.play(1)
    assert theatre.in_charge() == [OWN, None]
    assert "comes from a's config" in refusal(office, "POST", "devices/a/models/health/rollback")
    assert "nothing on any device" in refusal(office, "POST", f"rollouts/{first}/rollback")


def test_an_open_rollout_can_be_rolled_back_and_a_model_removed_and_deleted(theatre, office):
    theatre.add("a", "b")
    for version in (1, 2):
        theatre.deploy(version)
        theatre.play()
    rollout = theatre.deploy(3)
    theatre.play(3)
    office.call("POST", f"rollouts/{rollout}/rollback")
    theatre.play(1)
    assert theatre.in_charge() == [digest_of(2)] * 2
    office.call("DELETE", "devices/a/models/health")
    assert "deployed as health on b" in refusal(office, "DELETE", f"models/{digest_of(2)}")
    office.call("DELETE", f"models/{digest_of(1)}")
    office.call("POST", "devices/b/models/health/rollback")
    theatre.play(1)
    assert theatre.in_charge() == [OWN] * 2
    assert [each["state"] for each in office.call("GET", "rollouts")] == ["rolled_back"] * 2 + ["removed"]


def test_a_model_that_breaks_long_after_its_trial_goes_back_on_that_device(theatre, office):
    a, _ = theatre.add("a", "b")
    for version in (1, 2):
        theatre.deploy(version)
        theatre.play()
    a.refuses.add(digest_of(2))
    theatre.play(3)
    assert theatre.in_charge() == [digest_of(1), digest_of(2)]
    assert [each["device"] for each in office.call("GET", "alerts")] == ["a"]


def test_renamed_revoked_rejoined_and_removed_devices(theatre, office):
    _, b, _ = theatre.add("a", "b", "c")
    office.call("POST", "devices", {"name": "typo", "gateway": "plant"})
    rollout = theatre.deploy(1, "a", "b", "c", "typo")
    theatre.play(3)
    office.call("PATCH", "devices/c", {"name": "d"})
    office.call("POST", "devices/a/revoke")
    office.call("DELETE", "devices/typo")
    theatre.play(6)
    assert [(each["name"], each["state"]) for each in theatre.status(rollout)["devices"]] == [
        ("a", "cancelled"),
        ("b", "active"),
        ("d", "active"),
    ]
    office.join("device", "b")
    assert theatre.orders()["b"].active.digest == digest_of(1)
    assert not theatre.status(rollout)["devices"][1]["in_charge"]
    b.state = ModelState()
    theatre.play(1)
    assert theatre.status(rollout)["devices"][1]["in_charge"]


def test_what_the_cloud_can_see_is_refused_at_once(theatre, office):
    theatre.add("pump-1", "gone")
    office.call("POST", "devices/gone/revoke")
    plug = wire.Presence(True, wire.Health(1, "", 1, True, source="plugs"), name="plug")
    with office.cloud.database.write() as connection:
        adopt_found(connection, theatre.gateway_id, {"s1": plug})
    sound = {"model": theatre.upload(1), "name": "health", "devices": ["pump-1"]}
    for change, expected in [
        ({"devices": ["pump1"]}, "did you mean 'pump-1'"),
        ({"devices": []}, "name the devices"),
        ({"devices": ["gone"]}, "gone is revoked"),
        ({"devices": ["plug"]}, "another vendor's device"),
        ({"tags": ["pumps"]}, "no device has the tag"),
        ({"name": "Health"}, "cannot be a name"),
        ({"name": "pump"}, "the name of a sensor"),
        ({"name": "agent"}, "the agent's own readings"),
        ({"model": "0000"}, "there is no model"),
        ({"inputs": {"curent": "pump.amps"}}, "no input 'curent'; choose from a, b"),
        ({"trial_s": 10**9}, "trial_s"),
    ]:
        assert expected in refusal(office, "POST", "rollouts", sound | change)
    assert office.call("GET", "rollouts") == []


def test_the_job_asks_one_question_while_nothing_can_move(theatre, office):
    a, _ = theatre.add("a", "b")
    a.online = False
    theatre.report()
    theatre.deploy(1)
    theatre.play()
    statements = []
    sa.event.listen(
        office.cloud.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2])
    )
    office.move_on()
    assert len([each for each in statements if not each.startswith("BEGIN")]) == 1

"""Roll-outs through the API and the store, against devices that the tests play."""

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from sixc_cloud.features.registry.versions import find_version
from sixc_cloud.features.rollouts import launch
from sixc_cloud.machines.found import adopt_found
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import ModelOrder, ModelState, Running

from support.cloud_app import CloudApp
from support.model_fleet import CONFIGURED, ModelFleet, digest_of

OWN = CONFIGURED.digest


@pytest.fixture
def cloud_app(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        yield cloud_app


@pytest.fixture
def fleet(cloud_app):
    return ModelFleet(cloud_app)


def refusal(cloud_app, method, path, body=None):
    reply = cloud_app.admin.request(method, f"/api/{path}", json=body)
    assert reply.is_client_error, reply.text
    return reply.json()["detail"]


def test_shadow_everywhere_then_a_canary_then_the_rest(fleet, cloud_app):
    fleet.add("a", "b", "c")
    rollout, seen = fleet.deploy(1), []
    for _ in range(7):
        fleet.play(1)
        if (states := fleet.states(rollout)) not in seen:
            seen.append(states)
    assert seen == [
        ["shadow"] * 3,
        ["watched", "passed", "passed"],
        ["active", "watched", "watched"],
        ["active"] * 3,
    ]
    status = fleet.status(rollout)
    assert (status["state"], status["stage"]) == ("done", "rest")
    assert status["devices"][1]["shadow_trial"]["windows"] == status["devices"][1]["trial_windows"]
    assert cloud_app.call("GET", "devices/b")["models"] == {"health": digest_of(1)[:10]}
    assert [each["device"] for each in cloud_app.call("GET", "models")[0]["runs_on"]] == ["a", "b", "c"]
    assert f'model="health",version="{digest_of(1)[:10]}"}} 1' in cloud_app.admin.get("/metrics").text


def test_a_model_is_in_charge_only_once_the_device_says_so(fleet, cloud_app):
    fleet.add("a", configured=None)
    rollout = fleet.deploy(1)
    cloud_app.move_on()
    assert fleet.orders()["a"].shadow is None
    (device,) = fleet.status(rollout)["devices"]
    assert (device["state"], device["in_charge"]) == ("switching", False)
    fleet.play(1)
    assert fleet.status(rollout)["devices"][0]["in_charge"]


def test_a_failure_in_shadow_halts_all_and_raises_an_alert_that_the_next_rollout_ends(fleet, cloud_app):
    a, b = fleet.add("a", "b")
    (bare,) = fleet.add("bare", configured=None)
    b.alarms_with.add(digest_of(1))
    rollout = fleet.deploy(1)
    fleet.play()
    assert fleet.states(rollout) == ["halted", "failed", "halted"]
    assert a.has_had_in_charge | b.has_had_in_charge | bare.has_had_in_charge == {OWN, None}
    assert set(map(repr, fleet.orders().values())) == {repr(ModelOrder())}
    assert fleet.status(rollout)["reason"].startswith("b: in shadow, it alarmed on 12 of 12 windows")
    (alert,) = cloud_app.call("GET", "alerts")
    assert (alert["device"], alert["rule"], alert["state"]) == ("b", "rollout:health", "firing")
    assert "alarmed on 12" in cloud_app.call("GET", "devices/b")["failed_rollouts"]["health"]
    assert 'sixc_rollout_failed{device="b",model="health"} 1' in cloud_app.admin.get("/metrics").text
    fleet.deploy(2)
    assert cloud_app.call("GET", "alerts")[0]["state"] == "resolved"


def test_a_canary_that_fails_in_charge_goes_back_and_the_rest_never_switch(fleet):
    a, b = fleet.add("a", "b")
    fleet.deploy(1)
    fleet.play()
    rollout = fleet.deploy(2)
    fleet.play(3)
    assert fleet.in_charge() == [digest_of(2), digest_of(1)]
    a.alarms_with.add(digest_of(2))
    fleet.play(3)
    assert fleet.states(rollout) == ["failed", "halted"]
    assert fleet.in_charge() == [digest_of(1)] * 2
    assert digest_of(2) not in b.has_had_in_charge


def test_an_offline_device_blocks_nobody_and_fails_alone_when_it_returns(fleet):
    a, b, _ = fleet.add("a", "b", "c")
    a.online = b.online = False
    fleet.report()
    rollout = fleet.deploy(1)
    fleet.play(6)
    assert fleet.states(rollout) == ["waiting", "waiting", "active"]
    assert "offline" in fleet.status(rollout)["devices"][0]["reason"]
    a.online = b.online = True
    b.alarms_with.add(digest_of(1))
    fleet.play()
    assert fleet.states(rollout) == ["active", "failed", "active"]
    assert fleet.in_charge() == [digest_of(1), OWN, digest_of(1)]


def test_a_device_without_readings_says_so_and_holds_the_others_only_for_a_while(fleet, cloud_app):
    a, _ = fleet.add("a", "b")
    a.gives_readings = False
    rollout = fleet.deploy(1)
    fleet.play(4)
    assert fleet.status(rollout)["devices"][1]["reason"] == "a is still in shadow"
    cloud_app.wait(600)
    fleet.play(4)
    assert fleet.states(rollout) == ["shadow", "active"]
    assert fleet.status(rollout)["devices"][0]["reason"].startswith("it gives no readings")


def test_one_pumps_bad_model_leaves_the_others_theirs(fleet, cloud_app):
    pumps = fleet.add("a", "b", "c")
    pumps[0].refuses.add(digest_of(0))
    ids = [fleet.upload(number) for number in range(3)]
    with cloud_app.cloud.database.write() as connection:
        files = {
            pump.id: find_version(connection, each).digest for pump, each in zip(pumps, ids, strict=True)
        }
        rollout = launch.start(connection, "health", files, "admin", cloud_app.now)
    fleet.play(6)
    assert fleet.in_charge() == [OWN, digest_of(1), digest_of(2)]
    assert fleet.status(rollout)["reason"] == "a: it broke"


def test_a_new_rollout_takes_over_and_what_already_runs_is_done_at_once(fleet):
    fleet.add("a", "b")
    fleet.add("c", configured=Running(digest_of(1)))
    first = fleet.deploy(1)
    assert fleet.states(first) == ["waiting", "waiting", "unchanged"]
    fleet.play()
    second = fleet.deploy(2, "a", "b")
    fleet.play(1)
    third = fleet.deploy(1, "a")
    assert fleet.status(third)["state"] == "done"
    fleet.play(6)
    assert fleet.states(second) == ["superseded", "active"]
    assert fleet.in_charge() == [digest_of(1), digest_of(2), digest_of(1)]
    remapped = fleet.deploy(1, "a", inputs={"a": "pump.amps"})
    fleet.play(1)
    assert fleet.states(remapped) == ["shadow"]
    assert fleet.orders()["a"].shadow.inputs == {"a": "pump.amps"}


def test_the_same_file_is_done_at_once_unless_an_input_is_to_change(fleet):
    (a,) = fleet.add("a")
    fleet.deploy(1, inputs={"a": "pump.amps"})
    fleet.play()
    a.state = replace(a.state, active=replace(a.state.active, inputs=("pump.amps", "pump.b")))
    fleet.report()
    for inputs, state in [({}, "unchanged"), ({"b": "pump.b"}, "unchanged"), ({"b": "fan.b"}, "waiting")]:
        assert fleet.states(fleet.deploy(1, inputs=inputs)) == [state]


def test_the_canary_is_the_device_whose_shadow_was_quietest(fleet, cloud_app):
    fleet.add("bare", configured=None)
    noisy, _ = fleet.add("noisy", "quiet")
    rollout = fleet.deploy(1)
    fleet.play(2)
    shadow = noisy.state.shadow
    noisy.state = replace(noisy.state, shadow=replace(shadow, trial=replace(shadow.trial, alarms=9)))
    fleet.report()
    cloud_app.move_on()
    assert [each["name"] for each in fleet.status(rollout)["devices"] if each["canary"]] == ["quiet"]


def test_rolling_back_goes_one_step_at_a_time_down_to_the_config(fleet, cloud_app):
    fleet.add("a")
    fleet.add("bare", configured=None)
    first = fleet.deploy(1)
    fleet.play()
    second = fleet.deploy(2)
    fleet.play()
    assert cloud_app.call("GET", "devices/a/models")[0]["previous"] == digest_of(1)[:10]
    assert "a later roll-out has replaced" in refusal(cloud_app, "POST", f"rollouts/{first}/rollback")
    cloud_app.call("POST", "devices/a/models/health/rollback")
    fleet.play(1)
    assert fleet.in_charge() == [digest_of(1), digest_of(2)]
    assert cloud_app.call("POST", f"rollouts/{second}/rollback")["state"] == "rolled_back"
    assert [each["id"] for each in cloud_app.call("GET", "rollouts", name="health", live=True)] == [first]
    cloud_app.call("POST", f"rollouts/{first}/rollback")
    fleet.play(1)
    assert fleet.in_charge() == [OWN, None]
    assert "comes from a's config" in refusal(cloud_app, "POST", "devices/a/models/health/rollback")
    assert "nothing on any device" in refusal(cloud_app, "POST", f"rollouts/{first}/rollback")


def test_an_open_rollout_can_be_rolled_back_and_a_model_removed_and_deleted(fleet, cloud_app):
    fleet.add("a", "b")
    for version in (1, 2):
        fleet.deploy(version)
        fleet.play()
    rollout = fleet.deploy(3)
    fleet.play(3)
    cloud_app.call("POST", f"rollouts/{rollout}/rollback")
    fleet.play(1)
    assert fleet.in_charge() == [digest_of(2)] * 2
    cloud_app.call("DELETE", "devices/a/models/health")
    assert "deployed as health on b" in refusal(cloud_app, "DELETE", f"models/{digest_of(2)}")
    cloud_app.call("DELETE", f"models/{digest_of(1)}")
    cloud_app.call("POST", "devices/b/models/health/rollback")
    fleet.play(1)
    assert fleet.in_charge() == [OWN] * 2
    assert [each["state"] for each in cloud_app.call("GET", "rollouts")] == ["rolled_back"] * 2 + ["removed"]


def test_a_model_that_breaks_long_after_its_trial_goes_back_on_that_device(fleet, cloud_app):
    a, _ = fleet.add("a", "b")
    for version in (1, 2):
        fleet.deploy(version)
        fleet.play()
    a.refuses.add(digest_of(2))
    fleet.play(3)
    assert fleet.in_charge() == [digest_of(1), digest_of(2)]
    assert [each["device"] for each in cloud_app.call("GET", "alerts")] == ["a"]


def test_renamed_revoked_rejoined_and_removed_devices(fleet, cloud_app):
    _, b, _ = fleet.add("a", "b", "c")
    cloud_app.call("POST", "devices", {"name": "typo", "gateway": "plant"})
    rollout = fleet.deploy(1, "a", "b", "c", "typo")
    fleet.play(3)
    cloud_app.call("PATCH", "devices/c", {"name": "d"})
    cloud_app.call("POST", "devices/a/revoke")
    cloud_app.call("DELETE", "devices/typo")
    fleet.play(6)
    assert [(each["name"], each["state"]) for each in fleet.status(rollout)["devices"]] == [
        ("a", "cancelled"),
        ("b", "active"),
        ("d", "active"),
    ]
    cloud_app.join("device", "b")
    assert fleet.orders()["b"].active.digest == digest_of(1)
    assert not fleet.status(rollout)["devices"][1]["in_charge"]
    b.state = ModelState()
    fleet.play(1)
    assert fleet.status(rollout)["devices"][1]["in_charge"]


def test_what_the_cloud_can_see_is_refused_at_once(fleet, cloud_app):
    fleet.add("pump-1", "gone")
    cloud_app.call("POST", "devices/gone/revoke")
    plug = wire.Presence(True, wire.Health(1, "", 1, True, source="plugs"), name="plug")
    with cloud_app.cloud.database.write() as connection:
        adopt_found(connection, fleet.gateway_id, {"s1": plug})
    sound = {"model": fleet.upload(1), "name": "health", "devices": ["pump-1"]}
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
        assert expected in refusal(cloud_app, "POST", "rollouts", sound | change)
    assert cloud_app.call("GET", "rollouts") == []


def test_the_job_asks_one_question_while_nothing_can_move(fleet, cloud_app):
    a, _ = fleet.add("a", "b")
    a.online = False
    fleet.report()
    fleet.deploy(1)
    fleet.play()
    statements = []
    sa.event.listen(
        cloud_app.cloud.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2])
    )
    cloud_app.move_on()
    assert len([each for each in statements if not each.startswith("BEGIN")]) == 1

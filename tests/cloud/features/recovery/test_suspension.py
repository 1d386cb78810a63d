"""Nobody whose access may have ended since the backup gets it back without an admin's word."""

from msgspec.structs import replace

from sixc_cloud.features.alerts.conditions import ConditionWatch
from sixc_cloud.features.recovery.checkpoints import last_number
from sixc_cloud.features.recovery.report import survey_recovery
from sixc_cloud.machines.records import find

from support.cloud_app import PASSWORD


def status(client):
    return client.get("/api/me").status_code


def log_in(fleet, name, password=PASSWORD):
    return fleet.client().post("/api/login", json={"name": name, "password": password})


def open_alerts(fleet):
    ConditionWatch(fleet.cloud, [survey_recovery]).check()
    return [each["rule"] for each in fleet.call("GET", "alerts") if each["state"] == "firing"]


def test_revoked_token_stays_out_while_a_confirmed_one_returns(fleet, restore):
    leaked, script = fleet.token("admin"), fleet.token("viewer")
    backup = fleet.backup()
    script_id, leaked_id = (each["id"] for each in fleet.call("GET", "tokens"))
    with fleet.cloud.database.read() as connection:  # the gateway may not have that one yet
        before = last_number(connection, find(connection, "gateway", "plant").id)
    fleet.call("DELETE", f"tokens/{leaked_id}")
    fleet.until(lambda: fleet.gateways["plant"].forwarder.desired.checkpoint.number > before)
    restore(backup)
    fleet.reconnect()
    refusal = fleet.client(leaked).get("/api/users")
    assert (refusal.status_code, status(fleet.client(script))) == (401, 401)
    assert "suspended until an admin confirms it" in refusal.json()["detail"]
    assert open_alerts(fleet) == ["restore:access"]
    fleet.call("POST", "recovery/confirm", {"tokens": [script_id]})
    assert (status(fleet.client(leaked)), status(fleet.client(script))) == (401, 200)
    fleet.call("DELETE", f"tokens/{leaked_id}")
    assert open_alerts(fleet) == []


def test_users_passwords_and_sessions_wait_for_confirmation(fleet):
    for name in ("stays", "changed", "removed"):
        fleet.add_user(name, "admin")
    cookies = {name: fleet.browser(name=name, password=PASSWORD).cookies for name in ("stays", "changed")}
    token = log_in(fleet, "removed").json()
    fleet.restore(fleet.backup())

    def session(name):
        client = fleet.client()
        client.cookies = cookies[name]
        return status(client)

    assert [log_in(fleet, name).status_code for name in ("stays", "changed", "removed")] == [401] * 3
    assert "suspended" not in log_in(fleet, "stays", "a wrong guess").text
    assert session("stays") == 401
    fleet.call("POST", "recovery/confirm", {"users": ["stays"], "tokens": [token["id"]]})
    fleet.call("PATCH", "users/changed", {"password": "what it was changed to"})
    assert (session("stays"), session("changed"), status(fleet.client(token["token"]))) == (200, 401, 401)
    assert log_in(fleet, "changed", "what it was changed to").is_success
    assert [each["name"] for each in fleet.recovery()["suspended_users"]] == ["removed"]


def test_join_tokens_commands_and_mutes_do_not_come_back(fleet):
    fleet.call("POST", "gateways", {"name": "spare"})
    fleet.call("POST", "mutes", {"device": "pump", "for_s": "7d"})
    fleet.restore(fleet.backup())
    assert fleet.call("GET", "mutes") == []
    assert fleet.recovery()["notes"] == [
        "Unused join tokens deleted: 1.",
        "Ended the mute of device pump, which may have been lifted since.",
    ]


def test_admin_token_that_was_replaced_since_is_replaced_again(fleet, restore):
    old, backup = fleet.cloud.admin_token, fleet.backup()
    fleet.now += 10**12
    fleet.cloud.replace_admin_token()
    fleet.settle()
    restore(backup)
    fleet.reconnect()
    new = (fleet.cloud.folder / "admin-token").read_text().strip()
    assert (status(fleet.client(old)), status(fleet.client(new))) == (401, 200)


def test_second_site_to_return_does_not_suspend_what_has_been_confirmed(fleet, restore):
    fleet.add_gateway("dairy")
    token, backup = fleet.token("viewer"), fleet.backup()
    fleet.settle()
    restore(backup)
    fleet.reconnect("plant")
    report = fleet.recovery()
    assert report["unheard_gateways"] == ["dairy"]
    fleet.call("POST", "recovery/confirm", {"tokens": [report["suspended_tokens"][0]["id"]]})
    fleet.reconnect("dairy")
    assert status(fleet.client(token)) == 200
    assert fleet.recovery()["unheard_gateways"] == []


def test_neither_an_old_gateway_nor_a_checkpoint_that_the_cloud_did_not_issue_counts_as_a_restore(fleet):
    gateway = fleet.gateways["plant"]
    copy = gateway.copy()
    fleet.settle()
    gateway.put_back(copy)
    fleet.reconnect()
    gateway.disconnect()
    orders = gateway.forwarder.desired
    real = orders.checkpoint
    orders.take(replace(orders._desired[""], checkpoint=replace(real, number=10**6)))
    gateway.connect(fleet)
    fleet.until(lambda: real.number < orders.checkpoint.number < 10**6)
    assert fleet.recovery() is None

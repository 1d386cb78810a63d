"""Config, commands and the lifecycle, as far as the cloud alone decides them."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixc_cloud.app import FEATURES
from sixc_cloud.features.config.layer_check import MAX_LAYER_BYTES, check_layer
from sixc_cloud.ingest.desired_state import orders_for
from sixc_cloud.machines.records import devices_by_site, find
from sixc_cloud.machines.tags import MAX_TAGS
from sixc_core.data.events import CommandResult, LocalConfig
from sixc_core.errors import ConfigError
from sixc_core.protocol import wire

from support.cloud_app import CloudApp


@pytest.fixture
def cloud_app(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        cloud_app.join("gateway", "plant")
        cloud_app.pump = cloud_app.join("device", "pump")
        yield cloud_app


def orders(cloud_app, kind):
    with cloud_app.cloud.database.read() as connection:
        site = find(connection, "gateway", "plant").id
        return [
            each for each in orders_for(connection, FEATURES, site, cloud_app.now) if isinstance(each, kind)
        ]


def desired(cloud_app):
    return next(each for each in orders(cloud_app, wire.Desired) if each.device == cloud_app.pump.key)


def push(cloud_app, toml, layer="devices/pump"):
    return cloud_app.call("PUT", f"{layer}/config", {"toml": toml})


def report(cloud_app, **applied):
    health = wire.Health(1, "1", 1, True, config=wire.Applied(**applied))
    cloud_app.hello("plant", wire.Site(devices={cloud_app.pump.key: wire.Presence(True, health)}))


def command(cloud_app, action="set", target="siren", **fields):
    body = {"action": action, "target": target, "level": 1, **fields}
    return cloud_app.call("POST", "devices/pump/commands", body)["id"]


def states(cloud_app):
    return {each["id"]: each["state"] for each in cloud_app.call("GET", "devices/pump/commands")}


def test_tags_layers_go_by_name_under_the_devices_own(cloud_app):
    cloud_app.call("PATCH", "devices/pump", {"tags": ["site-a", "pumps"]})
    push(cloud_app, "[sensors.air]\naddress = 0x77")
    push(cloud_app, '[sensors.air]\nevery = "9s"', "tags/site-a")
    push(cloud_app, '[sensors.air]\nevery = "5s"\naddress = 0x76\ndriver = "bme280"', "tags/pumps")
    assert [layer.name for layer in desired(cloud_app).layers] == ["tag pumps", "tag site-a", "device layer"]
    assert [
        list(each.values()) for each in cloud_app.call("GET", "devices/pump/config/effective")["settings"]
    ] == [
        ["sensors.air.every", '"9s"', "tag site-a"],
        ["sensors.air.address", "119", "device layer"],
        ["sensors.air.driver", '"bme280"', "tag pumps"],
    ]


def test_local_file_is_for_admins_alone(cloud_app):
    with cloud_app.cloud.transaction() as context:
        context.dispatch(cloud_app.pump, LocalConfig(0, 'key = "hush"'))
    operator = cloud_app.client(cloud_app.token("operator"))
    for path in "/api/devices/pump/config/effective", "/devices/pump/config":
        assert ("hush" in cloud_app.admin.get(path).text, "hush" in operator.get(path).text) == (True, False)


def test_devices_of_one_tag_share_no_version(cloud_app):
    cloud_app.join("device", "fan")
    cloud_app.call("PATCH", "gateways/plant", {"tags": ["all"]})
    push(cloud_app, "flush = 1", "tags/all")
    for name in "pump", "fan":
        cloud_app.call("PATCH", f"devices/{name}", {"tags": ["all"]})
    assert len({each.config_version for each in orders(cloud_app, wire.Desired) if each.layers}) == 2


def test_version_changes_only_with_the_layers(cloud_app):
    cloud_app.call("PATCH", "devices/pump", {"tags": ["pumps"]})
    push(cloud_app, 'flush = "2s"\n', "tags/pumps")
    before = desired(cloud_app)
    assert push(cloud_app, '\ufeffflush = "2s"\r\n', "tags/pumps")["version"] == 1
    cloud_app.call("PATCH", "devices/pump", {"add_tags": ["plain"], "name": "renamed"})
    assert desired(cloud_app) == before
    cloud_app.call("PATCH", "devices/renamed", {"remove_tags": ["pumps"]})
    assert desired(cloud_app).layers == ()
    assert desired(cloud_app).config_version not in ("", before.config_version)
    assert [(tag["name"], tag["has_config"], tag["devices"]) for tag in cloud_app.call("GET", "tags")] == [
        ("plain", False, ["renamed"]),
        ("pumps", True, []),
    ]


def test_refused_config_is_shown_and_the_same_text_tries_it_again(cloud_app):
    assert push(cloud_app, 'flush = "2s"')["devices"][0]["state"] == "pending"
    report(cloud_app, refused=desired(cloud_app).config_version, reason="no")
    (progress,) = cloud_app.call("GET", "devices/pump/config")["devices"]
    assert progress == {
        "device": "pump",
        "online": True,
        "state": "refused",
        "reason": "no",
        "withheld": False,
    }
    again = push(cloud_app, 'flush = "2s"')
    assert (again["version"], again["devices"][0]["state"]) == (1, "pending")
    assert cloud_app.call("GET", "devices/pump")["config_refused"] == ""
    report(cloud_app, running=desired(cloud_app).config_version)
    assert cloud_app.call("GET", "devices/pump/config")["devices"][0]["state"] == "running"


def test_history_has_diffs_across_its_pages(cloud_app):
    for seconds in range(1, 23):
        push(cloud_app, f"# slower\nflush = {seconds}")
    page = cloud_app.call("GET", "devices/pump/config/history")
    assert [each["version"] for each in page] == list(range(22, 2, -1))
    assert page[-1]["diff"] == "@@ -1,2 +1,2 @@\n # slower\n-flush = 2\n+flush = 3"
    assert cloud_app.call("GET", "devices/pump/config/history", upto=2)[1]["diff"].endswith("+flush = 1")


def test_edit_of_an_old_version_does_not_overwrite_a_newer_one(cloud_app):
    push(cloud_app, "flush = 1")
    reply = cloud_app.admin.put("/api/devices/pump/config", json={"toml": "flush = 2", "based_on": 0})
    assert (reply.status_code, desired(cloud_app).layers[0].toml) == (409, "flush = 1")


def test_push_to_a_misspelt_tag_is_refused(cloud_app):
    cloud_app.call("PATCH", "devices/pump", {"tags": ["pumps"]})
    reply = cloud_app.admin.put("/api/tags/pumsp/config", json={"toml": "flush = 1"})
    assert (reply.status_code, "did you mean 'pumps'?" in reply.text) == (404, True)


def test_largest_config_fits_into_a_message(cloud_app):
    tags, toml = [f"t{number}" for number in range(MAX_TAGS)], "#" * MAX_LAYER_BYTES
    cloud_app.call("PATCH", "devices/pump", {"tags": tags})
    assert cloud_app.admin.patch("/api/devices/pump", json={"add_tags": ["more"]}).status_code == 400
    for layer in "devices/pump", *(f"tags/{tag}" for tag in tags):
        push(cloud_app, toml, layer)
    assert len(wire.read_downward(wire.encode(desired(cloud_app))).layers) == MAX_TAGS + 1


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("flush = ", "not valid TOML"),
        ("[sensor.air]", "sensor: unknown setting; did you mean 'sensors'"),
        ("[sensors]\nair = 1", "sensors"),
        ("[sensors.Air]", "cannot be a name"),
        ("[outputs.fan]\nenabled = 'no'", "outputs.fan.enabled"),
        ("[rules.hot]\nwhen = 'air >'", "rules.hot.when"),
        ("[rules.hot]\nlach = true", "did you mean 'latch'"),
        ("[rules.hot]\nfor = 'long'", "not a duration"),
        ("[sensors.a]\ndriver = 'mine.py:Probe'", "cannot name code"),
        ("[models.a]\nfile = '../identity.json'", "outside the data folder"),
        ("[sensors.a]\nfile = '/srv/a.csv'", "outside the data folder"),
        ("a." * 20 + "b = 1", "nested too deeply"),
        pytest.param("a." * 20_000 + "b = 1", "nested too deeply", id="endless key"),
        pytest.param("a = " + "[" * 20_000, "nested too deeply", id="endless list"),
        pytest.param("a = " + "1" * 20_000, "not valid TOML", id="endless number"),
        pytest.param("é" * 30_000, "at most 50 kB", id="too large"),
    ],
)
def test_bad_layer_is_refused_with_its_place(toml, cause):
    with pytest.raises(ConfigError, match=f"^tag pumps: .*{cause}"):
        check_layer("tag pumps", toml)


def test_what_only_the_device_can_judge_is_let_through():
    toml = "newer = 1\n[rules.idle]\nwhen = \"mode.label == 'idle'\"\n[sensors.air]\nevery = '1s'"
    assert check_layer("tag pumps", toml) == toml


_KEYS = st.sampled_from(["sensors", "rules", "a", "when", "set", "for", "file", "driver", "enabled", '""'])
_VALUES = st.sampled_from(["1", "nan", "true", "'a'", "'a >'", "[]", "[{}]", "{}", "{a=[]}", "1979-05-27"])


@given(st.lists(st.tuples(st.lists(_KEYS, min_size=1, max_size=4).map(".".join), _VALUES).map("=".join)))
def test_any_layer_is_kept_as_it_is_or_refused_in_words(lines):
    with suppress(ConfigError):
        assert check_layer("device layer", "\n".join(lines)) == "\n".join(lines)


def test_command_waits_until_it_expires_or_a_newer_one_replaces_it(cloud_app):
    replaced, reset, newer = command(cloud_app), command(cloud_app, "reset"), command(cloud_app, valid_s=10)
    assert {each.id for each in orders(cloud_app, wire.Command)} == {reset, newer}
    cloud_app.wait(11)
    assert states(cloud_app) == {replaced: "refused", reset: "pending", newer: "expired"}
    assert [each.id for each in orders(cloud_app, wire.Command)] == [reset]


def test_done_is_the_last_word_on_a_command(cloud_app):
    late = command(cloud_app, valid_s=1)
    cloud_app.wait(2)
    for outcome in "done", "expired":
        with cloud_app.cloud.transaction() as context:
            context.dispatch(cloud_app.pump, CommandResult(0, late, outcome))
        assert states(cloud_app) == {late: "done"}


@pytest.mark.parametrize("fields", [{}, {"level": 2}, {"level": 1, "hold": 5}])
def test_command_that_does_not_say_what_it_means_is_refused(cloud_app, fields):
    reply = cloud_app.admin.post(
        "/api/devices/pump/commands", json={"action": "set", "target": "a", **fields}
    )
    assert (reply.is_client_error, states(cloud_app)) == (True, {})


def test_revoked_device_leaves_the_roster_and_takes_no_commands_until_it_joins_again(cloud_app):
    pending = command(cloud_app)
    cloud_app.call("POST", "devices/pump/revoke")
    assert (orders(cloud_app, wire.Roster)[0].verifiers, states(cloud_app)) == ({}, {pending: "refused"})
    reply = cloud_app.admin.post("/api/devices/pump/commands", json={"action": "reset", "target": "a"})
    assert reply.json()["detail"] == "pump is revoked"
    assert cloud_app.join("device", "pump").key == cloud_app.pump.key
    assert not cloud_app.call("GET", "devices/pump")["revoked"]


def test_only_a_machine_that_never_joined_can_be_removed(cloud_app):
    cloud_app.call("POST", "devices", {"name": "tpyo", "gateway": "plant", "tags": ["pumps"]})
    push(cloud_app, "flush = 1", "devices/tpyo")
    cloud_app.call("DELETE", "devices/tpyo")
    cloud_app.call("POST", "devices/pump/revoke")
    assert {
        cloud_app.admin.delete(f"/api/{each}").status_code for each in ("devices/pump", "gateways/plant")
    } == {409}
    assert ([each["name"] for each in cloud_app.call("GET", "devices")], cloud_app.call("GET", "tags")) == (
        ["pump"],
        [],
    )


def test_invitation_has_the_commands_and_warns_of_a_takeover(cloud_app):
    new, again = (
        cloud_app.call("POST", "devices", {"name": name, "gateway": "plant"}) for name in ("fan", "pump")
    )
    assert new["token"] in new["commands"]
    assert "sixc device install" in new["commands"]
    assert ("takes its place" in new["note"], "takes its place" in again["note"]) == (False, True)


def test_former_site_speaks_for_a_device_only_until_its_queue_is_empty(cloud_app):
    def speakers():
        with cloud_app.cloud.database.read() as connection:
            return {site for site, _ in devices_by_site(connection, [cloud_app.pump.key])}

    old, new = cloud_app.pump.gateway_id, cloud_app.join("gateway", "north").id
    cloud_app.join("device", "pump", "north")
    opening = wire.Site(wire.Entrance(("127.0.0.1",), 1, 2))
    cloud_app.hello("plant", opening, queue_bytes=100)
    assert speakers() == {old, new}
    cloud_app.hello("plant", opening)
    assert speakers() == {new}

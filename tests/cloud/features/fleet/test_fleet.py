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

from support.office import Office


@pytest.fixture
def office(tmp_path):
    with Office(tmp_path) as office:
        office.join("gateway", "plant")
        office.pump = office.join("device", "pump")
        yield office


def orders(office, kind):
    with office.cloud.database.read() as connection:
        site = find(connection, "gateway", "plant").id
        return [each for each in orders_for(connection, FEATURES, site, office.now) if isinstance(each, kind)]


def desired(office):
    return next(each for each in orders(office, wire.Desired) if each.device == office.pump.key)


def push(office, toml, layer="devices/pump"):
    return office.call("PUT", f"{layer}/config", {"toml": toml})


def report(office, **applied):
    health = wire.Health(1, "1", 1, True, config=wire.Applied(**applied))
    office.hello("plant", wire.Site(devices={office.pump.key: wire.Presence(True, health)}))


def command(office, action="set", target="siren", **fields):
    body = {"action": action, "target": target, "level": 1, **fields}
    return office.call("POST", "devices/pump/commands", body)["id"]


def states(office):
    return {each["id"]: each["state"] for each in office.call("GET", "devices/pump/commands")}


def test_tags_layers_go_by_name_under_the_devices_own(office):
    office.call("PATCH", "devices/pump", {"tags": ["site-a", "pumps"]})
    push(office, "[sensors.air]\naddress = 0x77")
    push(office, '[sensors.air]\nevery = "9s"', "tags/site-a")
    push(office, '[sensors.air]\nevery = "5s"\naddress = 0x76\ndriver = "bme280"', "tags/pumps")
    assert [layer.name for layer in desired(office).layers] == ["tag pumps", "tag site-a", "device layer"]
    assert [
        list(each.values()) for each in office.call("GET", "devices/pump/config/effective")["settings"]
    ] == [
        ["sensors.air.every", '"9s"', "tag site-a"],
        ["sensors.air.address", "119", "device layer"],
        ["sensors.air.driver", '"bme280"', "tag pumps"],
    ]


def test_local_file_is_for_admins_alone(office):
    with office.cloud.transaction() as context:
        context.dispatch(office.pump, LocalConfig(0, 'key = "hush"'))
    operator = office.client(office.token("operator"))
    for path in "/api/devices/pump/config/effective", "/devices/pump/config":
        assert ("hush" in office.admin.get(path).text, "hush" in operator.get(path).text) == (True, False)


def test_devices_of_one_tag_share_no_version(office):
    office.join("device", "fan")
    office.call("PATCH", "gateways/plant", {"tags": ["all"]})
    push(office, "flush = 1", "tags/all")
    for name in "pump", "fan":
        office.call("PATCH", f"devices/{name}", {"tags": ["all"]})
    assert len({each.config_version for each in orders(office, wire.Desired) if each.layers}) == 2


def test_version_changes_only_with_the_layers(office):
    office.call("PATCH", "devices/pump", {"tags": ["pumps"]})
    push(office, 'flush = "2s"\n', "tags/pumps")
    before = desired(office)
    assert push(office, '\ufeffflush = "2s"\r\n', "tags/pumps")["version"] == 1
    office.call("PATCH", "devices/pump", {"add_tags": ["plain"], "name": "renamed"})
    assert desired(office) == before
    office.call("PATCH", "devices/renamed", {"remove_tags": ["pumps"]})
    assert desired(office).layers == ()
    assert desired(office).config_version not in ("", before.config_version)
    assert [(tag["name"], tag["has_config"], tag["devices"]) for tag in office.call("GET", "tags")] == [
        ("plain", False, ["renamed"]),
        ("pumps", True, []),
    ]


def test_refused_config_is_shown_and_the_same_text_tries_it_again(office):
    assert push(office, 'flush = "2s"')["devices"][0]["state"] == "pending"
    report(office, refused=desired(office).config_version, reason="no")
    (progress,) = office.call("GET", "devices/pump/config")["devices"]
    assert progress == {"device": "pump", "online": True, "state": "refused", "reason": "no"}
    again = push(office, 'flush = "2s"')
    assert (again["version"], again["devices"][0]["state"]) == (1, "pending")
    assert office.call("GET", "devices/pump")["config_refused"] == ""
    report(office, running=desired(office).config_version)
    assert office.call("GET", "devices/pump/config")["devices"][0]["state"] == "running"


def test_history_has_diffs_across_its_pages(office):
    for seconds in range(1, 23):
        push(office, f"# slower\nflush = {seconds}")
    page = office.call("GET", "devices/pump/config/history")
    assert [each["version"] for each in page] == list(range(22, 2, -1))
    assert page[-1]["diff"] == "@@ -1,2 +1,2 @@\n # slower\n-flush = 2\n+flush = 3"
    assert office.call("GET", "devices/pump/config/history", upto=2)[1]["diff"].endswith("+flush = 1")


def test_edit_of_an_old_version_does_not_overwrite_a_newer_one(office):
    push(office, "flush = 1")
    reply = office.admin.put("/api/devices/pump/config", json={"toml": "flush = 2", "based_on": 0})
    assert (reply.status_code, desired(office).layers[0].toml) == (409, "flush = 1")


def test_push_to_a_misspelt_tag_is_refused(office):
    office.call("PATCH", "devices/pump", {"tags": ["pumps"]})
    reply = office.admin.put("/api/tags/pumsp/config", json={"toml": "flush = 1"})
    assert (reply.status_code, "did you mean 'pumps'?" in reply.text) == (404, True)


def test_largest_config_fits_into_a_message(office):
    tags, toml = [f"t{number}" for number in range(MAX_TAGS)], "#" * MAX_LAYER_BYTES
    office.call("PATCH", "devices/pump", {"tags": tags})
    assert office.admin.patch("/api/devices/pump", json={"add_tags": ["more"]}).status_code == 400
    for layer in "devices/pump", *(f"tags/{tag}" for tag in tags):
        push(office, toml, layer)
    assert len(wire.read_downward(wire.encode(desired(office))).layers) == MAX_TAGS + 1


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


def test_command_waits_until_it_expires_or_a_newer_one_replaces_it(office):
    replaced, reset, newer = command(office), command(office, "reset"), command(office, valid_s=10)
    assert {each.id for each in orders(office, wire.Command)} == {reset, newer}
    office.wait(11)
    assert states(office) == {replaced: "refused", reset: "pending", newer: "expired"}
    assert [each.id for each in orders(office, wire.Command)] == [reset]


def test_done_is_the_last_word_on_a_command(office):
    late = command(office, valid_s=1)
    office.wait(2)
    for outcome in "done", "expired":
        with office.cloud.transaction() as context:
            context.dispatch(office.pump, CommandResult(0, late, outcome))
        assert states(office) == {late: "done"}


@pytest.mark.parametrize("fields", [{}, {"level": 2}, {"level": 1, "hold": 5}])
def test_command_that_does_not_say_what_it_means_is_refused(office, fields):
    reply = office.admin.post("/api/devices/pump/commands", json={"action": "set", "target": "a", **fields})
    assert (reply.is_client_error, states(office)) == (True, {})


def test_revoked_device_leaves_the_roster_and_takes_no_commands_until_it_joins_again(office):
    pending = command(office)
    office.call("POST", "devices/pump/revoke")
    assert (orders(office, wire.Roster)[0].verifiers, states(office)) == ({}, {pending: "refused"})
    reply = office.admin.post("/api/devices/pump/commands", json={"action": "reset", "target": "a"})
    assert reply.json()["detail"] == "pump is revoked"
    assert office.join("device", "pump").key == office.pump.key
    assert not office.call("GET", "devices/pump")["revoked"]


def test_only_a_machine_that_never_joined_can_be_removed(office):
    office.call("POST", "devices", {"name": "tpyo", "gateway": "plant", "tags": ["pumps"]})
    push(office, "flush = 1", "devices/tpyo")
    office.call("DELETE", "devices/tpyo")
    office.call("POST", "devices/pump/revoke")
    assert {
        office.admin.delete(f"/api/{each}").status_code for each in ("devices/pump", "gateways/plant")
    } == {409}
    assert ([each["name"] for each in office.call("GET", "devices")], office.call("GET", "tags")) == (
        ["pump"],
        [],
    )


def test_invitation_has_the_commands_and_warns_of_a_takeover(office):
    new, again = (
        office.call("POST", "devices", {"name": name, "gateway": "plant"}) for name in ("fan", "pump")
    )
    assert new["token"] in new["commands"]
    assert "sixc device install" in new["commands"]
    assert ("takes its place" in new["note"], "takes its place" in again["note"]) == (False, True)


def test_former_site_speaks_for_a_device_only_until_its_queue_is_empty(office):
    def speakers():
        with office.cloud.database.read() as connection:
            return {site for site, _ in devices_by_site(connection, [office.pump.key])}

    old, new = office.pump.gateway_id, office.join("gateway", "north").id
    office.join("device", "pump", "north")
    opening = wire.Site(wire.Entrance(("127.0.0.1",), 1, 2))
    office.hello("plant", opening, queue_bytes=100)
    assert speakers() == {old, new}
    office.hello("plant", opening)
    assert speakers() == {new}

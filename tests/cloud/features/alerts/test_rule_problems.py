"""Rules that cannot run, as the cloud tells people of them."""

import pytest

from sixc_cloud.machines.records import create
from sixc_cloud.readings.streams import create_stream, save_streams
from sixc_core.data.batch import Batch
from sixc_core.protocol import wire

from support.scripted_fleet import AIR

WARM = {"name": "warm", "when": "air.temperature > 8"}
RENAMED = {"warm": "has no channel 'air.temperature'"}


@pytest.fixture(autouse=True)
def cold_room(fleet):
    fleet.store("fridge", AIR, [fleet.now], [4])
    fleet.call("PATCH", "devices/fridge", {"tags": ["cold"]})


def told(fleet, **stopped):
    """The open alerts about rules, after each device has reported these rules as stopped for a minute."""

    def report():
        health = {
            key: wire.Health(1, "1", 1, True, stopped_rules=stopped.get(name, {})) for name, key in keys
        }
        fleet.hello(
            "plant", wire.Site(None, {key: wire.Presence(True, each) for key, each in health.items()})
        )

    keys = fleet.keys.items()
    fleet.run(60, step_s=20, each=report)
    alerts = [each for each in fleet.call("GET", "alerts", state="open") if each["rule"].startswith("rule:")]
    listed = [f"the rule warm cannot run: {each['problem']}" for each in fleet.call("GET", "rules/problems")]
    assert [each["message"] for each in alerts] == listed
    return [(each["device"], each["message"].partition(": ")[2]) for each in alerts]


def test_rule_whose_channel_is_gone_raises_an_alert_until_it_is_mended_or_paused(fleet):
    fleet.call("POST", "rules", WARM | {"device": "fridge"})
    assert told(fleet) == []
    assert told(fleet, fridge=RENAMED) == [("fridge", "fridge has no channel 'air.temperature'")]
    assert told(fleet) == []
    fleet.call("PATCH", "rules/warm", {"enabled": False})
    assert told(fleet, fridge=RENAMED) == []


def test_rule_whose_tag_is_empty_raises_an_alert(fleet, hook):
    fleet.add_target(hook.url)
    fleet.call("POST", "rules", WARM | {"tag": "cold"})
    fleet.call("PATCH", "devices/fridge", {"tags": []})
    assert told(fleet) == [("cloud", "no device has the tag cold")]
    fleet.later(30)
    assert [each["title"] for each in hook.received] == ["Warning: rule warm cannot run"]
    fleet.call("PATCH", "devices/pump", {"tags": ["cold"]})
    assert told(fleet, pump=RENAMED) == [("cloud", "pump has no channel 'air.temperature'")]


def test_tagged_device_is_a_problem_only_if_it_once_had_the_channel(fleet):
    fleet.call("PATCH", "devices/pump", {"tags": ["cold"]})
    fleet.call("POST", "rules", WARM | {"tag": "cold"})
    assert told(fleet, pump=RENAMED) == []
    fleet.store("pump", AIR, [fleet.now], [4])
    assert told(fleet, pump=RENAMED) == [("cloud", "pump has no channel 'air.temperature'")]
    fleet.call("POST", "devices/pump/revoke")
    assert told(fleet, pump=RENAMED) == []


@pytest.mark.parametrize(
    ("revoked", "problem"),
    [("devices/fridge", "fridge is revoked"), ("gateways/plant", "has no gateway, since plant is revoked")],
)
def test_rule_follows_a_renamed_device_but_not_a_revoked_one(fleet, revoked, problem):
    fleet.call("POST", "rules", WARM | {"device": "fridge"})
    for old, new in [("fridge", "cooler"), ("cooler", "fridge")]:
        fleet.call("PATCH", f"devices/{old}", {"name": new})
        assert told(fleet) == []
    fleet.call("POST", f"{revoked}/revoke")
    ((device, message),) = told(fleet)
    assert (device, problem in message) == ("fridge", True)
    assert problem in fleet.refusal("POST", "rules", WARM | {"name": "again", "device": "fridge"})
    fleet.call("PATCH", "rules/warm", {"enabled": False})
    assert problem in fleet.refusal("PATCH", "rules/warm", {"enabled": True})


def test_rule_for_an_imported_device_is_refused_but_can_be_previewed(fleet):
    with fleet.cloud.database.write() as connection:
        stream = create_stream(connection, create(connection, "device", "archive"), AIR)
        stream.observe(Batch.row(AIR, fleet.now, [9]))
        save_streams(connection, [stream])
    fleet.call("PATCH", "devices/archive", {"tags": ["old", "cold"]})
    for target in ({"device": "archive"}, {"tag": "old"}):
        assert "archive has no gateway" in fleet.refusal("POST", "rules", WARM | target)
        assert fleet.call("POST", "rules/preview", WARM | target)["devices"]
    fleet.call("POST", "rules", WARM | {"tag": "cold"})
    assert told(fleet) == []

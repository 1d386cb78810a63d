"""Rules that cannot run, as the cloud tells people of them."""

import pytest

from sixc_cloud.machines.records import create
from sixc_cloud.readings.streams import create_stream, save_streams
from sixc_core.data.batch import Batch
from sixc_core.protocol import wire

from support.plant import AIR

WARM = {"name": "warm", "when": "air.temperature > 8"}
RENAMED = {"warm": "has no channel 'air.temperature'"}


@pytest.fixture(autouse=True)
def cold_room(plant):
    plant.store("fridge", AIR, [plant.now], [4])
    plant.call("PATCH", "devices/fridge", {"tags": ["cold"]})


def told(plant, **stopped):
    """The open alerts about rules, after each device has reported these rules as stopped for a minute."""

    def report():
        health = {
            key: wire.Health(1, "1", 1, True, stopped_rules=stopped.get(name, {})) for name, key in keys
        }
        plant.hello(
            "plant", wire.Site(None, {key: wire.Presence(True, each) for key, each in health.items()})
        )

    keys = plant.keys.items()
    plant.run(60, step_s=20, each=report)
    alerts = [each for each in plant.call("GET", "alerts", state="open") if each["rule"].startswith("rule:")]
    listed = [f"the rule warm cannot run: {each['problem']}" for each in plant.call("GET", "rules/problems")]
    assert [each["message"] for each in alerts] == listed
    return [(each["device"], each["message"].partition(": ")[2]) for each in alerts]


def test_rule_whose_channel_is_gone_raises_an_alert_until_it_is_mended_or_paused(plant):
    plant.call("POST", "rules", WARM | {"device": "fridge"})
    assert told(plant) == []
    assert told(plant, fridge=RENAMED) == [("fridge", "fridge has no channel 'air.temperature'")]
    assert told(plant) == []
    plant.call("PATCH", "rules/warm", {"enabled": False})
    assert told(plant, fridge=RENAMED) == []


def test_rule_whose_tag_is_empty_raises_an_alert(plant, hook):
    plant.add_target(hook.url)
    plant.call("POST", "rules", WARM | {"tag": "cold"})
    plant.call("PATCH", "devices/fridge", {"tags": []})
    assert told(plant) == [("cloud", "no device has the tag cold")]
    plant.later(30)
    assert [each["title"] for each in hook.received] == ["Warning: rule warm cannot run"]
    plant.call("PATCH", "devices/pump", {"tags": ["cold"]})
    assert told(plant, pump=RENAMED) == [("cloud", "pump has no channel 'air.temperature'")]


def test_tagged_device_is_a_problem_only_if_it_once_had_the_channel(plant):
    plant.call("PATCH", "devices/pump", {"tags": ["cold"]})
    plant.call("POST", "rules", WARM | {"tag": "cold"})
    assert told(plant, pump=RENAMED) == []
    plant.store("pump", AIR, [plant.now], [4])
    assert told(plant, pump=RENAMED) == [("cloud", "pump has no channel 'air.temperature'")]
    plant.call("POST", "devices/pump/revoke")
    assert told(plant, pump=RENAMED) == []


@pytest.mark.parametrize(
    ("revoked", "problem"),
    [("devices/fridge", "fridge is revoked"), ("gateways/plant", "has no gateway, since plant is revoked")],
)
def test_rule_follows_a_renamed_device_but_not_a_revoked_one(plant, revoked, problem):
    plant.call("POST", "rules", WARM | {"device": "fridge"})
    for old, new in [("fridge", "cooler"), ("cooler", "fridge")]:
        plant.call("PATCH", f"devices/{old}", {"name": new})
        assert told(plant) == []
    plant.call("POST", f"{revoked}/revoke")
    ((device, message),) = told(plant)
    assert (device, problem in message) == ("fridge", True)
    assert problem in plant.refusal("POST", "rules", WARM | {"name": "again", "device": "fridge"})
    plant.call("PATCH", "rules/warm", {"enabled": False})
    assert problem in plant.refusal("PATCH", "rules/warm", {"enabled": True})


def test_rule_for_an_imported_device_is_refused_but_can_be_previewed(plant):
    with plant.cloud.database.write() as connection:
        stream = create_stream(connection, create(connection, "device", "archive"), AIR)
        stream.observe(Batch.row(AIR, plant.now, [9]))
        save_streams(connection, [stream])
    plant.call("PATCH", "devices/archive", {"tags": ["old", "cold"]})
    for target in ({"device": "archive"}, {"tag": "old"}):
        assert "archive has no gateway" in plant.refusal("POST", "rules", WARM | target)
        assert plant.call("POST", "rules/preview", WARM | target)["devices"]
    plant.call("POST", "rules", WARM | {"tag": "cold"})
    assert told(plant) == []

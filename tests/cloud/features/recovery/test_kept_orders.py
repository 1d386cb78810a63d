"""Newer config, models and rules stay in force through a restore, until an admin decides otherwise."""

import os

import pytest
from msgspec.structs import replace

from sixc.commands.config import _see_through
from sixc_cloud.features.alerts.conditions import ConditionWatch
from sixc_cloud.features.recovery.checkpoints import checkpoints
from sixc_cloud.features.recovery.report import survey_recovery
from sixc_cloud.features.rollouts.records import rollout_steps
from sixc_core.errors import RefusedError

from support.model_fleet import digest_of, model_file

pytestmark = pytest.mark.one_database

OLD = '[rules.note]\nwhen = "air.temperature > 1"\nalert = "info"\n'
CUTOUT = '[rules.cutout]\nwhen = "air.temperature > 80"\ninterlock = true\nset = { heater = false }\n'
WARM = {"name": "warm", "device": "pump", "when": "air.temperature > 8"}


def push(fleet, toml, target="devices/pump"):
    fleet.call("PUT", f"{target}/config", {"toml": toml} | ({"trial_s": 0} if "tags" in target else {}))
    fleet.settle()


def deploy(fleet, version):
    """It is in charge at once: trials are not the subject here."""
    model = fleet.admin.post("/api/models?name=health", content=model_file(version)).json()["id"]
    rollout = fleet.call("POST", "rollouts", {"model": model, "name": "health", "devices": ["pump"]})["id"]
    with fleet.cloud.database.write() as connection:
        connection.execute(rollout_steps.update().values(state="replaced"))
        connection.execute(rollout_steps.update().filter_by(rollout_id=rollout).values(state="active"))
    fleet.settle()


def decide(fleet, action):
    (difference,) = fleet.recovery()["differences"]
    fleet.call("POST", f"recovery/differences/{difference['id']}/{action}")
    fleet.settle()


def alerted(fleet):
    ConditionWatch(fleet.cloud, [survey_recovery]).check()
    return [each["device"] for each in fleet.call("GET", "alerts") if each["state"] == "firing"]


def site_rules(fleet):
    return {rule.name: rule.when for rule in fleet.gateways["plant"].forwarder.cloud_rules.order.rules}


def test_devices_own_layer_returns_to_the_store_and_the_device_notices_nothing(fleet, restore):
    push(fleet, OLD)
    backup = fleet.backup()
    push(fleet, CUTOUT)
    before = fleet.devices["pump"].desired
    restore(backup)
    fleet.reconnect()
    assert fleet.devices["pump"].desired == before
    layer = fleet.call("GET", "devices/pump/config")
    assert (layer["version"], layer["toml"], layer["devices"][0]["state"]) == (2, CUTOUT, "running")
    assert fleet.recovery()["notes"] == ["Took back the newer config of pump, as version 2."]
    push(fleet, OLD)
    assert fleet.devices["pump"].config == OLD


@pytest.mark.parametrize(("action", "outcome"), [("keep", CUTOUT), ("discard", "")], ids=["keep", "discard"])
def test_tags_layer_stays_through_other_pushes_until_an_admin_decides(fleet, action, outcome):
    backup = fleet.backup()
    fleet.call("PATCH", "devices/pump", {"tags": ["pumps"]})
    push(fleet, CUTOUT, "tags/pumps")
    fleet.restore(backup)
    fleet.reconnect()
    push(fleet, OLD)
    assert fleet.devices["pump"].config == CUTOUT + OLD
    assert fleet.call("GET", "devices/pump/config/effective")["layers"]["tag pumps"] == CUTOUT
    assert [each["text"] for each in fleet.recovery()["differences"]] == [CUTOUT]
    assert alerted(fleet) == ["pump"]
    decide(fleet, action)
    assert fleet.devices["pump"].config == outcome + OLD
    assert (fleet.recovery()["differences"], alerted(fleet)) == ([], [])


def test_newer_model_stays_in_charge_until_the_next_deploy(fleet, restore):
    def in_charge():
        return fleet.devices["pump"].desired.models["health"].active.digest

    deploy(fleet, 1)
    backup = fleet.backup()
    deploy(fleet, 2)
    restore(backup)
    fleet.reconnect()
    assert (in_charge(), alerted(fleet)) == (digest_of(2), ["pump"])
    decide(fleet, "keep")
    assert (in_charge(), alerted(fleet)) == (digest_of(2), [])
    deploy(fleet, 3)
    assert (in_charge(), fleet.recovery()["differences"]) == (digest_of(3), [])


@pytest.mark.parametrize("action", ["keep", "discard"])
def test_gateway_keeps_a_newer_rule_beside_those_made_after_the_restore(fleet, restore, action):
    fleet.measure("pump", 4)
    backup = fleet.backup()
    fleet.call("POST", "rules", WARM)
    fleet.settle()
    restore(backup)
    fleet.call("POST", "rules", WARM | {"name": "hot", "when": "air.temperature > 20"})
    fleet.reconnect()
    assert site_rules(fleet) == {"hot": "air.temperature > 20", "warm": "air.temperature > 8"}
    decide(fleet, action)
    names = ["hot", "warm"] if action == "keep" else ["hot"]
    assert list(site_rules(fleet)) == [each["name"] for each in fleet.call("GET", "rules")] == names


def test_push_that_was_pending_in_the_backup_still_arrives(fleet):
    fleet.settle()
    fleet.gateways["plant"].disconnect()
    push(fleet, CUTOUT)
    fleet.restore(fleet.backup())
    fleet.reconnect()
    assert (fleet.devices["pump"].config, fleet.recovery()["differences"]) == (CUTOUT, [])


def test_device_keeps_its_config_when_cloud_and_gateway_go_back_together(fleet, restore):
    gateway = fleet.gateways["plant"]
    push(fleet, OLD)
    token, backup, copy = fleet.token("admin"), fleet.backup(), gateway.copy()
    push(fleet, CUTOUT)
    restore(backup)
    gateway.put_back(copy)
    gateway.connect(fleet)
    fleet.until(lambda: (fleet.recovery() or {}).get("differences"))
    gateway.disconnect()
    with fleet.cloud.database.write() as connection:  # as if some had been lost with the link
        connection.execute(checkpoints.update().values(number=checkpoints.c.number + 9))
    fleet.reconnect()
    assert (fleet.devices["pump"].config, alerted(fleet).count("pump")) == (CUTOUT, 1)
    assert fleet.client(token).get("/api/me").status_code == 401
    gateway.disconnect()
    decide(fleet, "discard")
    fleet.reconnect()
    assert (fleet.devices["pump"].config, fleet.recovery()["differences"]) == (OLD, [])


def test_device_keeps_its_config_when_the_restored_clouds_first_checkpoints_are_lost(fleet, restore):
    gateway = fleet.gateways["plant"]
    push(fleet, OLD)
    backup, copy = fleet.backup(), gateway.copy()
    push(fleet, CUTOUT)
    restore(backup)
    gateway.put_back(copy)
    with fleet.cloud.database.write() as connection:
        connection.execute(checkpoints.update().values(number=checkpoints.c.number + 99))
    fleet.reconnect()
    assert fleet.devices["pump"].config == CUTOUT
    fleet.until(lambda: (fleet.recovery() or {}).get("differences"))
    decide(fleet, "discard")
    fleet.until(lambda: fleet.devices["pump"].config == OLD)


@pytest.mark.parametrize("reconnections", [0, 6])
def test_device_keeps_its_config_when_the_gateways_copy_is_older_than_the_clouds(
    fleet, restore, reconnections
):
    gateway = fleet.gateways["plant"]
    fleet.settle()
    copy = gateway.copy()
    push(fleet, OLD)
    backup = fleet.backup()
    for _ in range(reconnections):
        fleet.settle()
    push(fleet, CUTOUT)
    restore(backup)
    gateway.put_back(copy)
    fleet.reconnect()
    assert fleet.devices["pump"].config == CUTOUT
    fleet.until(lambda: (fleet.recovery() or {}).get("differences"))
    gateway.put_back(gateway.copy())  # a restart
    decide(fleet, "discard")
    fleet.reconnect()
    fleet.until(lambda: fleet.devices["pump"].config == OLD)


@pytest.mark.parametrize(
    ("target", "page"), [("devices/pump", "/devices/pump/config"), ("tags/pumps", "/tags/pumps")]
)
def test_push_says_why_it_waits_when_the_gateway_has_lost_its_orders_too(fleet, target, page):
    gateway = fleet.gateways["plant"]
    fleet.call("PATCH", "devices/pump", {"tags": ["pumps"]})
    backup = fleet.backup()
    push(fleet, CUTOUT)
    fleet.restore(backup)
    gateway.put_back(os.devnull)
    fleet.reconnect()
    fleet.until(lambda: fleet.recovery()["differences"])
    push(fleet, OLD, target)
    layer = fleet.call("GET", f"{target}/config")
    (progress,) = layer["devices"]
    assert (progress["state"], progress["withheld"]) == ("pending", True)
    assert "`sixc recovery show`" in progress["reason"]
    if layer["push"]:
        assert (
            fleet.call("GET", f"config-pushes/{layer['push']['id']}")["devices"][0]["reason"]
            == progress["reason"]
        )
    shown = fleet.admin.get(page).text
    assert "Settings &gt; Recovery" in shown
    assert "Trying it" not in shown
    with pytest.raises(RefusedError, match=r"withheld from pump: .*sixc recovery show"):
        _see_through(None, (), layer, wait=True, patience_s=0)
    decide(fleet, "discard")
    fleet.until(lambda: OLD in fleet.devices["pump"].config)
    assert not fleet.call("GET", f"{target}/config")["devices"][0]["withheld"]


def test_old_copy_of_a_gateway_does_not_pass_on_what_was_pending_then(fleet):
    gateway = fleet.gateways["plant"]
    pump = gateway.devices.pop("pump")
    push(fleet, OLD)
    copy = gateway.copy()
    gateway.devices["pump"] = pump
    push(fleet, CUTOUT)
    gateway.put_back(copy)
    gateway.turn()
    assert pump.config == CUTOUT
    fleet.reconnect()
    assert (pump.config, fleet.recovery()) == (CUTOUT, None)


def test_old_copy_of_a_device_gets_the_newer_config_again(fleet):
    push(fleet, OLD)
    image = fleet.devices["pump"].desired
    push(fleet, CUTOUT)
    fleet.devices["pump"].desired = image
    fleet.until(lambda: fleet.devices["pump"].config == CUTOUT)
    assert fleet.recovery() is None


def test_gateway_of_the_first_release_is_sent_nothing_until_an_admin_says_so(fleet):
    gateway, hello = fleet.gateways["plant"], fleet.gateways["plant"].forwarder._hello
    fleet.add_device("stolen")
    backup = fleet.backup()
    fleet.call("POST", "devices/stolen/revoke")
    push(fleet, CUTOUT)
    fleet.restore(backup)

    def without_checkpoint(health, first):
        new = hello(health, first)
        return replace(new, site=new.site and replace(new.site, checkpoint=None))

    gateway.forwarder._hello = without_checkpoint
    gateway.connect(fleet)
    fleet.measure("pump", 4)
    fleet.until(lambda: fleet.stored("pump") == [4])
    assert (fleet.devices["pump"].config, len(gateway.forwarder.desired.verifiers)) == (CUTOUT, 1)
    assert sorted(alerted(fleet)) == ["plant", "pump"]
    assert fleet.admin.post("/api/devices", json={"name": "new", "gateway": "plant"}).status_code == 409
    (site,) = [each for each in fleet.recovery()["differences"] if each["kind"] == "site"]
    fleet.call("POST", f"recovery/differences/{site['id']}/discard")
    fleet.until(lambda: len(gateway.forwarder.desired.verifiers) == 2)
    assert fleet.devices["pump"].config == CUTOUT

"""Revocations and joins outlive a restore, and nothing that is dated after a revocation counts."""

import pytest
from websockets.exceptions import InvalidStatus

from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert


def roster(fleet, site="plant"):
    verifiers = fleet.gateways[site].forwarder.desired.verifiers
    return [name for name, device in fleet.devices.items() if device.key in verifiers]


def test_revoked_device_stays_out_and_one_that_joined_since_stays_in(fleet, restore):
    fleet.add_device("stolen")
    backup = fleet.backup()
    fleet.call("POST", "devices/stolen/revoke")
    fleet.add_device("late")
    fleet.measure("late", 1, 2, 3)
    fleet.settle()
    restore(backup)
    fleet.measure("late", 4)
    fleet.reconnect()
    assert roster(fleet) == ["pump", "late"]
    assert fleet.device("stolen")["revoked"]
    assert fleet.device("late")["online"]
    assert fleet.stored("late") == [4]
    report = fleet.recovery()
    assert report["notes"] == [
        "Revoked device stolen again.",
        "Added device late, which had joined plant. Its tags are lost.",
    ]
    assert [(each["device"], each["lost"] + each["awaited"]) for each in report["losses"]] == [("late", 3)]


def test_card_that_was_replaced_since_does_not_get_its_place_back(fleet, restore):
    backup = fleet.backup()
    fleet.add_device("pump")
    fleet.settle()
    verifiers = fleet.gateways["plant"].forwarder.desired.verifiers
    restore(backup)
    fleet.reconnect()
    assert fleet.gateways["plant"].forwarder.desired.verifiers == verifiers


@pytest.mark.parametrize("order", [("plant", "dairy"), ("dairy", "plant")])
def test_device_that_has_moved_since_belongs_to_its_new_site(fleet, order):
    fleet.add_gateway("dairy")
    backup = fleet.backup()
    del fleet.gateways["plant"].devices["pump"]
    fleet.add_device("pump", "dairy")
    fleet.settle()
    fleet.restore(backup)
    for name in order:
        fleet.reconnect(name)
    assert (roster(fleet), roster(fleet, "dairy")) == ([], ["pump"])


def test_revocation_after_the_restore_beats_what_the_gateway_recalls(fleet, restore):
    backup = fleet.backup()
    fleet.settle()
    restore(backup)
    fleet.call("POST", "devices/pump/revoke")
    fleet.reconnect()
    assert roster(fleet) == []


@pytest.mark.parametrize("witness", ["plant", "dairy"])
def test_revoked_gateway_is_revoked_again_on_its_own_word_or_anothers(fleet, restore, witness):
    dairy = fleet.add_gateway("dairy")
    backup = fleet.backup()
    fleet.call("POST", "gateways/dairy/revoke")
    fleet.until(lambda: dairy.was_dropped)
    dairy.disconnect()
    fleet.settle()
    restore(backup)
    fleet.gateways[witness].connect(fleet)
    fleet.until(lambda: fleet.call("GET", "gateways/dairy")["revoked"])
    with pytest.raises(InvalidStatus):
        dairy.connect(fleet)


def test_gateway_that_joined_since_is_named_and_the_one_it_replaced_is_shut_out(fleet):
    fleet.add_gateway("dairy").disconnect()
    backup = fleet.backup()
    for name in ("dairy", "bakery"):
        fleet.wait(1)
        fleet._admit("gateway", name)
    fleet.settle()
    fleet.restore(backup)
    fleet.reconnect("plant")
    assert fleet.recovery()["notes"] == [
        f"Gateway {name} had joined since, and is shut out: enroll it again." for name in ("bakery", "dairy")
    ]
    assert fleet.call("GET", "gateways/dairy")["revoked"]


def test_whole_runs_that_only_the_lost_cloud_had_are_counted(fleet, restore):
    pump = fleet.devices["pump"]
    fleet.measure("pump", 1)
    backup = fleet.backup()
    fleet.measure("pump", 2, 3)
    for _ in range(2):
        pump.run += 1
        fleet.measure("pump", 2, 3)
    fleet.settle()
    restore(backup)
    fleet.reconnect()
    fleet.until(lambda: fleet.recovery()["losses"] == [{"device": "pump", "lost": 6, "awaited": 0}])


@pytest.mark.parametrize("rejoins", [False, True])
def test_what_an_offline_site_took_after_the_revocation_does_not_count(fleet, rejoins):
    fleet.settle()
    fleet.gateways["plant"].disconnect()
    fleet.until(lambda: not fleet.call("GET", "gateways/plant")["online"])
    fleet.measure("pump", 1, 2)
    fleet.event("pump", Alert(fleet.now - SECOND, 1, "before", "critical", True, by_agent=True))
    fleet.call("POST", "devices/pump/revoke")
    fleet.measure("pump", 3, 4)
    fleet.event("pump", Alert(fleet.now - SECOND, 2, "after", "critical", True, by_agent=True))
    if rejoins:
        fleet._admit("device", "pump", "plant")
    fleet.reconnect()
    assert fleet.stored("pump") == [1, 2]
    assert [each["rule"] for each in fleet.call("GET", "alerts")] == ["before"]
    assert rejoins or fleet.call("GET", "alerts")[0]["state"] == "resolved"
    assert fleet.device("pump")["lost"] == 0

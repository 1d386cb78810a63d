"""Devices keep their names through a restore, since the rules in gateway.toml go by them."""


def test_names_that_were_swapped_or_taken_from_a_deleted_device_stay(fleet, restore):
    fleet.add_device("fan")
    fleet.add_device("oven")
    backup = fleet.backup()
    for old, new in [("pump", "spare"), ("fan", "pump"), ("spare", "fan")]:
        fleet.call("PATCH", f"devices/{old}", {"name": new})
    fleet.call("POST", "devices/oven/delete", {"whole_device": True, "confirm": True}, wait_s=0)
    fleet.add_device("oven")
    fleet.settle()
    directory = fleet.gateways["plant"].forwarder.devices.directory
    names = directory.names
    restore(backup)
    fleet.reconnect()
    assert directory.names == names
    assert fleet.device("oven-old")["revoked"]
    assert "Renamed device pump to fan, as its gateway calls it." in fleet.recovery()["notes"]

from math import nan

import pytest

from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.protocol.wire import Queue

from support.scripted_fleet import AIR, DOOR, VITALS

SENSORS = {"air": "live", "door": "live"}


def running(fleet, *, air=4.0, delay_s=0, **health):
    """A round of a healthy site, whose fridge has this to say of the air."""

    def each():
        fleet.report(**{"sensors": SENSORS} | health)
        fleet.store("fridge", VITALS, [fleet.now - delay_s * SECOND], [0])
        if air is not None:
            fleet.store("fridge", AIR, [fleet.now - delay_s * SECOND], [air])

    return {"step_s": 50, "each": each}


def test_dead_gateway_is_one_alert_and_one_notice(fleet, hook):
    fleet.add_target(hook.url)
    fleet.run(100, **running(fleet))
    fleet.run(200, step_s=20)
    assert fleet.alerts() == []
    fleet.run(3000, step_s=100)
    assert fleet.alerts() == [("plant", "silent:gateway", "firing")]
    assert [each["title"] for each in hook.received] == ["Critical: gateway plant is silent"]
    assert "for 3 min, nor from the 2 devices" in hook.received[0]["message"]
    fleet.run(100, **running(fleet, air=None, offline=["fridge", "pump"]))
    fleet.run(400, **running(fleet))
    assert fleet.alerts() == [("plant", "silent:gateway", "resolved")]


def test_silent_device_is_one_alert_that_outlasts_restarts_of_gateway_and_cloud(fleet):
    fleet.run(100, **running(fleet))
    away = {"step_s": 50, "each": lambda: fleet.report(offline=["fridge"], sensors=SENSORS)}
    fleet.run(150, **away)
    fleet.run(50, **running(fleet))
    fleet.run(150, **away)
    assert fleet.alerts() == []
    fleet.run(300, **away)
    fleet.restart(down_s=120)
    fleet.run(60, step_s=20)
    fleet.run(300, **away)
    assert fleet.alerts() == [("fridge", "silent:device", "firing")]
    fleet.run(50, **running(fleet))
    assert fleet.alerts() == [("fridge", "silent:device", "resolved")]


def test_clouds_own_downtime_is_nobodys_silence(fleet):
    fleet.run(100, **running(fleet))
    fleet.restart(down_s=86_400)
    fleet.run(60, step_s=20)
    fleet.run(100, **running(fleet, air=None, queue_bytes=10**6))
    fleet.run(400, **running(fleet))
    assert fleet.alerts() == []


@pytest.mark.parametrize("air", [None, nan], ids=["hung", "no valid value"])
def test_silent_sensor_fires_and_resolves_but_a_quiet_door_does_not(fleet, air):
    fleet.store("fridge", DOOR, [fleet.now], [0])
    fleet.run(100, **running(fleet))
    fleet.run(150, **running(fleet, air=air))
    assert fleet.alerts() == []
    fleet.run(400, **running(fleet, air=air))
    assert fleet.alerts() == [("fridge", "sensor:air", "firing")]
    fleet.run(50, **running(fleet))
    assert fleet.alerts() == [("fridge", "sensor:air", "resolved")]


@pytest.mark.parametrize(
    "excuse",
    [
        {"sensors": {}},
        {"sensors": {"air": "ended"}},
        {"sensors": {"air": "recording"}},
        {"withheld": ("",)},
    ],
    ids=["removed", "finished", "recording", "set aside on the device"],
)
def test_sensor_with_an_excuse_raises_nothing(fleet, excuse):
    fleet.run(100, **running(fleet))
    fleet.run(600, **running(fleet, air=None, **excuse))
    assert fleet.alerts() == []


@pytest.mark.parametrize("backlog", [{"queue": Queue(10**6, 900)}, {"queue_bytes": 10**6}])
def test_backlog_hides_no_dead_sensor_and_a_slow_one_whose_reading_it_holds_is_not_silent(fleet, backlog):
    hourly = Layout((Channel("tank.level", period_ns=3600 * SECOND),))
    fleet.store("fridge", hourly, [fleet.now - 86_400 * SECOND], [1])
    fleet.store("fridge", AIR, [fleet.now], [4])
    fleet.run(3000, **running(fleet, air=None, sensors=SENSORS | {"tank": "live"}, **backlog))
    assert fleet.alerts() == [("fridge", "sensor:air", "firing")]


@pytest.mark.parametrize(
    ("device", "alerts"), [("pump", [("fridge", "sensor:air", "firing")]), ("fridge", [])]
)
def test_readings_that_the_gateway_withholds_excuse_their_own_device_alone(fleet, device, alerts):
    fleet.run(100, **running(fleet))
    fleet.run(600, **running(fleet, air=None, own={"withheld": (fleet.keys[device],)}))
    assert fleet.alerts() == alerts


def test_hourly_flush_and_hourly_sensor_raise_nothing(fleet):
    hourly = Layout((Channel("tank.level", period_ns=3600 * SECOND),))
    sensors = SENSORS | {"tank": "live"}
    for _ in range(3):
        fleet.store("fridge", hourly, [fleet.now - 3000 * SECOND], [1])
        fleet.store("fridge", VITALS, [fleet.now], [0])
        fleet.conditions.check()  # between two commits of one flush
        fleet.store("fridge", AIR, [fleet.now], [4])
        fleet.run(3600, step_s=600, each=lambda: fleet.report(sensors=sensors))
    assert fleet.alerts() == []


@pytest.mark.parametrize("device_first", [True, False])
def test_sensor_that_its_device_reports_too_is_one_incident(fleet, hook, device_first):
    fleet.add_target(hook.url)
    fleet.run(100, **running(fleet))
    if not device_first:
        fleet.run(400, **running(fleet, air=None))
    fleet.fire(7, rule="sensor:air")
    fleet.run(400, **running(fleet, air=None))
    assert fleet.alerts() == [("fridge", "sensor:air", "firing")]
    fleet.resolve(7, rule="sensor:air")
    fleet.run(300, **running(fleet))
    assert (fleet.alerts(), len(hook.received)) == ([("fridge", "sensor:air", "resolved")], 1)


def test_what_has_finished_never_joined_or_is_revoked_is_not_missed(fleet):
    fleet.call("POST", "gateways", {"name": "ordered"})
    fleet.call("POST", "devices", {"name": "imported", "gateway": "plant"})
    fleet.run(400, **running(fleet, offline=["pump"], sensors={"pump": "ended"}))
    assert fleet.alerts() == []
    fleet.run(400, **running(fleet, offline=["pump"]))
    fleet.call("POST", "devices/pump/revoke")
    fleet.run(400, **running(fleet))
    assert fleet.alerts() == [("pump", "silent:device", "resolved")]


def test_grace_is_a_setting(fleet):
    fleet.call("PUT", "alert-settings", {"grace_s": 3600})
    fleet.run(3000, step_s=600)
    assert fleet.alerts() == []
    fleet.run(1200, step_s=600)
    assert fleet.alerts() == [("plant", "silent:gateway", "firing")]


def test_missing_readings_are_awaited_only_for_the_device_whose_readings_are_set_aside(fleet):
    for device in fleet.keys:
        fleet.rows[device, AIR.id] = 5
        fleet.store(device, AIR, [fleet.now], [4])
    fleet.report(own={"withheld": (fleet.keys["pump"],)})
    counts = {each["name"]: (each["lost"], each["awaited"]) for each in fleet.call("GET", "devices")}
    assert counts == {"fridge": (5, 0), "pump": (0, 5)}

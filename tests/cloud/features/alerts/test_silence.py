from math import nan

import pytest

from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.protocol.wire import Queue

from support.plant import AIR, DOOR, VITALS

SENSORS = {"air": "live", "door": "live"}


def running(plant, *, air=4.0, delay_s=0, **health):
    """A round of a healthy site, whose fridge has this to say of the air."""

    def each():
        plant.report(**{"sensors": SENSORS} | health)
        plant.store("fridge", VITALS, [plant.now - delay_s * SECOND], [0])
        if air is not None:
            plant.store("fridge", AIR, [plant.now - delay_s * SECOND], [air])

    return {"step_s": 50, "each": each}


def test_dead_gateway_is_one_alert_and_one_notice(plant, hook):
    plant.add_target(hook.url)
    plant.run(100, **running(plant))
    plant.run(200, step_s=20)
    assert plant.alerts() == []
    plant.run(3000, step_s=100)
    assert plant.alerts() == [("plant", "silent:gateway", "firing")]
    assert [each["title"] for each in hook.received] == ["Critical: gateway plant is silent"]
    assert "for 3 min, nor from the 2 devices" in hook.received[0]["message"]
    plant.run(100, **running(plant, air=None, offline=["fridge", "pump"]))
    plant.run(400, **running(plant))
    assert plant.alerts() == [("plant", "silent:gateway", "resolved")]


def test_silent_device_is_one_alert_that_outlasts_restarts_of_gateway_and_cloud(plant):
    plant.run(100, **running(plant))
    away = {"step_s": 50, "each": lambda: plant.report(offline=["fridge"], sensors=SENSORS)}
    plant.run(150, **away)
    plant.run(50, **running(plant))
    plant.run(150, **away)
    assert plant.alerts() == []
    plant.run(300, **away)
    plant.restart(down_s=120)
    plant.run(60, step_s=20)
    plant.run(300, **away)
    assert plant.alerts() == [("fridge", "silent:device", "firing")]
    plant.run(50, **running(plant))
    assert plant.alerts() == [("fridge", "silent:device", "resolved")]


def test_clouds_own_downtime_is_nobodys_silence(plant):
    plant.run(100, **running(plant))
    plant.restart(down_s=86_400)
    plant.run(60, step_s=20)
    plant.run(100, **running(plant, air=None, queue_bytes=10**6))
    plant.run(400, **running(plant))
    assert plant.alerts() == []


@pytest.mark.parametrize("air", [None, nan], ids=["hung", "no valid value"])
def test_silent_sensor_fires_and_resolves_but_a_quiet_door_does_not(plant, air):
    plant.store("fridge", DOOR, [plant.now], [0])
    plant.run(100, **running(plant))
    plant.run(150, **running(plant, air=air))
    assert plant.alerts() == []
    plant.run(400, **running(plant, air=air))
    assert plant.alerts() == [("fridge", "sensor:air", "firing")]
    plant.run(50, **running(plant))
    assert plant.alerts() == [("fridge", "sensor:air", "resolved")]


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
def test_sensor_with_an_excuse_raises_nothing(plant, excuse):
    plant.run(100, **running(plant))
    plant.run(600, **running(plant, air=None, **excuse))
    assert plant.alerts() == []


@pytest.mark.parametrize("backlog", [{"queue": Queue(10**6, 900)}, {"queue_bytes": 10**6}])
def test_backlog_hides_no_dead_sensor_and_a_slow_one_whose_reading_it_holds_is_not_silent(plant, backlog):
    hourly = Layout((Channel("tank.level", period_ns=3600 * SECOND),))
    plant.store("fridge", hourly, [plant.now - 86_400 * SECOND], [1])
    plant.store("fridge", AIR, [plant.now], [4])
    plant.run(3000, **running(plant, air=None, sensors=SENSORS | {"tank": "live"}, **backlog))
    assert plant.alerts() == [("fridge", "sensor:air", "firing")]


@pytest.mark.parametrize(
    ("device", "alerts"), [("pump", [("fridge", "sensor:air", "firing")]), ("fridge", [])]
)
def test_readings_that_the_gateway_withholds_excuse_their_own_device_alone(plant, device, alerts):
    plant.run(100, **running(plant))
    plant.run(600, **running(plant, air=None, own={"withheld": (plant.keys[device],)}))
    assert plant.alerts() == alerts


def test_hourly_flush_and_hourly_sensor_raise_nothing(plant):
    hourly = Layout((Channel("tank.level", period_ns=3600 * SECOND),))
    sensors = SENSORS | {"tank": "live"}
    for _ in range(3):
        plant.store("fridge", hourly, [plant.now - 3000 * SECOND], [1])
        plant.store("fridge", VITALS, [plant.now], [0])
        plant.conditions.check()  # between two commits of one flush
        plant.store("fridge", AIR, [plant.now], [4])
        plant.run(3600, step_s=600, each=lambda: plant.report(sensors=sensors))
    assert plant.alerts() == []


@pytest.mark.parametrize("device_first", [True, False])
def test_sensor_that_its_device_reports_too_is_one_incident(plant, hook, device_first):
    plant.add_target(hook.url)
    plant.run(100, **running(plant))
    if not device_first:
        plant.run(400, **running(plant, air=None))
    plant.fire(7, rule="sensor:air")
    plant.run(400, **running(plant, air=None))
    assert plant.alerts() == [("fridge", "sensor:air", "firing")]
    plant.resolve(7, rule="sensor:air")
    plant.run(300, **running(plant))
    assert (plant.alerts(), len(hook.received)) == ([("fridge", "sensor:air", "resolved")], 1)


def test_what_has_finished_never_joined_or_is_revoked_is_not_missed(plant):
    plant.call("POST", "gateways", {"name": "ordered"})
    plant.call("POST", "devices", {"name": "imported", "gateway": "plant"})
    plant.run(400, **running(plant, offline=["pump"], sensors={"pump": "ended"}))
    assert plant.alerts() == []
    plant.run(400, **running(plant, offline=["pump"]))
    plant.call("POST", "devices/pump/revoke")
    plant.run(400, **running(plant))
    assert plant.alerts() == [("pump", "silent:device", "resolved")]


def test_grace_is_a_setting(plant):
    plant.call("PUT", "alert-settings", {"grace_s": 3600})
    plant.run(3000, step_s=600)
    assert plant.alerts() == []
    plant.run(1200, step_s=600)
    assert plant.alerts() == [("plant", "silent:gateway", "firing")]


def test_missing_readings_are_awaited_only_for_the_device_whose_readings_are_set_aside(plant):
    for device in plant.keys:
        plant.rows[device, AIR.id] = 5
        plant.store(device, AIR, [plant.now], [4])
    plant.report(own={"withheld": (plant.keys["pump"],)})
    counts = {each["name"]: (each["lost"], each["awaited"]) for each in plant.call("GET", "devices")}
    assert counts == {"fridge": (5, 0), "pump": (0, 5)}

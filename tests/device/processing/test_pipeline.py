"""From a reading to a pin and an alert, on a clock that the test moves."""

from math import nan

import numpy as np
import pytest

from sixc_core.data.durations import SECOND
from sixc_core.errors import ConfigError
from sixc_device.drivers.pins import pin_factory
from sixc_device.drivers.simulated import Pump
from sixc_models.training import Recording, train_anomaly

from support.stepped_device import GUARD, ROOM, THERMOSTAT


def test_output_is_safe_at_start_when_the_rule_clears_and_at_exit(device):
    device.start(ROOM + "safe = true\n" + THERMOSTAT.replace("true", "false"))
    levels = [device.pin]
    for temperature in (1, 9, 1):
        device.read(temperature, 50)
        levels.append(device.pin)
    device.pipeline.close()
    assert [*levels, pin_factory().pin(17).states[-1].state] == [1, 0, 1, 0, 1]


def test_rules_that_disagree_leave_the_output_safe(device):
    device.start(ROOM + THERMOSTAT + GUARD.replace("interlock = true", ""))
    device.read(1, 50)
    assert device.pin
    device.read(1, 99)
    assert not device.pin


def test_interlock_beats_a_command_which_beats_a_rule(device):
    device.start(ROOM + THERMOSTAT + GUARD)
    device.read(1, 50)
    device.command("set", "heater", 0)
    assert not device.pin
    device.command("set", "heater", 1)
    device.read(9, 50)
    assert device.pin
    device.read(9, 99)
    assert not device.pin
    with pytest.raises(ConfigError, match="the interlock damp holds heater"):
        device.command("set", "heater", 1)


def test_manual_setting_times_out_and_hands_back(device):
    device.start(ROOM + THERMOSTAT)
    device.read(9, 50)
    device.command("set", "heater", 1, hold_s=2.5)
    device.wait(2)
    assert device.pin
    device.wait(1)
    assert not device.pin


def test_silent_sensor_raises_one_alert_and_a_rule_that_is_told_to_hold_keeps_its_output(device):
    device.start(ROOM + THERMOSTAT + 'on_unknown = "hold"')
    device.read(1, 50)
    device.wait(60)
    assert device.pin
    device.read(1, 50)
    assert device.story == [("sensor:air", True), ("sensor:air", False)]


@pytest.mark.parametrize("trouble", ["missing value", "silence", "failure"])
def test_interlock_trips_on_an_unknown_input(device, trouble):
    device.start(ROOM + THERMOSTAT + GUARD)
    device.read(1, 50)
    assert device.pin
    if trouble == "missing value":
        device.read(1, nan)
    elif trouble == "silence":
        device.wait(10)
    else:
        device.pipeline.fail(device.plan.sensors["air"], "unplugged")
    assert not device.pin


def test_latch_survives_a_restart_and_clears_only_by_a_reset_once_it_is_over(device):
    toml = ROOM + THERMOSTAT + 'latch = true\nalert = "critical"'
    device.start(toml)
    device.read(1, 50)
    device.start(toml)
    assert device.pin
    device.read(1, 50)
    with pytest.raises(ConfigError, match="still holds"):
        device.command("reset", "cold")
    device.read(9, 50)
    assert device.pin
    device.command("reset", "cold")
    assert not device.pin
    device.start(toml)
    assert not device.pin
    assert device.story == [("cold", True), ("cold", False)]
    assert device.alerts[0].incident == device.alerts[1].incident


def test_restart_leaves_the_output_safe_until_the_inputs_speak_and_fires_nothing_again(device):
    toml = ROOM + THERMOSTAT + 'alert = "warning"'
    device.start(toml)
    device.read(1, 50)
    device.start(toml)
    assert not device.pin
    device.read(1, 50)
    assert device.pin
    device.start(ROOM)  # the rule is gone, and its alert must not stay for ever
    assert device.story == [("cold", True), ("cold", False)]


def test_minimum_off_time_survives_a_restart(device):
    device.start(ROOM + 'min_off = "3s"\n' + THERMOSTAT)
    levels = []
    for _ in range(4):
        levels.append(device.pin)
        device.read(1, 50)
    assert [*levels, device.pin] == [0, 0, 0, 0, 1]


def test_rules_that_chase_each_other_through_an_output_do_not_hang_the_agent(device):
    device.start(ROOM + '[rules.flip]\nwhen = "not heater"\nset = { heater = true }')
    assert len(pin_factory().pin(17).states) < 200


def test_model_trips_the_pin_and_the_alert_names_the_cause(device):
    pump, (names, _) = Pump(seed=1), zip(*Pump.CHANNELS, strict=True)
    healthy = np.array([pump.step(1, False) for _ in range(2000)]).T
    train_anomaly([Recording(names, np.arange(2000) * SECOND, healthy)]).save(
        device.file.with_name("pump.tflite")
    )
    device.start(
        """
        [sensors.pump]
        driver = "simulated_pump"
        every = "1s"
        [outputs.siren]
        pin = 17
        [models.health]
        file = "pump.tflite"
        sensor = "pump"
        [rules.fault]
        when = "health.anomaly"
        for = "3s"
        set = { siren = true }
        alert = "critical"
        """
    )
    for faulty in (False, True):
        for _ in range(100):
            device.read(*pump.step(1, faulty), sensor="pump")
        assert device.pin == faulty
    assert {"pump.vibration", "pump.bearing"} & set(device.alerts[0].causes)

    with pytest.raises(ConfigError, match=r"models\.health: the model was trained on a reading every 1 s"):
        device.start(device.file.read_text().replace('"1s"', '"1m"'))


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[sensors.a]\ndriver = "gpo"', "sensors.a.driver: unknown driver 'gpo'; did you mean 'gpio'?"),
        ('[sensors.a]\ndriver = "gpio"\npn = 4', "sensors.a.pn: unknown setting; did you mean 'pin'?"),
        ('[sensors.Air]\ndriver = "system"', "sensors.Air: 'Air' cannot be a name"),
        (
            ROOM + THERMOSTAT.replace("temperature", "temp"),
            "rules.cold.when: no channel 'air.temp'; did you mean 'air.temperature'?",
        ),
        (
            ROOM + THERMOSTAT.replace("heater", "heeter"),
            "rules.cold.set.heeter: no output 'heeter'; did you mean 'heater'?",
        ),
        (ROOM + THERMOSTAT.replace("true", "0.5"), "rules.cold.set.heater: 0.5 is neither on nor off"),
        (ROOM + '[rules.idle]\nwhen = "heater"', "rules.idle: this rule does nothing"),
        (ROOM + '[sensors.door]\ndriver = "gpio"\npin = 17', "pin 17 is already used"),
        (ROOM + "[outputs.air]\npin = 5", "outputs.air: the name 'air' is taken"),
        (ROOM + '[models.m]\nfile = "none.tflite"\nsensor = "air"', "none.tflite"),
    ],
)
def test_mistake_in_the_config_is_named(device, toml, message):
    with pytest.raises(ConfigError) as raised:
        device.start(toml)
    assert str(raised.value).startswith(str(device.file))
    assert message in str(raised.value)


def test_rule_and_interlock_that_fire_on_one_reading_never_move_the_pin(device):
    device.start(ROOM + THERMOSTAT + GUARD)
    device.read(9, 50)
    device.read(1, 99)
    assert not any(device.moves)

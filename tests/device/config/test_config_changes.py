"""What pins and latches do when the config changes under them."""

from math import nan

import pytest

from sixc_core.errors import ConfigError

from support.stepped_device import DOOR, GUARD, ROOM, THERMOSTAT

LATCH = GUARD + 'latch = true\nalert = "critical"\n'


@pytest.mark.parametrize("setting", ['min_on = "11m"', 'min_off = "1m"', "pwm_hz = 100", "safe = true"])
def test_changed_output_setting_does_not_move_the_pin(device, setting):
    device.start(ROOM + THERMOSTAT)
    device.read(1, 50)
    moves = device.moves
    device.push(f"{ROOM}{setting}\n{THERMOSTAT}")
    assert (device.pin, device.moves) == (1, moves)


def test_changed_output_keeps_its_manual_setting_and_its_time_on(device):
    device.start(ROOM + 'min_on = "10s"\n')
    device.command("set", "heater", 1)
    device.wait(9)
    device.push(ROOM + 'min_on = "11s"\n')
    assert device.pipeline.controls()[0].decided_by == "manual"
    device.command("release", "heater")
    assert device.pin
    device.wait(2.1)
    assert not device.pin


def test_output_that_can_no_longer_be_dimmed_goes_safe(device):
    device.start(ROOM + "pwm_hz = 100\n")
    device.command("set", "heater", 0.5)
    device.push(ROOM)
    assert (device.pin, device.pipeline.controls()[0].dimmable) == (0, False)


def test_changed_rule_keeps_its_output_while_it_waits_to_clear(device):
    device.start(ROOM + THERMOSTAT + 'clear_for = "1m"')
    device.read(1, 50)
    device.read(9, 50)
    device.push(ROOM + THERMOSTAT + 'clear_for = "2m"')
    assert device.pin


@pytest.mark.parametrize("tried", ["", GUARD, LATCH.replace("false", "true")], ids=["gone", "no latch", "on"])
def test_latch_holds_through_a_trial_and_its_rollback(device, tried):
    device.start(ROOM + THERMOSTAT + LATCH)
    device.read(1, 99)
    device.push(ROOM + THERMOSTAT + tried, on_trial=True)
    device.read(1, 50)
    with pytest.raises(ConfigError, match="the config that has this rule is not running"):
        device.command("reset", "damp")
    device.push(ROOM + THERMOSTAT + LATCH)
    device.read(1, 50)
    assert (any(device.moves), device.story) == (False, [("damp", True)])
    device.command("reset", "damp")
    assert device.pin


def test_latch_outlives_a_crash_during_a_trial_and_the_removal_of_its_rule_until_a_reset(device):
    device.start(ROOM + THERMOSTAT + LATCH)
    device.read(1, 99)
    device.push(ROOM + THERMOSTAT, on_trial=True)
    device.start(ROOM + THERMOSTAT + LATCH)
    device.read(1, 50)
    device.push(ROOM + THERMOSTAT, on_trial=True)
    assert not device.pin
    device.pipeline.confirm()
    device.wait(0)
    device.start(ROOM + THERMOSTAT)
    device.read(1, 50)
    assert (any(device.moves), device.pipeline.latched()) == (False, ("damp",))
    device.command("reset", "damp")
    assert (device.pin, device.story) == (1, [("damp", True), ("damp", False)])


def test_latch_holds_through_an_accepted_rename_and_its_rollback(device):
    device.start(ROOM + THERMOSTAT + LATCH)
    device.read(1, 99)
    device.read(1, 50)
    for latch in (LATCH.replace("damp", "wet"), LATCH):
        device.push(ROOM + THERMOSTAT + latch)
        device.read(1, 50)
    assert (any(device.moves), device.story) == (False, [("damp", True)])
    device.command("reset", "damp")
    assert device.pin


@pytest.mark.parametrize("latch", ["", "latch = true"])
def test_alert_that_is_made_graver_while_it_fires_is_raised_again(device, latch):
    def config(severity):
        return f'{ROOM}{THERMOSTAT}alert = "{severity}"\n{latch}'

    device.start(config("warning"))
    device.read(1, 50)
    moves = device.moves
    device.push(config("critical"), on_trial=True)
    assert len(device.alerts) == 1
    device.pipeline.confirm()
    device.push(config("info"))
    told = [(alert.severity, alert.firing) for alert in device.alerts]
    assert (told, device.moves) == ([("warning", True), ("warning", False), ("critical", True)], moves)


def test_rule_that_is_given_an_alert_while_it_fires_raises_it(device):
    device.start(ROOM + THERMOSTAT)
    device.read(1, 50)
    device.push(ROOM + THERMOSTAT + 'alert = "warning"', on_trial=True)
    assert device.story == []
    device.pipeline.confirm()
    device.read(9, 50)
    assert device.story == [("cold", True), ("cold", False)]


@pytest.mark.parametrize("tried", ["", GUARD.replace("95", "200")], ids=["gone", "weaker"])
@pytest.mark.parametrize("humidity", [99, nan])
def test_interlock_guards_on_through_a_trial_that_would_take_it_away(device, tried, humidity):
    device.start(ROOM + THERMOSTAT + GUARD)
    device.read(1, 50)
    device.push(ROOM + THERMOSTAT + tried, on_trial=True)
    assert device.pin
    device.read(1, humidity)
    assert not device.pin
    device.pipeline.confirm()
    device.read(1, 99)
    assert device.pin


def test_interlock_that_cannot_decide_keeps_its_output_safe_through_a_trial(device):
    device.start(ROOM + THERMOSTAT + GUARD)
    device.read(1, nan)
    device.push(ROOM + THERMOSTAT, on_trial=True)
    device.push(ROOM + THERMOSTAT + GUARD)
    assert not any(device.moves)


@pytest.mark.parametrize(("new_sensor", "level"), [("", 1), (DOOR.replace("door", "lid"), 0)])
def test_output_is_safe_while_a_trial_that_takes_time_lacks_its_interlocks_input(device, new_sensor, level):
    device.start(ROOM + THERMOSTAT + DOOR + GUARD.replace("air.humidity > 95", "door"))
    device.read(0, sensor="door")
    device.read(1, 50)
    device.push(ROOM + THERMOSTAT + new_sensor, on_trial=True)
    assert device.pin == level
    device.pipeline.confirm()
    assert device.pin

"""What pins do when a rule's inputs are unknown."""

from math import isnan, nan

import pytest

from support.stepped_device import DOOR, GUARD, ROOM, THERMOSTAT

DUMP = '[rules.dump]\nwhen = "air.temperature > 80"\ninterlock = true\nset = { heater = true }\n'


@pytest.mark.parametrize("trouble", ["missing value", "silence", "failure"])
def test_rule_lets_go_of_its_output_and_keeps_its_alert(device, trouble):
    device.start(ROOM + THERMOSTAT + 'alert = "warning"')
    device.read(1, 50)
    assert device.pin
    if trouble == "missing value":
        device.read(nan, 50)
    elif trouble == "silence":
        device.wait(4.1)
    else:
        device.pipeline.fail(device.plan.sensors["air"], "unplugged")
    assert not device.pin
    device.wait(60)
    device.read(1, 50)
    assert device.pin
    assert [firing for rule, firing in device.story if rule == "cold"] == [True]


def test_rule_that_lets_go_never_frees_another_to_leave_the_safe_level(device):
    device.start(ROOM + THERMOSTAT + GUARD.replace("interlock = true", ""))
    device.read(1, 99)
    device.read(1, nan)
    assert not any(device.moves)


def test_another_rule_that_wants_the_same_keeps_the_output(device):
    device.start(ROOM + THERMOSTAT + '[rules.dry]\nwhen = "air.humidity > 95"\nset = { heater = true }')
    device.read(1, 99)
    device.read(nan, 99)
    assert (device.pin, device.pipeline.controls()[0].rule) == (1, "dry")


def test_missed_reading_does_not_repeat_a_pulse(device):
    device.start(ROOM + 'pulse = "0.5s"\n' + THERMOSTAT)
    for temperature in (1, nan, 1, 1):
        device.read(temperature, 50)
    assert sum(device.moves) == 1
    for temperature in (nan, 9, 1):
        device.read(temperature, 50)
    assert sum(device.moves) == 2


def test_interlock_that_switches_on_does_so_only_once_its_input_has_reported(device):
    toml = ROOM + DUMP + 'latch = true\nalert = "critical"'
    for _ in range(2):
        device.start(toml)
        device.pipeline.fail(device.plan.sensors["air"], "unplugged")
        device.wait(60)
    device.read(20, 50)
    assert not any(device.moves)
    assert [firing for rule, firing in device.story if rule == "dump"] == [True, False]
    device.wait(10)
    assert device.pin


def test_tripped_interlock_beats_one_that_cannot_decide(device):
    device.start(ROOM + DUMP + GUARD)
    device.read(90, nan)
    assert device.pin


def test_pushed_rule_knows_a_channel_that_reports_only_on_change(device):
    device.start(ROOM + DOOR)
    device.read(1, sensor="door")
    device.push(ROOM + DOOR + '[rules.open]\nwhen = "door"\nset = { heater = true }')
    device.wait(600)
    assert (device.pin, device.story) == (1, [])


def test_failed_channel_that_reports_only_on_change_is_sent_as_missing_once(device):
    device.start(ROOM + DOOR)
    device.read(1, sensor="door")
    for _ in range(3):
        device.pipeline.fail(device.plan.sensors["door"], "unplugged")
    (sent,) = (batch for batches in device.pipeline.buffer.empty().batches.values() for batch in batches)
    assert (sent.layout, isnan(sent.values.item())) == (device.plan.sensors["door"].layout, True)

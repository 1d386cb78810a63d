"""A fault in a machine's health becomes an alert if it lasts."""

from sixc_core.protocol.wire import OpenAlert


def reporting(fleet, **fields):
    return {"step_s": 10, "each": lambda: fleet.report(**fields)}


def test_gateways_fault_is_told_once_it_has_lasted_and_ends_with_it(fleet, hook):
    fleet.add_target(hook.url)
    faulty = reporting(fleet, own={"faults": {"budget": "today's budget is spent"}})
    fleet.run(50, **faulty)
    fleet.run(10, **reporting(fleet))
    fleet.run(50, **faulty)
    assert fleet.alerts() == []
    fleet.run(50, **faulty)
    assert [each["title"] for each in hook.received] == ["Warning: fault:budget on plant"]
    assert "today's budget is spent" in hook.received[0]["message"]
    fleet.run(10, **reporting(fleet))
    assert fleet.alerts() == [("plant", "fault:budget", "resolved")]


def test_fault_of_a_machine_that_goes_offline_stays_open(fleet):
    faults = {"outbox": "the disk is full"}
    fleet.run(80, **reporting(fleet, faults=faults, offline=["pump"]))
    fleet.run(80, **reporting(fleet, faults=faults, offline=["pump", "fridge"]))
    assert fleet.alerts() == [("fridge", "fault:outbox", "firing")]


def test_sensor_that_its_agent_reports_is_not_told_twice(fleet):
    firing = {"": (OpenAlert(1, "sensor:air", "warning", fleet.now),)}
    fleet.run(100, **reporting(fleet, faults={"air": "no answer"}, firing=firing, offline=["pump"]))
    assert fleet.alerts() == [("fridge", "sensor:air", "firing")]


def test_cloned_card_is_an_alert(fleet):
    fleet.run(80, **reporting(fleet, clash=True, offline=["pump"]))
    assert fleet.alerts() == [("fridge", "fault:identity", "firing")]


def test_faults_text_can_be_anything(fleet):
    fleet.run(80, **reporting(fleet, own={"faults": {"a\0b": "<b>\0"}}))
    fleet.run(80, **reporting(fleet, own={"faults": {"a\0b": "<b>\0"}}))
    assert len(fleet.alerts()) == 1

"""A fault in a machine's health becomes an alert if it lasts."""

from sixc_core.protocol.wire import OpenAlert


def reporting(plant, **fields):
    return {"step_s": 10, "each": lambda: plant.report(**fields)}


def test_gateways_fault_is_told_once_it_has_lasted_and_ends_with_it(plant, hook):
    plant.add_target(hook.url)
    faulty = reporting(plant, own={"faults": {"budget": "today's budget is spent"}})
    plant.run(50, **faulty)
    plant.run(10, **reporting(plant))
    plant.run(50, **faulty)
    assert plant.alerts() == []
    plant.run(50, **faulty)
    assert [each["title"] for each in hook.received] == ["Warning: fault:budget on plant"]
    assert "today's budget is spent" in hook.received[0]["message"]
    plant.run(10, **reporting(plant))
    assert plant.alerts() == [("plant", "fault:budget", "resolved")]


def test_fault_of_a_machine_that_goes_offline_stays_open(plant):
    faults = {"outbox": "the disk is full"}
    plant.run(80, **reporting(plant, faults=faults, offline=["pump"]))
    plant.run(80, **reporting(plant, faults=faults, offline=["pump", "fridge"]))
    assert plant.alerts() == [("fridge", "fault:outbox", "firing")]


def test_sensor_that_its_agent_reports_is_not_told_twice(plant):
    firing = {"": (OpenAlert(1, "sensor:air", "warning", plant.now),)}
    plant.run(100, **reporting(plant, faults={"air": "no answer"}, firing=firing, offline=["pump"]))
    assert plant.alerts() == [("fridge", "sensor:air", "firing")]


def test_cloned_card_is_an_alert(plant):
    plant.run(80, **reporting(plant, clash=True, offline=["pump"]))
    assert plant.alerts() == [("fridge", "fault:identity", "firing")]


def test_faults_text_can_be_anything(plant):
    plant.run(80, **reporting(plant, own={"faults": {"a\0b": "<b>\0"}}))
    plant.run(80, **reporting(plant, own={"faults": {"a\0b": "<b>\0"}}))
    assert len(plant.alerts()) == 1

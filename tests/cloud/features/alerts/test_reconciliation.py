"""The cloud's open alerts follow what agents and gateways name in their health."""

import pytest

from sixc_core.data.durations import SECOND
from sixc_core.protocol.wire import OpenAlert


def naming(plant, *alerts, **fields):
    """The pump is offline, since both devices report the same health."""
    return {"each": lambda: plant.report(firing={"": alerts}, **{"offline": ["pump"]} | fields)}


def too_warm(plant, incident=1):
    return OpenAlert(incident, "too_warm", "critical", plant.now - 600 * SECOND, "air > 8", "Shut the door")


def test_alert_whose_start_was_lost_is_listed_and_told_once(plant, hook):
    plant.add_target(hook.url)
    plant.run(60, **naming(plant, too_warm(plant)))
    (alert,) = plant.call("GET", "alerts")
    assert (alert["state"], alert["advice"], alert["estimated"]) == ("firing", "Shut the door", True)
    assert [each["title"] for each in hook.received] == ["Critical: too_warm on fridge"]
    plant.resolve(1)
    plant.run(60, **naming(plant))
    assert plant.alerts() == [("fridge", "too_warm", "resolved")]


def test_alert_whose_end_was_lost_resolves_and_takes_the_true_time_if_that_comes(plant):
    plant.fire(1, ago_s=600, by_agent=True)
    plant.run(20, **naming(plant))
    (assumed,) = plant.call("GET", "alerts", state="resolved")
    plant.resolve(1, ago_s=300)
    assert plant.call("GET", "alerts/1")["resolved_at"] < assumed["resolved_at"]


@pytest.mark.parametrize("by_hand", [False, True], ids=["old image", "resolved by hand"])
def test_alert_that_has_ended_here_and_fires_there_is_a_new_one(plant, hook, by_hand):
    plant.fire(1, ago_s=600, by_agent=True)
    plant.call("POST", "alerts/1/resolve") if by_hand else plant.resolve(1, ago_s=300)
    before = plant.call("GET", "alerts/1")
    plant.add_target(hook.url)
    plant.run(30, **naming(plant, too_warm(plant)))
    assert plant.alerts() == [("fridge", "too_warm", "firing"), ("fridge", "too_warm", "resolved")]
    assert len(hook.received) == 1
    plant.resolve(1)
    assert plant.alerts(state="open") == []
    assert plant.call("GET", "alerts/1") == before


def test_old_image_that_ends_an_alert_again_does_not_move_its_end(plant):
    plant.fire(1, ago_s=600, by_agent=True)
    plant.resolve(1, ago_s=500)
    before = plant.call("GET", "alerts/1")
    plant.resolve(1)
    assert plant.call("GET", "alerts/1") == before


def test_health_that_is_a_moment_behind_or_ahead_of_the_events_changes_nothing(plant):
    for incident in range(1, 6):
        plant.fire(incident, by_agent=True)
        plant.run(5, **naming(plant))
        assert len(plant.alerts(state="open")) == 1
        plant.resolve(incident)
        plant.run(5, **naming(plant, too_warm(plant, incident)))
    assert plant.alerts() == [("fridge", "too_warm", "resolved")] * 5


@pytest.mark.parametrize(
    "report",
    [{"firing": None}, {"firing": {}, "offline": ["fridge"]}, {"firing": {}, "clash": True}],
    ids=["says nothing", "offline", "cloned"],
)
def test_device_that_cannot_say_ends_nothing(plant, report):
    plant.fire(1, by_agent=True)
    plant.run(40, each=lambda: plant.report(**report))
    assert plant.alerts(rule="too_warm") == [("fridge", "too_warm", "firing")]


def test_gateway_speaks_for_its_own_alerts_at_its_own_site(plant):
    plant.join("gateway", "other")
    stranger = plant.join("device", "boiler", "other")
    plant.fire(1, rule="by_agent", by_agent=True)
    plant.fire(2, rule="ended")
    firing = {plant.keys["pump"]: (too_warm(plant, 3),), stranger.key: (too_warm(plant, 4),)}
    plant.run(20, each=lambda: plant.report(own={"firing": firing}))
    assert sorted(plant.alerts(state="open")) == [
        ("fridge", "by_agent", "firing"),
        ("pump", "too_warm", "firing"),
    ]

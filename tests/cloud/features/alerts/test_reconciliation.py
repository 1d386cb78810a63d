"""The cloud's open alerts follow what agents and gateways name in their health."""

import pytest

from sixc_core.data.durations import SECOND
from sixc_core.protocol.wire import OpenAlert


def naming(fleet, *alerts, **fields):
    """The pump is offline, since both devices report the same health."""
    return {"each": lambda: fleet.report(firing={"": alerts}, **{"offline": ["pump"]} | fields)}


def too_warm(fleet, incident=1):
    return OpenAlert(incident, "too_warm", "critical", fleet.now - 600 * SECOND, "air > 8", "Shut the door")


def test_alert_whose_start_was_lost_is_listed_and_told_once(fleet, hook):
    fleet.add_target(hook.url)
    fleet.run(60, **naming(fleet, too_warm(fleet)))
    (alert,) = fleet.call("GET", "alerts")
    assert (alert["state"], alert["advice"], alert["estimated"]) == ("firing", "Shut the door", True)
    assert [each["title"] for each in hook.received] == ["Critical: too_warm on fridge"]
    fleet.resolve(1)
    fleet.run(60, **naming(fleet))
    assert fleet.alerts() == [("fridge", "too_warm", "resolved")]


def test_alert_whose_end_was_lost_resolves_and_takes_the_true_time_if_that_comes(fleet):
    fleet.fire(1, ago_s=600, by_agent=True)
    fleet.run(20, **naming(fleet))
    (assumed,) = fleet.call("GET", "alerts", state="resolved")
    fleet.resolve(1, ago_s=300)
    assert fleet.call("GET", "alerts/1")["resolved_at"] < assumed["resolved_at"]


@pytest.mark.parametrize("by_hand", [False, True], ids=["old image", "resolved by hand"])
def test_alert_that_has_ended_here_and_fires_there_is_a_new_one(fleet, hook, by_hand):
    fleet.fire(1, ago_s=600, by_agent=True)
    fleet.call("POST", "alerts/1/resolve") if by_hand else fleet.resolve(1, ago_s=300)
    before = fleet.call("GET", "alerts/1")
    fleet.add_target(hook.url)
    fleet.run(30, **naming(fleet, too_warm(fleet)))
    assert fleet.alerts() == [("fridge", "too_warm", "firing"), ("fridge", "too_warm", "resolved")]
    assert len(hook.received) == 1
    fleet.resolve(1)
    assert fleet.alerts(state="open") == []
    assert fleet.call("GET", "alerts/1") == before


def test_old_image_that_ends_an_alert_again_does_not_move_its_end(fleet):
    fleet.fire(1, ago_s=600, by_agent=True)
    fleet.resolve(1, ago_s=500)
    before = fleet.call("GET", "alerts/1")
    fleet.resolve(1)
    assert fleet.call("GET", "alerts/1") == before


def test_health_that_is_a_moment_behind_or_ahead_of_the_events_changes_nothing(fleet):
    for incident in range(1, 6):
        fleet.fire(incident, by_agent=True)
        fleet.run(5, **naming(fleet))
        assert len(fleet.alerts(state="open")) == 1
        fleet.resolve(incident)
        fleet.run(5, **naming(fleet, too_warm(fleet, incident)))
    assert fleet.alerts() == [("fridge", "too_warm", "resolved")] * 5


@pytest.mark.parametrize(
    "report",
    [{"firing": None}, {"firing": {}, "offline": ["fridge"]}, {"firing": {}, "clash": True}],
    ids=["says nothing", "offline", "cloned"],
)
def test_device_that_cannot_say_ends_nothing(fleet, report):
    fleet.fire(1, by_agent=True)
    fleet.run(40, each=lambda: fleet.report(**report))
    assert fleet.alerts(rule="too_warm") == [("fridge", "too_warm", "firing")]


def test_gateway_speaks_for_its_own_alerts_at_its_own_site(fleet):
    fleet.join("gateway", "other")
    stranger = fleet.join("device", "boiler", "other")
    fleet.fire(1, rule="by_agent", by_agent=True)
    fleet.fire(2, rule="ended")
    firing = {fleet.keys["pump"]: (too_warm(fleet, 3),), stranger.key: (too_warm(fleet, 4),)}
    fleet.run(20, each=lambda: fleet.report(own={"firing": firing}))
    assert sorted(fleet.alerts(state="open")) == [
        ("fridge", "by_agent", "firing"),
        ("pump", "too_warm", "firing"),
    ]

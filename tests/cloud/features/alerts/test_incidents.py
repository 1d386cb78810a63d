import pytest

from sixc_core.data.events import RunStart


@pytest.mark.parametrize("order", [("fire", "resolve"), ("resolve", "fire")])
def test_two_ends_make_one_resolved_alert_in_either_order(fleet, order):
    ends = {
        "fire": lambda: fleet.fire(ago_s=60, advice="Shut it"),
        "resolve": lambda: fleet.resolve(ago_s=30),
    }
    for end in order * 2:
        ends[end]()
    (alert,) = fleet.call("GET", "alerts")
    assert (alert["state"], alert["advice"], alert["site"]) == ("resolved", "Shut it", "plant")
    assert alert["fired_at"] < alert["resolved_at"]


def test_acknowledgement_is_the_first_persons_and_lasts_until_the_end(fleet):
    fleet.fire()
    operator = fleet.client(fleet.token("operator"))
    assert operator.post("/api/alerts/1/acknowledge").json()["state"] == "acknowledged"
    assert "operator" in fleet.call("POST", "alerts/1/acknowledge")["acknowledged_by"]
    fleet.fire()
    assert fleet.alerts() == [("fridge", "too_warm", "acknowledged")]
    fleet.resolve()
    assert fleet.call("POST", "alerts/1/acknowledge")["state"] == "resolved"
    assert [each["action"] for each in fleet.call("GET", "audit", search="alert")] == ["acknowledged"]
    assert fleet.refusal("POST", "alerts/9/acknowledge") == "there is no alert 9"


def test_an_agent_that_starts_without_its_alerts_ends_them_but_not_its_gateways(fleet):
    fleet.fire(1, ago_s=60, rule="kept", by_agent=True)
    fleet.fire(2, ago_s=60, rule="forgotten", by_agent=True)
    fleet.fire(3, ago_s=60, rule="gateways")
    fleet.fire(4, ago_s=-1, rule="later", by_agent=True)
    fleet.event("fridge", RunStart(fleet.now, [], firing=[1, 2]))
    assert not fleet.alerts(state="resolved")
    fleet.event("fridge", RunStart(fleet.now, [], firing=[1]))
    assert fleet.alerts(state="resolved") == [("fridge", "forgotten", "resolved")]


def test_a_device_that_moves_leaves_its_former_gateways_alerts_behind(fleet):
    fleet.fire(1, rule="own", by_agent=True)
    fleet.fire(2, rule="gateways")
    fleet.join("device", "fridge")
    assert not fleet.alerts(state="resolved")
    fleet.join("gateway", "annex")
    fleet.join("device", "fridge", gateway="annex")
    assert fleet.alerts(state="resolved") == [("fridge", "gateways", "resolved")]


def test_revoking_a_device_ends_its_alerts_until_its_agent_returns_with_them(fleet):
    fleet.fire(1, ago_s=60, rule="lasting", by_agent=True)
    fleet.fire(2, ago_s=60, rule="forgotten", by_agent=True)
    fleet.fire(3, ago_s=60, rule="gateways")
    fleet.fire(4, ago_s=60, device="pump", by_agent=True)
    fleet.call("POST", "devices/fridge/revoke")
    assert fleet.alerts(state="open") == [("pump", "too_warm", "firing")]
    fleet.wait(10)
    fleet.join("device", "fridge")
    fleet.event("fridge", RunStart(fleet.now, [], firing=[1]))
    assert fleet.alerts(state="open", device="fridge") == [("fridge", "lasting", "firing")]


def test_revoking_a_gateway_ends_only_the_alerts_that_it_raised(fleet):
    fleet.fire(1, rule="own", by_agent=True)
    fleet.fire(2, rule="gateways")
    fleet.call("POST", "gateways/plant/revoke")
    assert fleet.alerts(state="open") == [("fridge", "own", "firing")]
    fleet.join("gateway", "plant")
    assert not fleet.alerts(state="resolved")  # until it says which it still has


def test_alert_that_will_never_end_can_be_resolved_by_hand_but_silence_cannot(fleet):
    fleet.fire()
    assert fleet.call("POST", "alerts/1/resolve")["state"] == "resolved"
    fleet.run(300, step_s=60)
    assert "lasts as long as its cause" in fleet.refusal("POST", "alerts/2/resolve")


def test_list_is_ordered_filtered_and_paged(fleet):
    fleet.call("PATCH", "devices/pump", {"tags": ["wet"]})
    for incident, ago_s in enumerate([9000, 500, 400], 1):
        fleet.fire(incident, ago_s=ago_s, rule=f"old{incident}")
        fleet.resolve(incident, ago_s=ago_s - 10)
    fleet.fire(4, ago_s=5, rule="seen", severity="info")
    fleet.call("POST", "alerts/4/acknowledge")
    fleet.fire(5, ago_s=99_000, device="pump", rule="dry", severity="critical", message="flow < 50%")

    def rules(**query):
        return [rule for _, rule, _ in fleet.alerts(**query)]

    everything = ["dry", "seen", "old3", "old2", "old1"]
    assert rules() == rules(site="plant") == everything
    for offset in range(6):
        assert rules(offset=offset, limit=2) == everything[offset : offset + 2]
    assert rules(state="open") == ["dry", "seen"]
    assert rules(state="resolved", **{"from": "-1h"}) == ["old3", "old2"]
    assert rules(severity="warning", to="-1h") == ["dry", "old1"]
    assert rules(tag="wet") == rules(device="pump") == rules(search="% PUMP") == rules(rule="dry") == ["dry"]
    assert "did you mean 'pump'" in fleet.refusal("GET", "alerts", device="pmup")

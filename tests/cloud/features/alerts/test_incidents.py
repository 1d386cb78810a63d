import pytest

from sixc_core.data.events import RunStart


@pytest.mark.parametrize("order", [("fire", "resolve"), ("resolve", "fire")])
def test_two_ends_make_one_resolved_alert_in_either_order(plant, order):
    ends = {
        "fire": lambda: plant.fire(ago_s=60, advice="Shut it"),
        "resolve": lambda: plant.resolve(ago_s=30),
    }
    for end in order * 2:
        ends[end]()
    (alert,) = plant.call("GET", "alerts")
    assert (alert["state"], alert["advice"], alert["site"]) == ("resolved", "Shut it", "plant")
    assert alert["fired_at"] < alert["resolved_at"]


def test_acknowledgement_is_the_first_persons_and_lasts_until_the_end(plant):
    plant.fire()
    operator = plant.client(plant.token("operator"))
    assert operator.post("/api/alerts/1/acknowledge").json()["state"] == "acknowledged"
    assert "operator" in plant.call("POST", "alerts/1/acknowledge")["acknowledged_by"]
    plant.fire()
    assert plant.alerts() == [("fridge", "too_warm", "acknowledged")]
    plant.resolve()
    assert plant.call("POST", "alerts/1/acknowledge")["state"] == "resolved"
    assert [each["action"] for each in plant.call("GET", "audit", search="alert")] == ["acknowledged"]
    assert plant.refusal("POST", "alerts/9/acknowledge") == "there is no alert 9"


def test_an_agent_that_starts_without_its_alerts_ends_them_but_not_its_gateways(plant):
    plant.fire(1, ago_s=60, rule="kept", by_agent=True)
    plant.fire(2, ago_s=60, rule="forgotten", by_agent=True)
    plant.fire(3, ago_s=60, rule="gateways")
    plant.fire(4, ago_s=-1, rule="later", by_agent=True)
    plant.event("fridge", RunStart(plant.now, [], firing=[1, 2]))
    assert not plant.alerts(state="resolved")
    plant.event("fridge", RunStart(plant.now, [], firing=[1]))
    assert plant.alerts(state="resolved") == [("fridge", "forgotten", "resolved")]


def test_a_device_that_moves_leaves_its_former_gateways_alerts_behind(plant):
    plant.fire(1, rule="own", by_agent=True)
    plant.fire(2, rule="gateways")
    plant.join("device", "fridge")
    assert not plant.alerts(state="resolved")
    plant.join("gateway", "annex")
    plant.join("device", "fridge", gateway="annex")
    assert plant.alerts(state="resolved") == [("fridge", "gateways", "resolved")]


def test_revoking_a_device_ends_its_alerts_until_its_agent_returns_with_them(plant):
    plant.fire(1, ago_s=60, rule="lasting", by_agent=True)
    plant.fire(2, ago_s=60, rule="forgotten", by_agent=True)
    plant.fire(3, ago_s=60, rule="gateways")
    plant.fire(4, ago_s=60, device="pump", by_agent=True)
    plant.call("POST", "devices/fridge/revoke")
    assert plant.alerts(state="open") == [("pump", "too_warm", "firing")]
    plant.wait(10)
    plant.join("device", "fridge")
    plant.event("fridge", RunStart(plant.now, [], firing=[1]))
    assert plant.alerts(state="open", device="fridge") == [("fridge", "lasting", "firing")]


def test_revoking_a_gateway_ends_only_the_alerts_that_it_raised(plant):
    plant.fire(1, rule="own", by_agent=True)
    plant.fire(2, rule="gateways")
    plant.call("POST", "gateways/plant/revoke")
    assert plant.alerts(state="open") == [("fridge", "own", "firing")]
    plant.join("gateway", "plant")
    assert not plant.alerts(state="resolved")  # until it says which it still has


def test_alert_that_will_never_end_can_be_resolved_by_hand_but_silence_cannot(plant):
    plant.fire()
    assert plant.call("POST", "alerts/1/resolve")["state"] == "resolved"
    plant.run(300, step_s=60)
    assert "lasts as long as its cause" in plant.refusal("POST", "alerts/2/resolve")


def test_list_is_ordered_filtered_and_paged(plant):
    plant.call("PATCH", "devices/pump", {"tags": ["wet"]})
    for incident, ago_s in enumerate([9000, 500, 400], 1):
        plant.fire(incident, ago_s=ago_s, rule=f"old{incident}")
        plant.resolve(incident, ago_s=ago_s - 10)
    plant.fire(4, ago_s=5, rule="seen", severity="info")
    plant.call("POST", "alerts/4/acknowledge")
    plant.fire(5, ago_s=99_000, device="pump", rule="dry", severity="critical", message="flow < 50%")

    def rules(**query):
        return [rule for _, rule, _ in plant.alerts(**query)]

    everything = ["dry", "seen", "old3", "old2", "old1"]
    assert rules() == rules(site="plant") == everything
    for offset in range(6):
        assert rules(offset=offset, limit=2) == everything[offset : offset + 2]
    assert rules(state="open") == ["dry", "seen"]
    assert rules(state="resolved", **{"from": "-1h"}) == ["old3", "old2"]
    assert rules(severity="warning", to="-1h") == ["dry", "old1"]
    assert rules(tag="wet") == rules(device="pump") == rules(search="% PUMP") == rules(rule="dry") == ["dry"]
    assert "did you mean 'pump'" in plant.refusal("GET", "alerts", device="pmup")

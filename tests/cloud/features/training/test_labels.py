import pytest

from support.recorded_pumps import RecordedPumps


@pytest.fixture
def pumps(tmp_path):
    with RecordedPumps(tmp_path, ["pump", "fridge"]) as pumps:
        yield pumps


def spans(pumps, **query):
    seconds = {pumps.ago(ago_s): ago_s for ago_s in range(101)}
    found = pumps.call("GET", "devices/pump/labels", **query)
    return [(each["label"], seconds[each["start"]], seconds[each["end"]]) for each in found]


def test_the_newer_label_takes_the_time_from_older_ones(pumps):
    pumps.label("idle", 100, 0, device="fridge")
    pumps.label("normal", 100, 0)
    worn = pumps.label(" Worn ", 60, 40)
    assert spans(pumps) == [("normal", 100, 60), ("worn", 60, 40), ("normal", 40, 0)]
    assert spans(pumps, **{"from": "-40s"}) == [("normal", 40, 0)]

    pumps.call("PATCH", f"devices/pump/labels/{worn['id']}", {"start": "-70s", "end": "now"})
    assert spans(pumps) == [("normal", 100, 70), ("worn", 70, 0)]

    healed = pumps.call("PATCH", f"devices/pump/labels/{worn['id']}", {"label": "normal"})
    assert (worn["fault"], healed["fault"]) == (True, False)

    pumps.call("DELETE", f"devices/pump/labels/{worn['id']}")
    assert spans(pumps) == [("normal", 100, 70)]
    assert len(pumps.call("GET", "devices/fridge/labels")) == 1
    assert [each["action"] for each in pumps.call("GET", "audit")[:2]] == ["unlabelled", "relabelled"]


def test_bad_labels_are_refused(pumps):
    good = {"start": "-1h", "end": "now", "label": "worn"}
    for change, reason in [
        ({"end": "-2h"}, "must end after it starts"),
        ({"start": "yesterday"}, "is not a time"),
        ({"label": " "}, "a class's name"),
        ({"label": "a\0"}, "a class's name"),
        ({"label": "Normal", "fault": True}, "cannot be a fault"),
    ]:
        assert reason in pumps.refusal("POST", "devices/pump/labels", good | change)
    others = pumps.label("idle", 100, 0, device="fridge")
    assert "no label" in pumps.refusal("DELETE", f"devices/pump/labels/{others['id']}")
    assert spans(pumps) == []


def test_a_verdict_names_its_author_and_can_be_taken_back(pumps):
    pumps.fire()
    operator = pumps.client(pumps.token("operator"))
    operator.put("/api/alerts/1/verdict", json={"verdict": False})

    (alert,) = pumps.call("GET", "alerts")
    assert (alert["verdict"], alert["verdict_at"], alert["state"]) == (False, pumps.ago(0), "firing")
    assert "operator script" in alert["verdict_by"]
    assert pumps.call("PUT", "alerts/1/verdict", {"verdict": True})["verdict"] is True

    alert = pumps.call("DELETE", "alerts/1/verdict")
    assert (alert["verdict"], alert["verdict_at"], alert["verdict_by"]) == (None, None, "")

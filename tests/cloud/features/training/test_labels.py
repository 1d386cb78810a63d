import pytest

from support.school import School


@pytest.fixture
def school(tmp_path):
    with School(tmp_path, ["pump", "fridge"]) as school:
        yield school


def spans(school, **query):
    seconds = {school.ago(ago_s): ago_s for ago_s in range(101)}
    found = school.call("GET", "devices/pump/labels", **query)
    return [(each["label"], seconds[each["start"]], seconds[each["end"]]) for each in found]


def test_the_newer_label_takes_the_time_from_older_ones(school):
    school.label("idle", 100, 0, device="fridge")
    school.label("normal", 100, 0)
    worn = school.label(" Worn ", 60, 40)
    assert spans(school) == [("normal", 100, 60), ("worn", 60, 40), ("normal", 40, 0)]
    assert spans(school, **{"from": "-40s"}) == [("normal", 40, 0)]

    school.call("PATCH", f"devices/pump/labels/{worn['id']}", {"start": "-70s", "end": "now"})
    assert spans(school) == [("normal", 100, 70), ("worn", 70, 0)]

    healed = school.call("PATCH", f"devices/pump/labels/{worn['id']}", {"label": "normal"})
    assert (worn["fault"], healed["fault"]) == (True, False)

    school.call("DELETE", f"devices/pump/labels/{worn['id']}")
    assert spans(school) == [("normal", 100, 70)]
    assert len(school.call("GET", "devices/fridge/labels")) == 1
    assert [each["action"] for each in school.call("GET", "audit")[:2]] == ["unlabelled", "relabelled"]


def test_bad_labels_are_refused(school):
    good = {"start": "-1h", "end": "now", "label": "worn"}
    for change, reason in [
        ({"end": "-2h"}, "must end after it starts"),
        ({"start": "yesterday"}, "is not a time"),
        ({"label": " "}, "a class's name"),
        ({"label": "a\0"}, "a class's name"),
        ({"label": "Normal", "fault": True}, "cannot be a fault"),
    ]:
        assert reason in school.refusal("POST", "devices/pump/labels", good | change)
    others = school.label("idle", 100, 0, device="fridge")
    assert "no label" in school.refusal("DELETE", f"devices/pump/labels/{others['id']}")
    assert spans(school) == []


def test_a_verdict_names_its_author_and_can_be_taken_back(school):
    school.fire()
    operator = school.client(school.token("operator"))
    operator.put("/api/alerts/1/verdict", json={"verdict": False})

    (alert,) = school.call("GET", "alerts")
    assert (alert["verdict"], alert["verdict_at"], alert["state"]) == (False, school.ago(0), "firing")
    assert "operator script" in alert["verdict_by"]
    assert school.call("PUT", "alerts/1/verdict", {"verdict": True})["verdict"] is True

    alert = school.call("DELETE", "alerts/1/verdict")
    assert (alert["verdict"], alert["verdict_at"], alert["verdict_by"]) == (None, None, "")

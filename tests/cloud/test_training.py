"""The queue, its process and the schedules."""

import threading

import psutil
import pytest

from sixc_cloud.learning import conductor, process
from sixc_cloud.learning.process import Limits

from support.school import LIMITS, School


@pytest.fixture
def school(tmp_path):
    with School(tmp_path, ["empty", "pump", "twin"]) as school:
        for name in school.keys:
            school.call("PATCH", f"devices/{name}", {"tags": ["pumps"]})
        school.record(300)
        yield school


@pytest.fixture
def on_begin(monkeypatch):
    """What to do with the training process, each time that it has been given a job. None may be left."""
    actions, children, begin = [], [], process.Trainer.begin

    def watched(trainer, job):
        begin(trainer, job)
        assert not any(job.database_url in word for word in trainer._child.args)
        children.append(psutil.Process(trainer._child.pid))
        for action in actions:
            action(children[-1])

    monkeypatch.setattr(process.Trainer, "begin", watched)
    yield actions.append
    assert {child.is_running() for child in children} == {False}


def states(training):
    return {each["device"]: each["state"] for each in training["devices"]}


def test_a_tag_takes_one_process_and_one_roll_out_though_a_device_fails(school, on_begin):
    school.record(300, levels=(8, 30), device="twin")
    seen = set()
    on_begin(lambda child: seen.add((child.pid, child.nice() >= 10)))
    assert school.order(tags=["pumps"])["state"] == "waiting"

    training = school.work()

    assert (training["state"], training["progress"]) == ("done", 1)
    assert states(training) == {"empty": "failed", "pump": "done", "twin": "done"}
    assert [niced for _, niced in seen] == [True]
    rolled = school.call("GET", f"rollouts/{training['rollout_id']}")["devices"]
    assert [each["model"] for each in rolled] == [each["model"][:10] for each in training["devices"][1:]]
    assert rolled[0]["model"] != rolled[1]["model"]


def test_cancel_ends_the_process_and_deploys_nothing(school, on_begin):
    on_begin(lambda child: [child.suspend(), school.call("POST", "trainings/1/cancel")])
    school.order(tags=["pumps"])
    training = school.work()
    assert (training["state"], training["rollout_id"]) == ("cancelled", None)
    assert set(states(training).values()) == {"cancelled"}
    assert "is over" in school.refusal("POST", "trainings/1/cancel")


@pytest.mark.parametrize("ending", ["stop", "lease"])
def test_work_that_is_cut_short_resumes_after_a_restart(school, on_begin, ending):
    stopping = threading.Event()
    on_begin(lambda _: stopping.set() if ending == "stop" else school.cloud.on_duty.clear())
    school.order()
    assert school.work(stopping=stopping)["state"] == "running"
    school.restart()
    assert school.work_here()["rollout_id"] == 1


@pytest.mark.parametrize(
    ("limits", "action", "reason"),
    [
        (Limits(0, 10**10), psutil.Process.suspend, "longer than the limit"),
        (Limits(200, 1000), psutil.Process.suspend, "more than the limit"),
        (LIMITS, psutil.Process.kill, "was killed"),
    ],
    ids=["time", "memory", "killed"],
)
def test_a_process_that_passes_a_limit_or_dies_fails_only_its_step(school, on_begin, limits, action, reason):
    pids = set()
    on_begin(lambda child: [pids.add(child.pid), action(child)])
    school.order(devices=["pump", "twin"])
    training = school.work(limits)
    assert [reason in each["reason"] for each in training["devices"]] == [True, True]
    assert (training["state"], len(pids)) == ("failed", 2)


def test_a_training_ends_though_its_device_was_removed(school):
    school.call("POST", "devices", {"name": "mistake", "gateway": "plant"})
    school.order(devices=["mistake"])
    school.call("DELETE", "devices/mistake")
    assert school.work()["state"] == "failed"


def test_bad_requests_are_refused_at_once(school, monkeypatch):
    school.report(sensors={"pump": "live"})
    for fields, reason in [
        ({"devices": []}, "name the devices"),
        ({"tags": ["pups"]}, "did you mean 'pumps'"),
        ({"channels": ["pump.flo"]}, "did you mean 'pump.flow'"),
        ({"name": "Pump 1"}, "cannot be a name"),
        ({"name": "pump"}, "the name of a sensor"),
        ({"start": "now"}, "must end after it starts"),
        ({"task": "forecast"}, "needs a `target`"),
        ({"task": "classify"}, "nothing is labelled yet"),
        ({"states": 3}, "goes with the task cluster"),
    ]:
        assert reason in school.refusal("POST", "trainings", {"devices": ["pump"]} | fields)
    assert "learn or deploy one first" in school.refusal(
        "POST", "retrainings", {"name": "health", "tag": "pumps"}
    )
    monkeypatch.setattr(process, "find_spec", lambda _: None)
    assert "`train` extra" in school.refusal("POST", "trainings", {"devices": ["pump"]})
    assert school.latest() is None


def test_an_operator_trains_and_an_admin_deploys(school):
    operator = school.client(school.token("operator"))
    assert operator.post("/api/trainings", json={"devices": ["pump"], "deploy": True}).status_code == 403
    assert operator.post("/api/trainings", json={"devices": ["pump"]}).is_success
    assert "not ended" in school.refusal("POST", "trainings/1/deploy")
    assert school.work_here()["rollout_id"] is None
    assert school.call("POST", "trainings/1/deploy")["rollout_id"] == 1


def test_a_schedule_runs_once_when_due_and_after_what_is_asked_for(school):
    school.put_in_charge(school.learn())
    wanted = {"name": "health", "tag": "pumps", "every_s": 3600, "look_back_s": 7200}
    school.call("POST", "retrainings", wanted | {"every_s": 60})
    school.call("POST", "retrainings", wanted)
    school.wait(3599)
    assert conductor.next_in_line(school.cloud) is None

    school.wait(1 + 2 * 3600 + 600)
    assert conductor.next_in_line(school.cloud).training_id == 2
    (schedule,) = school.call("GET", "retrainings")
    assert (schedule["due"], schedule["training_id"]) == (school.ago(-3000), 2)
    assert (school.latest()["start"], school.latest()["retraining_id"]) == (school.ago(7200), 1)

    school.wait(3600)  # the last run has not ended, so this one is skipped
    asked = school.order()
    assert conductor.next_in_line(school.cloud).training_id == asked["id"] == 3

    school.call("DELETE", "retrainings/1")
    assert school.call("GET", "retrainings") == []

"""The queue, its process and the schedules."""

import threading
from contextlib import closing

import psutil
import pytest

from sixc_cloud.features.training import job, trainer
from sixc_cloud.features.training.messages import Outcome
from sixc_cloud.features.training.trainer import Limits
from sixc_cloud.platform.jobs import children
from sixc_core.runtime.child_jobs import Child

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
    actions, started, send = [], [], Child.send

    def watched(child, job):
        send(child, job)
        assert not any(job.database_url in word for word in child.process.args)
        started.append(psutil.Process(child.process.pid))
        for action in actions:
            action(started[-1])

    monkeypatch.setattr(Child, "send", watched)
    yield actions.append
    assert {child.is_running() for child in started} == {False}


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
    on_begin(lambda _: stopping.set() if ending == "stop" else school.cloud.is_leader.clear())
    school.order()
    assert school.work(stopping=stopping)["state"] == "running"
    school.restart()
    assert school.work_here()["rollout_id"] == 1


@pytest.mark.parametrize(
    ("limits", "action", "reason"),
    [
        (Limits(0, 10**10), psutil.Process.suspend, "longer than the limit"),
        (Limits(2, 10**10), psutil.Process.suspend, "was too busy"),
        (Limits(200, 1000), psutil.Process.suspend, "more than the limit"),
        (LIMITS, psutil.Process.kill, "was killed"),
    ],
    ids=["time", "starved", "memory", "killed"],
)
def test_a_process_that_passes_a_limit_or_dies_fails_only_its_step(school, on_begin, limits, action, reason):
    pids = set()
    on_begin(lambda child: [pids.add(child.pid), action(child)])
    school.order(devices=["pump", "twin"])
    training = school.work(limits)
    assert [reason in each["reason"] for each in training["devices"]] == [True, True]
    assert (training["state"], len(pids)) == ("failed", 2)


@pytest.mark.parametrize(
    "script",
    [
        r"os.write(3, b'a\xff\0\0\0'); time.sleep(600)",
        "while True: answer(msgspec.msgpack.encode({'type': 'Progressed', 'doing': '', 'share': 0}))",
    ],
    ids=["starved in mid-message", "never silent"],
)
def test_the_time_limit_holds_whatever_the_process_says(monkeypatch, tmp_path, script):
    (tmp_path / "stand_in.py").write_text(
        f"import os, time, msgspec\ndef work(job: int, answer):\n  {script}"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    training = trainer.Trainer(Limits(1.5, 10**10), "stand_in:work")
    training.begin(1)
    while not isinstance(news := training.news(0.05), Outcome):
        pass
    assert "longer than the limit" in news.reason


def test_a_process_ends_when_the_cloud_is_gone():
    with closing(Child("sixc_cloud.features.training.worker:work")) as child:
        child.process.stdout.close()
        assert child.process.wait(100) == 1


def test_a_tag_passes_over_a_revoked_device(school):
    school.call("POST", "devices/empty/revoke")
    assert list(states(school.order(tags=["pumps"]))) == ["pump", "twin"]


def test_a_model_of_a_device_that_was_revoked_meanwhile_says_so(school):
    school.order()
    school.call("POST", "devices/pump/revoke")
    assert "pump is revoked" in school.work_here()["devices"][0]["notes"][0]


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
    monkeypatch.setattr(children, "find_spec", lambda _: None)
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
    assert job.next_in_line(school.cloud) is None

    school.wait(1 + 2 * 3600 + 600)
    assert job.next_in_line(school.cloud).training_id == 2
    (schedule,) = school.call("GET", "retrainings")
    assert (schedule["due"], schedule["training_id"]) == (school.ago(-3000), 2)
    assert (school.latest()["start"], school.latest()["retraining_id"]) == (school.ago(7200), 1)

    school.wait(3600)  # the last run has not ended, so this one is skipped
    asked = school.order()
    assert job.next_in_line(school.cloud).training_id == asked["id"] == 3

    school.call("DELETE", "retrainings/1")
    assert school.call("GET", "retrainings") == []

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

from support.recorded_pumps import LIMITS, RecordedPumps


@pytest.fixture
def pumps(tmp_path):
    with RecordedPumps(tmp_path, ["empty", "pump", "twin"]) as pumps:
        for name in pumps.keys:
            pumps.call("PATCH", f"devices/{name}", {"tags": ["pumps"]})
        pumps.record(300)
        yield pumps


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


def test_a_tag_takes_one_process_and_one_roll_out_though_a_device_fails(pumps, on_begin):
    pumps.record(300, levels=(8, 30), device="twin")
    seen = set()
    on_begin(lambda child: seen.add((child.pid, child.nice() >= 10)))
    assert pumps.order(tags=["pumps"])["state"] == "waiting"

    training = pumps.work()

    assert (training["state"], training["progress"]) == ("done", 1)
    assert states(training) == {"empty": "failed", "pump": "done", "twin": "done"}
    assert [niced for _, niced in seen] == [True]
    rolled = pumps.call("GET", f"rollouts/{training['rollout_id']}")["devices"]
    assert [each["model"] for each in rolled] == [each["model"][:10] for each in training["devices"][1:]]
    assert rolled[0]["model"] != rolled[1]["model"]


def test_cancel_ends_the_process_and_deploys_nothing(pumps, on_begin):
    on_begin(lambda child: [child.suspend(), pumps.call("POST", "trainings/1/cancel")])
    pumps.order(tags=["pumps"])
    training = pumps.work()
    assert (training["state"], training["rollout_id"]) == ("cancelled", None)
    assert set(states(training).values()) == {"cancelled"}
    assert "is over" in pumps.refusal("POST", "trainings/1/cancel")


@pytest.mark.parametrize("ending", ["stop", "lease"])
def test_work_that_is_cut_short_resumes_after_a_restart(pumps, on_begin, ending):
    stopping = threading.Event()
    on_begin(lambda _: stopping.set() if ending == "stop" else pumps.cloud.is_leader.clear())
    pumps.order()
    assert pumps.work(stopping=stopping)["state"] == "running"
    pumps.restart()
    assert pumps.work_here()["rollout_id"] == 1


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
def test_a_process_that_passes_a_limit_or_dies_fails_only_its_step(pumps, on_begin, limits, action, reason):
    pids = set()
    on_begin(lambda child: [pids.add(child.pid), action(child)])
    pumps.order(devices=["pump", "twin"])
    training = pumps.work(limits)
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


def test_a_tag_passes_over_a_revoked_device(pumps):
    pumps.call("POST", "devices/empty/revoke")
    assert list(states(pumps.order(tags=["pumps"]))) == ["pump", "twin"]


def test_a_model_of_a_device_that_was_revoked_meanwhile_says_so(pumps):
    pumps.order()
    pumps.call("POST", "devices/pump/revoke")
    assert "pump is revoked" in pumps.work_here()["devices"][0]["notes"][0]


def test_a_training_ends_though_its_device_was_removed(pumps):
    pumps.call("POST", "devices", {"name": "mistake", "gateway": "plant"})
    pumps.order(devices=["mistake"])
    pumps.call("DELETE", "devices/mistake")
    assert pumps.work()["state"] == "failed"


def test_bad_requests_are_refused_at_once(pumps, monkeypatch):
    pumps.report(sensors={"pump": "live"})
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
        assert reason in pumps.refusal("POST", "trainings", {"devices": ["pump"]} | fields)
    assert "learn or deploy one first" in pumps.refusal(
        "POST", "retrainings", {"name": "health", "tag": "pumps"}
    )
    monkeypatch.setattr(children, "find_spec", lambda _: None)
    assert "`train` extra" in pumps.refusal("POST", "trainings", {"devices": ["pump"]})
    assert pumps.latest() is None


def test_an_operator_trains_and_an_admin_deploys(pumps):
    operator = pumps.client(pumps.token("operator"))
    assert operator.post("/api/trainings", json={"devices": ["pump"], "deploy": True}).status_code == 403
    assert operator.post("/api/trainings", json={"devices": ["pump"]}).is_success
    assert "not ended" in pumps.refusal("POST", "trainings/1/deploy")
    assert pumps.work_here()["rollout_id"] is None
    assert pumps.call("POST", "trainings/1/deploy")["rollout_id"] == 1


def test_a_schedule_runs_once_when_due_and_after_what_is_asked_for(pumps):
    pumps.put_in_charge(pumps.learn())
    wanted = {"name": "health", "tag": "pumps", "every_s": 3600, "look_back_s": 7200}
    pumps.call("POST", "retrainings", wanted | {"every_s": 60})
    pumps.call("POST", "retrainings", wanted)
    pumps.wait(3599)
    assert job.next_in_line(pumps.cloud) is None

    pumps.wait(1 + 2 * 3600 + 600)
    assert job.next_in_line(pumps.cloud).training_id == 2
    (schedule,) = pumps.call("GET", "retrainings")
    assert (schedule["due"], schedule["training_id"]) == (pumps.ago(-3000), 2)
    assert (pumps.latest()["start"], pumps.latest()["retraining_id"]) == (pumps.ago(7200), 1)

    pumps.wait(3600)  # the last run has not ended, so this one is skipped
    asked = pumps.order()
    assert job.next_in_line(pumps.cloud).training_id == asked["id"] == 3

    pumps.call("DELETE", "retrainings/1")
    assert pumps.call("GET", "retrainings") == []

"""A `ScriptedFleet` of simulated pumps with a history to learn from."""

import threading

import numpy as np

from sixc_cloud.features.registry.pieces import content_of
from sixc_cloud.features.training import records
from sixc_cloud.features.training.job import job_for, record, work_through
from sixc_cloud.features.training.messages import Outcome
from sixc_cloud.features.training.trainer import Limits
from sixc_cloud.features.training.worker import perform
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import iso
from sixc_core.protocol.deployment import ModelState, Running
from sixc_models import Model

from support.scripted_fleet import ScriptedFleet

LIMITS = Limits(200, 2_000_000_000)
PUMP = Layout((Channel("pump.current", "A", period_ns=SECOND), Channel("pump.flow", period_ns=SECOND)))


def regular(*names, period_s=1, **fields):
    return Layout(tuple(Channel(name, period_ns=round(period_s * SECOND), **fields) for name in names))


class RecordedPumps(ScriptedFleet):
    def __init__(self, folder, devices=("pump",)):
        super().__init__(folder, devices)
        self.now -= self.now % SECOND
        self.random = np.random.default_rng(0)

    def ago(self, seconds):
        return iso(self.now - seconds * SECOND)

    def record(self, ago_s, length_s=None, levels=(4, 60), *, noise=0.05, layout=PUMP, device="pump"):
        """Noise around these levels, until now unless it is shorter."""
        period_ns = layout.channels[0].period_ns
        times = self.now - ago_s * SECOND + np.arange(0, (length_s or ago_s) * SECOND, period_ns)
        levels = np.resize(levels, len(layout.channels))
        self.store(device, layout, times, *(self.random.normal(each, noise, len(times)) for each in levels))

    def label(self, label, from_ago_s, to_ago_s, device="pump", **fields):
        body = {"start": self.ago(from_ago_s), "end": self.ago(to_ago_s), "label": label, **fields}
        return self.call("POST", f"devices/{device}/labels", body)

    def alarm(self, incident, from_ago_s, to_ago_s=None, verdict=None, rule="health_alert"):
        self.fire(incident, ago_s=from_ago_s, device="pump", rule=rule)
        if to_ago_s is not None:
            self.resolve(incident, ago_s=to_ago_s, device="pump", rule=rule)
        if verdict is not None:
            newest = max(each["id"] for each in self.call("GET", "alerts"))
            self.call("PUT", f"alerts/{newest}/verdict", {"verdict": verdict})

    def order(self, **fields):
        return self.call("POST", "trainings", {"devices": [] if "tags" in fields else ["pump"], **fields})

    def work(self, limits=LIMITS, stopping=None):
        """As the cloud does it, with a training process."""
        work_through(self.cloud, stopping or threading.Event(), limits)
        return self.latest()

    def work_here(self, limits=LIMITS):
        """The same in this process, which saves the start-up."""
        while True:
            with self.cloud.database.read() as connection:
                if not (step := records.next_step(connection)):
                    return self.latest()
                job = job_for(connection, step, limits)
            record(self.cloud, step, job if isinstance(job, Outcome) else perform(job, lambda *_: None))

    def latest(self):
        return next(iter(self.call("GET", "trainings")), None)

    def learn(self, limits=LIMITS, **fields):
        self.order(**{"deploy": False, **fields})
        return self.work_here(limits)["devices"][0]

    def model(self, step):
        assert step["model"], step["reason"]
        with self.cloud.database.read() as connection:
            return Model(content_of(connection, step["model"]))

    def put_in_charge(self, step, name="health"):
        inputs = tuple(self.call("GET", f"models/{step['model']}")["channels"])
        self.report(models={name: ModelState(Running(step["model"], inputs=inputs))})

"""Devices that do as the cloud's model orders say, in a `CloudApp`. A test decides how their trials go."""

from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sixc_cloud.app import FEATURES
from sixc_cloud.ingest.desired_state import orders_for
from sixc_cloud.machines.records import find
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import ModelOrder, ModelState, Running, Trial
from sixc_models.runtime.container import attach_metadata, read_metadata
from sixc_models.runtime.metadata import decode

CONFIGURED = Running("c" * 64)


@cache
def model_file(version, **training):
    """An anomaly model with another digest for each `version`."""
    content = (Path(__file__).parents[1] / "formats" / "model-1.tflite").read_bytes()
    metadata = decode(read_metadata(content))
    provenance = replace(metadata.training, seed=version, **training)
    return attach_metadata(content, msgspec.json.encode(replace(metadata, training=provenance)))


def digest_of(version):
    return sha256(model_file(version)).hexdigest()


class ScriptedDevice:
    def __init__(self, machine, configured):
        self.id, self.key = machine.id, machine.key
        self.configured = configured
        self.online = True
        self.gives_readings = True
        self.alarms_with, self.refuses = set(), set()
        """Digests."""
        self.state = ModelState(configured)
        self.has_had_in_charge = set()

    def obey(self, order):
        offered = [each for each in (order.active, order.shadow) if each]
        refused = max((each.attempt for each in offered if each.digest in self.refuses), default=0)
        active = self._run(order.active, self.state.active) or self.configured
        self.state = ModelState(active, self._run(order.shadow, self.state.shadow), None, refused, "it broke")
        self.has_had_in_charge.add(active and active.digest)

    def _run(self, candidate, running):
        """A trial ends in the round after the one in which it began."""
        if not candidate or candidate.digest in self.refuses:
            return None
        has_run = self.gives_readings and running and running.attempt == candidate.attempt
        windows = candidate.trial_windows if has_run else 0
        trial = Trial(windows, windows * (candidate.digest in self.alarms_with), 10**5, 10**9)
        return Running(candidate.digest, candidate.attempt, trial)


class ModelFleet:
    """One site, whose devices know the model `health`."""

    def __init__(self, cloud_app):
        self.cloud_app = cloud_app
        self.gateway_id = cloud_app.join("gateway", "plant").id
        self.devices = {}

    def add(self, *names, configured=CONFIGURED):
        for name in names:
            self.cloud_app.join("device", name)
            with self.cloud_app.cloud.database.read() as connection:
                self.devices[name] = ScriptedDevice(find(connection, "device", name), configured)
        self.report()
        return [self.devices[name] for name in names]

    def upload(self, version):
        reply = self.cloud_app.admin.post("/api/models?name=health", content=model_file(version))
        assert reply.is_success, reply.text
        return reply.json()["id"]

    def deploy(self, version, *names, **fields):
        new = {"model": self.upload(version), "name": "health", "devices": list(names or self.devices)}
        return self.cloud_app.call("POST", "rollouts", new | fields)["id"]

    def orders(self):
        with self.cloud_app.cloud.database.read() as connection:
            sent = orders_for(connection, FEATURES, self.gateway_id, self.cloud_app.now)
        desired = {each.device: each.models for each in sent if isinstance(each, wire.Desired)}
        return {
            name: desired.get(each.key, {}).get("health", ModelOrder()) for name, each in self.devices.items()
        }

    def report(self):
        presences = {
            each.key: wire.Presence(
                each.online,
                wire.Health(1, "1", 1, True, sensors={"pump": "live"}, models={"health": each.state}),
            )
            for each in self.devices.values()
        }
        self.cloud_app.hello("plant", wire.Site(devices=presences))

    def play(self, rounds=8):
        for _ in range(rounds):
            self.cloud_app.move_on()
            for name, order in self.orders().items():
                if self.devices[name].online:
                    self.devices[name].obey(order)
            self.cloud_app.wait(1)
            self.report()

    def status(self, rollout):
        return self.cloud_app.call("GET", f"rollouts/{rollout}")

    def states(self, rollout):
        return [device["state"] for device in self.status(rollout)["devices"]]

    def in_charge(self):
        return [each.state.active and each.state.active.digest for each in self.devices.values()]

"""Devices in a `CloudApp` that follow a model, a release or a config, so that one test serves all three."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from sixc_cloud.app import FEATURES
from sixc_cloud.features.alerts.conditions import ConditionWatch
from sixc_cloud.features.staging.job import survey_canaries
from sixc_cloud.ingest.desired_state import orders_for
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import ModelState, Running, Trial

from support.model_fleet import model_file

NEW = 'flush = "2s"\n'


@dataclass
class Device:
    key: str
    online: bool = True
    hangs: bool = False
    """It counts as online, and reports nothing new."""
    refuses: bool = False
    health: wire.Health = field(default_factory=lambda: wire.Health(1, "1.0", 1, True))
    layers: tuple = ()
    was_offered: bool = False
    """The cloud has ordered something new for it."""

    def obey(self, desired):
        health = self.health
        if desired.config_version not in (health.config.running, health.config.refused):
            if self.refuses and desired.layers != self.layers:
                health = replace(
                    health, config=wire.Applied(health.config.running, desired.config_version, "no")
                )
            else:
                health, self.layers = (
                    replace(health, config=wire.Applied(desired.config_version)),
                    desired.layers,
                )
        if desired.release and self.refuses:
            health = replace(health, release=wire.Applied("", desired.release, "no"))
        elif desired.release:
            activity = "on trial" if health.version != "2.0" else ""
            health = replace(health, version="2.0", release=wire.Applied(reason=activity))
        self.health = replace(
            health, models={name: self._run(name, each.active) for name, each in desired.models.items()}
        )

    def _run(self, name, candidate):
        if self.refuses:
            return ModelState(refused=candidate.attempt, reason="no")
        windows = candidate.trial_windows * (name in self.health.models)
        return ModelState(Running(candidate.digest, candidate.attempt, Trial(windows, 0, 1, 10**9)))


class StagedFleet:
    """One site, whose devices have the tag `all`."""

    def __init__(self, cloud_app, *names):
        self.cloud_app, self.devices = cloud_app, {}
        self.gateway_id = cloud_app.join("gateway", "plant").id
        self._watch = ConditionWatch(cloud_app.cloud, [survey_canaries])
        for name in names:
            self.add(name)

    def add(self, name):
        self.devices[name] = Device(self.cloud_app.join("device", name).key)
        self.cloud_app.call("PATCH", f"devices/{name}", {"tags": ["all"]})
        self.report()
        return self.devices[name]

    def start(self, kind):
        """Gives the route of the change."""
        if kind == "config":
            return f"config-pushes/{self.push(NEW)['push']['id']}"
        if kind == "upgrade":
            new, route = {"version": "2.0"}, "upgrades"
        else:
            model = self.cloud_app.admin.post("/api/models?name=health", content=model_file(1)).json()["id"]
            new, route = {"model": model, "name": "health"}, "rollouts"
        return f"{route}/{self.cloud_app.call('POST', route, new | {'tags': ['all']})['id']}"

    def push(self, toml, **fields):
        return self.cloud_app.call("PUT", "tags/all/config", {"toml": toml, **fields})

    def report(self):
        presences = {each.key: wire.Presence(each.online, each.health) for each in self.devices.values()}
        self.cloud_app.hello("plant", wire.Site(devices=presences))

    def play(self, rounds=24, each_s=5):
        for _ in range(rounds):
            self.cloud_app.move_on()
            with self.cloud_app.cloud.database.read() as connection:
                orders = orders_for(connection, FEATURES, self.gateway_id, self.cloud_app.now)
            desired = {each.device: each for each in orders if isinstance(each, wire.Desired)}
            for device in self.devices.values():
                order = desired.get(device.key)
                device.was_offered |= bool(order and (order.layers or order.release or order.models))
                if order and device.online and not device.hangs:
                    device.obey(order)
            self.cloud_app.wait(each_s)
            self.report()
        self._watch.check()

    def offered(self):
        return "".join(name for name, each in self.devices.items() if each.was_offered)

    def texts(self):
        return ["".join(layer.toml for layer in each.layers) for each in self.devices.values()]

    def verdicts(self, route):
        status = self.cloud_app.call("GET", route)
        return [each["verdict"] for each in status.get("machines") or status["devices"]]

    def alerts(self):
        return [(each["device"], each["rule"]) for each in self.cloud_app.call("GET", "alerts", state="open")]

"""What is wrong with a device's sensors, models and outputs. Each has one alert, named after it."""

import logging
from collections.abc import Mapping

from sixc_core.data.batch import Batch
from sixc_core.data.names import owner_of
from sixc_core.rules.engine import LIVE, Engine
from sixc_core.rules.incidents import sensor_alert
from sixc_device.config.plan import Plan
from sixc_device.inference.runner import Runner
from sixc_device.processing.recorder import Recorder

log = logging.getLogger(__name__)


class FaultMonitor:
    """The caller holds the pipeline's lock."""

    def __init__(self, recorder: Recorder, engine: Engine, models: Runner) -> None:
        self.problems: dict[str, str] = {}
        self.lost: dict[str, list[str]] = {}
        """For each failed sensor or model: its channels, with those that are computed from them."""
        self._recorder = recorder
        self._health_changed = recorder.buffer.health_changed
        self._engine = engine
        self._models = models
        self._kinds: dict[str, str] = {}
        self._starved: dict[str, str] = {}
        """For each model whose results are overdue for want of readings: the sensor that has paused."""

    def follow(self, plan: Plan) -> set[str]:
        """Forget the parts that are gone. Gives the alerts that the others can have."""
        self._kinds = {name: "output" for name, each in plan.outputs.items() if each.link}
        self._kinds |= dict.fromkeys(plan.all_sensors, "sensor")
        self._kinds |= dict.fromkeys([*plan.detectors, *plan.outages], "model")
        for name in self.problems.keys() - self._kinds.keys():
            del self.problems[name]
        self._starved = {name: each for name, each in self._starved.items() if self._engine.is_overdue(name)}
        self._health_changed()
        return set(map(sensor_alert, self._kinds))

    def begin(self, owner: str, problem: str, time: int, timeline: str = LIVE) -> None:
        if self.problems.get(owner) != problem[:2000]:
            log.warning("%s %s: %s", self._kinds.get(owner, "sensor"), owner, problem)
            self.problems[owner] = problem[:2000]
            self._health_changed()
        self._recorder.fire(sensor_alert(owner), time, timeline, "warning", problem)

    def end(self, owner: str, time: int, timeline: str = LIVE) -> None:
        if self.problems.pop(owner, None):
            log.info("%s %s works again", self._kinds.get(owner, "sensor"), owner)
            self._health_changed()
        # A sensor's alert lasts until the models that it has starved decide again.
        firing = sensor_alert(owner) in self._recorder.incidents.firing
        if firing and not (self._engine.is_overdue(owner) or owner in self._starved.values()):
            self._recorder.resolve(sensor_alert(owner), time, timeline)

    def model_failed(self, name: str, problem: str, time: int) -> None:
        self._starved.pop(name, None)
        self.begin(name, problem, time)

    def review(self, batches: list[Batch], rejected: Mapping[str, str], timeline: str) -> None:
        """Valid readings end a sensor's fault, also one from before a restart. `rejected` ones begin one."""
        problems = {owner_of(name): text for name, text in rejected.items()} | self._models.problems
        for batch in batches:
            for owner in {owner_of(name) for name in batch.layout.names}:
                if self.lost.pop(owner, None):
                    self._health_changed()
                if owner in problems:
                    self.begin(owner, problems[owner], int(batch.times[-1]), timeline)
                else:
                    self.end(owner, int(batch.times[-1]), timeline)

    def input_overdue(self, channel: str, time: int, timeline: str) -> None:
        owner = owner_of(channel)
        message = f"{channel} has no valid reading, so the rules that need it cannot decide"
        if sensor := self._paused_sensor(owner):
            message = f"{sensor} has paused, so the model {owner} and the rules that need it cannot decide"
            self._starved[owner] = sensor
        self._recorder.fire(sensor_alert(sensor or owner), time, timeline, "warning", message)

    def input_back(self, channel: str, time: int, timeline: str) -> None:
        owner = owner_of(channel)
        sensor = None if self._engine.is_overdue(owner) else self._starved.pop(owner, None)
        for each in (owner, sensor):
            if each and each not in self.problems:
                self.end(each, time, timeline)

    def _paused_sensor(self, model: str) -> str | None:
        """The one at the start of the chain, if the model is not at fault itself."""
        feeder = self._starved.get(model) or self._models.starved_by(model, self.problems)
        return feeder and (self._paused_sensor(feeder) or feeder)

"""Between the drivers and the models: calibration, derived channels, summaries, and what is sent."""

from typing import NamedTuple

from sixc_core.data.batch import Batch
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError
from sixc_core.protocol.parcel import Lane
from sixc_device.config.plan import Plan
from sixc_device.processing.calibration import Calibration, Rejects
from sixc_device.processing.changes import Changes, LastSent
from sixc_device.sensors.configured import ConfiguredSensor
from sixc_device.sensors.derived import Derivation
from sixc_device.sensors.waveforms import Waveform


class _Route(NamedTuple):
    sensor: ConfiguredSensor
    calibration: Calibration
    changes: Changes


class Taken(NamedTuple):
    batches: list[Batch]
    """All that models and rules are to see."""
    outgoing: list[tuple[Batch, Lane]]


class Signals:
    def __init__(self) -> None:
        self.rejects = Rejects()
        self._sensors: dict[str, ConfiguredSensor] = {}
        self._routes: dict[int, _Route] = {}
        self._last_sent: LastSent = {}
        self._waveforms: dict[str, Waveform] = {}
        self._derivations: dict[str, Derivation] = {}

    def apply(self, plan: Plan) -> None:
        """What a plan leaves unchanged keeps its state."""
        before, self._sensors = self._sensors, plan.all_sensors
        kept = {name for name, sensor in self._sensors.items() if before.get(name) == sensor}
        for name in before.keys() - kept:
            self.lose(before[name])
        self._routes.clear()
        self._waveforms = {
            name: self._waveforms[name] if name in kept else Waveform(sensor.driver, sensor.summary)
            for name, sensor in self._sensors.items()
            if sensor.summary
        }
        old, self._derivations = self._derivations, dict(plan.derivations)
        for name, new in plan.derivations.items():
            if name in old:
                new.inputs.inherit(old[name].inputs)

    def take(self, sensor: ConfiguredSensor, batch: Batch) -> Taken:
        taken = Taken([], [])
        self._condition(sensor, batch, taken)
        for derivation in self._derivations.values():
            for result in [result for each in taken.batches if (result := derivation.feed(each))]:
                self._condition(derivation.sensor, result, taken)
        return taken

    def lose(self, sensor: ConfiguredSensor) -> list[str]:
        """Its readings have ended. Gives its channels, with those that are derived from them."""
        lost = [channel.name for channel in sensor.channels]
        for derivation in self._derivations.values():
            if derivation.inputs.drop(lost):
                lost += [channel.name for channel in derivation.sensor.channels]
        for channel in lost:
            self._last_sent.pop(channel, None)
            self.rejects.forget(channel)
        return lost

    def capture(self, name: str) -> None:
        if name not in self._waveforms:
            raise ConfigError(f"no fast sensor {name!r} to capture; {suggest(name, self._waveforms)}")
        self._waveforms[name].capture()

    def capture_for_alert(self) -> None:
        for waveform in self._waveforms.values():
            if waveform.sensor.raw == "alerts":
                waveform.capture()

    def _condition(self, sensor: ConfiguredSensor, batch: Batch, taken: Taken) -> None:
        route = self._routes.get(batch.layout.id)
        if route is None or route.sensor is not sensor:
            route = _Route(sensor, Calibration(sensor, self.rejects), Changes(sensor, self._last_sent))
            self._routes[batch.layout.id] = route
        batch = route.calibration.apply(batch)
        taken.batches.append(batch)
        if not sensor.summary:
            taken.outgoing.extend((each, Lane.LIVE) for each in route.changes.worth_sending(batch))
            return
        waveform = self._waveforms[sensor.name]
        taken.outgoing.extend((each, Lane.BULK) for each in waveform.release(batch))
        if summary := waveform.summarise(batch):
            taken.batches.append(summary)
            taken.outgoing.append((summary, Lane.LIVE))

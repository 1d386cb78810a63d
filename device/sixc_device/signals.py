"""Between the drivers and the models: calibration, derived channels, summaries, and what is sent."""

from typing import NamedTuple

from sixc_core.batch import Batch
from sixc_core.delivery.parcel import Lane
from sixc_core.errors import ConfigError
from sixc_core.names import suggest
from sixc_device.calibration import Calibration, Rejects
from sixc_device.changes import Changes, LastSent
from sixc_device.derived import Derivation
from sixc_device.plan import Plan
from sixc_device.sources import Source
from sixc_device.tray import Tray
from sixc_device.waveforms import Waveform


class _Route(NamedTuple):
    source: Source
    calibration: Calibration
    changes: Changes


class Signals:
    def __init__(self, tray: Tray) -> None:
        self.rejects = Rejects()
        self._tray = tray
        self._sources: dict[str, Source] = {}
        self._routes: dict[int, _Route] = {}
        self._last_sent: LastSent = {}
        self._waveforms: dict[str, Waveform] = {}
        self._derivations: dict[str, Derivation] = {}

    def apply(self, plan: Plan) -> None:
        """What a plan leaves unchanged keeps its state."""
        before, self._sources = self._sources, plan.all_sources
        kept = {name for name, source in self._sources.items() if before.get(name) == source}
        for name in before.keys() - kept:
            self.lose(before[name])
        self._routes.clear()
        self._waveforms = {
            name: self._waveforms[name] if name in kept else Waveform(source.sensor, source.summary)
            for name, source in self._sources.items()
            if source.summary
        }
        old, self._derivations = self._derivations, dict(plan.derivations)
        for name, new in plan.derivations.items():
            if name in old:
                new.inputs.inherit(old[name].inputs)

    def take(self, source: Source, batch: Batch, recorded: bool) -> list[Batch]:
        """Puts in the tray what is to be sent, and gives all that models and rules are to see."""
        batches = self._condition(source, batch, recorded)
        for derivation in self._derivations.values():
            for result in [result for each in batches if (result := derivation.feed(each))]:
                batches += self._condition(derivation.source, result, recorded)
        return batches

    def lose(self, source: Source) -> list[str]:
        """Its readings have ended. Gives its channels, with those that are derived from them."""
        lost = [channel.name for channel in source.channels]
        for derivation in self._derivations.values():
            if derivation.inputs.drop(lost):
                lost += [channel.name for channel in derivation.source.channels]
        for channel in lost:
            self._last_sent.pop(channel, None)
            self.rejects.forget(channel)
        return lost

    def has(self, sensor: str) -> bool:
        return sensor in self._sources

    def capture(self, sensor: str) -> None:
        if sensor not in self._waveforms:
            raise ConfigError(f"no fast sensor {sensor!r} to capture; {suggest(sensor, self._waveforms)}")
        self._waveforms[sensor].capture()

    def capture_for_alert(self) -> None:
        for waveform in self._waveforms.values():
            if waveform.sensor.raw == "alerts":
                waveform.capture()

    def _condition(self, source: Source, batch: Batch, recorded: bool) -> list[Batch]:
        route = self._routes.get(batch.layout.id)
        if route is None or route.source is not source:
            route = _Route(source, Calibration(source, self.rejects), Changes(source, self._last_sent))
            self._routes[batch.layout.id] = route
        batch = route.calibration.apply(batch)
        if not source.summary:
            for each in route.changes.worth_sending(batch):
                self._tray.add(each, recorded=recorded)
            return [batch]
        waveform = self._waveforms[source.name]
        for each in waveform.release(batch):
            self._tray.add(each, Lane.BULK, recorded=recorded)
        if not (summary := waveform.summarise(batch)):
            return [batch]
        self._tray.add(summary, recorded=recorded)
        return [batch, summary]

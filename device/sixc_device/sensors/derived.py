"""Channels that are computed from others."""

from collections.abc import Mapping
from math import inf

import numpy as np
from msgspec.structs import asdict, replace

from sixc_core.data.batch import Batch, Channel
from sixc_core.data.config import Place
from sixc_core.data.durations import Duration
from sixc_core.data.events import Text
from sixc_core.data.inputs import Inputs
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError
from sixc_core.rules.arrays import parse_for_arrays
from sixc_device.drivers import Sensor
from sixc_device.sensors.configured import ConfiguredSensor


class Formula(Sensor, frozen=True, kw_only=True):
    driver: str = "derived"
    value: Text


class _OfRecordings(Formula, frozen=True, kw_only=True):
    @property
    def keeps_own_times(self) -> bool:
        return True


class Derivation:
    """It keeps the pace of its fastest inputs, and follows every change of an input that has no pace."""

    def __init__(
        self, name: str, formula: Formula, sensors: Mapping[str, ConfiguredSensor], place: Place
    ) -> None:
        known = {
            channel.name: (channel, sensor) for sensor in sensors.values() for channel in sensor.channels
        }

        def labels(channel: str) -> tuple[str, ...]:
            if channel not in known:
                raise ConfigError(
                    f"{channel!r} is no sensor's channel, nor derived above; {suggest(channel, known)}"
                )
            return known[channel][0].labels

        with (place / "value").blamed():
            self._evaluate, names = parse_for_arrays(formula.value, labels)
            self._names = sorted(names)
            drivers = [known[each][1].driver for each in self._names]
            if not drivers:
                raise ConfigError("it names no channel")
            if len({driver.keeps_own_times for driver in drivers}) > 1:
                raise ConfigError(
                    'it mixes a recording with live readings: set timestamps = "now" on the replay'
                )
        self.inputs = Inputs([known[each][0] for each in self._names])
        periods = np.array([channel.period_ns for channel in self.inputs.channels])
        self._period_ns = int(min(periods[periods > 0], default=0))
        self._pacing, self._unpaced = periods == self._period_ns, periods == 0
        self._last = -inf
        if formula.summary is None and not any(known[each][1].summary for each in self._names):
            formula = replace(formula, summary=Duration(0))
        if drivers[0].keeps_own_times:
            formula = _OfRecordings(**asdict(formula))
        simulated = any(channel.simulated for channel in self.inputs.channels)
        # With no pace to go by, it would outlast an input that has ceased.
        limits = [each.stale_ns for each in self.inputs.channels if each.stale_ns and not self._period_ns]
        channel = Channel("", period_ns=self._period_ns, stale_ns=min(limits, default=0), simulated=simulated)
        self.sensor = ConfiguredSensor.plan(name, formula, [channel], place)

    def feed(self, batch: Batch) -> Batch | None:
        if not (lines := self.inputs.lines_in(batch.layout)):
            return None
        values = self.inputs.gather(batch, lines)
        self.inputs.hold(batch, lines)
        if not self._is_due(list(lines), batch):
            return None
        self._last = int(batch.times[-1])
        result = self._evaluate(dict(zip(self._names, values, strict=True)))
        return Batch(self.sensor.layout, batch.times, result[None])

    def _is_due(self, present: list[int], batch: Batch) -> bool:
        """Sensors of one pace report one after the other, which must give one row and not one each."""
        heard, now = self.inputs.heard, int(batch.times[-1])
        if heard.min() == -inf:
            return False
        if self._unpaced[present].any():
            return True
        if not self._pacing[present].any():
            return False
        all_in = now - heard[self._pacing].min() < self._period_ns / 2
        return bool(all_in or now - self._last > 1.25 * self._period_ns)

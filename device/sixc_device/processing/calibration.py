"""Turns what a driver read into what it means, and takes out what cannot be true."""

from collections.abc import Sequence
from math import inf, nan

import numpy as np

from sixc_core.data.batch import Batch, Values
from sixc_device.drivers.channel_settings import Pairs, significant
from sixc_device.sensors.configured import ConfiguredSensor

_REJECTS_TO_FAULT = 3
# So that 2301 times 0.1 is 230.1, and not 230.10000000000002.
_DIGITS = 14


class Rejects:
    """Counts each channel's run of values outside its valid range."""

    def __init__(self) -> None:
        self.runs: dict[str, int] = {}
        self.problems: dict[str, str] = {}
        """By channel."""

    def count(self, channel: str, outside: np.ndarray, value: float, valid: Sequence[float]) -> None:
        run = int(outside[::-1].argmin()) if not outside.all() else self.runs.get(channel, 0) + len(outside)
        if not run:
            self.forget(channel)
            return
        self.runs[channel] = run
        if run >= _REJECTS_TO_FAULT and channel not in self.problems:
            self.problems[channel] = (
                f"{channel} reads {value:g}, outside its valid range of {valid[0]:g} to {valid[1]:g}"
            )

    def forget(self, channel: str) -> None:
        self.runs.pop(channel, None)
        self.problems.pop(channel, None)


class Calibration:
    """For all the channels of a layout at once. Channels without settings pass bit for bit."""

    def __init__(self, sensor: ConfiguredSensor, rejects: Rejects) -> None:
        channel_settings = sensor.channel_settings
        self._rejects = rejects
        self._curves = {
            line: _Curve(each.calibration) for line, each in enumerate(channel_settings) if each.calibration
        }
        self._lines = [
            line
            for line, each in enumerate(channel_settings)
            if each.calibration or each.scale is not None or each.offset
        ]
        tuned = [channel_settings[line] for line in self._lines]
        self._scale = np.array([[1 if each.scale is None else each.scale] for each in tuned], np.float64)
        self._offset = np.array([[each.offset or 0] for each in tuned], np.float64)
        self._ranged = any(each.valid for each in channel_settings)
        self._valid = np.array([each.valid or (-inf, inf) for each in channel_settings]).reshape(-1, 2)

    def apply(self, batch: Batch) -> Batch:
        if not (self._lines or self._ranged):
            return batch
        values = batch.values.astype(np.float64)
        if self._lines:
            with np.errstate(all="ignore"):
                for line, curve in self._curves.items():
                    values[line] = curve(values[line])
                values[self._lines] = significant(values[self._lines] * self._scale + self._offset, _DIGITS)
        if self._ranged:
            self._reject(batch.layout.names, values)
        return Batch(batch.layout, batch.times, values)

    def _reject(self, names: Sequence[str], values: Values) -> None:
        outside = (values < self._valid[:, :1]) | (values > self._valid[:, 1:])
        if not (self._rejects.runs or outside.any()):
            return
        hits = set(outside.nonzero()[0].tolist())
        for line, name in enumerate(names):
            if line in hits or name in self._rejects.runs:
                self._rejects.count(name, outside[line], values[line, -1], self._valid[line].tolist())
        values[outside] = nan


class _Curve:
    def __init__(self, points: Pairs) -> None:
        self._read, self._true = np.array(sorted(points)).T
        self._slopes = np.diff(self._true) / np.diff(self._read)

    def __call__(self, values: Values) -> Values:
        piece = np.searchsorted(self._read[1:-1], values, "right")
        result: Values = self._true[piece] + (values - self._read[piece]) * self._slopes[piece]
        return result

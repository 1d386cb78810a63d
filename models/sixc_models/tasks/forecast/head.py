"""From features to the path of the first input, and its error band."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from sixc_core.data.batch import Batch, Channel
from sixc_core.data.durations import SECOND, spell
from sixc_models.catalogue import MAX_HORIZON, TASKS
from sixc_models.runtime.head import Columns, Head, Run, Scaler
from sixc_models.runtime.metadata import Floats, HeadSpec, Metadata, Scaling
from sixc_models.runtime.windows import Flags, Matrix, Windows


class ForecastSpec(HeadSpec, frozen=True, tag="forecast"):
    """The network gives the change of the first input from its last value."""

    scaling: Scaling
    steps: Annotated[tuple[Annotated[int, Meta(ge=1, le=MAX_HORIZON)], ...], Meta(min_length=1)]
    """The step ahead of each output. Steps in between are interpolated."""
    gains: Floats
    """What turns each output into the target's unit."""
    below: Floats
    above: Floats
    """The error band at each of `steps`, as offsets from the forecast."""


class ForecastHead(Head):
    def __init__(self, spec: ForecastSpec, metadata: Metadata, run: Run) -> None:
        super().__init__(metadata, run)
        unit = metadata.inputs[0].unit
        ahead_ns = spec.steps[-1] * metadata.windowing.period_ns
        self.channels = tuple(Channel(name, unit, ahead_ns=ahead_ns) for name in TASKS[spec.task].outputs)
        self.spec, self._scale, self._gains = spec, Scaler(spec.scaling), np.array(spec.gains)
        every_step = np.arange(1, spec.steps[-1] + 1)
        self.below: Matrix = np.interp(every_step, spec.steps, spec.below)
        self.above: Matrix = np.interp(every_step, spec.steps, spec.above)
        places = np.interp(every_step, spec.steps, np.arange(len(spec.steps)))
        self._before, self._after = np.floor(places).astype(int), np.ceil(places).astype(int)
        self._between = places - self._before

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"step_{step + 1}" for step in range(len(self.below)))

    def changes(self, features: Matrix) -> Matrix:
        """At each of the spec's steps."""
        return np.asarray(self._run(self._scale(features)) * self._gains)

    def decide(self, windows: Windows) -> Matrix:
        path = self.changes(self.extract(windows)) + windows[:, 0, -1:]
        if path.shape[1] == len(self.below):
            return path
        return np.asarray(path[:, self._before] * (1 - self._between) + path[:, self._after] * self._between)

    def summarise(self, decisions: Matrix) -> Matrix:
        least, most = np.minimum.reduce, np.maximum.reduce
        band = least(decisions + self.below, 1), most(decisions + self.above, 1)
        return np.array([decisions[:, -1], least(decisions, 1), most(decisions, 1), *band]).T

    def tabulate(self, lines: Matrix, *, detail: bool) -> list[Columns]:
        names = list(self.columns)
        if detail:
            names += [name.replace("step", edge) for edge in ("low", "high") for name in self.columns]
            lines = np.vstack([lines, lines + self.below[:, None], lines + self.above[:, None]])
        return [Columns(names, lines, max(0, 3 - int(np.floor(np.log10(self._inputs[0].deviation)))))]

    def facts(self) -> list[tuple[str, str]]:
        ahead = spell(self.channels[0].ahead_ns / SECOND)
        return [("horizon", f"{len(self.below)} steps of {self._inputs[0].name}, {ahead}")]

    def example_condition(self) -> str:
        return f"outlook.high > {max(self._inputs[0].quantiles, default=0):.3g}"

    @staticmethod
    def agrees(ours: Batch, theirs: Batch) -> Flags:
        (*_, low, high), value = ours.values, theirs.values[0]
        return np.asarray((low <= value) & (value <= high))


HEADS = {ForecastSpec: ForecastHead}

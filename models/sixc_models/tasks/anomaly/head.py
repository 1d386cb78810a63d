"""From features to a score and an alarm."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from sixc_core.data.batch import Batch, Channel
from sixc_models.runtime.head import Columns, Head, Run, Scaler
from sixc_models.runtime.metadata import MAX_WINDOW, Floats, HeadSpec, Metadata, RowCount, Scaling
from sixc_models.runtime.windows import Flags, Matrix, Rows, Windows

_sum = np.add.reduce
_SMALLEST_CAUSE = 0.25
"""An input counts as a cause if it weighs this much against the strongest."""


class AnomalySpec(HeadSpec, frozen=True, tag="anomaly"):
    """The network whitens a window's offset from the nearest operating mode."""

    modes: Annotated[tuple[Scaling, ...], Meta(min_length=1)]
    rarity: Floats
    """Added to the squared distance in each mode, so that a wide and rare one cannot hide a fault."""
    limit: Annotated[float, Meta(gt=0)] = 1.0
    """The distance that scores 1."""
    patience: RowCount = 1
    memory: RowCount = 1
    """The score is the level that `patience` of the last `memory` windows reached."""
    stride: RowCount = 1
    gain: float = 1.0
    """A level that half of `memory` windows this far apart also reached counts this many times."""
    usual: float = 0.0
    """The median score in training."""
    threshold: float = 1.0

    def __post_init__(self) -> None:
        if self.patience > self.memory or self.history > MAX_WINDOW:
            raise ValueError("patience, memory and stride do not fit together")

    @property
    def history(self) -> int:
        return (self.memory - 1) * self.stride


class AutoencoderSpec(HeadSpec, frozen=True, tag="autoencoder"):
    """A wrapped autoencoder: the score is the mean squared difference between its input and output."""

    scaling: Scaling
    threshold: float

    @property
    def task(self) -> str:
        return "anomaly"


class _ScoreHead(Head):
    def __init__(self, threshold: float, metadata: Metadata, run: Run) -> None:
        super().__init__(metadata, run)
        self.channels = Channel("score", kind="score", threshold=threshold), Channel("anomaly", kind="state")
        self._threshold = np.array(threshold)
        self._deviations: Matrix | None = None
        """Of each feature, in the latest windows."""

    def _judge(self, scores: Matrix) -> Matrix:
        decisions = np.empty((2, len(scores)))
        decisions[0], decisions[1] = scores, scores > self._threshold
        return decisions.T

    def causes(self) -> list[str]:
        if self._deviations is None:
            return []
        shares = np.zeros(len(self._inputs))
        for feature, weight in zip(self.extract.features, (self._deviations[-1] ** 2).tolist(), strict=True):
            for n in feature.inputs:
                shares[n] += weight / len(feature.inputs)
        order = np.argsort(-shares, kind="stable")
        return [self._inputs[n].name for n in order if shares[n] >= _SMALLEST_CAUSE * shares[order[0]]]

    def tabulate(self, lines: Matrix, *, detail: bool) -> list[Columns]:
        return [Columns(["score"], lines[:1]), Columns(["anomaly"], lines[1:], labels=("0", "1"))]

    def example_condition(self) -> str:
        return "health.anomaly"

    @staticmethod
    def agrees(ours: Batch, theirs: Batch) -> Flags:
        return np.asarray(ours.values[1] == theirs.values[1])


class AnomalyHead(_ScoreHead):
    def __init__(self, spec: AnomalySpec, metadata: Metadata, run: Run) -> None:
        super().__init__(spec.threshold, metadata, run)
        self.spec, self._modes, self._rarity = spec, Modes(spec.modes), np.array(spec.rarity)
        self._limit = np.array(spec.limit)
        self.restart()

    def restart(self) -> None:
        self._earlier = np.full(self.spec.history, self.spec.usual)
        self._windows: int | None = 0
        """How many there have been since the gap, for as long as that matters."""

    def measure(self, features: Matrix) -> Matrix:
        """Each window's own score. The sum is done in float, where it cannot saturate."""
        mode, offsets = self._modes.offsets(features)
        count, size = offsets.shape
        whitened = _pick(self._run(offsets).reshape(count, -1, size), mode)
        self._deviations = whitened
        scores: Matrix = distance(whitened, self._rarity.take(mode)) / self._limit
        return scores

    def decide(self, windows: Windows) -> Matrix:
        scores = np.concatenate([self._earlier, self.measure(self.extract(windows))])
        self._earlier = scores[len(windows) :]
        reported = sustained(scores, self.spec)
        self.undecided = () if self._windows is None else self._undecided(scores, reported, self._windows)
        return self._judge(reported)

    def _undecided(self, scores: Matrix, reported: Matrix, before: int) -> list[int]:
        """A machine is normal only once it would be so even if all windows in the gap had been odd."""
        spec, worst = self.spec, scores.copy()
        worst[: spec.history - before] = np.inf
        windows = before + np.arange(1, len(reported) + 1)
        enough = windows >= spec.patience
        normal = enough & (sustained(worst, spec) <= spec.threshold)
        settled = np.logical_or.accumulate(normal) | (windows > spec.history)
        self._windows = None if settled[-1] else int(windows[-1])
        undecided: list[int] = np.flatnonzero(~(settled | (enough & (reported > spec.threshold)))).tolist()
        return undecided

    def facts(self) -> list[tuple[str, str]]:
        return [("patience", f"{self.spec.patience} of the last {self.spec.memory} windows must look odd")]


class AutoencoderHead(_ScoreHead):
    def __init__(self, spec: AutoencoderSpec, metadata: Metadata, run: Run) -> None:
        super().__init__(spec.threshold, metadata, run)
        self._scale = Scaler(spec.scaling)

    def decide(self, windows: Windows) -> Matrix:
        scaled = self._scale(self.extract(windows))
        self._deviations = self._run(scaled) - scaled
        return self._judge((self._deviations**2).mean(axis=1))


class Modes:
    """Operating modes. Each scales the features itself: one int8 scale cannot resolve them all."""

    def __init__(self, modes: Sequence[Scaling]) -> None:
        self._centres = np.array([mode.centre for mode in modes])
        self._spreads = np.array([mode.spread for mode in modes])
        self._widths = 2 * np.log(self._spreads).sum(axis=1)

    def offsets(self, features: Matrix) -> tuple[Rows, Matrix]:
        """Each window's likeliest mode, and its features in that mode's standard deviations."""
        if len(self._centres) == 1:
            return np.zeros(len(features), np.intp), (features - self._centres) / self._spreads
        offsets = (features[:, None] - self._centres) / self._spreads
        nearest = (_sum(offsets * offsets, 2) + self._widths).argmin(1)
        return nearest, _pick(offsets, nearest)


def _pick(by_mode: Matrix, modes: Rows) -> Matrix:
    """For each window, the line of its mode."""
    return by_mode[:, modes.item()] if len(modes) == 1 else by_mode[np.arange(len(modes)), modes]


def distance(whitened: Matrix, rarity: Matrix | float) -> Matrix:
    """In the 4-norm, in which a fault in one feature is not diluted by the many that are fine."""
    squares = whitened * whitened
    return np.asarray(np.sqrt(np.sqrt(_sum(squares * squares, 1)) + rarity))


def ranked(scores: Matrix, count: int, rank: int, stride: int = 1) -> Matrix:
    """Of each `count` scores that lie `stride` apart, the one at this rank from the lowest."""
    span = (count - 1) * stride + 1
    if len(scores) == span:
        return np.array(sorted(scores[::stride].tolist())[rank : rank + 1])
    every = np.lib.stride_tricks.sliding_window_view(scores, span)[:, ::stride]
    rows = 2**18 // count + 1
    return np.concatenate([np.sort(every[n : n + rows])[:, rank].copy() for n in range(0, len(every), rows)])


def sustained(scores: Matrix, spec: AnomalySpec) -> Matrix:
    """From windows' own scores to the one that is reported, for all but the first `spec.history`."""
    level = ranked(scores[spec.history - spec.memory + 1 :], spec.memory, spec.memory - spec.patience)
    if spec.gain == 1:
        return level
    lasting = ranked(scores, spec.memory, spec.memory // 2, spec.stride)
    return np.asarray(np.maximum(level, spec.gain * np.minimum(level, lasting)))


HEADS = {AnomalySpec: AnomalyHead, AutoencoderSpec: AutoencoderHead}

"""Each task's way from features through the network to a decision."""

from collections.abc import Callable, Sequence

import numpy as np

from sixc_core.data.batch import Channel
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.metadata import (
    Anomaly,
    Classify,
    Cluster,
    Custom,
    Forecast,
    Metadata,
    Reconstruct,
    Scaling,
    Task,
)
from sixc_models.runtime.network import Matrix
from sixc_models.runtime.windows import Rows, Windows

Run = Callable[[Matrix], Matrix]
"""The network: the interpreter, or in training its float original."""

_sum = np.add.reduce
_SMALLEST_CAUSE = 0.25
"""An input counts as a cause if it weighs this much against the strongest."""


class Decider:
    task: Task
    channels: tuple[Channel, ...]
    """What a device reports."""
    undecided: Sequence[int] = ()
    """Which of the latest `decide`'s windows came too soon after a gap to count."""

    def __init__(self, metadata: Metadata, extractor: Extractor, run: Run) -> None:
        self._inputs, self.extract, self._run = metadata.inputs, extractor, run

    @property
    def columns(self) -> tuple[str, ...]:
        """What `decide` gives."""
        return tuple(channel.name for channel in self.channels)

    def decide(self, windows: Windows) -> Matrix:
        raise NotImplementedError

    def summarise(self, decisions: Matrix) -> Matrix:
        """From `columns` to `channels`."""
        return decisions

    def restart(self) -> None:
        """Forget what came before a gap."""

    def causes(self) -> list[str]:
        return []

    def _blame(self, weights: Matrix) -> list[str]:
        """The inputs behind the heaviest features."""
        shares = np.zeros(len(self._inputs))
        for feature, weight in zip(self.extract.features, weights.tolist(), strict=True):
            for n in feature.inputs:
                shares[n] += weight / len(feature.inputs)
        order = np.argsort(-shares, kind="stable")
        return [self._inputs[n].name for n in order if shares[n] >= _SMALLEST_CAUSE * shares[order[0]]]


class Scaler:
    def __init__(self, scaling: Scaling) -> None:
        self._centre, self._spread = np.array(scaling.centre), np.array(scaling.spread)

    def __call__(self, features: Matrix) -> Matrix:
        return np.asarray((features - self._centre) / self._spread)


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


def sustained(scores: Matrix, head: Anomaly) -> Matrix:
    """From windows' own scores to the one that is reported, for all but the first `head.history`."""
    level = ranked(scores[head.history - head.memory + 1 :], head.memory, head.memory - head.patience)
    if head.gain == 1:
        return level
    lasting = ranked(scores, head.memory, head.memory // 2, head.stride)
    return np.asarray(np.maximum(level, head.gain * np.minimum(level, lasting)))


def _judged(scores: Matrix, threshold: Matrix) -> Matrix:
    decisions = np.empty((2, len(scores)))
    decisions[0], decisions[1] = scores, scores > threshold
    return decisions.T


def _score_channels(threshold: float) -> tuple[Channel, ...]:
    return Channel("score", kind="score", threshold=threshold), Channel("anomaly", kind="state")


class AnomalyDecider(Decider):
    task = "anomaly"

    def __init__(self, head: Anomaly, metadata: Metadata, extractor: Extractor, run: Run) -> None:
        super().__init__(metadata, extractor, run)
        self.channels = _score_channels(head.threshold)
        self._head, self._modes, self._rarity = head, Modes(head.modes), np.array(head.rarity)
        self._limit, self._threshold = np.array(head.limit), np.array(head.threshold)
        self._latest: Matrix | None = None
        self.restart()

    def restart(self) -> None:
        self._earlier = np.full(self._head.history, self._head.usual)
        self._windows: int | None = 0
        """How many there have been since the gap, for as long as that matters."""

    def measure(self, features: Matrix) -> Matrix:
        """Each window's own score. The sum is done in float, where it cannot saturate."""
        mode, offsets = self._modes.offsets(features)
        count, size = offsets.shape
        whitened = _pick(self._run(offsets).reshape(count, -1, size), mode)
        self._latest = whitened
        scores: Matrix = distance(whitened, self._rarity.take(mode)) / self._limit
        return scores

    def decide(self, windows: Windows) -> Matrix:
        scores = np.concatenate([self._earlier, self.measure(self.extract(windows))])
        self._earlier = scores[len(windows) :]
        reported = sustained(scores, self._head)
        self.undecided = () if self._windows is None else self._undecided(scores, reported, self._windows)
        return _judged(reported, self._threshold)

    def _undecided(self, scores: Matrix, reported: Matrix, before: int) -> list[int]:
        """A machine is normal only once it would be so even if all windows in the gap had been odd."""
        head, worst = self._head, scores.copy()
        worst[: head.history - before] = np.inf
        windows = before + np.arange(1, len(reported) + 1)
        enough = windows >= head.patience
        normal = enough & (sustained(worst, head) <= head.threshold)
        settled = np.logical_or.accumulate(normal) | (windows > head.history)
        self._windows = None if settled[-1] else int(windows[-1])
        undecided: list[int] = np.flatnonzero(~(settled | (enough & (reported > head.threshold)))).tolist()
        return undecided

    def causes(self) -> list[str]:
        return [] if self._latest is None else self._blame(self._latest[-1] ** 2)


class ReconstructDecider(Decider):
    task = "anomaly"

    def __init__(self, head: Reconstruct, metadata: Metadata, extractor: Extractor, run: Run) -> None:
        super().__init__(metadata, extractor, run)
        self.channels = _score_channels(head.threshold)
        self._scale, self._threshold = Scaler(head.scaling), np.array(head.threshold)
        self._latest: Matrix | None = None

    def decide(self, windows: Windows) -> Matrix:
        scaled = self._scale(self.extract(windows))
        errors = (self._run(scaled) - scaled) ** 2
        self._latest = errors[-1]
        return _judged(errors.mean(axis=1), self._threshold)

    def causes(self) -> list[str]:
        return [] if self._latest is None else self._blame(self._latest)


def class_probabilities(logits: Matrix) -> Matrix:
    """A single logit stands for the second of two classes."""
    if logits.shape[1] == 1:
        logits = np.concatenate([0 * logits, logits], axis=1)
    odds = np.exp(logits - np.maximum.reduce(logits, 1, keepdims=True))
    return np.asarray(odds / _sum(odds, 1, keepdims=True))


class ClassifyDecider(Decider):
    task = "classify"

    def __init__(self, head: Classify, metadata: Metadata, extractor: Extractor, run: Run) -> None:
        super().__init__(metadata, extractor, run)
        self.channels = Channel("label", kind="state", labels=head.labels), Channel("confidence")
        self._scale, self._logits = Scaler(head.scaling), head.logits
        self._labels, self._span = head.labels, slice(*head.span or (None,))

    @property
    def columns(self) -> tuple[str, ...]:
        return ("label", "confidence", *(f"p_{label}" for label in self._labels))

    def probabilities(self, features: Matrix) -> Matrix:
        outputs = self._run(self._scale(features))[:, self._span]
        if self._logits:
            return class_probabilities(outputs)
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def decide(self, windows: Windows) -> Matrix:
        probabilities = self.probabilities(self.extract(windows))
        best = np.array([probabilities.argmax(1), np.maximum.reduce(probabilities, 1)])
        return np.concatenate([best.T, probabilities], axis=1)

    def summarise(self, decisions: Matrix) -> Matrix:
        return decisions[:, :2]


class ClusterDecider(Decider):
    task = "cluster"

    def __init__(self, head: Cluster, metadata: Metadata, extractor: Extractor, run: Run) -> None:
        super().__init__(metadata, extractor, run)
        self.channels = (Channel("state", kind="state", labels=head.labels),)
        self._scale = Scaler(head.scaling)

    def states(self, features: Matrix) -> Rows:
        return np.asarray(class_probabilities(self._run(self._scale(features))).argmax(1))

    def decide(self, windows: Windows) -> Matrix:
        return self.states(self.extract(windows))[:, None].astype(np.float64)


class ForecastDecider(Decider):
    task = "forecast"

    def __init__(self, head: Forecast, metadata: Metadata, extractor: Extractor, run: Run) -> None:
        super().__init__(metadata, extractor, run)
        unit = metadata.inputs[0].unit
        ahead_ns = head.steps[-1] * metadata.windowing.period_ns
        names = ("value", "min", "max", "low", "high")
        self.channels = tuple(Channel(name, unit, ahead_ns=ahead_ns) for name in names)
        self._scale, self._gains = Scaler(head.scaling), np.array(head.gains)
        every_step = np.arange(1, head.steps[-1] + 1)
        self.below: Matrix = np.interp(every_step, head.steps, head.below)
        self.above: Matrix = np.interp(every_step, head.steps, head.above)
        places = np.interp(every_step, head.steps, np.arange(len(head.steps)))
        self._before, self._after = np.floor(places).astype(int), np.ceil(places).astype(int)
        self._between = places - self._before

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(f"step_{step + 1}" for step in range(len(self.below)))

    def changes(self, features: Matrix) -> Matrix:
        """At each of the head's steps."""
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


class CustomDecider(Decider):
    task = "custom"

    def __init__(self, head: Custom, metadata: Metadata, extractor: Extractor, run: Run) -> None:
        super().__init__(metadata, extractor, run)
        self.channels = tuple(Channel(name) for name in head.names)
        self._scale, self._positions = Scaler(head.scaling), np.array(head.positions)

    def decide(self, windows: Windows) -> Matrix:
        return self._run(self._scale(self.extract(windows)))[:, self._positions]


_DECIDERS: dict[type, Callable[..., Decider]] = {
    Anomaly: AnomalyDecider,
    Reconstruct: ReconstructDecider,
    Classify: ClassifyDecider,
    Cluster: ClusterDecider,
    Forecast: ForecastDecider,
    Custom: CustomDecider,
}


def make_decider(metadata: Metadata, run: Run) -> Decider:
    extractor = Extractor(metadata.features, metadata.inputs, metadata.windowing)
    return _DECIDERS[type(metadata.head)](metadata.head, metadata, extractor, run)

"""Turns windows into features. Training and the device both call this, and nothing else."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sixc_models.runtime.metadata import Features, Input, Windowing
from sixc_models.runtime.windows import Matrix, Windows

_sum = np.add.reduce  # a third of the cost of `ndarray.sum` on one small window
_HALF = np.array(0.5)


class Feature(NamedTuple):
    kind: str
    inputs: tuple[int, ...]
    """The inputs that it is made from."""


class Extractor:
    def __init__(self, features: Features, inputs: Sequence[Input], windowing: Windowing) -> None:
        self.spec, self.windowing, self.input_count = features, windowing, len(inputs)
        self.floor = np.array([each.resolution for each in inputs]) ** 2
        """Added to variances before a logarithm or a division, so that rounding does not look like signal."""
        self.length = np.array(float(windowing.window))
        self._kinds = [_KINDS[kind] for kind in features.kinds]
        self.needs_moments = not {"last", "changes", "history", "rows", "channels"}.issuperset(features.kinds)
        self.needs_steps = not {"roughness", "lead"}.isdisjoint(features.kinds)

    def __call__(self, windows: Windows) -> Matrix:
        shared = _Shared(self, windows)
        parts = [kind(shared) for kind in self._kinds]
        return np.concatenate([part if part.ndim == 2 else part.reshape(len(part), -1) for part in parts], 1)

    @cached_property
    def features(self) -> list[Feature]:
        """What each column of the result is."""
        return [feature for kind in self.spec.kinds for feature in self._describe(kind)]

    @cached_property
    def ramp(self) -> Matrix:
        """Weights that give the rise of the best straight line over a window."""
        rows = np.arange(self.windowing.window) - (self.windowing.window - 1) / 2
        return rows * len(rows) / max(float(rows @ rows), 1e-9)

    @cached_property
    def taper(self) -> Matrix:
        """A Hann window, scaled so that a spectrum's power adds up to the variance."""
        taper = np.hanning(self.windowing.window + 2)[1:-1]
        return np.asarray(taper * np.sqrt(2 / len(taper) / (taper @ taper)))

    @cached_property
    def pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(self.input_count, 1)

    @cached_property
    def earlier(self) -> list[int]:
        """The rows 1, 3, 9, ... before a window's last."""
        return [-1 - 3**power for power in range(6) if 3**power < self.windowing.window]

    @cached_property
    def block_lengths(self) -> Matrix:
        return np.diff([*self.spec.blocks, self.windowing.window]).astype(float)

    def _describe(self, kind: str) -> list[Feature]:
        inputs, window = range(self.input_count), self.windowing.window
        if kind in ("correlation", "lead"):
            return [Feature(kind, pair) for pair in combinations(inputs, 2)]
        if kind == "history":
            return [Feature(kind, (0,))] * len(self.spec.blocks)
        if kind == "rows":
            return [Feature(kind, (n,)) for n in inputs] * window
        repeats = {"channels": window, "bands": len(self.spec.bands), "changes": len(self.earlier)}
        return [Feature(kind, (n,)) for n in inputs for _ in range(repeats.get(kind, 1))]


class _Shared:
    """Some windows, and the intermediate results that several features need."""

    def __init__(self, extractor: Extractor, windows: Windows) -> None:
        self.extractor, self.windows, self.length = extractor, windows, extractor.length
        if extractor.needs_moments:
            self.mean: Matrix = _sum(windows, 2) / self.length
            self.centred: Windows = windows - self.mean[..., None]
            self.squares: Windows = self.centred * self.centred
            self.variance: Matrix = _sum(self.squares, 2) / self.length + extractor.floor
        if extractor.needs_steps:
            self.steps: Windows = windows[..., 1:] - windows[..., :-1]
            self.step_variance: Matrix = _sum(self.steps * self.steps, 2) / self.length + extractor.floor


def _changes(w: _Shared) -> Windows:
    return w.windows[..., -1:] - w.windows[..., w.extractor.earlier]


def _lead(w: _Shared) -> Matrix:
    """Which of two inputs moves first: the sense and the roundness of the orbit that they draw."""
    first, second = w.extractor.pairs
    products = w.steps @ w.centred[..., 1:].transpose(0, 2, 1) / w.length
    sizes = np.sqrt(w.step_variance[:, :, None] * w.variance[:, None])
    turning = products[:, first, second] - products[:, second, first]
    return np.asarray(turning / (sizes[:, first, second] + sizes[:, second, first]))


def _bands(w: _Shared) -> Windows:
    spectrum = np.fft.rfft(w.centred * w.extractor.taper)
    power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, w.extractor.spec.bands, axis=2)
    return np.asarray(np.log(power + w.extractor.floor[:, None] / len(w.extractor.spec.bands)) / 2)


def _correlation(w: _Shared) -> Matrix:
    first, second = w.extractor.pairs
    covariance = (w.centred @ w.centred.transpose(0, 2, 1))[:, first, second] / w.length
    return np.asarray(covariance / np.sqrt(w.variance[:, first] * w.variance[:, second]))


def _history(w: _Shared) -> Matrix:
    sums = np.add.reduceat(w.windows[:, 0], w.extractor.spec.blocks, axis=1)
    return np.asarray(sums / w.extractor.block_lengths - w.windows[:, 0, -1:])


# A model file cites these by name: once released, a definition must never change.
_KINDS: dict[str, Callable[[_Shared], Matrix]] = {
    "last": lambda w: w.windows[..., -1],
    "mean": lambda w: w.mean,
    "changes": _changes,
    "trend": lambda w: _sum(w.centred * w.extractor.ramp, 2),
    "spread": lambda w: np.log(w.variance) * _HALF,
    "roughness": lambda w: np.log(w.step_variance) * _HALF,
    "skew": lambda w: np.arcsinh(_sum(w.squares * w.centred, 2) / w.length / w.variance**1.5),
    "kurtosis": lambda w: np.log1p(_sum(w.squares * w.squares, 2) / w.length / w.variance**2),
    "bands": _bands,
    "correlation": _correlation,
    "lead": _lead,
    "history": _history,
    "rows": lambda w: w.windows.transpose(0, 2, 1),
    "channels": lambda w: w.windows,
}

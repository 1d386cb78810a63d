"""Finds a machine's operating modes: running, stopped, defrosting, and the ways between them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sixc_models.runtime.windows import Matrix, Rows

_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24)
_ROUNDS = 12
_FOLDS = 8
_SAMPLE = 6000
_NARROWEST = 0.015
"""No direction has less than this share of a feature's variance: int8 could not resolve it."""
_GAIN = 0.2
"""What a finer partition must add to the mean log density."""
_PENALTY = 10
"""Per feature and mode, against the number of independent windows: a short recording needs clear modes."""


@dataclass(frozen=True)
class Mode:
    centre: Matrix
    spread: Matrix
    whitener: Matrix
    """Turns offsets in units of `spread` into independent ones."""

    @classmethod
    def fit(cls, members: Matrix, floor: Matrix, overlap: float, widening: Matrix | float = 1.0) -> "Mode":
        """`overlap` windows in a row share their rows. `widening` multiplies each feature's variance."""
        centre = members.mean(axis=0)
        covariance = (members - centre).T @ (members - centre) / len(members)
        spread = np.sqrt(np.diag(covariance) * widening + floor**2)
        # Correlations between many features need many independent windows.
        trust = (1 - _NARROWEST) * len(members) / (len(members) + max(4, len(centre) / 4) * overlap)
        correlation = trust * covariance / np.outer(spread, spread)
        np.fill_diagonal(correlation, 1)
        sizes, axes = np.linalg.eigh(correlation)
        return cls(centre, spread, axes / np.sqrt(sizes) @ axes.T)

    def whiten(self, features: Matrix) -> Matrix:
        return np.asarray((features - self.centre) / self.spread @ self.whitener)

    @property
    def log_volume(self) -> float:
        return float(np.log(self.spread).sum() - np.linalg.slogdet(self.whitener)[1])

    def log_density(self, features: Matrix) -> Matrix:
        """With heavy tails, so that a few strays cannot decide between two partitions."""
        squares = (self.whiten(features) ** 2).sum(axis=1)
        return np.asarray(-self.log_volume - (len(self.centre) + 10) / 2 * np.log1p(squares / 10))


def nearest(features: Matrix, centres: Matrix, spreads: Matrix) -> Rows:
    """The device's choice of mode, as matrix products."""
    middle = centres.mean(axis=0)
    found = np.empty(len(features), np.intp)
    weights, centres = spreads**-2.0, centres - middle
    constant = (centres**2 * weights + 2 * np.log(spreads)).sum(axis=1)
    for first in range(0, len(features), 2**14):
        part = features[first : first + 2**14] - middle
        found[first : first + 2**14] = (
            part**2 @ weights.T - 2 * part @ (centres * weights).T + constant
        ).argmin(1)
    return found


def find_modes(features: Matrix, floor: Matrix, overlap: float, most: int, seed: int) -> Rows:
    """Each window's mode. More modes must explain stretches that they were not fitted on."""
    sample = features[_sample(features, floor, round(overlap), seed)]
    independent = len(features) / overlap
    overlap = max(1.0, len(sample) / independent)
    best, best_fit = np.zeros(len(sample), np.intp), -np.inf
    for members in _partitions(sample, floor, overlap, min(most, int(independent / 6))):
        fit = (
            _held_out_fit(sample, members, floor, overlap)
            - _PENALTY * members.max() * len(floor) / independent
        )
        if fit > best_fit + _GAIN:
            best, best_fit = members, fit
    return _populated(features, *_boxes(sample, best, floor), fewest=1)


def held_out_modes(
    features: Matrix, members: Rows, floor: Matrix, overlap: float, widenings: Matrix | None = None
) -> Iterator[tuple[Rows, Mode]]:
    """For each mode in each stretch of time: its windows there, and the mode as the rest shows it."""
    folds = np.arange(len(features)) * _FOLDS // len(features)
    for mode in range(members.max() + 1):
        rows = np.flatnonzero(members == mode)
        known = rows[:: len(rows) // _SAMPLE + 1]
        sparser = max(1.0, overlap * len(known) / len(rows))
        for fold in np.unique(folds[rows]):
            others = known[folds[known] != fold]
            basis = (
                others if 3 * len(others) >= len(known) else known
            )  # a mode may have been visited only once
            widening = 1.0 if widenings is None else widenings[mode]
            yield rows[folds[rows] == fold], Mode.fit(features[basis], floor, sparser, widening)


def _sample(features: Matrix, floor: Matrix, lag: int, seed: int) -> Rows:
    """Half of it evenly in time, half where things change: starts and stops are brief but must be known."""
    if len(features) <= _SAMPLE:
        return np.arange(len(features))
    change = np.zeros(len(features))
    for column, least in zip(features.T, floor, strict=True):
        change[lag:] += ((column[lag:] - column[:-lag]) / (column.std() + least)) ** 2
    chances = 1 + change / (change.mean() + 1e-12)
    rng = np.random.default_rng(seed)
    return np.sort(rng.choice(len(features), _SAMPLE, replace=False, p=chances / chances.sum()))


def _partitions(sample: Matrix, floor: Matrix, overlap: float, most: int) -> Iterator[Rows]:
    """Ever finer ones: the widest modes are halved, and then all settle."""
    members = np.zeros(len(sample), np.intp)
    scaled = sample / (sample.std(axis=0) + floor)
    yield members
    for count in (count for count in _COUNTS if count <= most):
        members = members.copy()
        while (used := members.max() + 1) < count:
            widest = max(
                range(used),
                key=lambda mode: scaled[members == mode].var(0).sum() * np.sqrt((members == mode).sum()),
            )
            rows = np.flatnonzero(members == widest)
            offsets = scaled[rows] - scaled[rows].mean(axis=0)
            beyond = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1] > 0
            if beyond.all() or not beyond.any():
                return
            members[rows[beyond]] = used
        for _ in range(_ROUNDS):
            members = _populated(sample, *_boxes(sample, members, floor), fewest=max(4, int(overlap)))
        yield members


def _boxes(features: Matrix, members: Rows, floor: Matrix) -> tuple[Matrix, Matrix]:
    groups = [features[members == mode] for mode in range(members.max() + 1)]
    return np.array([g.mean(axis=0) for g in groups]), np.sqrt([g.var(axis=0) + floor**2 for g in groups])


def _populated(features: Matrix, centres: Matrix, spreads: Matrix, fewest: int) -> Rows:
    members = nearest(features, centres, spreads)
    counts = np.bincount(members, minlength=len(centres))
    kept = counts >= min(fewest, counts.max())
    return members if kept.all() else nearest(features, centres[kept], spreads[kept])


def _held_out_fit(sample: Matrix, members: Rows, floor: Matrix, overlap: float) -> float:
    shares = np.bincount(members) / len(members)
    total = sum(
        mode.log_density(sample[rows]).sum() for rows, mode in held_out_modes(sample, members, floor, overlap)
    )
    return float(total / len(sample) + shares @ np.log(shares))

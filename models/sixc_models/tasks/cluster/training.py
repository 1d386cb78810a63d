"""Finds a machine's operating states without labels: the places where it dwells, with little in between."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sixc_core.data.batch import Values
from sixc_core.data.durations import SECOND, spell
from sixc_models.catalogue import STATES
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.metadata import Features
from sixc_models.runtime.model import Model
from sixc_models.runtime.windows import Flags, Matrix, Rows
from sixc_models.tasks.cluster.head import ClusterHead, ClusterSpec
from sixc_models.training.dataset import Dataset, frequency_bands, prepare, thin
from sixc_models.training.export import seal
from sixc_models.training.labels import read_labels
from sixc_models.training.procedure import Compared, Comparison, Evidence, Procedure, lower_loss
from sixc_models.training.quality import complete
from sixc_models.training.report import Chart, Figure, Line, Report, Table, written
from sixc_models.training.scoring import Bootstrap, block_length, confusion, figure, importance
from sixc_models.training.selection import select_classifier
from sixc_models.training.trained import Progress, Trained, quietly

_MOST_FOUND, _MOST_WINDOWS = 8, 20_000
_SMALLEST_SHARE = 0.015
_DISTINCT = 0.8
"""How deep the valley between two states must be, as a share of the lower peak."""
_SHALLOW = 0.4
_BINS = 96


@dataclass(frozen=True)
class _Split:
    depth: float
    beyond: Flags


class _States(NamedTuple):
    extractor: Extractor
    ends: Rows
    states: Rows
    separation: float
    """The depth of the shallowest valley that was cut."""


def train_cluster(
    recordings: Sequence[Recording],
    *,
    states: int | None = None,
    window: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Trained:
    """The number of states comes from the data unless `states` gives it. State 0 is the commonest."""
    STATES.check(states)
    progress("Looking for states", 0)
    data = prepare(recordings)
    attempts = (_find_states(data, rows, states, seed) for rows in _windows(data, window))
    extractor, ends, found, separation = max(attempts, key=lambda each: each.separation >= _DISTINCT)
    selected = select_classifier(
        data, {", ".join(extractor.spec.kinds): extractor}, ends, found, seed, progress
    )
    fitted = selected.fitted
    spec = ClusterSpec(fitted.scaling, tuple(str(n) for n in range(found.max() + 1)))
    metadata = data.metadata(extractor, spec, selected.name, seed, separation=separation)
    bootstrap = Bootstrap(len(ends), block_length(ends, extractor.windowing.window))
    agreed = bootstrap.mean(selected.probabilities.argmax(axis=1) == found)
    figures = [
        figure("agreement", "States recognised in held-out stretches", agreed),
        selected.quantisation_cost,
    ]
    assess = partial(_assess, data=data, separation=separation, figures=figures, candidates=selected.table)
    return Trained(seal(fitted.network, metadata), fitted.exact, assess)


def _windows(data: Dataset, given: int | None) -> list[int]:
    """Single rows keep states sharpest. A longer window shows those that only fluctuate differently."""
    if given is not None or data.vibrates:
        return [data.waveform_window() if given is None else given]
    return [1, 16] if min(data.longest_window(), len(data.times) // 20) > 16 else [1]


def _assess(
    model: Model, data: Dataset, separation: float, figures: list[Figure], candidates: Table
) -> Report:
    report = _states_report(model, data)
    report.basis, report.useful = "the training data", separation >= _DISTINCT
    if not report.useful:
        report.verdict = (
            "The states are no better than arbitrary cuts: some of them blend into each other. "
            "Train on only the inputs that show the machine's state, or ask for fewer states."
        )
    depth = Figure("separation", "Depth of the shallowest valley between states", separation, "share")
    report.figures += [depth, *figures]
    return complete(report, model, data, candidates)


def _find_states(data: Dataset, window: int, wanted: int | None, seed: int) -> _States:
    """Cut at the deepest valley, again and again."""
    spec = Features(("mean",))
    if window >= 16:
        spec = Features(("mean", "spread"))
    if window >= 16 and data.vibrates:
        spec = Features(
            ("mean", "spread", "bands"), frequency_bands(window, max(1, min(8, 64 // len(data.inputs))))
        )
    extractor = data.extractor(spec, data.windowing(window))
    ends = thin(data.ends(extractor.windowing, 20 * (wanted or 2)), _MOST_WINDOWS)
    blur = np.array(
        [data.inputs[f.inputs[0]].resolution if f.kind == "mean" else 0.05 for f in extractor.features]
    )
    density = _Density(data.extract(extractor, ends), blur, ends, window, seed)
    groups, shallowest = [np.arange(len(ends))], 1.0
    splits = [density.best_split(groups[0])]
    while len(groups) < (wanted or _MOST_FOUND):
        n = max(range(len(groups)), key=lambda n: (splits[n].depth, len(groups[n])))
        if splits[n].depth < 0 or (wanted is None and len(groups) > 1 and splits[n].depth < _DISTINCT):
            break
        rows, split = groups.pop(n), splits.pop(n)
        shallowest = min(shallowest, split.depth)
        groups += [rows[split.beyond], rows[~split.beyond]]
        splits += map(density.best_split, groups[-2:])
    states = np.empty(len(ends), np.intp)
    for state, rows in enumerate(sorted(groups, key=len, reverse=True)):
        states[rows] = state
    return _States(extractor, ends, states, shallowest)


@dataclass(frozen=True)
class _Density:
    """The windows as points, with peaks where the machine dwells and valleys that it only passes."""

    features: Matrix
    blur: Values
    """For each feature, the differences that mean nothing."""
    ends: Rows
    window: int
    seed: int

    @property
    def fewest(self) -> int:
        return max(8, int(_SMALLEST_SHARE * len(self.ends)))

    def best_split(self, rows: Rows) -> _Split:
        """Along one feature or a mix of them. The depth is -1 if there are too few windows to split."""
        if len(rows) < 2 * self.fewest:
            return _Split(-1, np.zeros(len(rows), bool))
        spread = self.features[rows].std(axis=0) + self.blur
        scaled, blur = (self.features - self.features[rows].mean(axis=0)) / spread, self.blur / spread
        mixes = _separating_directions(scaled[rows], blur, self.seed)
        splits = (
            self._split(scaled @ direction, rows, float(np.linalg.norm(blur * direction)))
            for direction in (*mixes, *np.eye(len(spread)))
        )
        if (best := max(splits, key=lambda split: split.depth)).depth > _SHALLOW:
            return best
        along = scaled[rows] @ mixes[0]
        cut = np.clip((along < 0).sum(), self.fewest, len(rows) - self.fewest)
        return _Split(best.depth, np.argsort(np.argsort(along)) >= cut)

    def _split(self, along: Values, rows: Rows, blur: float) -> _Split:
        span = np.quantile(along[rows], (0.002, 0.998))
        if span[1] - span[0] < 1e-9:
            return _Split(0, along[rows] > span[1])
        bins = np.floor((along - span[0]) / (span[1] - span[0]) * (_BINS - 1) + 0.5).astype(int)
        own, blur_bins = bins[rows].clip(0, _BINS - 1), blur / (span[1] - span[0]) * _BINS
        below = np.bincount(own, minlength=_BINS).cumsum()
        depths = _depths(own, blur_bins) * (np.minimum(below, len(rows) - below) >= self.fewest)
        beyond = own > depths.argmax()
        # Defrosts at noon and at midnight differ in the outside temperature, which has no valley otherwise.
        genuine = _depths(bins[(bins >= 0) & (bins < _BINS)], blur_bins).max() > _SHALLOW
        lesser, greater = sorted((rows[beyond], rows[~beyond]), key=len)
        if not (genuine and depths.max() > 0 and self._is_state(along, lesser, greater)):
            return _Split(0, beyond)
        return _Split(float(depths.max()), beyond)

    def _is_state(self, along: Values, rows: Rows, others: Rows) -> bool:
        """Not a ripple in a slow drift, nor just the way between two states. A rare one must be clear."""
        apart = abs(along[rows].mean() - along[others].mean()) / np.sqrt(
            (along[rows].var() + along[others].var()) / 2 + 1e-12
        )
        if len(rows) >= 0.1 * len(self.ends):
            return bool(apart > 4)
        visits = 1 + np.count_nonzero(np.diff(rows) > 1)
        stay = len(rows) / visits * (self.ends[-1] - self.ends[0]) / len(self.ends)
        return bool(apart > 10 and stay >= 2 * self.window + 6)


def _depths(bins: Rows, blur_bins: float) -> Values:
    """How far the density at each bin lies below the lower of the peaks on its two sides."""
    places = np.arange(_BINS)
    # Smoothing hides the gaps between a coarse sensor's levels, and those of a small sample.
    width = max(1.5, 1.2 * blur_bins, 20 / len(bins) ** 0.33)
    density = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2) @ np.bincount(bins, minlength=_BINS)
    peak = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return np.asarray(1 - (density + 2) / (peak + 2))


def _separating_directions(scaled: Matrix, blur: Values, seed: int) -> list[Values]:
    from sklearn.cluster import kmeans_plusplus
    from sklearn.mixture import GaussianMixture

    sample, found = scaled[thin(np.arange(len(scaled)), 3000)], []
    found.append(np.linalg.eigh(sample.T @ sample)[1][:, -1])
    for attempt in range(3):
        centres, _ = kmeans_plusplus(sample, 2, random_state=(seed + attempt) % 2**32)
        mixture = GaussianMixture(
            2, covariance_type="tied", reg_covar=1e-3 + float(blur.min()) ** 2, tol=1e-2
        )
        mixture.set_params(means_init=centres, init_params="random_from_data", random_state=attempt).fit(
            sample
        )
        found.append(mixture.precisions_ @ (mixture.means_[1] - mixture.means_[0]))
    return found


def _states_report(model: Model, data: Dataset) -> Report:
    head, ends = model.head(ClusterHead), thin(data.ends(model.metadata.windowing), 2000)
    states, count = data.predict(model)[0], len(model.outputs[0].labels)
    known = ~np.isnan(states)
    visits = states[known & (np.diff(states, prepend=np.nan) != 0)]
    features = data.extract(head.extract, ends)
    intact = head.states(features)

    def loss(shuffled: Matrix) -> float:
        return float((head.states(shuffled) != intact).mean())

    seen, stay = len(np.unique(visits)), spell(known.sum() / len(visits) * model.period_ns / SECOND)
    start = Line.of("state", np.arange(len(states[:4000]), dtype=float), states[:4000])
    return Report(
        "cluster",
        f"The data falls into {seen} of {count} states, and stays in one for {stay} on average.",
        useful=True,
        figures=[Figure("states", "States seen", seen, "count")],
        tables=[
            _describe(data, states, visits),
            importance(data.inputs, head.extract.features, features, loss),
        ],
        charts=[Chart("States in the first rows", "Row", "State", [start])],
    )


def _describe(data: Dataset, states: Values, visits: Values) -> Table:
    rows, shown = [], data.inputs[:6]
    for state in np.unique(visits):
        inside = data.values[: len(shown), states == state]
        share = written(inside.shape[1] / np.count_nonzero(~np.isnan(states)), "share")
        stay = spell(inside.shape[1] / (visits == state).sum() * data.timing.period_ns / SECOND)
        typical = inside.std(axis=1) if data.vibrates else np.median(inside, axis=1)
        rows.append([f"{state:.0f}", share, stay, *(f"{value:.4g}" for value in typical)])
    note = f"With each input's {'standard deviation' if data.vibrates else 'median'} in that state."
    return Table("States", ["State", "Time in it", "Mean stay", *(each.name for each in shown)], rows, note)


def _evaluate(model: Model, data: Dataset, column: str | None) -> Report:
    report = _states_report(model, data)
    if column is None:
        return report
    from sklearn.metrics import adjusted_rand_score

    classes, labels = read_labels(data.recordings, column)
    classes, states = classes[data.rows], data.predict(model)[0]
    judged = (classes >= 0) & ~np.isnan(states)
    classes, states = classes[judged], states[judged].astype(int)
    agreement = float(adjusted_rand_score(classes, states))
    report.figures.append(
        Figure("adjusted_rand", "Agreement with the labels (adjusted Rand)", agreement, baseline=0)
    )
    report.tables.insert(0, confusion(classes, states, labels, model.outputs[0].labels))
    report.baseline, report.useful = "chance", agreement > 0.05
    if not report.useful:
        report.verdict += " They match the labels no better than chance."
    return report


def _compare(new: Compared, old: Compared, states: Values, evidence: Evidence) -> Comparison:
    """Rules name states by number, so those must keep their meaning."""
    judged = np.isfinite(states[0]) & np.isfinite(evidence.held_back.values).all(axis=0)
    states, values = states[:, judged].astype(int), evidence.held_back.values[:, judged]
    for state in np.unique(states[1]):
        if np.mean(states[0, states[1] == state] == state) < 0.5:
            return Comparison(
                False, f"the new model gives state {state} another meaning, which rules would misread"
            )
    values = values / np.array([[each.deviation] for each in old.model.metadata.inputs])
    losses = np.zeros(states.shape)
    for loss, own in zip(losses, states, strict=True):
        for state in np.unique(own):
            loss[own == state] = (
                (values[:, own == state].T - values[:, own == state].mean(axis=1)) ** 2
            ).mean(axis=1)
    return lower_loss(losses, old.model.window, "the variance within states")


def _retraining(model: Model) -> dict[str, Any] | None:
    states = len(model.outputs[0].labels)
    return {"window": model.window, "states": states} if states > 1 else None


PROCEDURE = Procedure(train=train_cluster, evaluate=_evaluate, compare=_compare, retraining=_retraining)

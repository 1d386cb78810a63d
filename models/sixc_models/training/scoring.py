"""Figures and tables that several tasks share, with their intervals."""

from collections.abc import Callable, Sequence

import numpy as np

from sixc_core.data.batch import Values
from sixc_models.runtime.features import Feature
from sixc_models.runtime.metadata import Input
from sixc_models.runtime.windows import Flags, Matrix, Rows
from sixc_models.training.report import Chart, Figure, Line, Style, Table, written

_BLOCKS, _FEWEST_BLOCKS, _DRAWS = 30, 5, 1000
_ROC_STEPS = 200


class Bootstrap:
    """Neighbouring rows are alike, so whole blocks are resampled. Each sum comes as a line of resampled
    totals, led by the actual one."""

    def __init__(self, count: int, shortest_block: int = 1) -> None:
        self._count = min(count, int(np.clip(count // shortest_block, _FEWEST_BLOCKS, _BLOCKS)))
        self._blocks = np.arange(count) * self._count // count
        draws = np.random.default_rng(0).multinomial(self._count, [1 / self._count] * self._count, _DRAWS)
        self._weights = np.vstack([np.ones(self._count), draws])

    def total(self, values: np.ndarray) -> Values:
        return np.asarray(self._weights @ np.bincount(self._blocks, values, self._count))

    def mean(self, values: np.ndarray) -> Values:
        return self.total(values) / self.total(np.ones(len(values)))

    def counts(self, bins: Rows, size: int, among: np.ndarray | None = None) -> Matrix:
        """A histogram per draw."""
        cells = np.bincount(self._blocks * size + bins, among, self._count * size)
        return np.asarray(self._weights @ cells.reshape(self._count, size))


def ratio(part: Values, whole: Values) -> Values:
    return part / np.where(whole > 0, whole, np.nan)


def figure(
    key: str, label: str, draws: Values, style: Style = "share", baseline: float | None = None
) -> Figure:
    defined = draws[np.isfinite(draws)]
    interval = (
        (float(np.quantile(defined, 0.025)), float(np.quantile(defined, 0.975))) if len(defined) else None
    )
    return Figure(key, label, float(draws[0]), style, interval, None if baseline is None else float(baseline))


def clearly_positive(draws: Values) -> bool:
    return bool(np.nanquantile(draws, 0.025) > 0)


def simplest_of_the_best(losses: list[Values], shortest_block: int, slack: float) -> int:
    """The first candidate within a standard error of the best, or within `slack` of it."""
    bootstrap = Bootstrap(len(losses[0]), shortest_block)
    best = min(losses, key=np.mean)
    behind = [bootstrap.mean(each - best) for each in losses]
    return next(n for n, gap in enumerate(behind) if gap[0] <= max(gap.std(), slack))


def block_length(ends: Rows, rows: int) -> int:
    """How many of these windows lie within a few times `rows`."""
    return max(1, round(4 * rows * len(ends) / (ends[-1] - ends[0] + 1)))


def confusion(truth: Rows, guess: Rows, actual: Sequence[str], guessed: Sequence[str]) -> Table:
    counts = np.zeros((len(actual), len(guessed)), int)
    np.add.at(counts, (truth, guess), 1)
    rows = [[name, *(f"{count:,}" for count in line)] for name, line in zip(actual, counts, strict=True)]
    shades = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).tolist()
    note = "A row for each true class, a column for each answer of the model."
    return Table("Confusion matrix", ["True", *guessed], rows, note, shades)


def roc(positive: Flags, scores: Values, bootstrap: Bootstrap) -> tuple[Values, Values, Values]:
    """The area in each draw, and the curve's false and true positive rates."""
    edges = np.unique(np.quantile(scores, np.linspace(0, 1, _ROC_STEPS)))
    bins = len(edges) - np.searchsorted(edges, scores, side="right")
    false, true = (bootstrap.counts(bins, len(edges), among) for among in (~positive, positive))
    false, true = (ratio(each, each.sum(axis=1, keepdims=True)) for each in (false, true))
    area = (false * (true.cumsum(axis=1) - true / 2)).sum(axis=1)
    return area, np.append(0, false[0].cumsum()), np.append(0, true[0].cumsum())


def roc_chart(curves: dict[str, tuple[Values, Values, Values]]) -> Chart:
    lines = [Line(name, x.tolist(), y.tolist()) for name, (_, x, y) in curves.items()]
    return Chart(
        "ROC", "False positive rate", "True positive rate", [*lines, Line("chance", [0, 1], [0, 1], True)]
    )


def importance(
    inputs: Sequence[Input], described: Sequence[Feature], features: Matrix, loss: Callable[[Matrix], float]
) -> Table:
    """How much `loss` rises when the features of one input are shuffled."""
    order, intact, rises = np.random.default_rng(0).permutation(len(features)), loss(features), []
    for n in range(len(inputs)):
        own = np.array([n in feature.inputs for feature in described])
        rises.append(max(0.0, loss(np.where(own, features[order], features)) - intact))
    shares = np.array(rises) / (sum(rises) or 1)
    ranking = np.argsort(-shares, kind="stable")
    return Table(
        "What the model relies on",
        ["Input", "Importance"],
        [[inputs[n].name, written(shares[n], "share")] for n in ranking],
        "Each input's share of the error that appears when its features are shuffled.",
        [[float(shares[n])] for n in ranking],
    )

"""The parts of a report that several tasks share."""

from collections.abc import Callable, Sequence

import numpy as np

from sixc_core.data.batch import Values
from sixc_models.runtime.features import Feature
from sixc_models.runtime.metadata import Input
from sixc_models.runtime.network import Matrix
from sixc_models.runtime.windows import Flags, Rows
from sixc_models.training.bootstrap import Bootstrap, ratio
from sixc_models.training.report import Chart, Line, Table, written

_ROC_STEPS = 200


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

"""Compares decisions with the truth. Training and `eval` both end here."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sixc_core.data.batch import Values
from sixc_core.data.durations import SECOND, spell
from sixc_models.runtime.features import Feature
from sixc_models.runtime.metadata import Input
from sixc_models.runtime.network import Matrix
from sixc_models.runtime.windows import Rows
from sixc_models.training.bootstrap import Bootstrap, clearly_positive, figure, ratio
from sixc_models.training.report import Chart, Figure, Line, Report, Table, written

Flags = NDArray[np.bool_]

_ROC_STEPS = 200
_ROC_CLASSES = 8
_MATRIX_CLASSES = 24


def score_classes(truth: Rows, probabilities: Matrix, labels: Sequence[str], block: int) -> Report:
    """`labels` may go on past the model's own, for classes that it has never seen."""
    bootstrap, guess, size = Bootstrap(len(truth), block), probabilities.argmax(axis=1), len(labels)
    actual, guessed = bootstrap.counts(truth, size), bootstrap.counts(guess, size)
    hits = bootstrap.counts(truth, size, truth == guess)
    recall, precision, f1 = ratio(hits, actual), ratio(hits, guessed), ratio(2 * hits, actual + guessed)
    present, commonest = np.flatnonzero(actual[0]).tolist(), int(actual[0].argmax())
    accuracy, trivial = hits.sum(axis=1) / actual.sum(axis=1), bootstrap.mean(truth == commonest)
    balanced = np.nanmean(recall, axis=1)
    curves = {
        labels[n]: roc(truth == n, probabilities[:, n], bootstrap)
        for n in present
        if n < probabilities.shape[1]
    }
    curves = dict(list(curves.items())[-1:]) if size == 2 else curves
    # A class with one short episode is missing from many draws, and those have nothing to beat.
    contested = trivial < 1
    useful = bool(contested[0]) and clearly_positive((accuracy - trivial)[contested])
    report = Report("classify", "", useful, baseline=f'always "{labels[commonest]}"')
    report.figures = [
        figure("accuracy", "Accuracy", accuracy, baseline=trivial[0]),
        figure("balanced_accuracy", "Mean recall of the classes", balanced, baseline=1 / len(present)),
        figure("f1", "Mean F1 of the classes", np.nanmean(f1, axis=1), "number"),
    ]
    if len(present) > 1 and curves:
        areas = np.mean([area for area, _, _ in curves.values()], axis=0)
        report.figures.append(figure("auc", "Area under the ROC curve", areas, "number", 0.5))
        report.charts.append(roc_chart(dict(list(curves.items())[:_ROC_CLASSES])))
    finds_classes = len(present) > 1 and clearly_positive(balanced - 1 / len(present))
    report.verdict = _class_verdict(report, finds_classes)
    if useful and contested.mean() < 0.975:
        report.verdict += " That rests on very few episodes, and the next may look different: label more."
    rows = [
        [labels[n], f"{actual[0, n]:,.0f}", *(_with_interval(each[:, n]) for each in (precision, recall))]
        for n in range(size)
    ]
    report.tables.append(Table("Classes", ["Class", "Cases", "Precision", "Recall"], rows))
    if size <= _MATRIX_CLASSES:
        report.tables.append(confusion(truth, guess, labels, labels))
    return report


def _class_verdict(report: Report, finds_classes: bool) -> str:
    accuracy, _, trivial = report.figures[0].cells
    comparison = f"It is right {accuracy} of the time, against {trivial} for answering {report.baseline}."
    if report.useful:
        return f"The model beats the trivial baseline. {comparison}"
    advice = (
        "It does tell the classes apart a little: see their recall."
        if finds_classes
        else "Record more examples, or add a sensor that reacts to these classes."
    )
    return f"The model is no better than the trivial baseline. {comparison} {advice}"


def _with_interval(draws: Values) -> str:
    value, interval, _ = figure("", "", draws).cells
    return f"{value} ({interval.replace(' %', '')})" if interval else value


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


def score_alarms(faulty: Flags, scores: Values, alarms: Flags, block: int) -> Report:
    """Row by row. Both faulty and healthy rows must be there."""
    bootstrap = Bootstrap(len(faulty), block)
    hits, raised, actual = (bootstrap.total(flags) for flags in (faulty & alarms, alarms, faulty))
    healthy = bootstrap.total(~faulty)
    f1, always = ratio(2 * hits, raised + actual), ratio(2 * actual, 2 * actual + healthy)
    recall, false_alarms, curve = (
        ratio(hits, actual),
        ratio(raised - hits, healthy),
        roc(faulty, scores, bootstrap),
    )
    report = Report("anomaly", "", clearly_positive(recall - false_alarms), baseline="always alarm")
    report.figures = [
        figure("f1", "F1", f1, "number", always[0]),
        figure(
            "precision", "Precision: alarms that were faults", ratio(hits, raised), baseline=faulty.mean()
        ),
        figure("recall", "Recall: faulty rows with an alarm", recall, baseline=1),
        figure("false_alarm_rate", "Healthy rows with an alarm", false_alarms, baseline=1),
        figure("auc", "Area under the ROC curve", curve[0], "number", 0.5),
    ]
    judgement = (
        "tells faults from healthy rows" if report.useful else "is no better than the trivial baseline"
    )
    report.verdict = (
        f"The model {judgement}: it alarms on {written(recall[0], 'share')} of the faulty rows and on "
        f"{written(false_alarms[0], 'share')} of the healthy ones."
    )
    report.tables.append(
        confusion(faulty.astype(int), alarms.astype(int), ("healthy", "faulty"), ("quiet", "alarm"))
    )
    report.charts.append(roc_chart({"score": curve}))
    return report


def score_forecast(
    actual: Matrix, forecast: Matrix, steps: Sequence[int], period_ns: int, block: int
) -> Report:
    """Both as changes from the last value, with a column for each of `steps`."""
    bootstrap, errors = Bootstrap(len(actual), block), forecast - actual
    squared, trivial = (bootstrap.mean((each**2).mean(axis=1)) for each in (errors, actual))
    skill = 1 - ratio(squared, trivial)
    useful = bool(skill[0] > 0.01) and clearly_positive(skill)
    report = Report("forecast", "", useful, baseline="persistence")
    report.figures = [
        figure(
            "mae",
            "Mean absolute error",
            bootstrap.mean(np.abs(errors).mean(axis=1)),
            "number",
            np.abs(actual).mean(),
        ),
        figure("rmse", "Root mean squared error", np.sqrt(squared), "number", np.sqrt(trivial[0])),
        figure("mse", "Mean squared error", squared, "number", trivial[0]),
        figure("skill", "Squared error saved against persistence", skill),
    ]
    error, _, baseline = report.figures[0].cells
    report.verdict = (
        f"The model {'beats' if useful else 'is no better than'} the trivial baseline. Up to "
        f"{spell(steps[-1] * period_ns / SECOND)} ahead it is off by {error} on average, against "
        f"{baseline} for repeating the last value."
        + ("" if useful else " Record for longer, or try a shorter --horizon.")
    )
    ahead = np.array(steps, float)
    lines = [
        Line.of("model", ahead, np.abs(errors).mean(axis=0)),
        Line.of("persistence", ahead, np.abs(actual).mean(axis=0), reference=True),
    ]
    report.charts.append(Chart("Error against persistence", "Steps ahead", "Mean absolute error", lines))
    return report


def coverage(errors: Matrix, below: Values, above: Values, block: int) -> Figure:
    inside = ((errors >= below) & (errors <= above)).mean(axis=1)
    return figure("coverage", "Values inside the 90 % band", Bootstrap(len(inside), block).mean(inside))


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

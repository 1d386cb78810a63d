"""Learns to name what is going on, from labelled recordings."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from sixc_core.data.batch import Values
from sixc_core.data.names import MAX_NAME_LENGTH
from sixc_core.errors import ConfigError, DataError
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.metadata import MAX_LABELS, Features, Scaling
from sixc_models.runtime.model import Model
from sixc_models.runtime.network import Network
from sixc_models.runtime.selftest import pattern
from sixc_models.runtime.windows import Matrix, Rows
from sixc_models.tasks.classify.head import ClassifyHead, ClassifySpec
from sixc_models.training.dataset import Dataset, frequency_bands, prepare, thin
from sixc_models.training.export import seal
from sixc_models.training.labels import read_labels
from sixc_models.training.procedure import Compared, Comparison, Evidence, Procedure, lower_loss
from sixc_models.training.quality import complete
from sixc_models.training.report import Report, Table
from sixc_models.training.scoring import (
    Bootstrap,
    block_length,
    clearly_positive,
    confusion,
    figure,
    importance,
    ratio,
    roc,
    roc_chart,
)
from sixc_models.training.selection import FOLDS, Selected, select_classifier
from sixc_models.training.trained import Progress, Trained, quietly

_MOST_WINDOWS = 20_000
_ROC_CLASSES, _MATRIX_CLASSES = 8, 24
_SUMMARY = ("last", "mean", "trend", "spread", "roughness")


def train_classify(
    recordings: Sequence[Recording],
    *,
    label: str,
    window: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Trained:
    """`label` names the column with each row's class. Rows with an empty cell there are context only."""
    progress("Computing features", 0)
    every_class, labels = read_labels(recordings, label)
    data = prepare(recordings, without=label)
    extractors = _extractors(data, window)
    ends = data.ends(list(extractors.values())[-1].windowing, 20)
    ends, classes, labels, too_rare = _examples(ends, every_class[data.rows[ends]], labels, label)
    selected = select_classifier(data, extractors, ends, classes, seed, progress)
    fitted, block = selected.fitted, block_length(ends, selected.extractor.windowing.window)
    report = _report(selected, classes, labels, block, too_rare)
    figures = {key: report[key] for key in ("accuracy", "quantisation_cost")}
    spec = ClassifySpec(fitted.scaling, tuple(labels), label)
    metadata = data.metadata(selected.extractor, spec, selected.name, seed, **figures)
    sample = thin(np.arange(len(ends)), 2000)

    def assess(model: Model) -> Report:
        relied_on = _importance(model, selected.features[sample], classes[sample])
        return complete(report, model, data, relied_on, selected.table)

    return Trained(seal(fitted.network, metadata), fitted.exact, assess)


def _report(selected: Selected, classes: Rows, labels: list[str], block: int, too_rare: list[str]) -> Report:
    report = _score(classes, selected.probabilities, labels, block)
    report.basis = f"{len(classes):,} windows, each judged by a model fitted on other stretches of time"
    report.figures.append(selected.quantisation_cost)
    if too_rare:
        report.warnings.append(
            f"These classes have under {FOLDS} examples and were left out: {', '.join(too_rare)}."
        )
    return report


def _score(truth: Rows, probabilities: Matrix, labels: Sequence[str], block: int) -> Report:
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
    report.verdict = _verdict(report, finds_classes)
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


def _verdict(report: Report, finds_classes: bool) -> str:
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


def _importance(model: Model, features: Matrix, classes: Rows) -> Table:
    head = model.head(ClassifyHead)

    def loss(shuffled: Matrix) -> float:
        probabilities = head.probabilities(shuffled)
        return float(
            1 - probabilities[np.arange(probabilities.shape[1]) == classes[:, None]].sum() / len(classes)
        )

    return importance(model.metadata.inputs, head.extract.features, features, loss)


def _waveform_features(inputs: int, window: int) -> Features:
    pairs = ("correlation", "lead") if inputs <= 12 else ()
    bands = frequency_bands(window, int(np.clip(128 // inputs, 1, 32 if window > 256 else 16)))
    return Features(("mean", "spread", "roughness", "skew", "kurtosis", *pairs, "bands"), bands)


def _extractors(data: Dataset, window: int | None) -> dict[str, Extractor]:
    """The sets of features worth trying: the simplest first, the longest window last."""
    if window is None and not data.vibrates:
        longest = min(data.longest_window(0.8), len(data.times) // 40)
        found = {"the latest row": (Features(("last",)), 1)}
        found |= {
            f"trends over {rows} rows": (Features(_SUMMARY), rows) for rows in (8, 48) if rows <= longest
        }
    else:
        window = data.waveform_window() if window is None else window
        found = {f"statistics of {window} rows": (Features(_SUMMARY if window > 2 else ("last",)), window)}
        if window >= 16:
            found[f"spectra of {window} rows"] = _waveform_features(len(data.inputs), window), window
    return {name: data.extractor(features, data.windowing(rows)) for name, (features, rows) in found.items()}


def _examples(
    ends: Rows, classes: Rows, labels: list[str], column: str
) -> tuple[Rows, Rows, list[str], list[str]]:
    """The windows to learn from, their classes, the classes' names, and the names that are too rare."""
    counts = np.bincount(classes[classes >= 0], minlength=len(labels))
    common = np.flatnonzero(counts >= FOLDS)
    if len(common) < 2:
        raise DataError(
            f"the column {column!r} needs at least two classes with {FOLDS} or more examples each. "
            "For data with one class only, use `sixc model train anomaly`"
        )
    usable = np.isin(classes, common)
    ends, classes = ends[usable], np.searchsorted(common, classes[usable])
    # Evenly spread, but never so few that a rare class is lost.
    by_class = [np.flatnonzero(classes == each) for each in range(len(common))]
    kept = np.sort(
        np.concatenate([thin(rows, max(40, len(rows) * _MOST_WINDOWS // len(ends))) for rows in by_class])
    )
    too_rare = [label for label, count in zip(labels, counts, strict=True) if count < FOLDS]
    return ends[kept], classes[kept], [labels[n] for n in common], too_rare


def _evaluate(model: Model, data: Dataset, column: str | None) -> Report:
    head = model.head(ClassifyHead)
    if not (column := column or head.label_column):
        raise DataError("name the column that holds the true classes with --label")
    classes, labels = read_labels(data.recordings, column, model.outputs[0].labels)
    classes, probabilities = classes[data.rows], data.predict(model)[2:].T
    judged = (classes >= 0) & ~np.isnan(probabilities[:, 0])
    if not judged.any():
        raise DataError(f"the column {column!r} is empty wherever the model has a full window")
    report = _score(classes[judged], probabilities[judged], labels, 4 * model.window)
    report.basis = f"{judged.sum():,} labelled rows with a full window"
    if unknown := labels[probabilities.shape[1] :]:
        report.warnings.append(
            f"The model does not know these classes, so it misses them: {', '.join(unknown[:20])}."
        )
    ends = data.ends(data.timing)
    ends = thin(ends[classes[ends] >= 0], min(2000, 2**22 // len(head.extract.features)))
    if len(ends):
        report.tables.append(_importance(model, data.extract(head.extract, ends), classes[ends]))
    return report


def _compare(new: Compared, old: Compared, guesses: Values, evidence: Evidence) -> Comparison:
    """Each class counts the same, however rare."""
    known = [each.model.outputs[0].labels for each in (new, old)]
    if forgotten := [label for label in known[1] if label not in known[0]]:
        return Comparison(
            False, f"the new model does not know {', '.join(forgotten)}: label some, or look back further"
        )
    judged = np.isfinite(guesses[0])
    truth, labels = read_labels([evidence.held_back[judged]], evidence.label, known[0])
    counts = np.bincount(truth)
    if np.count_nonzero(counts) < 2:
        return Comparison(
            False, "only one class is labelled in the held-back readings, and a comparison needs two"
        )
    weights = len(truth) / np.count_nonzero(counts) / counts[truth]
    wrong = [
        np.array([labels.index(label) for label in own])[guess[judged].astype(int)] != truth
        for own, guess in zip(known, guesses, strict=True)
    ]
    return lower_loss(
        np.array(wrong) * weights, old.model.window, "the share of mistakes, averaged over the classes,"
    )


def wrap_head(network: Network, scaling: Scaling, labels: Sequence[str]) -> ClassifySpec:
    if (
        len(set(labels)) != len(labels)
        or not 2 <= len(labels) <= MAX_LABELS
        or max(map(len, labels)) > MAX_NAME_LENGTH
    ):
        raise ConfigError(
            f"--labels needs 2 to {MAX_LABELS} different names of up to {MAX_NAME_LENGTH} characters"
        )
    sizes = [tensor.size for tensor in network.outputs]
    wanted = 1 if len(labels) == 2 and 2 not in sizes else len(labels)
    if wanted not in sizes:
        raise ConfigError(
            f"--labels has {len(labels)} names, but the model gives {', '.join(map(str, network.outputs))}: "
            "give one name per class, in the model's order"
        )
    stop = list(accumulate(sizes))[sizes.index(wanted)]
    strengths = np.array([[0.1], [-1], [3], [-10], [100]])
    scores = network.run(strengths * pattern(network.input_size))[:, stop - wanted : stop]
    logits = bool(scores.min() < 0 or scores.max() > 1)
    return ClassifySpec(scaling, tuple(labels), logits=logits, span=(stop - wanted, stop))


PROCEDURE = Procedure(train=train_classify, evaluate=_evaluate, compare=_compare)

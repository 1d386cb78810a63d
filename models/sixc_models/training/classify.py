"""Learns to name what is going on, from labelled recordings."""

from collections.abc import Sequence

import numpy as np

from sixc_core.errors import DataError
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.heads import ClassifyDecider
from sixc_models.runtime.metadata import Classify, Features, Metadata
from sixc_models.runtime.model import Model
from sixc_models.runtime.network import Matrix
from sixc_models.runtime.windows import Rows
from sixc_models.training.contest import FOLDS, Winner, block_length, hold_contest, share_out
from sixc_models.training.dataset import Dataset, frequency_bands, prepare, thin
from sixc_models.training.export import seal
from sixc_models.training.labels import read_labels
from sixc_models.training.learners import fit_classifier
from sixc_models.training.quality import complete
from sixc_models.training.report import Report, Table
from sixc_models.training.scoring import importance, score_classes
from sixc_models.training.trained import Progress, Trained, quietly

_MOST_WINDOWS = 20_000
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
    winner = hold_contest(data, extractors, ends, classes, seed, progress)
    progress(f"Fitting the {winner.learner} on all of the data", 0.9)
    fitted = fit_classifier(winner.learner, winner.features, classes, seed)
    windowing = winner.extractor.windowing
    report = _report(winner, classes, labels, block_length(ends, windowing.window), too_rare)
    metadata = Metadata(
        inputs=data.inputs,
        windowing=windowing,
        features=winner.extractor.spec,
        head=Classify(fitted.scaling, tuple(labels), label),
        training=data.provenance(
            winner.name, seed, {key: report[key] for key in ("accuracy", "quantisation_cost")}
        ),
    )
    sample = thin(np.arange(len(ends)), 2000)

    def assess(model: Model) -> Report:
        relied_on = class_importance(model, winner.features[sample], classes[sample])
        return complete(report, model, data, relied_on, winner.table)

    return Trained(seal(fitted.network, metadata), fitted.exact, assess)


def _report(winner: Winner, classes: Rows, labels: list[str], block: int, too_rare: list[str]) -> Report:
    report = score_classes(classes, winner.probabilities, labels, block)
    report.basis = f"{len(classes):,} windows, each judged by a model fitted on other stretches of time"
    report.figures.append(winner.quantisation_cost)
    if too_rare:
        report.warnings.append(
            f"These classes have under {FOLDS} examples and were left out: {', '.join(too_rare)}."
        )
    return report


def class_importance(model: Model, features: Matrix, classes: Rows) -> Table:
    decider = model.stream().decider
    assert isinstance(decider, ClassifyDecider)

    def loss(shuffled: Matrix) -> float:
        probabilities = decider.probabilities(shuffled)
        return float(
            1 - probabilities[np.arange(probabilities.shape[1]) == classes[:, None]].sum() / len(classes)
        )

    return importance(model.metadata.inputs, decider.extract.features, features, loss)


def waveform_features(inputs: int, window: int) -> Features:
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
            found[f"spectra of {window} rows"] = waveform_features(len(data.inputs), window), window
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
    kept = share_out(ends, classes, _MOST_WINDOWS)
    too_rare = [label for label, count in zip(labels, counts, strict=True) if count < FOLDS]
    return ends[kept], classes[kept], [labels[n] for n in common], too_rare

"""Selects a classifier by how its int8 file does on stretches of time that it was not fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sixc_core.data.batch import Values
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.head import class_probabilities
from sixc_models.runtime.windows import Flags, Matrix, Rows
from sixc_models.training.dataset import Dataset
from sixc_models.training.learners import CLASSIFIERS, Fitted, candidate_table, fit_classifier
from sixc_models.training.report import Figure, Table, written
from sixc_models.training.scoring import block_length, simplest_of_the_best
from sixc_models.training.trained import Progress

FOLDS = 4
_TIE = 0.002
"""A difference in accuracy that nobody would notice."""


@dataclass(frozen=True)
class Selected:
    name: str
    fitted: Fitted
    """On all of the data."""
    extractor: Extractor
    features: Matrix
    probabilities: Matrix
    """From the int8 files of the folds, for windows that they had not seen."""
    quantisation_cost: Figure
    table: Table


@dataclass(frozen=True)
class _Outcome:
    learner: str
    features: str
    probabilities: Matrix
    errors: Values
    exact_error: float
    size_bytes: int

    @property
    def entry(self) -> tuple[str, str, str, int]:
        exact, int8 = (written(1 - float(error), "share") for error in (self.exact_error, self.errors.mean()))
        return f"{self.learner} on {self.features}", exact, int8, self.size_bytes


def select_classifier(
    data: Dataset, extractors: dict[str, Extractor], ends: Rows, classes: Rows, seed: int, progress: Progress
) -> Selected:
    """`extractors` are named, and the simplest comes first."""
    longest = max(extractor.windowing.window for extractor in extractors.values())
    folds = list(_folds(ends, classes, longest))
    features = {name: data.extract(extractor, ends) for name, extractor in extractors.items()}
    outcomes: list[_Outcome] = []
    for learner, name in _candidates(list(extractors), outcomes, two_classes=classes.max() == 1):
        progress(f"Trying a {learner} on {name}", 0.1 + 0.8 * len(outcomes) / (3 * len(extractors) + 2))
        exact, int8, size = _cross_validate(learner, features[name], classes, folds, seed)
        errors = (int8.argmax(axis=1) != classes).astype(float)
        outcomes.append(
            _Outcome(learner, name, int8, errors, float((exact.argmax(axis=1) != classes).mean()), size)
        )
        if errors.mean() <= _TIE:
            break  # nothing later could do more than tie
    chosen = simplest_of_the_best([outcome.errors for outcome in outcomes], block_length(ends, longest), _TIE)
    best, table = (
        outcomes[chosen],
        candidate_table([outcome.entry for outcome in outcomes], chosen, "Accuracy"),
    )
    lost = float(best.errors.mean()) - best.exact_error
    cost = Figure("quantisation_cost", "Accuracy lost by int8 against float", lost, "share")
    progress(f"Fitting the {best.learner} on all of the data", 0.9)
    name = best.features
    fitted = fit_classifier(best.learner, features[name], classes, seed)
    return Selected(best.entry[0], fitted, extractors[name], features[name], best.probabilities, cost, table)


def _candidates(
    names: list[str], outcomes: Sequence[_Outcome], *, two_classes: bool
) -> Iterator[tuple[str, str]]:
    """Learners with features, the simplest first. A network takes long, so it gets only the plainest
    features and those that served the linear models best."""
    *linear, network = CLASSIFIERS
    if not two_classes:
        linear.remove("single threshold")
    yield from ((learner, name) for name in names for learner in linear)
    best = min(outcomes, key=lambda outcome: outcome.errors.mean()).features
    yield from ((network, name) for name in dict.fromkeys((names[0], best)))


def _folds(ends: Rows, classes: Rows, window: int) -> Iterator[tuple[Flags, Flags]]:
    """What to fit on and what to judge on. Each class is cut into stretches of its own, since people often
    record one class after the other. Windows that share rows with a judged one are not fitted on."""
    stretch = np.empty(len(ends), int)
    for each in np.unique(classes):
        rows = np.flatnonzero(classes == each)
        stretch[rows] = np.arange(len(rows)) * FOLDS // len(rows)
    for fold in range(FOLDS):
        judged = stretch == fold
        apart = np.searchsorted(ends[judged], ends + window) == np.searchsorted(
            ends[judged], ends - window + 1
        )
        scarce = np.bincount(classes[apart], minlength=classes.max() + 1) < 2
        yield apart | (scarce[classes] & ~judged), judged


def _cross_validate(
    learner: str, features: Matrix, classes: Rows, folds: Sequence[tuple[Flags, Flags]], seed: int
) -> tuple[Matrix, Matrix, int]:
    exact, int8 = np.empty((2, len(classes), classes.max() + 1))
    for known, judged in folds:
        fitted = fit_classifier(learner, features[known], classes[known], seed)
        exact[judged], int8[judged] = map(class_probabilities, fitted.outputs(features[judged]))
    return exact, int8, len(fitted.network)

"""What a task offers for training and judging its models, and the steps around that which all share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sixc_core.data.batch import Values
from sixc_core.errors import DataError
from sixc_models.catalogue import TRAINABLE
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.model import Model
from sixc_models.training.dataset import Dataset, select_inputs
from sixc_models.training.predictions import inputs_for
from sixc_models.training.quality import complete
from sixc_models.training.report import Figure, Report, written
from sixc_models.training.scoring import Bootstrap, clearly_positive
from sixc_models.training.trained import Trained

FEWEST_DECISIONS = 20
_LEAST_GAIN = 0.05
_TOO_FEW = "too few held-back readings follow each other without a gap for a comparison"


@dataclass(frozen=True)
class Evidence:
    """Each recording has a line for each of the old model's inputs, in its order."""

    held_back: Recording
    """Neither model has learned it. For anomaly models, it is all healthy."""
    label: str = ""
    """Its column of classes."""
    faults: Sequence[Recording] = ()
    familiar: Recording | None = None
    """Some of what the old model has learned."""


@dataclass(frozen=True)
class Compared:
    model: Model
    is_old: bool
    column: int

    def inputs(self, recording: Recording) -> Values:
        return recording.values if self.is_old else select_inputs(recording, self.model.metadata.inputs)

    def decisions(self, recording: Recording) -> Values:
        """For each row: the alarm, the class, the state or the forecast at the horizon."""
        parts = self.model.predict_in_parts([(recording.times, self.inputs(recording))])
        return np.concatenate([part.values[self.column].copy() for part in parts])


class Comparison(NamedTuple):
    better: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class Procedure:
    """A task's `training` module has one, named `PROCEDURE`."""

    evaluate: Callable[[Model, Dataset, str | None], Report]
    """It also gets the column that holds the truth, if the user named one."""
    train: Callable[..., Trained]
    """It takes recordings, and as keywords `window`, `seed`, `progress` and the task's settings."""
    compare: Callable[[Compared, Compared, Values, Evidence], Comparison]
    """It gets the new model, the old one, and a line of each one's decisions."""
    compared_column: int = 0
    """Which of the model's columns those decisions are."""
    retraining: Callable[[Model], dict[str, Any] | None] = lambda model: {}
    """The keywords that give a successor to this model. None if it can have none."""


def procedure_of(task: str) -> Procedure:
    procedure: Procedure = TRAINABLE[task].load("training").PROCEDURE
    return procedure


def evaluate(model: Model, recordings: Sequence[Recording], *, label: str | None = None) -> Report:
    """`label` names the column with the truth. A classifier looks for the one it was trained on."""
    for recording in recordings:
        inputs_for(model, recording)
    data = Dataset.of(recordings, model.metadata.inputs, model.metadata.windowing)
    data.ends(data.timing)
    if model.task not in TRAINABLE:
        raise DataError(
            "sixc does not know what this model's outputs mean: wrap it with --labels or --threshold"
        )
    report = procedure_of(model.task).evaluate(model, data, label)
    report.basis = report.basis or f"{len(data.times):,} rows"
    if (cost := model.metadata.training.figures.get("quantisation_cost")) is not None:
        report.figures.append(
            Figure("quantisation_cost", "Cost of int8 against float, in training", cost, "share")
        )
    if _overlaps_training(model, data):
        report.warnings.append(
            "Some of this data is from the time of the training data, so the figures may flatter."
        )
    return complete(report, model, data)


def _overlaps_training(model: Model, data: Dataset) -> bool:
    training, dated = model.metadata.training, all(recording.dated for recording in data.recordings)
    return dated and bool(((data.times > training.first_ns) & (data.times < training.last_ns)).any())


def compare(new: Model, old: Model, evidence: Evidence) -> Comparison:
    """Whether a new model is better than the one in charge. When in doubt, it is not."""
    procedure = procedure_of(old.task)
    pair = Compared(new, False, procedure.compared_column), Compared(old, True, procedure.compared_column)
    decisions = np.array([each.decisions(evidence.held_back) for each in pair])
    decisions[:, np.isnan(decisions).any(axis=0)] = np.nan
    if np.isfinite(decisions[0]).sum() < FEWEST_DECISIONS:
        return Comparison(False, _TOO_FEW)
    return procedure.compare(*pair, decisions, evidence)


def lower_loss(losses: Values, related_rows: int, what: str) -> Comparison:
    """By a margin, and beyond what chance explains."""
    if losses.shape[1] < FEWEST_DECISIONS:
        return Comparison(False, _TOO_FEW)
    new, old = losses.mean(axis=1)
    gain = Bootstrap(losses.shape[1], 4 * related_rows).mean(losses[1] - losses[0])
    facts = f"on the held-back readings {what} is {written(new)} against {written(old)}"
    if new < (1 - _LEAST_GAIN) * old and clearly_positive(gain):
        return Comparison(True, facts)
    return Comparison(False, f"the new model is not clearly better: {facts}")

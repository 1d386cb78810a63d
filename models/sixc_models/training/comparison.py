"""Whether a new model is better than the one in charge. When in doubt, it is not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sixc_core.data.batch import Values
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.model import Model
from sixc_models.training.bootstrap import Bootstrap, clearly_positive
from sixc_models.training.dataset import select_inputs
from sixc_models.training.procedure import Comparison, procedure_of
from sixc_models.training.report import written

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


def compare(new: Model, old: Model, evidence: Evidence) -> Comparison:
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

"""How a finished model does on new recordings."""

from collections.abc import Sequence

from sixc_core.errors import DataError
from sixc_models.catalogue import TRAINABLE
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.model import Model
from sixc_models.training.dataset import Dataset
from sixc_models.training.predictions import inputs_for
from sixc_models.training.procedure import procedure_of
from sixc_models.training.quality import complete
from sixc_models.training.report import Figure, Report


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

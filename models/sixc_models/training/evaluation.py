"""How a finished model does on new recordings."""

from collections.abc import Sequence

import numpy as np

from sixc_core.errors import DataError
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.heads import ForecastDecider
from sixc_models.runtime.metadata import Classify, Forecast
from sixc_models.runtime.model import Model
from sixc_models.training.alarms import assess_alarms
from sixc_models.training.classify import class_importance
from sixc_models.training.cluster import assess_states
from sixc_models.training.contest import block_length
from sixc_models.training.dataset import Dataset, thin
from sixc_models.training.forecast import examples, forecast_importance
from sixc_models.training.labels import fault_flags, read_labels
from sixc_models.training.predictions import inputs_for
from sixc_models.training.quality import complete
from sixc_models.training.report import Figure, Report
from sixc_models.training.scoring import confusion, coverage, score_classes, score_forecast


def evaluate(model: Model, recordings: Sequence[Recording], *, label: str | None = None) -> Report:
    """`label` names the column with the truth. A classifier looks for the one it was trained on."""
    for recording in recordings:
        inputs_for(model, recording)
    data, head = Dataset.of(recordings, model.metadata.inputs, model.metadata.windowing), model.metadata.head
    data.ends(data.timing)
    if model.task == "anomaly":
        report = assess_alarms(
            model, data, None if label is None else fault_flags(recordings, label)[data.rows]
        )
    elif isinstance(head, Classify):
        report = _classes(model, data, label or head.column)
    elif isinstance(head, Forecast):
        report = _forecasts(model, data, head)
    elif model.task == "cluster":
        report = _states(model, data, label)
    else:
        raise DataError(
            "sixc does not know what this model's outputs mean: wrap it with --labels or --threshold"
        )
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


def _classes(model: Model, data: Dataset, column: str) -> Report:
    if not column:
        raise DataError("name the column that holds the true classes with --label")
    classes, labels = read_labels(data.recordings, column, model.outputs[0].labels)
    classes, probabilities = classes[data.rows], data.predict(model)[2:].T
    judged = (classes >= 0) & ~np.isnan(probabilities[:, 0])
    if not judged.any():
        raise DataError(f"the column {column!r} is empty wherever the model has a full window")
    report = score_classes(classes[judged], probabilities[judged], labels, 4 * model.window)
    report.basis = f"{judged.sum():,} labelled rows with a full window"
    if unknown := labels[probabilities.shape[1] :]:
        report.warnings.append(
            f"The model does not know these classes, so it misses them: {', '.join(unknown[:20])}."
        )
    decider, ends = model.stream().decider, data.ends(data.timing)
    ends = thin(ends[classes[ends] >= 0], min(2000, 2**22 // len(decider.extract.features)))
    if len(ends):
        report.tables.append(class_importance(model, data.extract(decider.extract, ends), classes[ends]))
    return report


def _forecasts(model: Model, data: Dataset, head: Forecast) -> Report:
    decider = model.stream().decider
    assert isinstance(decider, ForecastDecider)
    ends, actual = examples(data, data.timing, head.steps, needed=1)
    forecast, block = decider.changes(data.extract(decider.extract, ends)), block_length(ends, head.steps[-1])
    report = score_forecast(actual, forecast, head.steps, model.period_ns, block)
    report.basis = f"{len(ends):,} forecasts"
    report.figures.append(coverage(actual - forecast, np.array(head.below), np.array(head.above), block))
    report.tables.append(forecast_importance(model, data))
    return report


def _states(model: Model, data: Dataset, column: str | None) -> Report:
    report = assess_states(model, data)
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

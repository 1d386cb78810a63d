"""What an anomaly model does on a recording: its incidents, their causes, and how sensitive it is."""

from collections.abc import Sequence

import numpy as np

from sixc_core.data.batch import Times, Values
from sixc_core.data.durations import SECOND, spell
from sixc_core.errors import DataError
from sixc_models.runtime.model import Model
from sixc_models.runtime.windows import Flags, cut, runs
from sixc_models.tasks.anomaly.head import AnomalyHead
from sixc_models.training.dataset import Dataset, thin
from sixc_models.training.labels import fault_flags
from sixc_models.training.report import Chart, Figure, Line, Report, Table, written
from sixc_models.training.scoring import Bootstrap, clearly_positive, confusion, figure, ratio, roc, roc_chart

_WEEK_NS = 7 * 86_400 * SECOND
_LISTED = 10
_SHIFTS = 2.0 ** np.arange(-6, 10.1, 0.5)


def incidents(times: Times, alarms: Flags, pause_ns: int) -> list[slice]:
    """The rows of each run of alarms. A shorter pause does not end one."""
    raised = np.flatnonzero(alarms)
    return [
        slice(int(raised[run.start]), int(raised[run.stop - 1]) + 1) for run in runs(times[raised], pause_ns)
    ]


def evaluate_alarms(model: Model, data: Dataset, column: str | None) -> Report:
    return assess_alarms(
        model, data, None if column is None else fault_flags(data.recordings, column)[data.rows]
    )


def assess_alarms(model: Model, data: Dataset, faulty: Values | None) -> Report:
    """`faulty` has 1, 0 or NaN for each row of `data`."""
    data.ends(model.metadata.windowing)
    scores, alarms = data.predict(model)
    if np.isnan(scores).all():
        raise DataError("too little data: no stretch without a gap is long enough for the model to decide")
    known = ~np.isnan(scores if faulty is None else scores + faulty)
    truth = np.zeros(len(scores), bool) if faulty is None else faulty > 0
    pause_ns = max(data.timing.max_gap_ns, 5 * model.window * model.period_ns)
    found = incidents(data.times, alarms > 0, pause_ns)
    false = [each for each in found if not truth[each].any()]
    if truth[known].any() and not truth[known].all():
        report = _score(truth[known], scores[known], alarms[known] > 0, 10 * model.window)
        faults = incidents(data.times, truth, data.timing.max_gap_ns)
        caught = sum(bool((alarms[each] > 0).any()) for each in faults)
        report.figures.append(Figure("faults_caught", f"Faults caught, of {len(faults)}", caught, "count"))
    else:
        share, watched = float(np.nanmean(alarms)), spell(len(scores) * model.period_ns / SECOND)
        verdict = f"The model raised {len(found)} incident{'s' * (len(found) != 1)} in {watched}."
        report = Report("anomaly", verdict, useful=faulty is None or abs(share - float(truth.mean())) < 0.05)
        report.figures.append(Figure("alarm_rate", "Rows with an alarm", share, "share"))
    kind = "incidents" if faulty is None else "false_incidents"
    label = kind.replace("_", " ").capitalize()
    report.figures.append(Figure(kind, label, len(false), "count"))
    if (weeks := (~truth).sum() * model.period_ns / _WEEK_NS) >= 1 / 14:
        report.figures.append(Figure(f"{kind}_per_week", f"{label} per week", float(len(false) / weeks)))
    report.figures.append(Figure("highest_score", "Highest score", float(np.nanmax(scores))))
    report.charts.insert(0, _timeline(model, scores, incidents(np.arange(len(truth)), truth, 1)))
    if found:
        report.tables.insert(0, _incident_table(model, data, scores, found))
    return report


def _score(faulty: Flags, scores: Values, alarms: Flags, block: int) -> Report:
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


def _timeline(model: Model, scores: Values, faults: list[slice]) -> Chart:
    level = model.outputs[0].threshold or 0.0
    lines = [
        Line.of("score", np.arange(len(scores), dtype=float), scores),
        Line("threshold", [0, len(scores)], [level, level], reference=True),
    ]
    spans = [(float(each.start), float(each.stop)) for each in faults[:200]]
    return Chart("Score", "Row", "Score", lines, spans, "Labelled faults are shaded." if spans else "")


def _incident_table(model: Model, data: Dataset, scores: Values, found: Sequence[slice]) -> Table:
    strongest = sorted(found, key=lambda each: -np.nanmax(scores[each]))[:_LISTED]
    rows, head = [], model.stream().head
    for each in sorted(strongest, key=lambda each: each.start):
        peak = each.start + int(np.nanargmax(scores[each]))
        head.decide(next(cut(data.values, np.array([peak]), model.window)))
        start = str(data.times[each.start].astype("M8[ns]").astype("M8[s]")).replace("T", " ")
        length = spell(int(data.times[each.stop - 1] - data.times[each.start] + model.period_ns) / SECOND)
        rows.append([start, length, written(scores[peak]), ", ".join(head.causes()[:3])])
    note = f"The {_LISTED} strongest of {len(found)}." if len(found) > _LISTED else ""
    return Table("Incidents", ["Start, UTC", "Length", "Peak score", "Explained by"], rows, note)


def sensitivity(model: Model, data: Dataset) -> Table:
    """The smallest lasting shift of each input, and the smallest rise in its fluctuation, that alarms."""
    ends = thin(data.ends(model.metadata.windowing), 40)
    windows = np.concatenate(list(cut(data.values, ends, model.window)))
    rows = []
    for n, each in enumerate(model.metadata.inputs):
        shift, factor = least_changes(model, windows, n, each.deviation)
        rows.append(
            [each.name, f"{written(shift)} {each.unit}".strip(), f"{written(factor)} x".replace("- x", "-")]
        )
    note = "The smallest lasting change to one input that alarms in most of the healthy windows."
    return Table("What it would notice", ["Input", "Shift", "Fluctuation"], rows, note)


def least_changes(model: Model, windows: Values, line: int, step: float) -> tuple[float, float]:
    """The shift and the factor for one input; NaN if none alarms. `step` is about its deviation.

    The shift is the mean of up and down, which holds for windows near the edge of normal too.
    """
    direction = np.zeros_like(windows)
    direction[:, line] = step
    shift = sum(_smallest_alarming(model, windows, sign * direction) for sign in (1, -1)) * step / 2
    direction[:, line] = windows[:, line] - windows[:, line].mean(axis=1, keepdims=True)
    return shift, 1 + _smallest_alarming(model, windows, direction)


def _smallest_alarming(model: Model, windows: Values, direction: Values) -> float:
    head, low, high = model.head(AnomalyHead), 0, len(_SHIFTS)
    while low < high:
        middle = (low + high) // 2
        alarming = (
            np.median(head.measure(head.extract(windows + _SHIFTS[middle] * direction))) * head.spec.gain > 1
        )
        low, high = (low, middle) if alarming else (middle + 1, high)
    return float(_SHIFTS[low]) if low < len(_SHIFTS) else np.nan

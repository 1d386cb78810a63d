"""How close forecasts come to what followed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sixc_core.data.batch import Values
from sixc_core.data.durations import SECOND, spell
from sixc_core.errors import DataError
from sixc_models.runtime.metadata import Windowing
from sixc_models.runtime.model import Model
from sixc_models.runtime.windows import Matrix, Rows
from sixc_models.tasks.forecast.head import ForecastHead
from sixc_models.training.dataset import Dataset, thin
from sixc_models.training.procedure import Compared, Comparison, Evidence, lower_loss
from sixc_models.training.report import Chart, Figure, Line, Report, Table
from sixc_models.training.scoring import Bootstrap, block_length, clearly_positive, figure, importance, ratio

_MOST_WINDOWS = 20_000


def examples(data: Dataset, windowing: Windowing, steps: Sequence[int], needed: int) -> tuple[Rows, Matrix]:
    """Windows whose future is known, and how the target changed by each of `steps`."""
    ends = data.ends(windowing)
    ends = ends[ends + steps[-1] < len(data.ages)]
    ends = thin(ends[data.ages[ends + steps[-1]] == data.ages[ends] + steps[-1]], _MOST_WINDOWS)
    if len(ends) < needed:
        raise DataError(
            f"too little data: {len(ends)} windows of {windowing.window} rows are followed by {steps[-1]} "
            f"more without a gap, and at least {needed} are needed. Record for longer, or shorten --horizon "
            "or --window"
        )
    return ends, data.values[0, ends[:, None] + steps] - data.values[0, ends, None]


def evaluate_forecasts(model: Model, data: Dataset, column: str | None) -> Report:
    head = model.head(ForecastHead)
    ends, actual = examples(data, data.timing, head.spec.steps, needed=1)
    forecast, block = head.changes(data.extract(head.extract, ends)), block_length(ends, head.spec.steps[-1])
    report = score_forecast(actual, forecast, head.spec.steps, model.period_ns, block)
    report.basis = f"{len(ends):,} forecasts"
    report.figures.append(
        coverage(actual - forecast, np.array(head.spec.below), np.array(head.spec.above), block)
    )
    report.tables.append(forecast_importance(model, data))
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


def forecast_importance(model: Model, data: Dataset) -> Table:
    head = model.head(ForecastHead)
    ends, actual = examples(data, model.metadata.windowing, head.spec.steps, needed=1)
    sample = thin(np.arange(len(ends)), 1000)
    features = replace(data, values=data.values[: len(model.inputs)]).extract(head.extract, ends[sample])
    return importance(
        model.metadata.inputs,
        head.extract.features,
        features,
        lambda shuffled: float(((head.changes(shuffled) - actual[sample]) ** 2).mean()),
    )


def compare_forecasts(new: Compared, old: Compared, forecasts: Values, evidence: Evidence) -> Comparison:
    steps, times = len(old.model.columns), evidence.held_back.times
    errors = forecasts[:, :-steps] - evidence.held_back.values[0, steps:]
    unbroken = (
        times[steps:] - times[:-steps]
        <= steps * old.model.period_ns + old.model.metadata.windowing.max_gap_ns
    )
    return lower_loss(
        errors[:, unbroken & np.isfinite(errors[0])] ** 2, steps, "the mean squared error at the horizon"
    )

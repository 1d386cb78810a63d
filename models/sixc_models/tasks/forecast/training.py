"""Learns where one channel is heading, with an error band."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from sixc_core.data.batch import Values
from sixc_core.data.durations import DAY
from sixc_models.catalogue import HORIZON
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.head import Scaler
from sixc_models.runtime.metadata import Features, Scaling
from sixc_models.runtime.windows import Matrix, Rows
from sixc_models.tasks.forecast.evaluation import (
    compare_forecasts,
    coverage,
    evaluate_forecasts,
    examples,
    forecast_importance,
    score_forecast,
)
from sixc_models.tasks.forecast.head import ForecastSpec
from sixc_models.training.dataset import Dataset, prepare
from sixc_models.training.export import Dense, Layer, rounded, seal
from sixc_models.training.learners import Fitted, candidate_table, regressing_network, standardising
from sixc_models.training.procedure import Procedure
from sixc_models.training.quality import complete
from sixc_models.training.report import Figure, Report
from sixc_models.training.scoring import block_length, simplest_of_the_best
from sixc_models.training.trained import Progress, Trained, quietly

_MOST_OUTPUTS, _MOST_BLOCKS = 96, 336
_PENALTIES = 10.0 ** np.arange(-4, 1.1, 0.5)
_FADINGS = (0.0, 2.0, 4.0)
_SPLITS = (0.4, 0.6, 0.8, 1.0)
_BAND = (0.05, 0.95)
_TIE = 0.01


@dataclass(frozen=True)
class _Candidate:
    name: str
    extractor: Extractor
    linear: bool = True
    penalty: float = 0.0
    fading: float = 0.0
    """How much more the ridge penalty weighs on old rows than on recent ones."""


@dataclass(frozen=True)
class _Outcome:
    candidate: _Candidate
    exact_error: float
    forecast: Matrix
    """From the int8 files, for the windows after the first split."""
    size_bytes: int


def train_forecast(
    recordings: Sequence[Recording],
    *,
    target: str,
    horizon: int,
    window: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Trained:
    """Forecast the column `target` for each of the next `horizon` rows."""
    HORIZON.check(horizon)
    data, steps = prepare(recordings, first=target), _steps(horizon)
    candidates = list(_candidates(data, horizon, window))
    longest = max((each.extractor.windowing for each in candidates), key=lambda windowing: windowing.window)
    ends, actual = examples(data, longest, steps, needed=50)
    outcomes = []
    for n, candidate in enumerate(candidates):
        progress(f"Trying {candidate.name}", 0.9 * n / len(candidates))
        outcomes.append(
            _try(candidate, data.extract(candidate.extractor, ends), actual, _splits(ends, horizon), seed)
        )
    actual, block = actual[-len(outcomes[0].forecast) :], block_length(ends, horizon)
    losses = [((outcome.forecast - actual) ** 2).mean(axis=1) for outcome in outcomes]
    chosen = simplest_of_the_best(losses, block, _TIE * min(each.mean() for each in losses))
    entries = [
        (outcome.candidate.name, f"{outcome.exact_error:.4g}", f"{loss.mean():.4g}", outcome.size_bytes)
        for outcome, loss in zip(outcomes, losses, strict=True)
    ]
    progress("Fitting the winner on all of the data", 0.9)
    report = _report(outcomes[chosen], actual, steps, data.timing.period_ns, block)
    band = np.quantile(actual - outcomes[chosen].forecast, _BAND, axis=0)
    content, original = _finish(data, outcomes[chosen].candidate, steps, band, report, seed)
    table = candidate_table(entries, chosen, "Mean squared error")
    return Trained(
        content,
        original,
        lambda model: complete(report, model, data, forecast_importance(model, data), table),
    )


def _steps(horizon: int) -> tuple[int, ...]:
    """Every step, or for a long horizon a choice that thins out with distance."""
    if horizon <= _MOST_OUTPUTS:
        return tuple(range(1, horizon + 1))
    return tuple(
        sorted({round(1 + (horizon - 1) * share**1.5) for share in np.linspace(0, 1, _MOST_OUTPUTS).tolist()})
    )


def _blocks(window: int, most: int) -> tuple[int, ...]:
    """Single rows for the recent past, longer stretches further back."""
    if window <= most:
        return tuple(range(window))
    backwards = np.arange(1, most + 1)
    return tuple(
        sorted((window - backwards - np.rint((window - most) * (backwards / most) ** 2).astype(int)).tolist())
    )


def _candidates(data: Dataset, horizon: int, window: int | None) -> Iterator[_Candidate]:
    """The simplest first."""
    if window is not None:
        windows = [window]
    else:
        room = max(2, min(data.longest_window(0.6) - horizon, len(data.times) // 4))
        season = _season_rows(round(DAY / data.timing.period_ns))
        short = min(max(24, 2 * horizon), room)
        longer = season if short < season <= room else min(4 * short, room)
        windows = [short, longer] if longer > 1.5 * short else [short]
    for rows in windows:  # after a restart there is no forecast until the window is full
        for linear in (True, False) if rows == windows[0] else (True,):
            windowing = data.windowing(rows)
            for features, seen in _feature_sets(len(data.inputs), windowing.window, linear=linear):
                name = f"{'a linear model' if linear else 'a small network'} on {rows} rows of {seen}"
                yield _Candidate(name, data.extractor(features, windowing), linear)


def _season_rows(rows_a_day: int) -> int:
    """Two weeks of slow readings or a day of faster ones; 0 if even that is too many."""
    if 2 <= rows_a_day <= 24:
        return 14 * rows_a_day
    return rows_a_day + 1 if rows_a_day <= 20_000 else 0


def _feature_sets(inputs: int, window: int, *, linear: bool) -> Iterator[tuple[Features, str]]:
    blocks = _blocks(window, _MOST_BLOCKS if linear and window > 200 else 48)
    if linear:
        yield Features(("history",), blocks=blocks), "the target's changes"
    kinds = ("history", "last", "changes") if inputs <= 24 else ("history", "last")
    yield Features(kinds, blocks=blocks), "all inputs" if inputs > 1 else "the target and its level"


def _splits(ends: Rows, horizon: int) -> list[tuple[slice, slice]]:
    """Fit on the past and judge on what follows, leaving out the windows whose future overlaps it."""
    edges = [int(share * len(ends)) for share in _SPLITS]
    known = [max(int(np.searchsorted(ends, ends[edge] - horizon)), edge // 2) for edge in edges[:-1]]
    return [(slice(0, past), slice(a, b)) for past, a, b in zip(known, edges, edges[1:], strict=False)]


def _try(
    candidate: _Candidate, features: Matrix, actual: Matrix, splits: list[tuple[slice, slice]], seed: int
) -> _Outcome:
    if candidate.linear:
        candidate = _tune(candidate, features, actual, splits)
    exact_errors, forecasts = [], []
    for known, judged in splits:
        fitted, gains = _fit(candidate, features[known], actual[known], seed)
        exact, int8 = fitted.outputs(features[judged])
        exact_errors.append(((exact * gains - actual[judged]) ** 2).mean(axis=1))
        forecasts.append(int8 * gains)
    return _Outcome(
        candidate, float(np.concatenate(exact_errors).mean()), np.vstack(forecasts), len(fitted.network)
    )


def _tune(
    candidate: _Candidate, features: Matrix, actual: Matrix, splits: list[tuple[slice, slice]]
) -> _Candidate:
    errors = np.zeros((len(_FADINGS), len(_PENALTIES)))
    for known, judged in splits:
        scale = Scaler(_scaling(candidate.extractor, features[known]))
        earlier, later = scale(features[known]), scale(features[judged])
        squares, products = later.T @ later, later.T @ actual[judged]
        for line, fading in zip(errors, _FADINGS, strict=True):
            ridge = _Ridge(earlier, actual[known], _trust(replace(candidate, fading=fading)))
            # The squared error, without the part that no weight changes.
            line += [(w * (squares @ w - 2 * products)).sum() for w in map(ridge.weights, _PENALTIES)]
    best, penalty = np.unravel_index(errors.argmin(), errors.shape)
    return replace(candidate, fading=_FADINGS[best], penalty=float(_PENALTIES[penalty]))


def _trust(candidate: _Candidate) -> Values:
    """How freely each feature's weight may grow. The target's history comes first."""
    extractor, trust = candidate.extractor, np.ones(len(candidate.extractor.features))
    ages = 1 - np.array(extractor.spec.blocks) / extractor.windowing.window
    trust[: len(ages)] = np.exp(-candidate.fading * ages)
    return trust


class _Ridge:
    """Ridge regression without an intercept, for any penalty from one decomposition."""

    def __init__(self, features: Matrix, targets: Matrix, trust: Values) -> None:
        self._sizes, self._axes = np.linalg.eigh(
            features.T @ features / len(features) * np.outer(trust, trust)
        )
        self._axes *= trust[:, None]
        self._projected = self._axes.T @ (features.T @ targets) / len(features)

    def weights(self, penalty: float) -> Matrix:
        return np.asarray(self._axes @ (self._projected / (self._sizes[:, None] + penalty)))


def _scaling(extractor: Extractor, features: Matrix) -> Scaling:
    """Changes stay centred on zero, so that a steady input gives a steady forecast."""
    centre = features.mean(axis=0) * [feature.kind == "last" for feature in extractor.features]
    return standardising(centre, np.sqrt(((features - centre) ** 2).mean(axis=0)))


def _fit(candidate: _Candidate, features: Matrix, actual: Matrix, seed: int) -> tuple[Fitted, Values]:
    """Each output is in units of its own step's usual change, so that near steps keep their resolution."""
    scaling = _scaling(candidate.extractor, features)
    scaled, gains = Scaler(scaling)(features), np.array(rounded(np.sqrt((actual**2).mean(axis=0)) + 1e-12, 4))
    if candidate.linear:
        weights = _Ridge(scaled, actual / gains, _trust(candidate)).weights(candidate.penalty)
        exact = Dense([Layer(weights, np.zeros(len(gains)))])
    else:
        exact = Dense(regressing_network(scaled.clip(-8, 8), actual / gains, seed))
    ranges = exact.ranges(scaled)
    reach = max(map(abs, ranges[-1]))
    if candidate.linear:  # a fault may be steeper than anything in training
        reach = max(reach, 4.0)
    return Fitted(scaling, exact, exact.quantise([*ranges[:-1], (-reach, reach)])), gains


def _report(outcome: _Outcome, actual: Matrix, steps: Sequence[int], period_ns: int, block: int) -> Report:
    report, errors = (
        score_forecast(actual, outcome.forecast, steps, period_ns, block),
        actual - outcome.forecast,
    )
    report.basis = f"{len(actual):,} forecasts, each by a model fitted on earlier data only"
    earlier, later = np.split(errors, [2 * len(errors) // 3])
    below, above = np.quantile(earlier, _BAND, axis=0)
    added = report["mse"] / outcome.exact_error - 1 if outcome.exact_error else 0.0
    report.figures += [
        coverage(later, below, above, block),
        Figure("quantisation_cost", "Squared error added by int8 against float", added, "share"),
    ]
    return report


def _finish(
    data: Dataset, selected: _Candidate, steps: tuple[int, ...], band: Matrix, report: Report, seed: int
) -> tuple[bytes, Dense]:
    extractor = selected.extractor
    ends, actual = examples(data, extractor.windowing, steps, needed=1)
    fitted, gains = _fit(selected, data.extract(extractor, ends), actual, seed)
    below, above = rounded(np.minimum(band[0], 0), 4), rounded(np.maximum(band[1], 0), 4)
    spec = ForecastSpec(fitted.scaling, steps, tuple(gains.tolist()), below, above)
    figures = {key: report[key] for key in ("mae", "skill", "quantisation_cost")}
    metadata = data.metadata(extractor, spec, selected.name, seed, **figures)
    if extractor.spec.kinds == ("history",):  # the faults of sensors that it does not need must not stop it
        unpaced = msgspec.structs.replace(extractor.windowing, paced=False)
        metadata = msgspec.structs.replace(metadata, inputs=data.inputs[:1], windowing=unpaced)
    return seal(fitted.network, metadata), fitted.exact


PROCEDURE = Procedure(
    train=train_forecast,
    evaluate=evaluate_forecasts,
    compare=compare_forecasts,
    compared_column=-1,
    retraining=lambda model: {"horizon": len(model.columns)},
)

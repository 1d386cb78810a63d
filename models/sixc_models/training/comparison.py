"""Whether a new model is better than the one in charge. When in doubt, it is not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sixc_core.data.batch import Values
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.model import Model
from sixc_models.runtime.windows import cut
from sixc_models.training.alarms import incidents, least_changes
from sixc_models.training.bootstrap import Bootstrap, clearly_positive
from sixc_models.training.dataset import select_inputs, thin
from sixc_models.training.labels import read_labels
from sixc_models.training.report import written

_FEWEST_DECISIONS = 20
_SENSITIVITY_FACTOR = 2.0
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


class Comparison(NamedTuple):
    better: bool
    reason: str


@dataclass(frozen=True)
class _Contender:
    model: Model
    is_old: bool

    def inputs(self, recording: Recording) -> Values:
        return recording.values if self.is_old else select_inputs(recording, self.model.metadata.inputs)

    def decisions(self, recording: Recording) -> Values:
        """For each row: the alarm, the class, the state or the forecast at the horizon."""
        column = {"anomaly": 1, "forecast": -1}.get(self.model.task, 0)
        parts = self.model.predict_in_parts([(recording.times, self.inputs(recording))])
        return np.concatenate([part.values[column].copy() for part in parts])


def compare(new: Model, old: Model, evidence: Evidence) -> Comparison:
    pair = _Contender(new, False), _Contender(old, True)
    decisions = np.array([each.decisions(evidence.held_back) for each in pair])
    decisions[:, np.isnan(decisions).any(axis=0)] = np.nan
    if np.isfinite(decisions[0]).sum() < _FEWEST_DECISIONS:
        return Comparison(False, _TOO_FEW)
    judge = {"anomaly": _alarms, "classify": _classes, "forecast": _forecasts, "cluster": _states}[old.task]
    return judge(*pair, decisions, evidence)


def _alarms(new: _Contender, old: _Contender, alarms: Values, evidence: Evidence) -> Comparison:
    """Fewer false alarms alone would reward a blind model."""
    caught = np.array(
        [[(each.decisions(fault) > 0).any() for fault in evidence.faults] for each in (new, old)], bool
    )
    if lost := int((caught[1] & ~caught[0]).sum()):
        return Comparison(
            False,
            f"the new model misses {lost} of the {caught[1].sum()} known faults that are caught now",
        )
    pause_ns = 5 * old.model.window * old.model.period_ns
    counts = [len(incidents(evidence.held_back.times, each > 0, pause_ns)) for each in alarms]
    shares = np.nanmean(alarms, axis=1)
    facts = (
        f"on the held-back readings it alarms {written(shares[0], 'share')} of the time, against "
        f"{written(shares[1], 'share')} (incidents: {counts[0]} against {counts[1]})"
    )
    if evidence.faults:
        facts += (
            f", and it catches {caught[0].sum()} of {caught.shape[1]} known faults, against {caught[1].sum()}"
        )
    if shares[0] > shares[1] or counts[0] > counts[1]:
        return Comparison(False, f"the new model is no better: {facts}")
    blunter, keener = _sensitivity(new, old, evidence)
    if blunter:
        return Comparison(False, blunter)
    if keener >= _SENSITIVITY_FACTOR:
        return Comparison(True, f"{facts}, and it notices shifts {keener:.1f} times smaller")
    if shares[0] < shares[1] / 2 or caught[0].sum() > caught[1].sum():
        return Comparison(True, f"{facts}, and it is about as sensitive")
    return Comparison(False, f"the new model is no better: {facts}, and it is about as sensitive")


def _sensitivity(new: _Contender, old: _Contender, evidence: Evidence) -> tuple[str, float]:
    """Where the new model is too blunt, if anywhere; and how many times keener it is on average.

    Each is probed where it is quiet itself: one that already alarms would seem to notice anything.
    """
    quiet = [_quiet_windows(each, [evidence.held_back, evidence.familiar]) for each in (new, old)]
    if quiet[0] is None or quiet[1] is None:
        problem = "one of the models alarms on most stored readings, so its sensitivity is unknown"
        return f"{problem}. If the machine is well, learn its normal again", 0
    places, ratios = {each.heading: n for n, each in enumerate(new.model.metadata.inputs)}, []
    for n, (each, channel) in enumerate(
        zip(old.model.metadata.inputs, evidence.held_back.headings, strict=True)
    ):
        if channel not in places:
            return f"the new model does not watch {channel}, which has stopped varying", 0
        now = least_changes(new.model, quiet[0], places[channel], each.deviation)
        before = least_changes(old.model, quiet[1], n, each.deviation)
        for kind, unit, needs, needed in zip(
            ("shift", "fluctuation"), (each.unit, "x"), now, before, strict=True
        ):
            if np.nan_to_num(needs, nan=np.inf) > _SENSITIVITY_FACTOR * needed * 1.001:
                amounts = [f"{written(amount)} {unit}".strip() for amount in (needs, needed)]
                problem = f"to alarm, it needs a {kind} of {amounts[0]} in {channel}, against {amounts[1]}"
                return f"the new model is less sensitive: {problem}. It may have learned a fault as normal", 0
        ratios.append(np.nan_to_num(before[0] / now[0], nan=1))
    return "", float(np.exp(np.log(ratios).mean()))


def _quiet_windows(contender: _Contender, recordings: Sequence[Recording | None]) -> Values | None:
    for recording in filter(None, recordings):
        ends = np.flatnonzero(contender.decisions(recording) == 0)
        if len(ends) >= max(_FEWEST_DECISIONS, len(recording) // 4):
            windows = np.concatenate(
                list(cut(contender.inputs(recording), thin(ends, 60), contender.model.window))
            )
            if (whole := np.isfinite(windows).all(axis=(1, 2))).any():
                return np.asarray(windows[whole])
    return None


def _classes(new: _Contender, old: _Contender, guesses: Values, evidence: Evidence) -> Comparison:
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
    return _lower(
        np.array(wrong) * weights, old.model.window, "the share of mistakes, averaged over the classes,"
    )


def _forecasts(new: _Contender, old: _Contender, forecasts: Values, evidence: Evidence) -> Comparison:
    steps, times = len(old.model.columns), evidence.held_back.times
    errors = forecasts[:, :-steps] - evidence.held_back.values[0, steps:]
    unbroken = (
        times[steps:] - times[:-steps]
        <= steps * old.model.period_ns + old.model.metadata.windowing.max_gap_ns
    )
    return _lower(
        errors[:, unbroken & np.isfinite(errors[0])] ** 2, steps, "the mean squared error at the horizon"
    )


def _states(new: _Contender, old: _Contender, states: Values, evidence: Evidence) -> Comparison:
    """Rules name states by number, so those must keep their meaning."""
    judged = np.isfinite(states[0]) & np.isfinite(evidence.held_back.values).all(axis=0)
    states, values = states[:, judged].astype(int), evidence.held_back.values[:, judged]
    for state in np.unique(states[1]):
        if np.mean(states[0, states[1] == state] == state) < 0.5:
            return Comparison(
                False, f"the new model gives state {state} another meaning, which rules would misread"
            )
    values = values / np.array([[each.deviation] for each in old.model.metadata.inputs])
    losses = np.zeros(states.shape)
    for loss, own in zip(losses, states, strict=True):
        for state in np.unique(own):
            loss[own == state] = (
                (values[:, own == state].T - values[:, own == state].mean(axis=1)) ** 2
            ).mean(axis=1)
    return _lower(losses, old.model.window, "the variance within states")


def _lower(losses: Values, related_rows: int, what: str) -> Comparison:
    """By a margin, and beyond what chance explains."""
    if losses.shape[1] < _FEWEST_DECISIONS:
        return Comparison(False, _TOO_FEW)
    new, old = losses.mean(axis=1)
    gain = Bootstrap(losses.shape[1], 4 * related_rows).mean(losses[1] - losses[0])
    facts = f"on the held-back readings {what} is {written(new)} against {written(old)}"
    if new < (1 - _LEAST_GAIN) * old and clearly_positive(gain):
        return Comparison(True, facts)
    return Comparison(False, f"the new model is not clearly better: {facts}")

"""Whether a new anomaly model is better than the one in charge."""

from collections.abc import Sequence

import numpy as np

from sixc_core.data.batch import Values
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.windows import cut
from sixc_models.tasks.anomaly.evaluation import incidents, least_changes
from sixc_models.training.dataset import thin
from sixc_models.training.procedure import FEWEST_DECISIONS, Compared, Comparison, Evidence
from sixc_models.training.report import written

_SENSITIVITY_FACTOR = 2.0


def compare_alarms(new: Compared, old: Compared, alarms: Values, evidence: Evidence) -> Comparison:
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


def _sensitivity(new: Compared, old: Compared, evidence: Evidence) -> tuple[str, float]:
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


def _quiet_windows(compared: Compared, recordings: Sequence[Recording | None]) -> Values | None:
    for recording in filter(None, recordings):
        ends = np.flatnonzero(compared.decisions(recording) == 0)
        if len(ends) >= max(FEWEST_DECISIONS, len(recording) // 4):
            windows = np.concatenate(
                list(cut(compared.inputs(recording), thin(ends, 60), compared.model.window))
            )
            if (whole := np.isfinite(windows).all(axis=(1, 2))).any():
                return np.asarray(windows[whole])
    return None

"""How long a candidate is tried, and what its trial must show."""

from math import ceil, sqrt

from sixc_cloud.features.registry.summary import ModelSummary
from sixc_core.data.durations import SECOND, spell
from sixc_core.protocol.deployment import Trial

_TRIAL_S = 12
_FEWEST_WINDOWS, _MOST_WINDOWS = 10, 60
_NEARLY_ALWAYS = 0.9
# Of the time between two decisions. The rest belongs to the sensors, the rules and other models.
_TIME_SHARE = 0.5
_LEAST_MARGIN, _MOST_MARGIN = 0.05, 0.6


def trial_windows(model: ModelSummary, trial_s: float = 0) -> int:
    """`trial_s` can only lengthen a trial."""
    usual = min(max(ceil(_TRIAL_S / model.decides_every_s), _FEWEST_WINDOWS), _MOST_WINDOWS)
    return max(usual, ceil(trial_s / model.decides_every_s))


def trial_span_s(model: ModelSummary, windows: int) -> float:
    """The longest that a trial takes while readings come at the model's rate."""
    return model.window * model.period_s + (model.patience + windows) * model.decides_every_s


def objection(trial: Trial, model: ModelSummary) -> str:
    """Why a finished trial fails, or nothing."""
    if trial.allowed_ns and trial.latency_ns > _TIME_SHARE * trial.allowed_ns:
        return (
            f"it is too slow here: a decision takes {spell(trial.latency_ns / SECOND)} and one is due every "
            f"{spell(trial.allowed_ns / SECOND)}, of which a model may use {_TIME_SHARE:.0%}. "
            "Use a smaller model, or fewer decisions"
        )
    alarmed = f"it alarmed on {trial.alarms:,} of {trial.windows:,} windows"
    advice = "If the machine was running normally, train on readings that include this way of running"
    if trial.alarms >= _NEARLY_ALWAYS * trial.windows:
        return f"{alarmed}. {advice}"
    if trial.compared and _excess(trial) > _margin(trial, model):
        incumbent = f"{trial.incumbent_alarms:,} of {trial.compared:,}"
        return f"{alarmed}, and the model in charge on {incumbent}. {advice}"
    return ""


def _excess(trial: Trial) -> float:
    return trial.alarms / trial.windows - trial.incumbent_alarms / trial.compared


def _margin(trial: Trial, model: ModelSummary) -> float:
    """Two standard errors at worst. Alarms come in runs, so a run's worth of windows is one sample."""
    run = model.window / model.hop + model.patience
    return min(max(sqrt(run / trial.windows), _LEAST_MARGIN), _MOST_MARGIN)

"""The notify-only rule `NAME_alert` that comes with a deployed anomaly model."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sixc_core.data.batch import Channel
from sixc_core.data.config import Table
from sixc_core.data.durations import SECOND

_LEAST_HOLD_S = 5
_HOLD_DECISIONS = 2
_CLEAR_SHARE = 0.8


class AlertRule(NamedTuple):
    name: str
    table: Table
    channels: tuple[str, str]
    """The model's. It is not needed if another rule alerts on either."""


def with_alert_rules(
    tables: Mapping[str, Table], channels: Mapping[str, Channel], deployed: Collection[str]
) -> tuple[dict[str, Table], list[AlertRule]]:
    """The config's rules, with each `NAME_alert` that lacks `when` completed; and the defaults it omits."""
    completed, untouched = dict(tables), []
    for score in channels.values():
        model = score.name.removesuffix(".score")
        if score.threshold is None or f"{model}.anomaly" not in channels:
            continue
        rule = _default(model, score.threshold, score.period_ns)
        if rule.name not in tables:
            if model in deployed:
                untouched.append(rule)
        elif "when" not in tables[rule.name]:
            completed[rule.name] = rule.table | tables[rule.name]
    return completed, untouched


def _default(model: str, threshold: float, period_ns: int) -> AlertRule:
    hold_s = max(_LEAST_HOLD_S, _HOLD_DECISIONS * period_ns / SECOND)
    table = {
        "when": f"{model}.anomaly",
        "for": hold_s,
        "clear": f"{model}.score <= {_CLEAR_SHARE * threshold:.4g}",
        "clear_for": hold_s,
        "alert": "warning",
    }
    return AlertRule(f"{model}_alert", table, (f"{model}.anomaly", f"{model}.score"))

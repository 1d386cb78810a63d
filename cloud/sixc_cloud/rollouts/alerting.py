"""An alert for each model that failed on a device, since nobody watches a roll-out at night."""

import secrets
from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.alerts import AlertStatus, list_alerts, record_alert
from sixc_cloud.alerts.orphans import resolve_open
from sixc_cloud.fleet.models import ROLLOUT_ALERT
from sixc_cloud.registry import short_id
from sixc_cloud.rollouts.steps import Step
from sixc_cloud.store.schema import alerts
from sixc_core.durations import SECOND
from sixc_core.events import Alert

_NEWS_NS = 5 * SECOND


def raise_alert(connection: sa.Connection, step: Step, now: int) -> AlertStatus:
    message = f"model {short_id(step.digest)} was rolled back: {step.reason}"
    advice = (
        f"The device carries on as it did before roll-out {step.rollout_id}. "
        f"This alert ends when {step.name} is next deployed, rolled back or removed there."
    )
    alert = Alert(now, secrets.randbits(53), ROLLOUT_ALERT + step.name, "warning", True, message, advice)
    return record_alert(connection, step.device_id, alert, False, now)


def just_resolved(connection: sa.Connection, now: int) -> list[AlertStatus]:
    lately = sa.select(alerts.c.id).where(alerts.c.resolved_at > now - _NEWS_NS)  # apart, for the index
    return list_alerts(connection, alerts.c.rule.startswith(ROLLOUT_ALERT), alerts.c.id.in_(lately))


def resolve_alerts(connection: sa.Connection, name: str, device_ids: Collection[int], now: int) -> None:
    resolve_open(connection, device_ids, alerts.c.rule == ROLLOUT_ALERT + name, at=now, now=now)

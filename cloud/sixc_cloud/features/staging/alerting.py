"""An alert for each machine on which a change has failed, since nobody watches one at night."""

import secrets
from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import AlertStatus, list_alerts, record_alert
from sixc_cloud.features.alerts.stale import ROLLOUT_ALERT, resolve_open
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.staging.steps import Step
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert

_NEWS_NS = 5 * SECOND


def raise_alert(connection: sa.Connection, step: Step, advice: str, now: int) -> AlertStatus:
    message = f"{step.title} was rolled back: {step.reason}"
    alert = Alert(now, secrets.randbits(53), ROLLOUT_ALERT + step.subject, "warning", True, message, advice)
    return record_alert(connection, step.machine_id, alert, False, now)


def just_resolved(connection: sa.Connection, now: int) -> list[AlertStatus]:
    lately = sa.select(alerts.c.id).where(alerts.c.resolved_at > now - _NEWS_NS)  # apart, for the index
    return list_alerts(connection, alerts.c.rule.startswith(ROLLOUT_ALERT), alerts.c.id.in_(lately))


def resolve_alerts(connection: sa.Connection, subject: str, machine_ids: Collection[int], now: int) -> None:
    resolve_open(connection, machine_ids, alerts.c.rule == ROLLOUT_ALERT + subject, at=now, now=now)

"""Ending the alerts whose own end can no longer come."""

from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.alerts.incidents import AlertStatus, record_alert
from sixc_cloud.fleet.models import ROLLOUT_ALERT
from sixc_cloud.store.schema import alerts
from sixc_core.events import Alert, RunStart


def resolve_forgotten(
    connection: sa.Connection, device_id: int, start: RunStart, now: int
) -> list[AlertStatus]:
    """Those that an agent no longer knows of, as on a new SD card. If their cause lasts, it fires anew."""
    if start.firing is None:
        return []
    forgotten = (alerts.c.by_agent, alerts.c.fired_at < start.time, alerts.c.incident.not_in(start.firing))
    return resolve_open(connection, [device_id], *forgotten, at=start.time, now=now)


def resolve_left_behind(connection: sa.Connection, device_id: int, now: int) -> None:
    """Those that the gateway of a device's former site raised on it."""
    by_gateway = (~alerts.c.by_agent, ~alerts.c.by_cloud, ~alerts.c.rule.startswith(ROLLOUT_ALERT))
    resolve_open(connection, [device_id], *by_gateway, at=now, now=now)


def resolve_open(
    connection: sa.Connection, device_ids: Collection[int], *which: sa.ColumnElement[bool], at: int, now: int
) -> list[AlertStatus]:
    """If an alert's own end comes after all, its time replaces `at`."""
    query = sa.select(alerts).where(
        alerts.c.resolved_at.is_(None), alerts.c.device_id.in_(device_ids), *which
    )
    ends = [
        (row.device_id, Alert(max(at, row.fired_at), row.incident, row.rule, row.severity, False))
        for row in connection.execute(query)
    ]
    return [record_alert(connection, device_id, end, False, now) for device_id, end in ends]

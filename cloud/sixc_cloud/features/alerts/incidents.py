"""One row per incident, whichever of its two ends arrives first."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

import sqlalchemy as sa
from pydantic import TypeAdapter

from sixc_cloud.features.alerts.tables import alerts, notification_targets, notifications
from sixc_cloud.machines.records import Kind, Machine, machines
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.db.database import add_row
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.feature import Context
from sixc_cloud.platform.live.events import Live
from sixc_cloud.platform.times import Instant
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert, Severity
from sixc_core.rules.incidents import sensor_alert

State = Literal["firing", "acknowledged", "resolved"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""Mildest first."""

# Long enough for the other end of an incident, or the other incidents of a backlog, to catch up.
_GATHER_NS = SECOND

gateways = machines.alias("gateways")
STATE = sa.case(
    (alerts.c.resolved_at.is_not(None), "resolved"),
    (alerts.c.acknowledged_at.is_not(None), "acknowledged"),
    else_="firing",
)
SITE = sa.func.coalesce(gateways.c.name, sa.case((machines.c.kind == "gateway", machines.c.name), else_=""))


@dataclass
class AlertStatus:
    id: int
    device: str
    """The gateway's name, if `kind` says so."""
    kind: Kind | Literal["cloud"]
    site: str
    rule: str
    state: State
    severity: Severity
    fired_at: Instant
    acknowledged_at: Instant | None
    acknowledged_by: str
    resolved_at: Instant | None
    estimated: bool
    """The device did not know the time."""
    message: str
    advice: str
    inputs: dict[str, float | None]
    causes: list[str]
    verdict: bool | None
    """True if somebody has confirmed the fault, false for a false alarm."""
    verdict_at: Instant | None
    verdict_by: str


_DERIVED: dict[str, sa.ColumnElement[Any]] = {
    "device": machines.c.name,
    "kind": machines.c.kind,
    "site": SITE,
    "state": STATE,
}
_COLUMNS: list[sa.ColumnElement[Any]] = [
    (_DERIVED[each.name] if each.name in _DERIVED else alerts.c[each.name]).label(each.name)
    for each in fields(AlertStatus)
]
_STATUSES = (
    sa.select(*_COLUMNS)
    .join_from(alerts, machines, alerts.c.device_id == machines.c.id)
    .outerjoin(gateways, machines.c.gateway_id == gateways.c.id)
)
_adapter = TypeAdapter(AlertStatus)


def list_alerts(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int = 1000, offset: int = 0
) -> list[AlertStatus]:
    """Those that are firing first, then the acknowledged, then the resolved; the newest first in each."""
    query = _STATUSES.where(*conditions)
    newest = (alerts.c.fired_at.desc(), alerts.c.id.desc())
    # Two queries, so that an index can serve each, and years of resolved alerts are never sorted.
    still_open = query.where(alerts.c.resolved_at.is_(None))
    still_open = still_open.order_by(alerts.c.acknowledged_at.is_not(None), *newest)
    rows = list(connection.execute(still_open.limit(offset + limit)))
    skipped = min(offset, len(rows))
    if missing := limit - len(rows) + skipped:
        resolved = query.where(STATE == "resolved").order_by(*newest)
        rows += connection.execute(resolved.limit(missing).offset(offset - skipped))
    return [AlertStatus(**row._asdict()) for row in rows[skipped:]]


def find_alert(connection: sa.Connection, alert_id: int) -> AlertStatus:
    if row := connection.execute(_STATUSES.where(alerts.c.id == alert_id)).first():
        return AlertStatus(**row._asdict())
    raise NotFoundError(f"there is no alert {alert_id}")


def publish_alert(live: Live | Context, *changed: AlertStatus) -> None:
    for alert in changed:
        live.publish("alert", alert.device if alert.kind == "device" else None, _adapter.dump_json(alert))


def take_alert(context: Context, device: Machine, alert: Alert) -> None:
    publish_alert(context, record_alert(context.connection, device.id, alert, context.estimated, context.now))


def record_alert(
    connection: sa.Connection,
    machine_id: int,
    alert: Alert,
    estimated: bool,
    now: int,
    *,
    by_cloud: bool = False,
    assumed: bool = False,
) -> AlertStatus:
    """An end is `assumed` if it is not the alert's own. Only such an end is replaced by one that follows."""
    start = {
        "fired_at": alert.time,
        "start_known": alert.firing,
        "message": alert.message,
        "advice": alert.advice,
        "inputs": alert.values,
        "causes": alert.causes,
        "by_agent": alert.by_agent,
    }
    end = {"resolved_at": None if alert.firing else alert.time, "end_assumed": assumed}
    identity = {"device_id": machine_id, "incident": alert.incident, "by_cloud": by_cloud}
    if alert_id := _same_incident(connection, machine_id, alert):
        changes = identity | (start if alert.firing else end)
        this = alerts.update().where(alerts.c.id == alert_id)
        if not alert.firing:  # an agent from an old image ends once more what it had ended before
            this = this.where(alerts.c.resolved_at.is_(None) | alerts.c.end_assumed)
        connection.execute(this.values(changes))
        _reconsider(connection, alert_id, now)
    else:
        kind = {"rule": alert.rule, "severity": alert.severity, "estimated": estimated}
        alert_id = add_row(connection, alerts, **identity, **start, **end, **kind)
        _queue_notifications(connection, alert_id, alert.severity, now)
    return find_alert(connection, alert_id)


def acknowledge(connection: sa.Connection, alert: AlertStatus, caller: Caller) -> None:
    """The first to do so is remembered. An alert that has resolved in the meantime stays as it is."""
    if alert.state == "firing":
        this = alerts.update().where(alerts.c.id == alert.id)
        connection.execute(this.values(acknowledged_at=caller.at, acknowledged_by=caller.name))


def resolve_by_hand(connection: sa.Connection, alert: AlertStatus, caller: Caller) -> None:
    """For an alert whose end will never come. One that its machine still names is raised anew."""
    if alert.state == "resolved":
        return
    this = alerts.c.id == alert.id
    if connection.scalar(sa.select(alerts.c.by_cloud).where(this)):
        raise ConflictError(
            "this alert lasts as long as its cause does: acknowledge it or, if it is about something that "
            "is gone for good, remove that"
        )
    acknowledge(connection, alert, caller)
    end = {"resolved_at": max(caller.at, alert.fired_at), "end_assumed": True}
    connection.execute(alerts.update().where(this).values(end))
    _reconsider(connection, alert.id, caller.at)


def judge(connection: sa.Connection, alert: AlertStatus, caller: Caller, verdict: bool | None) -> None:
    """None takes a verdict back."""
    if verdict != alert.verdict:
        at, by = (None, "") if verdict is None else (caller.at, caller.name)
        this = alerts.update().where(alerts.c.id == alert.id)
        connection.execute(this.values(verdict=verdict, verdict_at=at, verdict_by=by))


def _same_incident(connection: sa.Connection, machine_id: int, alert: Alert) -> int | None:
    """A device that reports a sensor which the cloud has already found silent takes over that alert."""
    its_own = sa.select(alerts.c.id).where(alerts.c.device_id == machine_id)
    known: int | None = connection.scalar(its_own.where(alerts.c.incident == alert.incident))
    if not known and alert.firing and alert.rule.startswith(sensor_alert("")):
        foreseen = (alerts.c.resolved_at.is_(None), alerts.c.by_cloud, alerts.c.rule == alert.rule)
        known = connection.scalar(its_own.where(*foreseen))
    return known


def _queue_notifications(connection: sa.Connection, alert_id: int, severity: Severity, now: int) -> None:
    """In the alert's own transaction, so that no restart can come between the two."""
    interested = notification_targets.c.min_severity.in_(SEVERITIES[: SEVERITIES.index(severity) + 1])
    entry = {"alert_id": alert_id, "queued": now, "due": now + _GATHER_NS, "state": "pending"}
    if targets := connection.scalars(sa.select(notification_targets.c.id).where(interested)).all():
        connection.execute(notifications.insert(), [entry | {"target_id": each} for each in targets])


def _reconsider(connection: sa.Connection, alert_id: int, now: int) -> None:
    unfinished = notifications.c.due.is_not(None) | (notifications.c.state == "sent")
    its_own = notifications.update().where(notifications.c.alert_id == alert_id, unfinished)
    connection.execute(its_own.values(due=now + _GATHER_NS))

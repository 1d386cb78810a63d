"""Alerts."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field

from sixc_cloud.features.alerts import incidents
from sixc_cloud.features.alerts.incidents import SEVERITIES, STATE, AlertStatus, State
from sixc_cloud.features.alerts.notifier import NotificationStatus, list_notifications
from sixc_cloud.features.alerts.silence import load_grace_s, save_grace_s
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.machines.records import find, machines
from sixc_cloud.machines.tags import tags
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.web.dependencies import Admin, Id, Offset, Operator, TheCloud, Viewer, Within
from sixc_core.data.durations import spell
from sixc_core.data.events import Severity

router = APIRouter(prefix="/api", tags=["alerts"])

_Word = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]


def _conditions(
    cloud: TheCloud,
    _: Viewer,
    within: Within,
    state: Annotated[State | Literal["open", ""], Query(description="`open` is all but resolved.")] = "",
    severity: Annotated[Severity | Literal[""], Query(description="This or graver.")] = "",
    device: _Word = "",
    site: _Word = "",
    tag: _Word = "",
    rule: _Word = "",
    search: Annotated[_Word, Query(description="Words from the device, the rule or the message.")] = "",
) -> list[sa.ColumnElement[bool]]:
    """An alert is within a range if it was firing at any time in it."""
    # Through coalesce, so that the planner does not take a range's ends for a way to find few rows.
    conditions = [sa.func.coalesce(alerts.c.resolved_at, within.start) >= within.start]
    conditions += [alerts.c.fired_at + 0 <= within.end]
    if state not in ("", "resolved"):
        conditions.append(alerts.c.resolved_at.is_(None))  # an index serves this
    if state not in ("", "open"):
        conditions.append(STATE.in_([state]))
    if severity:
        conditions.append(alerts.c.severity.in_(SEVERITIES[SEVERITIES.index(severity) :]))
    if tag:
        conditions.append(alerts.c.device_id.in_(sa.select(tags.c.machine_id).where(tags.c.tag == tag)))
    if rule:
        conditions.append(alerts.c.rule == rule)
    with cloud.database.read() as connection:
        if device:
            conditions.append(alerts.c.device_id == find(connection, "device", device).id)
        if site:
            gateway_id = find(connection, "gateway", site).id
            conditions.append((machines.c.id == gateway_id) | (machines.c.gateway_id == gateway_id))
    text = machines.c.name + " " + alerts.c.rule + " " + alerts.c.message
    return conditions + [text.icontains(word, autoescape=True) for word in search.split()]


Matching = Annotated[list[sa.ColumnElement[bool]], Depends(_conditions)]


class AlertSettings(BaseModel):
    grace_s: int = Field(
        ge=5, le=30 * 86_400, description="How long a silence may last before it is an alert."
    )


class Verdict(BaseModel, extra="forbid"):
    verdict: bool = Field(description="True for a real fault, false for a false alarm.")


@router.get("/alerts")
def recent_alerts(
    cloud: TheCloud,
    _: Viewer,
    matching: Matching,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    offset: Offset = 0,
) -> list[AlertStatus]:
    """Those that are firing first, then the acknowledged, then the resolved; the newest first in each."""
    with cloud.database.read() as connection:
        return incidents.list_alerts(connection, *matching, limit=limit, offset=offset)


@router.get("/alerts/{alert_id}")
def alert(cloud: TheCloud, _: Viewer, alert_id: Id) -> AlertStatus:
    with cloud.database.read() as connection:
        return incidents.find_alert(connection, alert_id)


@router.get("/alerts/{alert_id}/notifications")
def notifications_of_alert(cloud: TheCloud, _: Viewer, alert_id: Id) -> list[NotificationStatus]:
    with cloud.database.read() as connection:
        return list_notifications(connection, incidents.find_alert(connection, alert_id).id)


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge(cloud: TheCloud, caller: Operator, alert_id: Id) -> AlertStatus:
    """Say that somebody is seeing to it."""
    return _handle(cloud, caller, alert_id, "acknowledged", incidents.acknowledge)


@router.post("/alerts/{alert_id}/resolve")
def resolve(cloud: TheCloud, caller: Operator, alert_id: Id) -> AlertStatus:
    """Close an alert whose end will never be reported, as when its device has broken down."""
    return _handle(cloud, caller, alert_id, "resolved", incidents.resolve_by_hand)


@router.put("/alerts/{alert_id}/verdict")
def judge(cloud: TheCloud, caller: Operator, alert_id: Id, given: Verdict) -> AlertStatus:
    """Training leaves a true alert's span out of normal, and counts a false one's as normal."""
    action = "confirmed" if given.verdict else "marked as false"
    return _handle(cloud, caller, alert_id, action, partial(incidents.judge, verdict=given.verdict))


@router.delete("/alerts/{alert_id}/verdict")
def withdraw_verdict(cloud: TheCloud, caller: Operator, alert_id: Id) -> AlertStatus:
    action = "took back the verdict on"
    return _handle(cloud, caller, alert_id, action, partial(incidents.judge, verdict=None))


@router.get("/alert-settings")
def settings(cloud: TheCloud, _: Viewer) -> AlertSettings:
    with cloud.database.read() as connection:
        return AlertSettings(grace_s=load_grace_s(connection))


@router.put("/alert-settings")
def change_settings(cloud: TheCloud, caller: Admin, wanted: AlertSettings) -> AlertSettings:
    with cloud.database.write() as connection:
        save_grace_s(connection, wanted.grace_s)
        audit(connection, caller, "set", "the grace for silence", f"to {spell(wanted.grace_s)}")
    return wanted


def _handle(
    cloud: Cloud,
    caller: Caller,
    alert_id: int,
    action: str,
    change: Callable[[sa.Connection, AlertStatus, Caller], None],
) -> AlertStatus:
    with cloud.database.write() as connection:
        before = incidents.find_alert(connection, alert_id)
        change(connection, before, caller)
        if (after := incidents.find_alert(connection, alert_id)) != before:
            audit(connection, caller, action, f"alert {alert_id}", f"({after.rule} on {after.device})")
    incidents.publish_alert(cloud.live, after)
    return after

"""Why an alert fired: the data around it, what drove it, and earlier ones like it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from fastapi import Request, Response

from sixc_cloud.features.alerts.incidents import AlertStatus, find_alert, list_alerts
from sixc_cloud.features.alerts.notifier import list_notifications
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.charts.api import histories
from sixc_cloud.features.charts.lanes import Timeline, build_timeline
from sixc_cloud.features.charts.pages import Names
from sixc_cloud.features.fleet.status import DeviceStatus, device_status, everyday_channels
from sixc_cloud.platform.web.dependencies import Id, TheCloud, Viewer
from sixc_cloud.platform.web.render import page_router, render
from sixc_cloud.readings.series import History
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import clamp, iso

router = page_router()

_SHORTEST_MARGIN_NS = 10 * SECOND
_MARGIN_READINGS = 60
_CANDIDATES = 200
_ALIKE_SHOWN = 8


class Shift(NamedTuple):
    """A channel's mean before the alert, and while it fired."""

    name: str
    unit: str
    before: float | None
    during: float | None


@router.get("/alerts/{alert_id:int}")
def alert_page(
    request: Request, cloud: TheCloud, caller: Viewer, alert_id: Id, channel: Names = None
) -> Response:
    with cloud.database.read() as connection:
        alert = find_alert(connection, alert_id)
        device = device_status(connection, alert.device, cloud.now()) if alert.kind == "device" else None
        timeline = _timeline(connection, alert, device, channel, cloud.now()) if device else None
        shifts = _shifts(connection, alert, device) if device else []
        context: dict[str, Any] = {
            "alike": _alike(connection, alert),
            "notifications": list_notifications(connection, alert.id),
        }
    return render(
        request,
        "charts/alert.html",
        caller,
        alert=alert,
        device=device,
        timeline=timeline,
        shifts=shifts,
        **context,
    )


def _margin_ns(alert: AlertStatus, device: DeviceStatus) -> int:
    periods_s = [device.channels[name].period_s or 0 for name in alert.inputs if name in device.channels]
    lasted_ns = (alert.resolved_at or alert.fired_at) - alert.fired_at
    return max(
        _SHORTEST_MARGIN_NS, round(_MARGIN_READINGS * max(periods_s, default=0) * SECOND), lasted_ns // 2
    )


def _timeline(
    connection: sa.Connection,
    alert: AlertStatus,
    device: DeviceStatus,
    chosen: Sequence[str] | None,
    now: int,
) -> Timeline:
    everyday = everyday_channels(device.channels)
    owners = {name.partition(".")[0] for name in alert.inputs}
    scores = [
        name
        for name in everyday
        if device.channels[name].kind == "score" and name.partition(".")[0] in owners
    ]
    timeline = build_timeline(
        connection, [device], chosen or [*scores, *alert.inputs, *alert.causes, *everyday], now
    )
    margin = _margin_ns(alert, device)
    end = alert.resolved_at or max(alert.fired_at, timeline.extent[1] if timeline.extent else now)
    timeline.home = {"from": iso(clamp(alert.fired_at - 2 * margin)), "to": iso(clamp(end + margin))}
    timeline.mark = alert.fired_at
    return timeline


def _shifts(connection: sa.Connection, alert: AlertStatus, device: DeviceStatus) -> list[Shift]:
    """`before` ends well ahead of the alert, which fires only after the trouble has lasted."""
    if not (names := [name for name in alert.causes if name in device.channels]):
        return []
    margin = _margin_ns(alert, device)
    before = alert.fired_at - 4 * margin, alert.fired_at - margin // 3
    during = alert.fired_at - SECOND, alert.resolved_at or alert.fired_at + margin
    return [
        Shift(each.channel.name, each.channel.unit, _mean(each, *before), _mean(each, *during))
        for each in histories(connection, device.name, names)
    ]


def _mean(history: History, start: int, end: int) -> float | None:
    series = history.series(start, end, 1)
    return float(np.average(series.mean, weights=series.count)) if len(series.time) else None


def _alike(connection: sa.Connection, alert: AlertStatus) -> list[AlertStatus]:
    """Earlier ones of the same rule: those of the same device first, then by the causes that they share."""
    earlier = sa.select(alerts.c.id).where(alerts.c.rule == alert.rule, alerts.c.fired_at < alert.fired_at)
    own = sa.select(alerts.c.device_id).where(alerts.c.id == alert.id).scalar_subquery()
    newest = earlier.order_by(alerts.c.fired_at.desc()).limit(_CANDIDATES)
    nearest = {*connection.scalars(newest.where(alerts.c.device_id == own)), *connection.scalars(newest)}
    found = list_alerts(connection, alerts.c.id.in_(nearest))
    causes = set(alert.causes)

    def likeness(other: AlertStatus) -> tuple[bool, float, int]:
        shared = len(causes.intersection(other.causes)) / max(1, len(causes.union(other.causes)))
        return other.device == alert.device, shared, other.fired_at

    return sorted(found, key=likeness, reverse=True)[:_ALIKE_SHOWN]

"""The pages about one device's data, and the comparison of several."""

from collections import Counter
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Query, Request, Response

from sixc_cloud.features.alerts.incidents import list_alerts
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.charts.api import histories
from sixc_cloud.features.charts.lanes import build_timeline, known_limits
from sixc_cloud.features.charts.outlook import Limit, outlooks
from sixc_cloud.features.charts.statistics import analyse
from sixc_cloud.features.commands.records import list_commands
from sixc_cloud.features.drift.findings import drift_of
from sixc_cloud.features.fleet.notices import list_notices
from sixc_cloud.features.fleet.overview import device_problems, without_an_alert
from sixc_cloud.features.fleet.status import device_status, everyday_channels
from sixc_cloud.machines.records import find, machines
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer, Within
from sixc_cloud.platform.web.render import page_router, render
from sixc_core.data.batch import HEALTH
from sixc_core.errors import ConfigError

router = page_router()

Names = Annotated[list[str] | None, Query()]

_MAX_COMPARED = 6
_MAX_ANALYSED = 24
_DEVICE_NAMES = sa.select(machines.c.name).where(machines.c.kind == "device").order_by(machines.c.name)


@router.get("/devices/{name}")
def charts(
    request: Request,
    cloud: TheCloud,
    caller: Viewer,
    name: str,
    channel: Names = None,
    limit: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    limit_of: str = "",
) -> Response:
    with cloud.database.read() as connection:
        now = cloud.now()
        device = device_status(connection, name, now)
        timeline = build_timeline(connection, [device], channel or everyday_channels(device.channels), now)
        recent = list_alerts(connection, alerts.c.device_id == device.id, limit=30)
        commands = {
            command.target: command for command in reversed(list_commands(connection, device.id, now))
        }
        forecasts = outlooks(device.channels)
        limits = known_limits(connection, device) if forecasts else {}
        drifts = drift_of(connection, find(connection, "device", name)) if device.drifting else []
    for forecast in forecasts:
        if limit is not None and forecast.channel == limit_of:
            limits.setdefault(limit_of, []).append(Limit(limit, limit > forecast.current))
    firing = [alert for alert in recent if alert.resolved_at is None]
    return render(
        request,
        "charts/device.html",
        caller,
        device=device,
        timeline=timeline,
        firing=firing,
        problems=without_an_alert(device_problems(device, site_is_online=False), firing),
        earlier=[alert for alert in recent if alert.resolved_at is not None][:6],
        commands=commands,
        forecasts=forecasts,
        limits=limits,
        drifts=drifts,
    )


@router.get("/devices/{name}/analysis")
def analysis(
    request: Request, cloud: TheCloud, caller: Viewer, name: str, within: Within, channel: Names = None
) -> Response:
    with cloud.database.read() as connection:
        device = device_status(connection, name, cloud.now())
        wanted = list(dict.fromkeys(channel or everyday_channels(device.channels)))
        chosen = histories(connection, name, wanted[:_MAX_ANALYSED]) if wanted else []
        statistics = analyse(chosen, *within, cloud.now())
    context: dict[str, Any] = {
        "statistics": statistics,
        "chosen": wanted[:_MAX_ANALYSED],
        "left_out": len(wanted[_MAX_ANALYSED:]),
    }
    return render(request, "charts/analysis.html", caller, device=device, **context)


@router.get("/devices/{name}/health")
def health(request: Request, cloud: TheCloud, caller: Viewer, name: str, channel: Names = None) -> Response:
    with cloud.database.read() as connection:
        now = cloud.now()
        device = device_status(connection, name, now)
        own = [each for each in device.channels if each.startswith(f"{HEALTH}.")]
        timeline = build_timeline(connection, [device], channel or own, now)
        warnings, commands = (
            list_notices(connection, device.id),
            list_commands(connection, device.id, now, limit=10),
        )
    problems = device_problems(device, site_is_online=False)
    context: dict[str, Any] = {
        "timeline": timeline,
        "problems": problems,
        "warnings": warnings,
        "commands": commands,
    }
    return render(request, "charts/health.html", caller, device=device, **context)


@router.get("/compare")
def compare(
    request: Request, cloud: TheCloud, caller: Viewer, device: Names = None, channel: Names = None
) -> Response:
    names = list(dict.fromkeys(filter(None, device or ())))
    if len(names) > _MAX_COMPARED:
        raise ConfigError(f"at most {_MAX_COMPARED} devices can be compared at once")
    with cloud.database.read() as connection:
        now = cloud.now()
        devices = [device_status(connection, name, now) for name in names]
        shared = Counter(name for each in devices for name in everyday_channels(each.channels))
        timeline = build_timeline(
            connection, devices, channel or [name for name, _ in shared.most_common()], now
        )
        others = connection.scalars(_DEVICE_NAMES.where(machines.c.name.not_in(names))).all()
    return render(
        request,
        "charts/compare.html",
        caller,
        timeline=timeline,
        others=others,
        full=len(names) == _MAX_COMPARED,
    )

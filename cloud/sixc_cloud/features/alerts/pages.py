"""The list of alerts, and the pages for rules, mutes and notifications."""

from collections import Counter
from typing import Any

import sqlalchemy as sa
from fastapi import Request, Response

from sixc_cloud.features.alerts.api import Matching
from sixc_cloud.features.alerts.incidents import SEVERITIES, list_alerts
from sixc_cloud.features.alerts.mutes import DAYS, Mutes, list_mutes
from sixc_cloud.features.alerts.rule_problems import list_problems
from sixc_cloud.features.alerts.rules import RuleDefinition, find_rule, list_rules
from sixc_cloud.features.alerts.silence import load_grace_s, silence_alert
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.alerts.targets import list_targets
from sixc_cloud.machines.records import machines
from sixc_cloud.machines.tags import tags
from sixc_cloud.platform.web.dependencies import Admin, Offset, TheCloud, Viewer
from sixc_cloud.platform.web.render import Page, page_router, render

router = page_router("/alerts")


@router.get("")
def alerts_page(
    request: Request, cloud: TheCloud, caller: Viewer, matching: Matching, offset: Offset = 0
) -> Response:
    now, page = cloud.now(), Page(request, offset)
    with cloud.database.read() as connection:
        found = page.cut(list_alerts(connection, *matching, limit=page.limit, offset=offset))
        mutes, targets = Mutes(connection, now), list_targets(connection, now)
        choices = _choices(connection)
    return render(
        request,
        "alerts/list.html",
        caller,
        alerts=found,
        muted={alert.id for alert in found if alert.resolved_at is None and mutes.lift_at(alert, now)},
        page=page,
        has_targets=bool(targets),
        failing=[target.name for target in targets if target.error and target.waiting],
        **choices,
    )


@router.get("/rules")
def rules_page(
    request: Request, cloud: TheCloud, caller: Viewer, device: str = "", edit: str = ""
) -> Response:
    still_open = sa.select(alerts.c.rule).where(alerts.c.resolved_at.is_(None))
    blank = RuleDefinition("", device, "", "", 0, "", 0, "warning", "", enabled=True)
    with cloud.database.read() as connection:
        return render(
            request,
            "alerts/rules.html",
            caller,
            rules=list_rules(connection),
            problems=list_problems(connection),
            draft=find_rule(connection, edit) if edit else blank,
            firing=Counter(connection.scalars(still_open)),
            grace_s=load_grace_s(connection),
            **_choices(connection),
        )


@router.get("/mutes")
def mutes_page(request: Request, cloud: TheCloud, caller: Viewer) -> Response:
    with cloud.database.read() as connection:
        recent = connection.scalars(sa.select(alerts.c.rule).order_by(alerts.c.id.desc()).limit(1000))
        known = {*recent, *(rule.name for rule in list_rules(connection))}
        return render(
            request,
            "alerts/mutes.html",
            caller,
            mutes=list_mutes(connection, cloud.now()),
            rules=sorted(known | {silence_alert("device"), silence_alert("gateway")}),
            days=DAYS,
            **_choices(connection),
        )


@router.get("/notifications")
def notifications_page(request: Request, cloud: TheCloud, caller: Admin) -> Response:
    with cloud.database.read() as connection:
        targets = list_targets(connection, cloud.now())
    context = {"targets": targets, "severities": SEVERITIES, "url": cloud.urls[0]}
    return render(request, "alerts/notifications.html", caller, status_code=200, **context)


def _choices(connection: sa.Connection) -> dict[str, Any]:
    names = sa.select(machines.c.name).order_by(machines.c.name)
    return {
        "devices": connection.scalars(names.where(machines.c.kind == "device")).all(),
        "sites": connection.scalars(names.where(machines.c.kind == "gateway")).all(),
        "tags": connection.scalars(sa.select(tags.c.tag).distinct().order_by(tags.c.tag)).all(),
        "severities": SEVERITIES,
    }

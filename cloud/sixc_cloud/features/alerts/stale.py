"""Ending the alerts whose own end can no longer come."""

from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import AlertStatus, publish_alert, record_alert
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.machines.events import Admitted, Moved, Revoked
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.feature import Context
from sixc_core.data.events import Alert, RunStart
from sixc_core.protocol.wire import Site

ROLLOUT_ALERT = "rollout:"
"""How the alerts for failed changes begin. No rule's can. They say nothing of the machine's condition.

A model's name follows, or something with another colon for an upgrade or a config push.
"""

BY_GATEWAY = ~alerts.c.by_agent & ~alerts.c.by_cloud & ~alerts.c.rule.startswith(ROLLOUT_ALERT)


def resolve_forgotten(context: Context, device: Machine, start: RunStart) -> None:
    """Those that an agent no longer knows of, as on a new SD card. If their cause lasts, it fires anew."""
    forgotten = (alerts.c.by_agent, alerts.c.fired_at < start.time, alerts.c.incident.not_in(start.firing))
    _resolve(context, [device.id], *forgotten, at=start.time)


def resolve_forgotten_at_site(context: Context, gateway: Machine, site: Site) -> None:
    """Likewise for a gateway, as after it was replaced."""
    if site.firing is not None:
        devices = _devices_at(context.connection, gateway.id)
        still_open = (alerts.c.resolved_at.is_(None), alerts.c.device_id.in_(devices), BY_GATEWAY)
        known = set(context.connection.scalars(sa.select(alerts.c.incident).where(*still_open)))
        forgotten = alerts.c.incident.in_(known.difference(site.firing))
        _resolve(context, devices, BY_GATEWAY, forgotten, at=context.now)


def resolve_left_behind(context: Context, device: Machine, _: Moved) -> None:
    """Those that the gateway of a device's former site raised on it."""
    _resolve(context, [device.id], BY_GATEWAY, at=context.now)


def resolve_revoked(context: Context, machine: Machine, _: Revoked) -> None:
    """All of a device's, or those that a gateway raised. The silence watch ends its own."""
    if machine.kind == "gateway":
        _resolve(context, _devices_at(context.connection, machine.id), BY_GATEWAY, at=context.now)
    else:
        _resolve(context, [machine.id], ~alerts.c.by_cloud, at=context.now)


def reopen_revoked(context: Context, machine: Machine, _: Admitted) -> None:
    """It may return with its data folder, and then fires none again. Its start tells which it still has."""
    if not machine.revoked_at:
        return
    if machine.kind == "gateway":
        raised = alerts.c.device_id.in_(_devices_at(context.connection, machine.id)) & BY_GATEWAY
    else:
        raised = (alerts.c.device_id == machine.id) & alerts.c.by_agent
    ended_so = alerts.c.resolved_at == machine.revoked_at
    context.connection.execute(alerts.update().where(raised, ended_so).values(resolved_at=None))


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
    return [record_alert(connection, device_id, end, False, now, assumed=True) for device_id, end in ends]


def _resolve(context: Context, device_ids: Collection[int], *which: sa.ColumnElement[bool], at: int) -> None:
    publish_alert(context, *resolve_open(context.connection, device_ids, *which, at=at, now=context.now))


def _devices_at(connection: sa.Connection, gateway_id: int) -> Collection[int]:
    return connection.scalars(sa.select(machines.c.id).where(machines.c.gateway_id == gateway_id)).all()

"""Ending the alerts whose own end can no longer come."""

from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import AlertStatus, record_alert
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.machines.lookup import Machine
from sixc_cloud.machines.tables import machines
from sixc_core.data.events import Alert, RunStart

ROLLOUT_ALERT = "rollout:"
"""How the alerts for failed changes begin. No rule's can. They say nothing of the machine's condition.

A model's name follows, or something with another colon for an upgrade or a config push.
"""

BY_GATEWAY = ~alerts.c.by_agent & ~alerts.c.by_cloud & ~alerts.c.rule.startswith(ROLLOUT_ALERT)


def resolve_forgotten(
    connection: sa.Connection, device_id: int, start: RunStart, now: int
) -> list[AlertStatus]:
    """Those that an agent no longer knows of, as on a new SD card. If their cause lasts, it fires anew."""
    if start.firing is None:
        return []
    forgotten = (alerts.c.by_agent, alerts.c.fired_at < start.time, alerts.c.incident.not_in(start.firing))
    return resolve_open(connection, [device_id], *forgotten, at=start.time, now=now)


def resolve_forgotten_at_site(
    connection: sa.Connection, gateway_id: int, firing: Collection[int], now: int
) -> list[AlertStatus]:
    """Likewise for a gateway, as after it was replaced."""
    devices = _devices_at(connection, gateway_id)
    still_open = (alerts.c.resolved_at.is_(None), alerts.c.device_id.in_(devices), BY_GATEWAY)
    forgotten = set(connection.scalars(sa.select(alerts.c.incident).where(*still_open))).difference(firing)
    return resolve_open(connection, devices, BY_GATEWAY, alerts.c.incident.in_(forgotten), at=now, now=now)


def resolve_left_behind(connection: sa.Connection, device_id: int, now: int) -> None:
    """Those that the gateway of a device's former site raised on it."""
    resolve_open(connection, [device_id], BY_GATEWAY, at=now, now=now)


def resolve_revoked(connection: sa.Connection, machine: Machine, now: int) -> list[AlertStatus]:
    """All of a device's, or those that a gateway raised. The silence watch ends its own."""
    if machine.kind == "gateway":
        return resolve_open(connection, _devices_at(connection, machine.id), BY_GATEWAY, at=now, now=now)
    return resolve_open(connection, [machine.id], ~alerts.c.by_cloud, at=now, now=now)


def reopen_revoked(connection: sa.Connection, machine: Machine) -> None:
    """It may return with its data folder, and then fires none again. Its start tells which it still has."""
    if machine.kind == "gateway":
        raised = alerts.c.device_id.in_(_devices_at(connection, machine.id)) & BY_GATEWAY
    else:
        raised = (alerts.c.device_id == machine.id) & alerts.c.by_agent
    ended_so = alerts.c.resolved_at == machine.revoked_at
    connection.execute(alerts.update().where(raised, ended_so).values(resolved_at=None))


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


def _devices_at(connection: sa.Connection, gateway_id: int) -> Collection[int]:
    return connection.scalars(sa.select(machines.c.id).where(machines.c.gateway_id == gateway_id)).all()

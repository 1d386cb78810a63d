"""Holds the open alerts against those that each agent and gateway names in its health.

Whoever raised an alert knows whether it is open. Its start or its end may never come: an outbox was lost,
or one of the three tiers was put back from a copy.
"""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from sixc_cloud.features.alerts.incidents import AlertStatus, publish_alert, record_alert
from sixc_cloud.features.alerts.stale import BY_GATEWAY, resolve_open
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.machines.records import Joined, joined_machines
from sixc_cloud.platform.cloud import Cloud
from sixc_core.data.durations import SECOND
from sixc_core.protocol.open_alerts import start_of
from sixc_core.protocol.wire import OpenAlert

# An alert's own event follows the health that names it within this.
_PATIENCE_NS = 9 * SECOND

_OPEN = sa.select(*alerts.c["device_id", "by_agent", "incident"]).where(
    alerts.c.resolved_at.is_(None), alerts.c.by_agent | BY_GATEWAY
)


class _Mismatch(NamedTuple):
    device_id: int
    by_agent: bool
    incident: int
    named: OpenAlert | None
    """None if it is open only here."""


class Reconciliation:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._since: dict[_Mismatch, int] = {}

    def check(self) -> None:
        cloud, ticks = self._cloud, self._cloud.ticks()
        with cloud.database.read() as connection:
            found = _mismatches(connection, cloud.now())
            self._since = {each: self._since.get(each, ticks) for each in found}
        if not (due := {each for each, since in self._since.items() if ticks - since >= _PATIENCE_NS}):
            return
        with cloud.database.write() as connection:
            now = cloud.now()
            still = due.intersection(_mismatches(connection, now))
            changed = [alert for each in still for alert in _mend(connection, each, now)]
        self._since = {each: since for each, since in self._since.items() if each not in due}
        publish_alert(cloud.live, *changed)


def _mismatches(connection: sa.Connection, now: int) -> Iterator[_Mismatch]:
    named = dict(_named(joined_machines(connection, now)))
    for device_id, by_agent, incident in connection.execute(_OPEN).all():
        if (its := named.get((device_id, by_agent))) is not None and not its.pop(incident, None):
            yield _Mismatch(device_id, by_agent, incident, None)
    for owner, its in named.items():
        yield from (_Mismatch(*owner, incident, alert) for incident, alert in its.items())


def _named(joined: list[Joined]) -> Iterator[tuple[tuple[int, bool], dict[int, OpenAlert]]]:
    """By device and whether its agent raised them. Two machines with one identity speak for neither."""
    for device in joined:
        if not device.gateway:
            continue
        for raiser, key in ((device, ""), (device.gateway, device.row.key)):
            if raiser.online and not raiser.row.clash and (firing := raiser.health.firing) is not None:
                yield (device.row.id, raiser is device), {each.incident: each for each in firing.get(key, ())}


def _mend(connection: sa.Connection, mismatch: _Mismatch, now: int) -> list[AlertStatus]:
    device_id, by_agent, incident, named = mismatch
    this = alerts.c.incident == incident
    if not named:
        return resolve_open(connection, [device_id], this, at=now, now=now)
    start = start_of(named, now, by_agent=by_agent)
    # One that has ended here stays in the history under another number. It has begun again, and is news.
    ended = alerts.update().where(alerts.c.device_id == device_id, this, alerts.c.resolved_at.is_not(None))
    if connection.execute(ended.values(incident=secrets.randbits(53))).rowcount:
        start = replace(start, time=now)
    return [record_alert(connection, device_id, start, True, now)]

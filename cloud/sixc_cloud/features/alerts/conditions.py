"""Alerts that the cloud raises by itself. Each is open for as long as a survey finds its condition.

The delay runs from when this process first saw the condition, so the cloud's own downtime never counts.
"""

import secrets
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import SEVERITIES, publish_alert, record_alert
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.machines.records import cloud_machine_id, machines
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.feature import Condition, Survey
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert

_Key = tuple[int | None, str]

_OPEN = (
    sa.select(sa.case((machines.c.kind != "cloud", machines.c.id)).label("machine_id"))
    .add_columns(*alerts.c["rule", "incident", "severity", "message", "fired_at", "by_cloud"])
    .join_from(alerts, machines)
    .where(alerts.c.resolved_at.is_(None))
)


class ConditionWatch:
    def __init__(self, cloud: Cloud, surveys: Sequence[Survey] = ()) -> None:
        self._cloud = cloud
        self._surveys = surveys or [each for feature in cloud.features for each in feature.surveys]
        self._since: dict[_Key, int] = {}

    def forget(self) -> None:
        """Whoever takes over starts the delays afresh."""
        self._since = {}

    def check(self) -> None:
        cloud = self._cloud
        with cloud.database.read() as connection:
            surveyed = (_storable(each) for survey in self._surveys for each in survey(cloud, connection))
            found = {each[:2]: each for each in surveyed}
            due = self._due(found)
            if not any(_changes(connection, found, due, cloud.now())):
                return
        # Decided again under the write lock, since a device may have raised the same alert in between.
        with cloud.database.write() as connection:
            now = cloud.now()
            changed = [
                record_alert(
                    connection, owner or cloud_machine_id(connection), alert, False, now, by_cloud=True
                )
                for owner, alert in list(_changes(connection, found, due, now))
            ]
        publish_alert(cloud.live, *changed)

    def _due(self, found: dict[_Key, Condition]) -> set[_Key]:
        ticks, before, due = self._cloud.ticks(), self._since, set()
        self._since = {}
        for key, each in found.items():
            if each.after_s is not None:
                clock = ticks if each.clock is None else each.clock
                self._since[key] = min(before.get(key, clock), clock)
                if clock - self._since[key] >= each.after_s * SECOND:
                    due.add(key)
        return due


def _changes(
    connection: sa.Connection, found: dict[_Key, Condition], due: set[_Key], now: int
) -> Iterator[tuple[int | None, Alert]]:
    unraised = set(due)
    for row in connection.execute(_OPEN).all():
        key = row.machine_id, row.rule
        condition = found.get(key)
        worse = key in due and SEVERITIES.index(found[key].severity) > SEVERITIES.index(row.severity)
        if row.by_cloud and (not condition or worse):
            yield row.machine_id, Alert(max(now, row.fired_at), row.incident, row.rule, row.severity, False)
            continue
        unraised.discard(key)
        if row.by_cloud and condition and condition.message not in ("", row.message):
            yield row.machine_id, _alert(condition, row.fired_at, row.incident)
    for key in found:
        if key in unraised:
            yield key[0], _alert(found[key], now, secrets.randbits(53))


def _storable(condition: Condition) -> Condition:
    """PostgreSQL would give back another text for one with a NUL, which would look like a change."""
    return condition._replace(
        name=condition.name.replace("\0", ""), message=condition.message.replace("\0", "")
    )


def _alert(condition: Condition, time: int, incident: int) -> Alert:
    return Alert(
        time, incident, condition.name, condition.severity, True, condition.message, condition.advice
    )

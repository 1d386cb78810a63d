"""Decides what each target should hear, and sends it. The queue is a table, so a restart loses nothing.

An entry is judged when it is sent, by the alert as it then stands. An incident that has ended by then
makes one message, however its two ends arrived.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import sqlalchemy as sa

from sixc_cloud.features.alerts import messages
from sixc_cloud.features.alerts.incidents import AlertStatus, list_alerts
from sixc_cloud.features.alerts.mutes import Mutes
from sixc_cloud.features.alerts.tables import alerts, notifications
from sixc_cloud.features.alerts.tables import notification_targets as targets
from sixc_cloud.features.alerts.targets import SEND_TIMEOUT_S, Message, record_attempt, send
from sixc_cloud.machines.records import by_id, health_of
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.platform.times import Instant
from sixc_core.data.durations import SECOND
from sixc_core.rules.incidents import sensor_alert

log = logging.getLogger(__name__)

Progress = Literal["pending", "muted", "sent", "sent with its end", "acknowledged first", "too brief"]

_MINUTE = 60 * SECOND
_DIGEST_FROM = 6
_ENTRIES_PER_ROUND = 5000
_LEASE_NS = (SEND_TIMEOUT_S + 10) * SECOND
# One failed read raises a sensor's alert. Only a fault that lasts is worth waking somebody for.
_BRIEF_FAULT_NS = _MINUTE
# An alert this old on arrival comes out of a backlog, where its end may be close behind.
_LATE_NS = 15 * SECOND
_WAIT_FOR_END_NS = 10 * SECOND
_WAIT_FOR_BACKLOG_NS = 2 * _MINUTE
_WAIT_FOR_START_NS = 10 * _MINUTE
# A mute also stops applying when a device loses a tag or moves.
_MUTE_RECHECK_NS = 5 * _MINUTE


@dataclass
class NotificationStatus:
    target: str
    state: Progress
    sent_at: Instant | None


class _EntryState(NamedTuple):
    """An entry's state, and when to look at it again."""

    state: Progress
    due: int | None = None


def list_notifications(connection: sa.Connection, alert_id: int) -> list[NotificationStatus]:
    query = sa.select(targets.c.name, notifications.c.state, notifications.c.sent_at).join(targets)
    rows = connection.execute(query.where(notifications.c.alert_id == alert_id).order_by(targets.c.name))
    return [NotificationStatus(*row) for row in rows]


def claim_targets(cloud: Cloud) -> list[int]:
    """Those with something due. Nobody else serves them until `serve_target` is done or has had its time."""
    now = cloud.now()
    has_work = sa.exists().where(notifications.c.target_id == targets.c.id, notifications.c.due <= now)
    ready = has_work & (targets.c.retry_at <= now) & (targets.c.claimed_until <= now)
    with cloud.database.read() as connection:
        if not connection.scalar(sa.select(targets.c.id).where(ready).limit(1)):
            return []
    with cloud.database.write() as connection:
        claim = targets.update().where(ready).values(claimed_until=now + _LEASE_NS)
        return list(connection.scalars(claim.returning(targets.c.id)))


def serve_target(cloud: Cloud, target_id: int) -> None:
    this = targets.c.id == target_id
    with cloud.database.write() as connection:
        if not (target := connection.execute(sa.select(targets).where(this)).first()):
            return
        news = _sift(connection, target, cloud.now())
    url = cloud.urls[0]
    if len(news) >= _DIGEST_FROM:
        letters = [(news, messages.about_many(news, url))]
    else:
        letters = [([alert], messages.about_one(alert, url)) for alert in news]
    for letter in letters:
        if not _deliver(cloud, target, *letter):
            break
    with cloud.database.write() as connection:
        connection.execute(targets.update().where(this).values(claimed_until=0))
    if letters:
        cloud.live.publish("targets", None, {})


def _sift(connection: sa.Connection, target: Row, now: int) -> list[AlertStatus]:
    """Close or put off the entries that are due but not to be sent, and give the alerts of the others."""
    query = sa.select(notifications, alerts.c.device_id, alerts.c.start_known, alerts.c.by_cloud).join(alerts)
    query = query.where(notifications.c.target_id == target.id, notifications.c.due <= now)
    entries = {row.alert_id: row for row in connection.execute(query.limit(_ENTRIES_PER_ROUND))}
    found = list_alerts(connection, alerts.c.id.in_(entries), limit=_ENTRIES_PER_ROUND)
    mutes, news = Mutes(connection, min([now, *(alert.fired_at for alert in found)])), []
    for alert in found:
        entry = entries[alert.id]
        if entry.state == "sent":
            wanted = target.all_clear and alert.resolved_at is not None and not mutes.lift_at(alert, now)
            held = None if wanted else _EntryState("sent")
        else:
            held = _hold_back(alert, entry, mutes, now) or _wait_for_end(connection, alert, entry, now)
        if held:
            connection.execute(_update(target.id, alert.id).values(held._asdict()))
        else:
            news.append(alert)
    return news


def _hold_back(alert: AlertStatus, entry: Row, mutes: Mutes, now: int) -> _EntryState | None:
    if not entry.start_known and now < entry.queued + _WAIT_FOR_START_NS:
        return _EntryState("pending", entry.queued + _WAIT_FOR_START_NS)
    if alert.acknowledged_at is not None:
        return _EntryState("acknowledged first")
    if alert.rule.startswith(sensor_alert("")) and not entry.by_cloud:
        if alert.resolved_at is not None and alert.resolved_at - alert.fired_at < _BRIEF_FAULT_NS:
            return _EntryState("too brief")
        if alert.resolved_at is None and now < (due := min(alert.fired_at, entry.queued) + _BRIEF_FAULT_NS):
            return _EntryState("pending", due)
    if alert.resolved_at is not None and mutes.cover(alert, alert.fired_at, alert.resolved_at):
        return _EntryState("muted")
    if lifted := mutes.lift_at(alert, now):
        return _EntryState("muted", min(lifted, now + _MUTE_RECHECK_NS))
    return None


def _wait_for_end(connection: sa.Connection, alert: AlertStatus, entry: Row, now: int) -> _EntryState | None:
    if alert.resolved_at is not None or entry.queued - alert.fired_at < _LATE_NS:
        return None
    patience = _WAIT_FOR_BACKLOG_NS if _has_backlog(connection, entry.device_id) else _WAIT_FOR_END_NS
    return _EntryState("pending", now + 2 * SECOND) if now < entry.queued + patience else None


def _has_backlog(connection: sa.Connection, machine_id: int | None) -> bool:
    if machine_id is None:
        return False
    machine = by_id(connection, machine_id)
    return health_of(machine).queue.size_bytes > 0 or _has_backlog(connection, machine.gateway_id)


def _deliver(cloud: Cloud, target: Row, news: Sequence[AlertStatus], message: Message) -> bool:
    """A crash between sending and recording repeats the message, which is better than losing it."""
    if error := send(target.url, message):
        log.warning("cannot notify %s, and will try again: %s", target.name, error)
    now = cloud.now()
    with cloud.database.write() as connection:
        record_attempt(connection, target.id, error, now)
        if error:
            return False
        connection.execute(
            targets.update().where(targets.c.id == target.id).values(claimed_until=now + _LEASE_NS)
        )
        for alert in news:
            # One that went out as firing is judged once more, as it may have ended while it was on its way.
            told = _EntryState("sent", now) if alert.resolved_at is None else _EntryState("sent with its end")
            connection.execute(_update(target.id, alert.id).values(**told._asdict(), sent_at=now))
    return True


def _update(target_id: int, alert_id: int) -> sa.Update:
    return notifications.update().where(
        notifications.c.target_id == target_id, notifications.c.alert_id == alert_id
    )

"""Mute windows. They hold back notifications; the alerts themselves are recorded and shown as ever."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal, get_args
from zoneinfo import ZoneInfo

import msgspec
import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import AlertStatus
from sixc_cloud.features.alerts.tables import TO_ANY_TARGET, mutes, notifications
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.machines.tags import tags
from sixc_cloud.platform.db.database import add_row
from sixc_cloud.platform.errors import NotFoundError
from sixc_cloud.platform.times import Instant
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import LATEST
from sixc_core.errors import ConfigError

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)

# An incident is followed through at most this many windows in a row.
_MAX_WINDOWS = 400


@dataclass
class Weekly:
    """From `opens` on each of `days` until `closes`, which is on the next day unless it is the later time."""

    days: list[Day]
    opens: time
    closes: time
    timezone: str

    def closing(self, instant: int) -> int | None:
        """When the window that holds this instant closes."""
        today = datetime.fromtimestamp(instant // SECOND, zone(self.timezone)).date()
        for day in (today, today - timedelta(1)):
            closes = self._instant(day + timedelta(self.closes <= self.opens), self.closes)
            if DAYS[day.weekday()] in self.days and self._instant(day, self.opens) <= instant < closes:
                return closes
        return None

    def _instant(self, day: date, clock: time) -> int:
        return int(datetime.combine(day, clock, zone(self.timezone)).timestamp()) * SECOND


@dataclass
class Mute:
    """It covers the alerts that match all of `device`, `site`, `tag` and `rule`, where those are given."""

    id: int
    device: str
    site: str
    tag: str
    rule: str
    starts: Instant
    ends: Instant | None
    weekly: Weekly | None
    reason: str
    author: str

    @property
    def subject(self) -> str:
        places = {"device": self.device, "site": self.site, "tag": self.tag}
        where = " with ".join(f"{kind} {name}" for kind, name in places.items() if name)
        return " on ".join(filter(None, (self.rule, where))) or "all alerts"

    def lifts_at(self, instant: int) -> int | None:
        """None unless it is in force at this instant."""
        ends = LATEST if self.ends is None else self.ends
        if not self.starts <= instant < ends:
            return None
        closes = self.weekly.closing(instant) if self.weekly else ends
        return closes and min(closes, ends)


class Mutes:
    """All that are in force at some time after `since`."""

    def __init__(self, connection: sa.Connection, since: int) -> None:
        self._mutes = list_mutes(connection, since)
        wanted = {mute.tag for mute in self._mutes if mute.tag}
        query = sa.select(tags.c.tag, machines.c.kind, machines.c.name).join_from(tags, machines)
        self._tagged = set(map(tuple, connection.execute(query.where(tags.c.tag.in_(wanted)))))

    def lift_at(self, alert: AlertStatus, instant: int) -> int | None:
        """None unless the alert is muted at this instant."""
        return max(filter(None, (mute.lifts_at(instant) for mute in self._about(alert))), default=None)

    def cover(self, alert: AlertStatus, start: int, end: int) -> bool:
        """Whether the alert is muted throughout."""
        for _ in range(_MAX_WINDOWS):
            if (lifted := self.lift_at(alert, start)) is None:
                return False
            if (start := lifted) >= end:
                break
        return True

    def _about(self, alert: AlertStatus) -> Iterable[Mute]:
        return (
            mute
            for mute in self._mutes
            if (not mute.device or (alert.kind, alert.device) == ("device", mute.device))
            and mute.site in ("", alert.site)
            and mute.rule in ("", alert.rule)
            and (not mute.tag or (mute.tag, alert.kind, alert.device) in self._tagged)
        )


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ConfigError(f"{name[:80]!r} is not a time zone: write it like Europe/Berlin or UTC") from None


def list_mutes(connection: sa.Connection, since: int) -> list[Mute]:
    """Those that end after `since`, oldest first."""
    query = sa.select(mutes, machines.c.kind, machines.c.name).outerjoin(machines).order_by(mutes.c.id)
    return [
        Mute(
            id=row.id,
            device=row.name if row.kind == "device" else "",
            site=row.name if row.kind == "gateway" else "",
            tag=row.tag,
            rule=row.rule,
            starts=row.starts,
            ends=row.ends,
            weekly=msgspec.convert(row.weekly, Weekly) if row.weekly else None,
            reason=row.reason,
            author=row.author,
        )
        for row in connection.execute(query.where(mutes.c.ends.is_(None) | (mutes.c.ends > since)))
    ]


def add_mute(
    connection: sa.Connection, mute: Mute, machine: Machine | None, *, from_now: bool = False
) -> int:
    """`machine` is its device, or the gateway of its site. One `from_now` moves with the clock."""
    fields = {name: getattr(mute, name) for name in ("tag", "rule", "starts", "ends", "reason", "author")}
    fields |= {"machine_id": machine and machine.id, "weekly": msgspec.to_builtins(mute.weekly)}
    return add_row(connection, mutes, **fields, from_now=from_now)


def end_mute(connection: sa.Connection, mute_id: int, now: int) -> Mute:
    """The row stays, since a backlog may yet bring an incident from the time that it covered."""
    if not (mute := next((each for each in list_mutes(connection, now) if each.id == mute_id), None)):
        raise NotFoundError(f"there is no mute {mute_id}, or it has ended")
    connection.execute(mutes.update().where(mutes.c.id == mute_id).values(ends=now))
    connection.execute(notifications.update().where(TO_ANY_TARGET, notifications.c.due > now).values(due=now))
    return mute

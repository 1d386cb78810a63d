"""The stored times that stand for a length of time from now. They move when the clock steps.

A feature that stores an expiry, a retry or a lease lists it here, and may then compare it with `now`.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from sixc_cloud.features.alerts.tables import alerts, mutes, notification_targets, notifications
from sixc_cloud.features.commands.records import commands
from sixc_cloud.features.fleet.notices import notices
from sixc_cloud.features.sites.tables import sites
from sixc_cloud.features.training.tables import retrainings
from sixc_cloud.machines.tables import join_tokens, machines
from sixc_cloud.platform.auth.tables import credentials
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import CLOCK_SLACK_NS, EARLIEST, LATEST

_Column = sa.Column[Any]
_MINUTE = 60 * SECOND


class _Deadline(NamedTuple):
    column: _Column
    written: _Column | None = None
    """When it was set. Without one, its own value has to tell."""
    where: sa.ColumnElement[bool] = sa.true()
    longest_ns: int | sa.ColumnElement[int] | None = None
    """Set where it may safely fall due early: it is never further away than this."""


_PENDING = commands.c.state == "pending"
# The first condition lets the index serve.
_WAITING = notifications.c.target_id.in_(sa.select(notification_targets.c.id)) & notifications.c.due.is_not(
    None
)

# A column that another one names as `written` comes after that one.
_DEADLINES = (
    _Deadline(credentials.c.expires, credentials.c.created),
    _Deadline(join_tokens.c.expires),
    _Deadline(commands.c.expires, commands.c.created, _PENDING),
    _Deadline(commands.c.created, where=_PENDING),
    _Deadline(mutes.c.ends, mutes.c.starts, mutes.c.from_now),
    _Deadline(mutes.c.starts, where=mutes.c.from_now),
    _Deadline(notifications.c.due, where=_WAITING, longest_ns=10 * _MINUTE),
    _Deadline(notifications.c.queued, where=_WAITING, longest_ns=0),
    _Deadline(notification_targets.c.retry_at, longest_ns=15 * _MINUTE),
    _Deadline(notification_targets.c.claimed_until, longest_ns=_MINUTE),
    _Deadline(machines.c.online_until, where=machines.c.kind == "gateway", longest_ns=121 * _MINUTE),
    _Deadline(sites.c.watched_until, longest_ns=_MINUTE),
    _Deadline(retrainings.c.due, longest_ns=retrainings.c.every_s * SECOND),
)

# When something happened. Left in the future, it would stay the newest of its kind.
_DATES: tuple[_Column, ...] = (
    *alerts.c["fired_at", "resolved_at", "acknowledged_at", "verdict_at"],
    *machines.c["seen_at", "revoked_at", "joined_at", "void_from"],
    *credentials.c["created", "used"],
    commands.c.created,
    notices.c.time,
    notification_targets.c.sent_at,
)


def move_deadlines(connection: sa.Connection, step_ns: int, *, written_from: int = EARLIEST) -> None:
    for column, written, where, _ in _DEADLINES:
        chosen = where & ((column if written is None else written) >= written_from)
        # 0 stands for none. Far beyond the limits, the sum would overflow.
        in_range = (column != 0) & column.between(EARLIEST, LATEST)
        connection.execute(column.table.update().where(chosen, in_range).values({column: column + step_ns}))


def move_dates(connection: sa.Connection, step_ns: int, *, dated_from: int) -> None:
    """For what was dated by a clock that has turned out to be ahead."""
    for column in _DATES:
        connection.execute(
            column.table.update().where(column >= dated_from).values({column: column + step_ns})
        )


def pull_back_deadlines(connection: sa.Connection, now: int) -> None:
    """For those that no step has moved: written while it was being made, or before steps were noticed."""
    for column, _, where, longest_ns in _DEADLINES:
        if longest_ns is not None:
            too_far = column > longest_ns + now + CLOCK_SLACK_NS
            connection.execute(column.table.update().where(where, too_far).values({column: now}))
    # Nothing counts from a revocation until the next join, so a join in the future would drop all readings.
    connection.execute(
        machines.update().where(machines.c.joined_at > now + CLOCK_SLACK_NS).values(joined_at=now)
    )

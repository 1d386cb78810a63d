"""The stored times that stand for a length of time from now. They move when the clock steps.

A feature that stores an expiry, a retry or a lease lists it in its entry, and may then compare it with `now`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from sixc_core.data.instants import CLOCK_SLACK_NS, EARLIEST, LATEST

_Column = sa.Column[Any]


class Deadline(NamedTuple):
    column: _Column
    written: _Column | None = None
    """When it was set, listed after it if it moves too. Without one, its own value has to tell."""
    where: sa.ColumnElement[bool] = sa.true()
    longest_ns: int | sa.ColumnElement[int] | None = None
    """Set where it may safely fall due early: it is never further away than this."""
    expire: Callable[[sa.Connection, int], None] | None = None
    """Ends for good what is overdue at a time, so that a step back cannot revive it."""
    moves: bool = True


def move_deadlines(
    connection: sa.Connection, deadlines: Sequence[Deadline], step_ns: int, *, written_from: int = EARLIEST
) -> None:
    for column, written, where, *_ in (each for each in deadlines if each.moves):
        chosen = where & ((column if written is None else written) >= written_from)
        # 0 stands for none. Far beyond the limits, the sum would overflow.
        in_range = (column != 0) & column.between(EARLIEST, LATEST)
        connection.execute(column.table.update().where(chosen, in_range).values({column: column + step_ns}))


def move_dates(connection: sa.Connection, dates: Sequence[_Column], step_ns: int, *, dated_from: int) -> None:
    """For what was dated by a clock that has turned out to be ahead. It would stay the newest for long."""
    for column in dates:
        connection.execute(
            column.table.update().where(column >= dated_from).values({column: column + step_ns})
        )


def pull_back_deadlines(connection: sa.Connection, deadlines: Sequence[Deadline], now: int) -> None:
    """For those that no step has moved: written while it was being made, or before steps were noticed."""
    for column, _, where, longest_ns, *_ in deadlines:
        if longest_ns is not None:
            too_far = column > longest_ns + now + CLOCK_SLACK_NS
            connection.execute(column.table.update().where(where, too_far).values({column: now}))

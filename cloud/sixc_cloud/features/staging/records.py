"""Changes and their steps in the store. Each kind has a table of either, with the same core of columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass
from typing import Any, Generic

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Integer, Text

from sixc_cloud.features.staging.stages import S, advance
from sixc_cloud.features.staging.steps import ON_TRIAL, OPEN, State, Timers
from sixc_cloud.machines.records import health_of, machines
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.platform.errors import NotFoundError

Move = tuple[State, S]
"""The state that a step had, and the step as it is now."""

_gateways = machines.alias()


def change_columns() -> list[Column[Any]]:
    return [
        Column("id", Integer, primary_key=True),
        Column("author", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("halted_by", Text, nullable=False, server_default=""),
    ]


def step_columns() -> list[Column[Any]]:
    """`Step` explains them."""
    return [
        Column("state", Text, nullable=False, index=True),
        Column("since", BigInteger, nullable=False),
        Column("canary", Boolean, nullable=False),
        Column("proven", Boolean, nullable=False),
        Column("silence", Text, nullable=False, server_default=""),
        Column("reason", Text, nullable=False),
    ]


@dataclass(frozen=True)
class ChangeKind(Generic[S]):
    noun: str
    event: str
    """What `/api/live` sends when one has moved."""
    changes: sa.Table
    steps: sa.Table
    """Its key is the change's id, then the machine's."""
    build: Callable[[sa.Connection, Sequence[Row]], list[S]]
    """From rows with the columns of both tables, for which `common_fields` does most of the work."""
    resume_command: Callable[[S], str]
    after_failure: Callable[[S], str]
    """The advice of the alert."""
    saving: Callable[[sa.Connection, Sequence[Move[S]]], AbstractContextManager[object]] = (
        lambda _connection, _moves: nullcontext()
    )
    """Does what else has to happen before and after these moves are written."""

    @property
    def change_id(self) -> sa.ColumnElement[int]:
        return next(iter(self.steps.primary_key))

    @property
    def machine_id(self) -> sa.ColumnElement[int]:
        return list(self.steps.primary_key)[1]

    @property
    def is_open(self) -> sa.ColumnElement[bool]:
        return self.steps.c.state.in_(OPEN)

    def find(self, connection: sa.Connection, change_id: int) -> Row:
        if row := connection.execute(sa.select(self.changes).filter_by(id=change_id)).first():
            return row
        raise NotFoundError(f"there is no {self.noun} {change_id}")

    def load(self, connection: sa.Connection, now: int, *conditions: sa.ColumnElement[bool]) -> list[S]:
        """Gateways, then devices, each by name, and then oldest first."""
        query = sa.select(
            self.steps,
            self.changes,
            machines.c.id.label("machine_number"),
            machines.c.name.label("machine"),
            *machines.c["kind", "gateway_id", "health", "revoked_at", "config_version"],
            _is_online(now).label("online"),
        )
        order = (machines.c.kind.desc(), machines.c.name, self.changes.c.id)
        rows = connection.execute(query.select_from(self._joined()).where(*conditions).order_by(*order))
        return self.build(connection, rows.all())

    def load_by_change(
        self, connection: sa.Connection, now: int, change_ids: Iterable[int], *which: sa.ColumnElement[bool]
    ) -> defaultdict[int, list[S]]:
        found = defaultdict(list)
        for step in self.load(connection, now, self.change_id.in_(change_ids), *which):
            found[step.change_id].append(step)
        return found

    def moving(self, now: int) -> sa.Select[str, int]:
        """The noun and id of each change that could move. One that only waits for offline machines cannot."""
        steps = self.steps.c
        is_timed = steps.state.in_(ON_TRIAL) & (steps.canary | (steps.silence == ""))
        unblocked = _is_online(now) | machines.c.revoked_at.is_not(None) | is_timed
        query = sa.select(sa.literal(self.noun), self.change_id).select_from(self._joined())
        return query.where(self.is_open, unblocked).distinct()

    def moves(
        self, connection: sa.Connection, change_ids: Iterable[int], now: int, timers: Timers
    ) -> list[Move[S]]:
        """What the latest reports move on. It only reads."""
        found: list[Move[S]] = []
        for steps in self.load_by_change(
            connection, now, change_ids, self.is_open | self.steps.c.canary
        ).values():
            before = [copy(step) for step in steps]
            advance(steps, now, timers)
            found += [(old.state, new) for old, new in zip(before, steps, strict=True) if old != new]
        return found

    def save(self, connection: sa.Connection, moves: Sequence[Move[S]]) -> None:
        if not moves:
            return
        # One that `saving` has just replaced stays so, whatever its own trial has come to.
        its_own = self.steps.update().where(
            self.change_id == sa.bindparam("change"),
            self.machine_id == sa.bindparam("machine"),
            self.steps.c.state == sa.bindparam("left"),
        )
        rows = [
            {"change": step.change_id, "machine": step.machine_id, "left": left, **step.stored()}
            for left, step in moves
        ]
        with self.saving(connection, moves):
            connection.execute(its_own, rows)

    def end(self, connection: sa.Connection, steps: Iterable[S], state: State, reason: str, now: int) -> None:
        moves = [(step.state, step) for step in steps]
        for _, step in moves:
            step.enter(state, now, reason)
        self.save(connection, moves)

    def add_steps(
        self, connection: sa.Connection, change_id: int, rows: Sequence[dict[str, Any]], now: int
    ) -> None:
        """Each row has the machine's id and the kind's own columns."""
        waiting = {"state": "waiting", "since": now, "canary": False, "proven": False, "reason": ""}
        if rows:
            connection.execute(self.steps.insert().values({self.change_id.key: change_id, **waiting}), rows)

    def _joined(self) -> sa.FromClause:
        joined = self.steps.join(self.changes).join(machines)
        return joined.outerjoin(_gateways, _gateways.c.id == machines.c.gateway_id)


def common_fields(row: Row) -> dict[str, Any]:
    same = (
        "machine",
        "kind",
        "gateway_id",
        "halted_by",
        "state",
        "since",
        "canary",
        "proven",
        "silence",
        "reason",
    )
    return {name: getattr(row, name) for name in same} | {
        "change_id": row.id,
        "machine_id": row.machine_number,
        "revoked": row.revoked_at is not None,
        "online": bool(row.online),
        "health": health_of(row),
    }


def _is_online(now: int) -> sa.ColumnElement[bool]:
    site_is_online = (machines.c.kind == "gateway") | (_gateways.c.online_until > now)
    return (machines.c.online_until > now) & site_is_online

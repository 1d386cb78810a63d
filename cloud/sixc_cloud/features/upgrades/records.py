"""Upgrades in the store: starting and cancelling one, and the orders that follow from it."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, Table, Text

from sixc_cloud.features.staging.records import ChangeKind, change_columns, common_fields, step_columns
from sixc_cloud.features.staging.steering import move, resolve_alerts
from sixc_cloud.features.upgrades.steps import SUBJECT, UpgradeStep, order
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.db.database import add_row
from sixc_cloud.platform.db.tables import metadata

upgrades = Table(
    "upgrades",
    metadata,
    *change_columns(),
    Column("version", Text, nullable=False),
    Column("scope", Text, nullable=False),
)

upgrade_steps = Table(
    "upgrade_steps",
    metadata,
    Column("upgrade_id", ForeignKey("upgrades.id", ondelete="CASCADE"), primary_key=True),
    Column("machine_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    *step_columns(),
)

UPGRADES = ChangeKind(
    "upgrade",
    "upgrade",
    upgrades,
    upgrade_steps,
    lambda _, rows: [UpgradeStep(**common_fields(row), version=row.version) for row in rows],
    resume_command=lambda _: "sixc upgrade --resume",
    after_failure=lambda step: (
        f"The {step.kind} carries on with the version that it had. This alert ends with its next upgrade."
    ),
)


def start(
    connection: sa.Connection, version: str, scope: str, targets: Sequence[Machine], author: str, now: int
) -> int:
    """It takes its machines over from any earlier upgrade."""
    upgrade_id = add_row(connection, upgrades, version=version, scope=scope, author=author, created=now)
    ids = {machine.id for machine in targets}
    _cancel(connection, upgrade_steps.c.machine_id.in_(ids), f"upgrade {upgrade_id} took over", now)
    UPGRADES.add_steps(connection, upgrade_id, [{"machine_id": each} for each in ids], now)
    resolve_alerts(connection, SUBJECT, ids, now)
    move(connection, UPGRADES, [upgrade_id], now)
    return upgrade_id


def cancel(connection: sa.Connection, upgrade_id: int, author: str, now: int) -> bool:
    """Say whether anything was left to cancel."""
    return _cancel(connection, upgrade_steps.c.upgrade_id == upgrade_id, f"by {author}", now)


def wanted_at_site(connection: sa.Connection, gateway_id: int) -> dict[str, str]:
    """The order for each machine whose turn it is, by its key; the gateway's own is under ""."""
    query = (
        sa.select(machines.c.id, machines.c.key, upgrades.c.version, upgrade_steps.c.upgrade_id)
        .select_from(upgrade_steps.join(upgrades).join(machines))
        .where(upgrade_steps.c.state == "watched")
        .where((machines.c.id == gateway_id) | (machines.c.gateway_id == gateway_id))
    )
    return {
        "" if machine_id == gateway_id else key: order(version, upgrade_id)
        for machine_id, key, version, upgrade_id in connection.execute(query)
    }


def _cancel(connection: sa.Connection, which: sa.ColumnElement[bool], reason: str, now: int) -> bool:
    steps = UPGRADES.load(connection, now, which, UPGRADES.is_open)
    UPGRADES.end(connection, steps, "cancelled", reason, now)
    return bool(steps)

"""How far upgrades have come, as the API and the page show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.errors import NotFoundError
from sixc_cloud.store.upgrades_schema import upgrades
from sixc_cloud.times import Instant
from sixc_cloud.upgrades.records import load_steps
from sixc_cloud.upgrades.steps import OPEN, Step, holdups

_LISTED = 20

Phase = Literal["waiting", "installing", "trying", "done", "failed", "cancelled"]
Outcome = Literal["running", "done", "failed", "cancelled"]


@dataclass(slots=True)
class MachineProgress:
    kind: str
    name: str
    online: bool
    version: str
    """The one it runs now."""
    first: bool
    state: Phase
    reason: str


@dataclass(slots=True)
class UpgradeStatus:
    id: int
    version: str
    scope: str
    author: str
    created: Instant
    state: Outcome
    machines: list[MachineProgress]


def list_upgrades(connection: sa.Connection, now: int, only: int | None = None) -> list[UpgradeStatus]:
    """The latest, newest first."""
    query = sa.select(upgrades).order_by(upgrades.c.id.desc()).limit(_LISTED)
    rows = connection.execute(query if only is None else query.where(upgrades.c.id == only)).all()
    steps = load_steps(connection, [row.id for row in rows], now)
    return [
        UpgradeStatus(**row._mapping, state=_outcome(steps[row.id]), machines=_machines(steps[row.id]))
        for row in rows
    ]


def upgrade_status(connection: sa.Connection, upgrade_id: int, now: int) -> UpgradeStatus:
    if not (found := list_upgrades(connection, now, upgrade_id)):
        raise NotFoundError(f"there is no upgrade {upgrade_id}")
    return found[0]


def _outcome(steps: Sequence[Step]) -> Outcome:
    states = {step.state for step in steps}
    if states.intersection(OPEN):
        return "running"
    return "failed" if "failed" in states else "cancelled" if "cancelled" in states else "done"


def _machines(steps: Sequence[Step]) -> list[MachineProgress]:
    held = holdups(steps)
    return [
        MachineProgress(
            step.kind, step.name, step.online, step.health.version, step.first, *_phase(step, held)
        )
        for step in steps
    ]


def _phase(step: Step, held: dict[int, str]) -> tuple[Phase, str]:
    offline = "" if step.online else "it is offline"
    if step.state == "waiting":
        return "waiting", held[step.machine_id] or offline
    if step.state != "asked":
        return step.state, step.reason
    if step.health.version == step.version:
        return "trying", offline
    if step.activity:
        _, _, detail = step.activity.partition(": ")
        return "installing", detail if step.online else "it is restarting, or offline"
    return "waiting", offline

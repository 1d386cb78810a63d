"""How far upgrades have come, as the API and the page show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.features.staging.progress import ChangeStatus, Progress, progress_fields, status_fields
from sixc_cloud.features.staging.stages import holdups
from sixc_cloud.features.upgrades.records import UPGRADES, upgrades
from sixc_cloud.features.upgrades.steps import UpgradeStep
from sixc_cloud.platform.db.tables import Row

_LISTED = 20

Phase = Literal["waiting", "installing", "trying", "done", "failed", "cancelled"]


@dataclass(kw_only=True)
class MachineProgress(Progress):
    kind: str
    version: str
    """The one it runs now."""
    first: bool
    """The same as `canary`."""
    state: Phase


@dataclass(kw_only=True)
class UpgradeStatus(ChangeStatus):
    version: str
    scope: str
    machines: list[MachineProgress]


def list_upgrades(connection: sa.Connection, now: int) -> list[UpgradeStatus]:
    """The latest, newest first."""
    rows = connection.execute(sa.select(upgrades).order_by(upgrades.c.id.desc()).limit(_LISTED)).all()
    steps = UPGRADES.load_by_change(connection, now, [row.id for row in rows])
    return [_status(row, steps[row.id]) for row in rows]


def upgrade_status(connection: sa.Connection, upgrade_id: int, now: int) -> UpgradeStatus:
    upgrade = UPGRADES.find(connection, upgrade_id)
    return _status(upgrade, UPGRADES.load(connection, now, upgrades.c.id == upgrade_id))


def _status(upgrade: Row, steps: Sequence[UpgradeStep]) -> UpgradeStatus:
    held = holdups(steps)
    status = UpgradeStatus(
        **status_fields(upgrade, steps),
        version=upgrade.version,
        scope=upgrade.scope,
        machines=[_progress(step, held.get(step.machine_id, "")) for step in steps],
    )
    if status.state == "done" and any(each.state == "cancelled" for each in status.machines):
        status.state = "cancelled"
    return status


def _progress(step: UpgradeStep, holdup: str) -> MachineProgress:
    phase, reason = _phase(step, holdup)
    return MachineProgress(
        **progress_fields(step, reason),
        kind=step.kind,
        version=step.health.version,
        first=step.canary,
        state=phase,
    )


def _phase(step: UpgradeStep, holdup: str) -> tuple[Phase, str]:
    offline = "" if step.online else "it is offline"
    match step.state:
        case "waiting":
            return "waiting", holdup or offline
        case "active" | "unchanged":
            return "done", step.reason
        case "failed":
            return "failed", step.reason
        case "watched" if step.health.version == step.version:
            return "trying", offline
        case "watched" if step.has_begun:
            return "installing", step.health.release.delay if step.online else "it is restarting, or offline"
        case "watched":
            return "waiting", offline or ("it has not taken up the order" if step.silence else "")
    return "cancelled", step.reason

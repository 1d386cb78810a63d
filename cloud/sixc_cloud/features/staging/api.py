"""Halting and resuming, which work the same for roll-outs, upgrades and config pushes."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter

from sixc_cloud.features.staging import steering
from sixc_cloud.features.staging.job import announce_change
from sixc_cloud.features.staging.progress import ChangeStatus
from sixc_cloud.features.staging.records import ChangeKind
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Admin, Id, Operator, TheCloud

LONGEST_TRIAL_S = 30 * 86_400


def add_steering(
    router: APIRouter,
    path: str,
    kind: ChangeKind[Any],
    status: Callable[[sa.Connection, int, int], ChangeStatus],
) -> None:
    answer = status.__annotations__["return"]

    @router.post(f"{path}/{{change_id}}/halt", name=f"halt_{kind.event}", response_model=answer)
    def halt(cloud: TheCloud, caller: Operator, change_id: Id) -> ChangeStatus:
        """No other machine gets its turn. Trials that are under way go on."""
        with cloud.database.write() as connection:
            steering.halt(connection, kind, change_id, caller.name, caller.at)
            audit(connection, caller, "halted", f"{kind.noun} {change_id}")
            result = status(connection, change_id, caller.at)
        announce_change(cloud, kind)
        return result

    @router.post(f"{path}/{{change_id}}/resume", name=f"resume_{kind.event}", response_model=answer)
    def resume(cloud: TheCloud, caller: Admin, change_id: Id) -> ChangeStatus:
        """After a halt. If a silent canary caused it, another machine becomes the canary."""
        with cloud.database.write() as connection:
            steering.resume(connection, kind, change_id, caller.at)
            audit(connection, caller, "resumed", f"{kind.noun} {change_id}")
            result = status(connection, change_id, caller.at)
        announce_change(cloud, kind)
        return result

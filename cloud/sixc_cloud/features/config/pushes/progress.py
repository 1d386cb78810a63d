"""How far config pushes have come, as the API and the pages show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.features.config.pushes.records import PUSHES
from sixc_cloud.features.config.pushes.steps import PushStep
from sixc_cloud.features.config.tables import config_pushes
from sixc_cloud.features.staging.progress import (
    ChangeStatus,
    Progress,
    progress_fields,
    stage_state,
    status_fields,
)
from sixc_cloud.features.staging.stages import holdups
from sixc_cloud.platform.web.wording import StageCard
from sixc_core.data.durations import spell

Phase = Literal["waiting", "starting", "trying", "done", "failed", "cancelled", "superseded", "rolled_back"]

OFFLINE = "it is offline, and gets the config when it returns"


@dataclass(kw_only=True)
class PushProgress(Progress):
    state: Phase
    tried_s: float
    """How much of its trial a canary has behind it."""


@dataclass(kw_only=True)
class PushStatus(ChangeStatus):
    tag: str
    version: int
    previous: int
    """The version whose text a roll-back restores; 0 for no layer."""
    trial_s: float
    devices: list[PushProgress]
    """Without those that have left the tag or were revoked before their verdict."""


def push_status(
    connection: sa.Connection, push_id: int, now: int, withheld: Mapping[int, str] = {}
) -> PushStatus:
    push = PUSHES.find(connection, push_id)
    steps = PUSHES.load(connection, now, config_pushes.c.id == push_id)
    held, fields = holdups(steps), status_fields(push, steps)
    if not steps and push.in_force == push.version:  # the tag had no device to try it on
        fields["state"] = "done"
    return PushStatus(
        **fields,
        tag=push.tag,
        version=push.version,
        previous=push.previous,
        trial_s=push.trial_s,
        devices=[
            _progress(step, held.get(step.machine_id, ""), withheld.get(step.machine_id, ""))
            for step in steps
            if step.state != "cancelled"
        ],
    )


def _progress(step: PushStep, holdup: str, withheld: str) -> PushProgress:
    phase, reason = _phase(step, holdup)
    if withheld and phase in ("waiting", "starting"):
        phase, reason = "waiting", withheld
    return PushProgress(
        **progress_fields(step, reason), state=phase, tried_s=step.watch.tried_s if step.watch else 0
    )


def _phase(step: PushStep, holdup: str) -> tuple[Phase, str]:
    match step.state:
        case "waiting":
            return "waiting", holdup or ("" if step.online else OFFLINE)
        case "active" | "unchanged":
            return "done", ""
        case "failed" | "superseded" | "rolled_back":
            return step.state, step.reason
        case "watched":
            delay = "it is offline" if not step.online else "it does not answer" if step.silence else ""
            if step.watch and (step.has_begun or step.watch.confirming):
                return "trying", delay or f"it is on trial for {spell(step.trial_s)}"
            return ("starting", delay) if step.online else ("waiting", OFFLINE)
    return "cancelled", step.reason


def push_stages(push: PushStatus) -> list[StageCard]:
    canaries = [device for device in push.devices if device.canary]
    rest = [device for device in push.devices if not device.canary]
    has_passed = any(device.verdict == "passed" for device in canaries)
    if not canaries and all(device.verdict == "passed" for device in rest):
        rest = []
    return [
        StageCard(
            "Canary",
            "one device, on trial",
            *stage_state(push, canaries, canaries or rest, has_begun=bool(canaries)),
        ),
        StageCard("Rest", "once that has passed", *stage_state(push, rest, rest, has_begun=has_passed)),
    ]

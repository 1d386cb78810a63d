"""How far roll-outs have come, as the API and the pages show it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.features.rollouts.records import ROLLOUTS, rollouts
from sixc_cloud.features.rollouts.steps import ModelStep
from sixc_cloud.features.staging.progress import (
    ChangeStatus,
    Progress,
    progress_fields,
    stage_state,
    status_fields,
)
from sixc_cloud.features.staging.stages import holdups, proven_batches
from sixc_cloud.features.staging.steps import OPEN, READY, State
from sixc_cloud.platform.errors import NotFoundError
from sixc_cloud.platform.web.wording import StageCard
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.names import short_id
from sixc_core.protocol.deployment import Running, Trial

_ARRIVING = ("waiting", "fetching", "shadow", "passed", "switching")

Phase = State | Literal["fetching", "switching"]
StageName = Literal["shadow", "canary", "rest"]

_QUIET_S = 10


@dataclass(slots=True)
class TrialFigures:
    windows: int
    alarms: int
    latency_s: float
    allowed_s: float
    """The time from one decision to the next."""
    compared: int
    """In shadow: the windows that the model in charge decided too. The rest is about those."""
    agreed: int
    incumbent_alarms: int


@dataclass(kw_only=True)
class DeviceProgress(Progress):
    model: str
    """The id of the version that it gets."""
    state: Phase
    in_charge: bool
    """The device has confirmed it. While the state is `watched`, the gates can still undo that."""
    trial_windows: int
    shadow_trial: TrialFigures | None
    active_trial: TrialFigures | None


@dataclass(kw_only=True)
class RolloutStatus(ChangeStatus):
    name: str
    inputs: dict[str, str]
    stage: StageName
    """The furthest that it has reached."""
    can_roll_back: bool
    devices: list[DeviceProgress]


def list_rollouts(
    connection: sa.Connection, now: int, *conditions: sa.ColumnElement[bool], limit: int = 20, offset: int = 0
) -> list[RolloutStatus]:
    """Newest first."""
    query = sa.select(rollouts).where(*conditions).order_by(rollouts.c.id.desc())
    rows = connection.execute(query.limit(limit).offset(offset)).all()
    steps = ROLLOUTS.load_by_change(connection, now, [row.id for row in rows])
    return [
        RolloutStatus(
            **status_fields(row, steps[row.id]),
            name=row.name,
            inputs=row.inputs,
            stage=_stage(steps[row.id]),
            can_roll_back=any(step.state in (*OPEN, "active") for step in steps[row.id]),
            devices=_devices(steps[row.id], now),
        )
        for row in rows
    ]


def rollout_status(connection: sa.Connection, rollout_id: int, now: int) -> RolloutStatus:
    if not (found := list_rollouts(connection, now, rollouts.c.id == rollout_id)):
        raise NotFoundError(f"there is no roll-out {rollout_id}: `sixc model rollouts` lists them")
    return found[0]


def progress_of(step: ModelStep, now: int, holdup: str = "") -> DeviceProgress:
    phase, reason = _phase(step, now, holdup)
    fields = progress_fields(step, reason)
    if phase == "switching":
        fields["verdict"] = "pending"
    return DeviceProgress(
        **fields,
        model=short_id(step.digest),
        state=phase,
        in_charge=phase in ("watched", "active", "unchanged"),
        trial_windows=step.trial_windows,
        shadow_trial=_figures(step.trial if phase == "shadow" else step.shadow_trial),
        active_trial=_figures(step.trial if phase == "watched" else step.active_trial),
    )


def _stage(steps: Sequence[ModelStep]) -> StageName:
    return "rest" if proven_batches(steps) else "canary" if any(step.canary for step in steps) else "shadow"


def _devices(steps: Sequence[ModelStep], now: int) -> list[DeviceProgress]:
    held = holdups(steps)
    return [progress_of(step, now, held.get(step.machine_id, "")) for step in steps]


def _phase(step: ModelStep, now: int, holdup: str) -> tuple[Phase, str]:
    if step.state == "active" and not step.running:  # as after a roll-back to it, or on a new SD card
        return "switching", _delay(step, now)
    if step.state not in OPEN:
        return step.state, step.reason
    if step.state in READY:
        return step.state, holdup if step.online else _delay(step, now)
    if step.running:
        return step.state, _delay(step, now)
    is_fetching = step.state == "shadow" or step.report.fetched_percent is not None
    return "fetching" if is_fetching else "switching", _delay(step, now)


def _delay(step: ModelStep, now: int) -> str:
    if not step.online:
        return "it is offline, and catches up when it returns"
    if step.running:
        return _lack_of_readings(step, step.running, now)
    if (percent := step.report.fetched_percent) is not None:
        return "it is checking the file" if percent == 100 else f"{percent} % of the file has arrived"
    if step.silence or (step.state == "active" and _is_overdue(step, now, step.patience_s)):
        return "it has not taken up the order: see that it and its gateway run the cloud's version of sixc"
    return ""


def _lack_of_readings(step: ModelStep, running: Running, now: int) -> str:
    for sensor in sorted({channel.partition(".")[0] for channel in running.inputs}):
        if step.health.sensors.get(sensor) == "ended":
            return f"it gives no readings, as {sensor} has played to its end"
        if fault := step.health.faults.get(sensor):
            return f"it gives no readings ({sensor}: {fault})"
    if not step.silence and not _is_overdue(step, now, _QUIET_S + 2 * step.report_span_s):
        return ""
    amount = "too few" if running.trial and running.trial.windows else "no"
    needed = f"{step.model.window:,} in a row, one every {spell(step.model.period_s)}"
    return f"it gives {amount} readings: the model needs {needed}"


def _is_overdue(step: ModelStep, now: int, patience_s: float) -> bool:
    """Only for a hint. Nothing is decided by the wall clock."""
    so_far_s = step.model.decides_every_s * (step.trial.windows if step.trial else 0)
    return now - step.since > (patience_s + 2 * so_far_s) * SECOND


def _figures(trial: Trial | None) -> TrialFigures | None:
    if trial is None:
        return None
    return TrialFigures(
        trial.windows,
        trial.alarms,
        trial.latency_ns / SECOND,
        trial.allowed_ns / SECOND,
        trial.compared,
        trial.agreed,
        trial.incumbent_alarms,
    )


def rollout_stages(rollout: RolloutStatus) -> list[StageCard]:
    changed = [device for device in rollout.devices if device.state != "unchanged"]
    canaries = [device for device in changed if device.canary]
    shared = Counter(device.model for device in changed)  # one with a file of its own is its own canary
    rest = [device for device in changed if not device.canary and shared[device.model] > 1]
    return [
        StageCard("Shadow", "beside the old model, driving nothing", *_shadow(changed)),
        StageCard(
            "Canary",
            "in charge, on trial",
            *stage_state(rollout, canaries, changed, has_begun=bool(canaries)),
        ),
        StageCard(
            "Rest",
            "in charge everywhere",
            *stage_state(rollout, rest, rest, has_begun=rollout.stage == "rest"),
        ),
    ]


def worst_first(devices: Sequence[DeviceProgress]) -> list[DeviceProgress]:
    return sorted(devices, key=lambda device: (device.state != "failed", not device.canary, device.name))


def _shadow(devices: Sequence[DeviceProgress]) -> tuple[str, str]:
    if failed := sum(
        device.state == "failed" and not device.canary and not device.active_trial for device in devices
    ):
        return "critical", f"Failed on {failed:,}"
    trying = sum(device.state in ("fetching", "shadow") and not device.canary for device in devices)
    tried = [device for device in devices if device.shadow_trial and device.state != "shadow"]
    if trying:
        return "info", f"{len(tried):,} of {len(tried) + trying:,} passed"
    if tried:
        return "ok", f"{len(tried):,} passed"
    if any(device.canary for device in devices):
        return "neutral", "No old model to run beside"
    return "neutral", "Not yet" if any(device.state in _ARRIVING for device in devices) else "Not run"

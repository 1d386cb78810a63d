"""How far roll-outs have come, as the API and the pages show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.errors import NotFoundError
from sixc_cloud.registry import short_id
from sixc_cloud.rollouts.records import batches, load_steps
from sixc_cloud.rollouts.steps import OPEN, State, Step, holdup
from sixc_cloud.store.models_schema import rollout_steps, rollouts
from sixc_cloud.times import Instant
from sixc_core.delivery.deployment import Running, Trial
from sixc_core.durations import SECOND, spell

Phase = State | Literal["fetching", "switching"]
Outcome = Literal["running", "done", "failed", "superseded", "cancelled", "rolled_back", "removed"]
Stage = Literal["shadow", "canary", "rest"]

# The first of these that any device has come to speaks for a roll-out.
_SETBACKS: tuple[Outcome, ...] = ("failed", "rolled_back", "superseded")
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


@dataclass(slots=True)
class DeviceProgress:
    name: str
    online: bool
    model: str
    """The id of the version that it gets."""
    canary: bool
    state: Phase
    in_charge: bool
    """The device has confirmed it. While the state is `watched`, the gates can still undo that."""
    reason: str
    """What it waits for, or why it ended as it did."""
    trial_windows: int
    shadow_trial: TrialFigures | None
    active_trial: TrialFigures | None


@dataclass(slots=True)
class RolloutStatus:
    id: int
    name: str
    author: str
    created: Instant
    inputs: dict[str, str]
    state: Outcome
    stage: Stage
    """The furthest that it has reached."""
    reason: str
    """Its first setback, if it had one."""
    can_roll_back: bool
    devices: list[DeviceProgress]


def list_rollouts(
    connection: sa.Connection, now: int, *conditions: sa.ColumnElement[bool], limit: int = 20, offset: int = 0
) -> list[RolloutStatus]:
    """Newest first."""
    query = sa.select(rollouts).where(*conditions).order_by(rollouts.c.id.desc())
    rows = connection.execute(query.limit(limit).offset(offset)).all()
    steps = defaultdict(list)
    for step in load_steps(connection, now, rollout_steps.c.rollout_id.in_([row.id for row in rows])):
        steps[step.rollout_id].append(step)
    return [
        RolloutStatus(
            row.id,
            row.name,
            row.author,
            row.created,
            row.inputs,
            state=_outcome(steps[row.id]),
            stage=_stage(steps[row.id]),
            reason=_setback(steps[row.id]),
            can_roll_back=any(step.state in (*OPEN, "active") for step in steps[row.id]),
            devices=_devices(steps[row.id], now),
        )
        for row in rows
    ]


def rollout_status(connection: sa.Connection, rollout_id: int, now: int) -> RolloutStatus:
    if not (found := list_rollouts(connection, now, rollouts.c.id == rollout_id)):
        raise NotFoundError(f"there is no roll-out {rollout_id}: `sixc model rollouts` lists them")
    return found[0]


def progress_of(step: Step, now: int, ahead: Step | None = None) -> DeviceProgress:
    """`ahead` is the step whose trial it waits for."""
    phase, reason = _phase(step, now, ahead)
    return DeviceProgress(
        step.device,
        step.online,
        short_id(step.digest),
        step.canary,
        phase,
        phase in ("watched", "active", "unchanged"),
        reason,
        step.trial_windows,
        _figures(step.trial if phase == "shadow" else step.shadow_trial),
        _figures(step.trial if phase == "watched" else step.active_trial),
    )


def _outcome(steps: Sequence[Step]) -> Outcome:
    states = {step.state for step in steps}
    if states.intersection(OPEN):
        return "running"
    if setback := next((each for each in _SETBACKS if each in states), None):
        return setback
    if states.intersection(("active", "unchanged", "replaced")):
        return "done"
    return "removed" if "removed" in states else "cancelled"


def _stage(steps: Sequence[Step]) -> Stage:
    canaries = [step for step in steps if step.canary]
    return "rest" if any(step.proven for step in canaries) else "canary" if canaries else "shadow"


def _setback(steps: Sequence[Step]) -> str:
    ended = (step for state in _SETBACKS for step in steps if step.state == state)
    return next((f"{step.device}: {step.reason}" for step in ended), "")


def _devices(steps: Sequence[Step], now: int) -> list[DeviceProgress]:
    ahead = {digest: holdup(batch, now) for (_, digest), batch in batches(steps).items()}
    return [progress_of(step, now, ahead[step.digest]) for step in steps]


def _phase(step: Step, now: int, ahead: Step | None) -> tuple[Phase, str]:
    if step.state == "active" and not step.running:  # as after a roll-back to it, or on a new SD card
        return "switching", _delay(step, now)
    if step.state not in OPEN:
        return step.state, step.reason
    if step.state in ("waiting", "passed"):
        turn = f"{ahead.device} {'goes first' if ahead.canary else 'is still in shadow'}" if ahead else ""
        return step.state, turn if step.online else _delay(step, now)
    if step.running:
        return step.state, _delay(step, now)
    is_fetching = step.state == "shadow" or step.report.fetched_percent is not None
    return "fetching" if is_fetching else "switching", _delay(step, now)


def _delay(step: Step, now: int) -> str:
    if not step.online:
        return "it is offline, and catches up when it returns"
    if step.running:
        return _lack_of_readings(step, step.running, now)
    if (percent := step.report.fetched_percent) is not None:
        return "it is checking the file" if percent == 100 else f"{percent} % of the file has arrived"
    if step.is_overdue(now):
        return "it has not taken up the order: see that it and its gateway run the cloud's version of sixc"
    return ""


def _lack_of_readings(step: Step, running: Running, now: int) -> str:
    for sensor in sorted({channel.partition(".")[0] for channel in running.inputs}):
        if step.health.sensors.get(sensor) == "ended":
            return f"it gives no readings, as {sensor} has played to its end"
        if fault := step.health.faults.get(sensor):
            return f"it gives no readings ({sensor}: {fault})"
    if not step.is_overdue(now, _QUIET_S):
        return ""
    amount = "too few" if running.trial and running.trial.windows else "no"
    needed = f"{step.model.window:,} in a row, one every {spell(step.model.period_s)}"
    return f"it gives {amount} readings: the model needs {needed}"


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

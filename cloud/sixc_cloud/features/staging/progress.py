"""What the API and the pages show of every kind of change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sixc_cloud.features.staging.stages import proven_batches, silent_canaries
from sixc_cloud.features.staging.steps import OPEN, State, Step
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.platform.times import Instant

Outcome = Literal["running", "done", "failed", "superseded", "cancelled", "rolled_back", "removed"]

# The first of these that any machine has come to speaks for a change.
_SETBACKS: tuple[Outcome, ...] = ("failed", "rolled_back", "superseded")
_SUCCESSES = ("active", "unchanged")


@dataclass(kw_only=True)
class Progress:
    name: str
    state: str
    online: bool
    canary: bool
    verdict: Literal["pending", "passed", "ended"]
    """`ended` is any end but success. `state` says which."""
    silent: bool
    """It is on trial, and has been offline or has got no further for too long."""
    reason: str
    """What it waits for, or why it ended as it did."""


@dataclass(kw_only=True)
class ChangeStatus:
    id: int
    author: str
    created: Instant
    state: Outcome
    reason: str
    """Its first setback, if it had one."""
    halted: str
    """While it is running: why no other machine gets its turn until somebody resumes it."""
    can_halt: bool
    proven: bool
    """No machine still waits for a canary to pass."""


def progress_fields(step: Step, reason: str) -> dict[str, Any]:
    return {
        "name": step.machine,
        "online": step.online,
        "canary": step.canary,
        "verdict": "pending" if step.state in OPEN else "passed" if step.state in _SUCCESSES else "ended",
        "silent": bool(step.silence),
        "reason": reason,
    }


def status_fields(change: Row, steps: Sequence[Step]) -> dict[str, Any]:
    setbacks = (step for state in _SETBACKS for step in steps if step.state == state)
    state = _outcome({step.state for step in steps})
    return {
        "id": change.id,
        "author": change.author,
        "created": change.created,
        "state": state,
        "reason": next((f"{step.machine}: {step.reason}" for step in setbacks), ""),
        "halted": _halt(change, steps) if state == "running" else "",
        "can_halt": not change.halted_by and any(step.is_unreached for step in steps),
        "proven": {step.batch for step in steps if step.state in OPEN} <= proven_batches(steps),
    }


def describe_silence(step: Step) -> str:
    return "has stopped reporting on its trial" if step.online else "has gone offline on its trial"


def _halt(change: Row, steps: Sequence[Step]) -> str:
    if change.halted_by:
        return f"{change.halted_by} has halted it"
    return next(
        (f"the canary {step.machine} {describe_silence(step)}" for step in silent_canaries(steps)), ""
    )


def _outcome(states: Collection[State]) -> Outcome:
    if any(state in OPEN for state in states):
        return "running"
    if setback := next((each for each in _SETBACKS if each in states), None):
        return setback
    if any(state in (*_SUCCESSES, "replaced") for state in states):
        return "done"
    return "removed" if "removed" in states else "cancelled"


def stage_state(
    change: ChangeStatus, devices: Sequence[Progress], bound: Sequence[Progress], *, has_begun: bool
) -> tuple[str, str]:
    """The tone and the words of a stage's card. `bound` are those that could yet come to that stage."""
    states = [device.state for device in devices]
    if not bound:
        return "neutral", "Not needed"
    if not has_begun:
        return "neutral", "Not yet" if any(device.verdict == "pending" for device in bound) else "Not reached"
    if failed := states.count("failed"):
        return "critical", f"Failed on {failed:,}"
    settled = sum(device.verdict == "passed" or device.state == "replaced" for device in devices)
    if any(device.canary and device.silent for device in devices):
        return "warning", "Silent"
    if any(device.verdict == "pending" for device in devices):
        return "warning" if change.halted else "info", f"{settled:,} of {len(states):,} passed"
    if settled:
        return "ok", f"{settled:,} passed"
    return "neutral", "Rolled back" if "rolled_back" in states else "Ended"

"""A roll-out's step for each device, and the rules that move it on.

The devices that get the same file form a batch, with a canary of its own. So one device's file never
holds up or undoes another's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import Literal

from sixc_cloud.registry import Summary
from sixc_cloud.rollouts.gates import objection, trial_span_s
from sixc_core.delivery.deployment import TRIAL_REPORTS, ModelState, Running, Trial
from sixc_core.delivery.wire import Health
from sixc_core.durations import SECOND

State = Literal[
    "waiting",
    "shadow",
    "passed",  # still in shadow, until its turn comes
    "watched",  # in charge or told to be, and on trial
    "active",
    "replaced",  # by a later roll-out; rolling that back restores it
    "unchanged",  # the device ran this file already
    "failed",
    "halted",  # because it failed on another device
    "superseded",
    "cancelled",
    "rolled_back",
    "removed",
]
IN_SHADOW = ("shadow", "passed")
IN_CHARGE = ("watched", "active")
OPEN = ("waiting", *IN_SHADOW, "watched")

# For the file to arrive and be checked.
_GRACE_S = 45


@dataclass(slots=True)
class Step:
    rollout_id: int
    attempt: int
    name: str
    digest: str
    model: Summary
    trial_windows: int
    device_id: int
    device: str
    gateway_id: int
    revoked: bool
    online: bool
    health: Health
    state: State = "waiting"
    since: int = 0
    """When it entered its state."""
    canary: bool = False
    proven: bool = False
    """It has passed its trial in charge."""
    reason: str = ""
    shadow_trial: Trial | None = None
    active_trial: Trial | None = None

    @property
    def report(self) -> ModelState:
        return self.health.models.get(self.name) or ModelState()

    @property
    def running(self) -> Running | None:
        """The candidate, once the device says that it runs in the role that it was given."""
        running = self.report.active if self.state in IN_CHARGE else self.report.shadow
        return (
            running if running and (running.attempt, running.digest) == (self.attempt, self.digest) else None
        )

    @property
    def trial(self) -> Trial | None:
        return running.trial if (running := self.running) else None

    def enter(self, state: State, now: int, reason: str = "") -> None:
        self.state, self.since, self.reason = state, now, reason

    def is_overdue(self, now: int, grace_s: float = _GRACE_S) -> bool:
        """Its trial has fallen well behind what readings at the model's rate would give."""
        next_report = (self.trial.windows if self.trial else 0) + ceil(self.trial_windows / TRIAL_REPORTS)
        return now - self.since > (grace_s + 2 * trial_span_s(self.model, next_report)) * SECOND


def advance(batch: Sequence[Step], now: int, *, proven: bool) -> None:
    """Move on the open steps of a batch. `proven` says that a canary has passed before."""
    for step in batch:
        _settle(step, now)
    if proven or any(step.canary and step.proven for step in batch):
        for step in filter(_is_ready, batch):
            step.enter("watched", now)
    elif failed := next((step for step in batch if step.state == "failed"), None):
        for step in batch:
            if step.state in OPEN:
                step.enter("halted", now, f"the model failed on {failed.device}")
    elif not holdup(batch, now) and (ready := list(filter(_is_ready, batch))):
        first = min(ready, key=_risk)
        first.canary = True
        first.enter("watched", now)


def holdup(batch: Sequence[Step], now: int) -> Step | None:
    """The trial that comes before the next canary. One that is offline or overdue holds nobody up."""
    trials = [step for step in batch if step.state in ("watched", "shadow")]
    awaited = [step for step in trials if step.online and not step.is_overdue(now)]
    return max(awaited, key=lambda step: step.canary, default=None)


def _is_ready(step: Step) -> bool:
    """One that is still waiting although it is online has no model to shadow."""
    return step.online and step.state in ("waiting", "passed")


def _risk(step: Step) -> float:
    """Its share of alarms in shadow. A canary drives pins, so the quietest goes first."""
    trial = step.shadow_trial
    return trial.alarms / trial.windows if trial and trial.windows else inf


def _settle(step: Step, now: int) -> None:
    if step.revoked:
        step.enter("cancelled", now, "the device was revoked")
    elif step.report.refused == step.attempt:
        step.enter("failed", now, step.report.reason)
    elif step.state == "waiting":
        if step.online and step.report.active:
            step.enter("shadow", now)
    elif step.state != "passed" and (trial := step.trial) and trial.windows >= step.trial_windows:
        _judge(step, trial, now)


def _judge(step: Step, trial: Trial, now: int) -> None:
    in_shadow = step.state == "shadow"
    if in_shadow:
        step.shadow_trial = trial
    else:
        step.active_trial = trial
    if reason := objection(trial, step.model):
        step.enter("failed", now, f"in {'shadow' if in_shadow else 'charge'}, {reason}")
    elif in_shadow:
        step.enter("passed", now)
    else:
        step.proven = True
        step.enter("active", now)

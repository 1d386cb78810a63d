"""A model's trials on one device: in shadow, if another is in charge there, and then in charge."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import ceil, inf

import msgspec

from sixc_cloud.features.registry.summary import ModelSummary
from sixc_cloud.features.rollouts.gates import objection, trial_span_s
from sixc_cloud.features.staging.steps import GRACE_S, IN_FORCE, Step, Timers
from sixc_core.data.names import short_id
from sixc_core.protocol.deployment import TRIAL_REPORTS, ModelState, Running, Trial

IN_SHADOW = ("shadow", "passed")


@dataclass(kw_only=True)
class ModelStep(Step):
    attempt: int
    name: str
    digest: str
    model: ModelSummary
    trial_windows: int
    shadow_trial: Trial | None = None
    active_trial: Trial | None = None

    begins_offline = False  # only its report tells whether it has a model to shadow

    @property
    def subject(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        return f"model {short_id(self.digest)}"

    @property
    def content(self) -> str:
        """So one device's file never holds up or undoes another's."""
        return self.digest

    @property
    def report(self) -> ModelState:
        return self.health.models.get(self.name) or ModelState()

    @property
    def running(self) -> Running | None:
        """The candidate, once the device says that it runs in the role that it was given."""
        running = self.report.active if self.state in IN_FORCE else self.report.shadow
        return (
            running if running and (running.attempt, running.digest) == (self.attempt, self.digest) else None
        )

    @property
    def trial(self) -> Trial | None:
        return running.trial if (running := self.running) else None

    @property
    def has_begun(self) -> bool:
        return self.running is not None

    @property
    def progress(self) -> Hashable:
        return self.report.fetched_percent, self.trial.windows if self.trial else None

    @property
    def patience_s(self) -> float:
        return GRACE_S + 2 * self.report_span_s

    @property
    def report_span_s(self) -> float:
        """The longest from one report of a trial to the next, while readings come at the model's rate."""
        return trial_span_s(self.model, ceil(self.trial_windows / TRIAL_REPORTS))

    @property
    def risk(self) -> float:
        """Its share of alarms in shadow. A canary drives pins, so the quietest goes first."""
        trial = self.shadow_trial
        return trial.alarms / trial.windows if trial and trial.windows else inf

    def settle(self, now: int, timers: Timers) -> None:
        if self.report.refused == self.attempt:
            self.enter("failed", now, self.report.reason)
        elif self.state == "waiting":
            if self.online and self.report.active and not self.halted_by:
                self.enter("shadow", now)
        elif self.state != "passed" and (trial := self.trial) and trial.windows >= self.trial_windows:
            self._judge(trial, now)

    def stored(self) -> dict[str, object]:
        trials = {"shadow_trial": self.shadow_trial, "active_trial": self.active_trial}
        return super().stored() | {name: msgspec.to_builtins(trial) for name, trial in trials.items()}

    def _judge(self, trial: Trial, now: int) -> None:
        in_shadow = self.state == "shadow"
        if in_shadow:
            self.shadow_trial = trial
        else:
            self.active_trial = trial
        if reason := objection(trial, self.model):
            self.enter("failed", now, f"in {'shadow' if in_shadow else 'charge'}, {reason}")
        elif in_shadow:
            self.enter("passed", now)
        else:
            self.succeed(now)

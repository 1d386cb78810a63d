"""A config's trial on one device. Every device checks that it starts, and a canary is then watched."""

from collections.abc import Hashable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from sixc_cloud.features.staging.steps import GRACE_S, Step, Timers

DEFAULT_TRIAL_S = 30

# A sensor that misses a read is back within this.
_FAULT_S = 10
# The time on trial is stored in slices, so a restart of the cloud loses one at most.
_SLICES, _LONGEST_SLICE_S = 6, 60


class Watch(msgspec.Struct, frozen=True):
    """How a canary's trial stands."""

    excused: tuple[str, ...]
    """The parts that had a fault before."""
    run: int | None = None
    """The agent's, once it runs the config."""
    tried_s: float = 0
    restarted: bool = False
    confirming: bool = False
    """Its time is up, and it has been sent the same layers under a new version.

    A device counts as online for a while after it has hung or lost its link. Only a live one answers this.
    """


def subject_of(tag: str) -> str:
    return f"config:{tag}"


@dataclass(kw_only=True)
class PushStep(Step):
    tag: str
    version: int
    trial_s: float
    wanted: str
    """The version of the device's whole config."""
    rank: int = 0
    """The lower, the more its trial tells."""
    watch: Watch | None = None

    @property
    def subject(self) -> str:
        return subject_of(self.tag)

    @property
    def title(self) -> str:
        return f"version {self.version} of the config of tag {self.tag}"

    @property
    def has_begun(self) -> bool:
        return self.health.config.running == self.wanted

    @property
    def progress(self) -> Hashable:
        return self.watch and (self.watch.tried_s, self.watch.confirming)

    @property
    def patience_s(self) -> float:
        return GRACE_S + self._slice_s

    @property
    def risk(self) -> float:
        """One that refuses the config it has would fail any other too, and tell nothing."""
        return (
            self.rank + 1e6 * (self.health.config.refused == self.wanted != "") + bool(self.health.faults) / 2
        )

    def begin(self, now: int) -> None:
        super().begin(now)
        self.watch = Watch(tuple(self.health.faults)) if self.canary else None

    def settle(self, now: int, timers: Timers) -> None:
        if self.state != "watched":
            return
        if self.health.config.state_of(self.wanted) == "refused":
            self.enter("failed", now, self.health.config.reason)
        elif self.has_begun and not self.watch:
            self.succeed(now)
        elif self.has_begun and self.watch and self.online:
            self._observe(self.watch, now, timers)

    def stored(self) -> dict[str, object]:
        return super().stored() | {"watch": msgspec.to_builtins(self.watch)}

    @property
    def _slice_s(self) -> float:
        return min(self.trial_s / _SLICES, _LONGEST_SLICE_S)

    def _observe(self, watch: Watch, now: int, timers: Timers) -> None:
        who = (self.subject, self.change_id, self.machine_id)
        faults = {part: text for part, text in self.health.faults.items() if part not in watch.excused}
        if lasting := [part for part in faults if timers.lasted_s(who, "fault", part) >= _FAULT_S]:
            self.enter("failed", now, f"on trial, {lasting[0]} got a fault: {faults[lasting[0]]}"[:2000])
        elif watch.run is None:
            self.watch = replace(watch, run=self.health.run)
        elif self.health.run != watch.run and watch.restarted:
            self.enter("failed", now, "on trial, its agent restarted twice")
        elif self.health.run != watch.run:  # once may be a power cut
            self.watch = Watch(watch.excused, self.health.run, restarted=True)
        elif watch.tried_s < self.trial_s:
            if (lasted_s := timers.lasted_s(who, "tried", watch)) >= self._slice_s:
                self.watch = replace(watch, tried_s=min(watch.tried_s + lasted_s, self.trial_s))
        elif not faults and not watch.confirming:
            self.watch = replace(watch, confirming=True)
        elif not faults:
            self.succeed(now)

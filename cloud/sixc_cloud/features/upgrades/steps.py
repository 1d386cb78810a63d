"""An upgrade's trial on one machine. The machine judges it, and goes back by itself."""

from collections.abc import Hashable
from dataclasses import dataclass

from sixc_cloud.features.staging.steps import Step, Timers

SUBJECT = "sixc:upgrade"

# A little beyond the machine's own limits, after which it reports a failure.
_RESTART_S, _TRIAL_S, _INSTALL_S = 180, 900, 3900


@dataclass(kw_only=True)
class UpgradeStep(Step):
    version: str

    offline_grace_s = _RESTART_S

    @property
    def subject(self) -> str:
        return SUBJECT

    @property
    def title(self) -> str:
        return f"sixc {self.version}"

    @property
    def has_begun(self) -> bool:
        return bool(self.health.release.activity)

    @property
    def progress(self) -> Hashable:
        return self.health.version, self.has_begun

    @property
    def patience_s(self) -> float:
        if self.health.version == self.version:
            return _TRIAL_S
        return _INSTALL_S if self.has_begun else _RESTART_S

    @property
    def follows(self) -> int | None:
        """A gateway takes messages from older devices, but not always from newer ones."""
        return self.gateway_id

    def settle(self, now: int, timers: Timers) -> None:
        release = self.health.release
        if release.state_of(order(self.version, self.change_id)) == "refused":
            self.enter("failed", now, release.reason)
        elif self.health.version == self.version and not self.has_begun:
            if self.state == "waiting":
                self.enter("unchanged", now, "it already had this version")
            else:
                self.succeed(now)


def order(version: str, upgrade_id: int) -> str:
    """The number tells a machine a second try at a version from a repeat of the first."""
    return f"{version}#{upgrade_id}"

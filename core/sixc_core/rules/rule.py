"""One rule: its settings, and when it fires and clears."""

from collections.abc import Mapping

import msgspec

from sixc_core.config import Place, Settings
from sixc_core.durations import Duration
from sixc_core.errors import ConfigError
from sixc_core.events import Severity, Text
from sixc_core.rules.expression import Labels, both, negate, parse


class RuleSettings(Settings, frozen=True, kw_only=True):
    when: Text
    hold: Duration = msgspec.field(default=Duration(0), name="for")
    clear: Text | None = None
    clear_for: Duration = Duration(0)
    latch: bool = False
    interlock: bool = False
    set: dict[str, bool | float] = {}
    alert: Severity | None = None
    advice: Text = ""

    def __post_init__(self) -> None:
        if not self.set and not self.alert:
            raise ConfigError(
                'this rule does nothing: give it `set = { output = true }` or `alert = "warning"`'
            )


class Rule:
    def __init__(self, name: str, settings: RuleSettings, labels: Labels, place: Place) -> None:
        self.name = name
        self.settings = settings
        with (place / "when").blamed():
            self._when = parse(settings.when, labels)
        with (place / "clear").blamed():
            self._clear = parse(settings.clear, labels) if settings.clear else None
        self.channels = self._when.channels | (self._clear.channels if self._clear else frozenset())
        if not self._when.channels:
            raise (place / "when").error("the condition names no channel")

        self.active = False
        self.decided = False
        """Whether its inputs have given an answer since the start."""
        self.deadline: int | None = None
        """When the condition that is now true will have been so for long enough."""
        self._remaining: int | None = None
        """How much longer it had to go when its inputs became unknown."""

    @property
    def drives(self) -> bool:
        """Whether `set` is in force. After a restart, only caution and latches act before the inputs do."""
        if self.settings.interlock:
            return self.active or not self.decided
        return self.active and (self.decided or self.settings.latch)

    def may_clear(self, values: Mapping[str, float]) -> float:
        over = negate(self._when.evaluate(values))
        return both(over, self._clear.evaluate(values)) if self._clear else over

    def judge(self, values: Mapping[str, float], now: int, *, warming_up: bool) -> None:
        """`warming_up` says that the unknown inputs are only those that have yet to report."""
        wanted = self.may_clear(values) if self.active else self._when.evaluate(values)
        if wanted != wanted:
            if self.settings.interlock and not self.active and not warming_up:
                self._switch()
            elif self.deadline is not None:  # unknown time neither counts towards a hold nor resets it
                self._remaining = self.deadline - now
                self.deadline = None
            return
        self.decided = True
        if not wanted or (self.active and self.settings.latch):
            self.deadline = self._remaining = None
            return
        if self.deadline is None:
            hold = self.settings.clear_for if self.active else self.settings.hold
            self.deadline = now + (hold.ns if self._remaining is None else self._remaining)
        if now >= self.deadline:
            self._switch()

    def reword(self, same: "Rule") -> None:
        """Take the expressions of a rule with these settings: a label may stand for another number now."""
        self._when, self._clear = same._when, same._clear

    def reset(self) -> None:
        self.active = False
        self.forget_hold()

    def forget_hold(self) -> None:
        self.deadline = self._remaining = None

    def _switch(self) -> None:
        self.active = not self.active
        self.decided = True
        self.forget_hold()

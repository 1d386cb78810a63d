"""One rule: its settings, and when it fires and clears."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from sixc_core.data.config import Place, Settings
from sixc_core.data.durations import Duration
from sixc_core.data.events import Severity, Text
from sixc_core.errors import ConfigError
from sixc_core.rules.expression import Labels, both, negate, parse


class RuleSettings(Settings, frozen=True, kw_only=True):
    when: Text
    hold: Duration = msgspec.field(default=Duration(0), name="for")
    clear: Text | None = None
    clear_for: Duration = Duration(0)
    latch: bool = False
    interlock: bool = False
    on_unknown: Literal["safe", "hold", "trip"] | None = None
    """Left out, an interlock trips and any other rule lets go of its outputs."""
    set: dict[str, bool | float] = {}
    alert: Severity | None = None
    advice: Text = ""

    def __post_init__(self) -> None:
        if not self.set and not self.alert:
            raise ConfigError(
                'this rule does nothing: give it `set = { output = true }` or `alert = "warning"`'
            )
        if self.on_unknown == "trip" and not self.interlock:
            raise ConfigError('only an interlock can trip: add `interlock = true`, or write "safe" or "hold"')

    @property
    def lasting(self) -> bool:
        """Whether it stays in force once it has fired, whatever becomes of its inputs and of the agent."""
        return self.latch or self.interlock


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
        self.unconfirmed = False
        """An interlock fires when its inputs never report. That is an alert, but not yet a trip."""
        self._suspended = True
        """Whether `set` has to wait for the inputs."""
        self.deadline: int | None = None
        """When the condition that is now true will have been so for long enough."""
        self._remaining: int | None = None
        """How much longer it had to go when its inputs became unknown."""

    @property
    def tripped(self) -> bool:
        """Whether it is a latch or an interlock that is in force."""
        return self.active and self.settings.lasting and not self.unconfirmed

    @property
    def drives(self) -> bool:
        """Whether `set` is in force."""
        if self.settings.lasting:
            return self.tripped and bool(self.settings.set)
        return self.active and not self._suspended and bool(self.settings.set)

    @property
    def keeps_safe(self) -> bool:
        """Whether it is an interlock that cannot decide, and so keeps its outputs at their safe level."""
        return self.settings.interlock and self._suspended and not self.tripped

    @property
    def state(self) -> tuple[bool, ...]:
        return self.active, self.tripped, self.drives, self.keeps_safe

    def may_clear(self, values: Mapping[str, float]) -> float:
        over = negate(self._when.evaluate(values))
        return both(over, self._clear.evaluate(values)) if self._clear else over

    def judge(self, values: Mapping[str, float], now: int, *, warming_up: bool) -> None:
        """`warming_up` says that the unknown inputs are only those that have yet to report."""
        firing = self.active and not self.unconfirmed
        wanted = self.may_clear(values) if firing else self._when.evaluate(values)
        if wanted != wanted:
            self._judge_unknown(now, warming_up)
            return
        self.decided = True
        if self.unconfirmed:
            self.active, self.unconfirmed = bool(wanted), False
            self._suspended = False
            return
        # Inputs that return only to clear the rule must not switch its outputs on again for `clear_for`.
        self._suspended = self._suspended and firing and bool(wanted)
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

    def inherit(self, old: "Rule") -> None:
        """Go on from an earlier version of this rule, so that its outputs do not move."""
        self.active = old.active
        self.unconfirmed = old.unconfirmed and self.settings.interlock
        if self.channels <= old.channels:
            self.decided, self._suspended = old.decided, old._suspended

    def reset(self) -> None:
        self.active = self.unconfirmed = False
        self._suspended = False
        self.forget_hold()

    def forget_hold(self) -> None:
        self.deadline = self._remaining = None

    def _judge_unknown(self, now: int, warming_up: bool) -> None:
        policy = self.settings.on_unknown or ("trip" if self.settings.interlock else "safe")
        self._suspended = self._suspended or policy != "hold"
        if policy == "trip" and not self.active and not warming_up:
            self.active, self.unconfirmed = True, not self.decided
            self.forget_hold()
        elif self.deadline is not None:  # unknown time neither counts towards a hold nor resets it
            self._remaining = self.deadline - now
            self.deadline = None

    def _switch(self) -> None:
        self.active, self._suspended = not self.active, False
        self.forget_hold()

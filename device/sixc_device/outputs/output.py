"""Outputs: who decides each one's level, and how soon its hardware may follow."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import inf
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from sixc_core.data.batch import Channel, Layout
from sixc_core.data.config import Settings
from sixc_core.data.durations import Duration
from sixc_core.data.events import Severity
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import Control
from sixc_device.drivers.coil import Coil
from sixc_device.drivers.hardware import Claim
from sixc_device.drivers.modbus_link import Address, Link
from sixc_device.drivers.pins import OutputPin, PinNumber, output_pin, pins_are_simulated


class OutputSettings(Settings, frozen=True, kw_only=True):
    pin: PinNumber | None = None
    """As in GPIO17. Drive a relay through a relay board or a transistor, never from the pin itself."""
    coil: Address | None = None
    """Instead of `pin`: a Modbus coil, counted from 0."""
    link: Link | None = None
    """How to reach the coil's device, as for the `modbus` driver."""
    safe: bool | float = False
    """The level at start, at exit and on failure."""
    active_low: bool = False
    """Whether low switches it on, as on most relay boards."""
    pwm_hz: Annotated[float, msgspec.Meta(ge=0.1, le=10_000)] | None = None
    """Pulse a pin at this frequency, which allows levels between 0 and 1."""
    pulse: Duration | None = None
    """Go back to `safe` after this long, and not before."""
    min_on: Duration = Duration(0)
    """Stay on for at least this long. Only an interlock is faster."""
    min_off: Duration = Duration(0)
    """Stay off for at least this long, also after a start."""

    def __post_init__(self) -> None:
        if (self.pin is None) == (self.coil is None) or (self.coil is None) != (self.link is None):
            raise ConfigError("an output needs either `pin`, or `coil` and `link`")
        if self.link and self.pwm_hz:
            raise ConfigError("a coil is on or off: `pwm_hz` needs a pin")
        self.check_level(self.safe)

    def check_level(self, level: float) -> None:
        if self.pwm_hz is None and level not in (0, 1):
            raise ConfigError(f"{level:g} is neither on nor off; an output needs `pwm_hz` for levels between")
        if not 0 <= level <= 1:
            raise ConfigError(f"{level:g} is not a level between 0 and 1")

    def pins(self) -> Sequence[int]:
        return [] if self.pin is None else [self.pin]

    def claims(self) -> Sequence[Claim]:
        return [Claim(self.terminal), *self.link.claims()] if self.link else []

    def channel(self, name: str) -> Channel:
        return Channel(name, kind="output", simulated=pins_are_simulated() and not self.link)

    @property
    def terminal(self) -> str:
        """What it switches. Settings with the same one are two versions of one output."""
        return f"coil {self.coil} of {self.link}" if self.link else f"pin {self.pin}"

    @property
    def wiring(self) -> tuple[object, ...]:
        return self.terminal, self.link, self.active_low, self.pwm_hz

    def open(
        self, on_health: Callable[[str], object] | None = None, level: float | None = None
    ) -> Coil | OutputPin:
        """Claim the hardware, at the safe level unless one is given.

        With `on_health`, a coil is not waited for, but reports.
        """
        level = float(self.safe) if level is None else level
        if self.link and self.coil is not None:
            coil = Coil(self.link, self.coil, level, self.active_low, on_health or (lambda _: None))
            return coil if on_health else coil.confirmed()
        assert self.pin is not None
        return output_pin(self.pin, level, self.active_low, self.pwm_hz)


class Manual(NamedTuple):
    level: float
    until: float


class Demand(NamedTuple):
    """What a rule asks of one output."""

    rule: str
    level: float | None
    """None stands for the safe level."""
    interlock: bool = False
    suspended: bool = False
    """The rule fires, but its inputs are unknown. It can only keep the others from another level."""


class Lockout(NamedTuple):
    """Outputs that stay at their safe level because the agent cannot tell what should guard them."""

    outputs: frozenset[str]
    severity: Severity
    message: str
    advice: str


def staying_safe(outputs: Collection[str]) -> str:
    return f"These outputs stay at their safe level: {', '.join(sorted(outputs))}." if outputs else ""


class Output:
    def __init__(
        self,
        name: str,
        settings: OutputSettings,
        now: int,
        on_change: Callable[["Output"], None],
        on_health: Callable[["Output", str], None] = lambda *_: None,
    ) -> None:
        self.settings = settings
        self.layout = Layout((settings.channel(name),))
        self.control = Control(name, dimmable=settings.pwm_hz is not None)
        self.level = self._wanted = float(settings.safe)
        self.manual: Manual | None = None
        self.site_rules: dict[str, Manual] = {}
        """What the gateway's rules want. It lapses unless the gateway repeats it."""
        self.due: float = inf
        """When `steer` must be called again, even if nothing else changes."""
        self._on_change = on_change
        self._on_health = partial(on_health, self)
        self._actuator = settings.open(self._on_health)
        # A start counts as a switch, which is how a minimum off-time survives a restart.
        self._switched = now
        self._pulsed = False
        on_change(self)

    def reconfigure(self, settings: OutputSettings, now: int) -> None:
        """Take other settings for the same terminal. The level, its timers and who decides it all stay."""
        if settings.pwm_hz is None:
            self.manual = self.manual if self.manual and self.manual.level in (0, 1) else None
            self.site_rules = {name: wish for name, wish in self.site_rules.items() if wish.level in (0, 1)}
            if self.level not in (0, 1):
                self._write(float(settings.safe), now)
        before, self.settings = self.settings, settings
        self.control = replace(self.control, dimmable=settings.pwm_hz is not None)
        if before.wiring == settings.wiring:
            return
        if isinstance(self._actuator, OutputPin):
            self._actuator.retune(settings.active_low, settings.pwm_hz)
        else:
            self._actuator.close()
            self._actuator = settings.open(self._on_health, self.level)

    def steer(self, demands: Sequence[Demand], now: int) -> None:
        if self.manual and now >= self.manual.until:
            self.manual = None
        self.site_rules = {name: wish for name, wish in self.site_rules.items() if now < wish.until}
        wanted = self._decide(demands)
        if wanted not in (0, 1) and not self.control.dimmable:  # from a trip that is older than the settings
            wanted = float(self.settings.safe)
        # A rule that resumes after a missed reading must not give its pulse a second time.
        paused = self.control.decided_by == "safe" and any(each.suspended for each in demands)
        if wanted != self._wanted and not paused:
            self._wanted, self._pulsed = wanted, False
        self.due = min((each.until for each in (self.manual, *self.site_rules.values()) if each), default=inf)
        if self.control.decided_by == "interlock":
            self._write(wanted, now)
        else:
            self._follow(wanted, now)

    def close(self, now: int) -> None:
        try:
            self._write(float(self.settings.safe), now)
        finally:
            self._actuator.close()

    def _decide(self, demands: Sequence[Demand]) -> float:
        """Interlocks beat a manual setting, which beats the other rules. Rules that disagree get safe."""
        name, dimmable, safe = self.control.name, self.control.dimmable, float(self.settings.safe)
        if interlocks := [each for each in demands if each.interlock]:
            # One that has tripped beats one that cannot decide.
            interlocks = [each for each in interlocks if each.level is not None] or interlocks
            self.control = Control(name, dimmable, "interlock", interlocks[0].rule)
            level = _agreed(interlocks)
            return safe if level is None else level
        if self.manual:
            self.control = Control(name, dimmable, "manual")
            return self.manual.level
        demands = [*demands, *(Demand(f"site:{rule}", wish.level) for rule, wish in self.site_rules.items())]
        driver = next((each for each in demands if not each.suspended), None)
        if not driver or (level := _agreed(demands)) is None:
            self.control = Control(name, dimmable)
            return safe
        self.control = Control(name, dimmable, "rule", driver.rule)
        return level

    def _follow(self, wanted: float, now: int) -> None:
        safe, pulse = float(self.settings.safe), self.settings.pulse
        if pulse and self.level != safe:
            self._pulsed = self._pulsed or now >= self._switched + pulse.ns
            wanted = safe if self._pulsed else self.level  # a pulse is never cut short
        elif self._pulsed:
            wanted = safe
        free_from = self._switched + (self.settings.min_on if self.level else self.settings.min_off).ns
        if bool(wanted) != bool(self.level) and now < free_from:
            self.due = min(self.due, free_from)
            return
        self._write(wanted, now)
        if pulse and self.level != safe:
            self.due = min(self.due, self._switched + pulse.ns)

    def _write(self, level: float, now: int) -> None:
        if level != self.level:
            self._actuator.value = level
            if bool(level) != bool(self.level):
                self._switched = now
            self.level = level
            self._on_change(self)


def _agreed(demands: Sequence[Demand]) -> float | None:
    levels = {each.level for each in demands}
    return levels.pop() if len(levels) == 1 else None

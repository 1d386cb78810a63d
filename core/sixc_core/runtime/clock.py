"""Right times on a machine that may have booted with a wrong clock.

Readings are stamped in ticks: nanoseconds on the monotonic clock of one boot. An anchor says how a
boot's ticks relate to UTC. It may be learned long after the readings were taken, and then places all of
them that are still queued.

A system clock can be wrong although it claims to be synchronised, so its steps are not followed at once.
"""

import ctypes
import sys
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from sixc_core.data.durations import MILLISECOND, SECOND, spell
from sixc_core.data.events import Int63, Nanoseconds
from sixc_core.data.instants import CLOCK_SLACK_NS

# What a time is counted from. Any other number is the id of a boot.
UTC = 0
ESTIMATED = 1

# Smaller corrections would only put steps into evenly spaced readings.
_TOLERANCE_NS = 20 * MILLISECOND
_TIME_ERROR = 5

STEP_NS = 2 * SECOND
"""A change of a clock against the ticks is a step if it is larger than this."""
HOLD_OFF_NS = 70 * SECOND
SETTLED_AFTER_NS = 180 * SECOND


class Anchor(msgspec.Struct, frozen=True, array_like=True):
    """Ticks of `boot` + `offset` = time on `basis`: UTC, an estimate of it, or the gateway's own boot."""

    boot: Int63
    offset: Nanoseconds
    basis: Int63


class ClockState(msgspec.Struct):
    """What a clock hands to the next start."""

    kernel_boot: str = ""
    boot: int = 0
    ticks: int = 0
    utc: int = 0
    steady_since: int = 0


class SystemTime:
    """The operating system's clocks. Tests pass their own."""

    if sys.platform == "linux":

        def ticks(self) -> int:
            # Unlike CLOCK_MONOTONIC, this one keeps counting while a laptop sleeps.
            return time.clock_gettime_ns(time.CLOCK_BOOTTIME)

        def kernel_boot(self) -> str:
            return Path("/proc/sys/kernel/random/boot_id").read_text().strip()

        def synchronised(self) -> bool:
            timex = ctypes.create_string_buffer(512)  # all zero: read the state, change nothing
            return ctypes.CDLL(None).adjtimex(timex) not in (_TIME_ERROR, -1)

    else:

        def ticks(self) -> int:
            return time.monotonic_ns()

        def kernel_boot(self) -> str:
            return ""

        def synchronised(self) -> bool:
            return False

    def wall(self) -> int:
        return time.time_ns()


class StepFilter:
    """Decides when to believe a system clock that has stepped. Times are ticks.

    A step away from a time that has settled must last, so a clock that is wrong for a minute is never
    followed. A time that has not settled may be the wrong one itself, and is given up at once.
    """

    def __init__(self, steady_since: int) -> None:
        self.steady_since = steady_since
        self._candidate: tuple[int, int] | None = None
        """The offset that is on trial, and since when."""

    def is_settled(self, now: int) -> bool:
        return now - self.steady_since >= SETTLED_AFTER_NS

    def believes(self, held: int, shown: int, now: int, *, confirmed: bool = False) -> bool:
        """`held` is the offset in use, which another clock may have `confirmed`."""
        if not is_step(held, shown) or not (confirmed or self.is_settled(now)):
            self._candidate = None
            return True
        if not self._candidate or is_step(self._candidate[0], shown):
            self._candidate = shown, now
        return now - self._candidate[1] >= HOLD_OFF_NS

    def stepped(self, now: int) -> None:
        self.steady_since, self._candidate = now, None


class _Answer(NamedTuple):
    """What the next tier has said of the time."""

    offset: int
    uncertainty: int
    synchronised: bool

    def contradicts(self, offset: int) -> bool:
        return abs(offset - self.offset) > self.uncertainty + CLOCK_SLACK_NS


class Clock:
    def __init__(
        self, system: SystemTime, run: int, memory: ClockState, anchors: dict[str, list[Anchor]]
    ) -> None:
        self.ticks = system.ticks
        self._system = system
        self._kernel_boot = system.kernel_boot()
        self._anchors = {(owner, anchor.boot): anchor for owner, known in anchors.items() for anchor in known}
        self.changed = False
        """Whether `anchors()` has anything new to save."""
        self.steps = 0
        """How often a time that was taken for exact has stepped."""
        self._started = self.ticks()
        self._shown: int | None = None
        """The system clock's offset, while it is synchronised."""
        self._answer: _Answer | None = None
        self._confirmed: int | None = None
        """The system clock's offset when the next tier last agreed with it."""

        # A board without entropy repeats its kernel's boot id, so a boot is named after its first run.
        same_boot = self._kernel_boot == memory.kernel_boot != "" and self.ticks() >= memory.ticks
        self.boot = memory.boot if same_boot else run
        self._filter = StepFilter(memory.steady_since if same_boot else self._started)
        if ("", self.boot) not in self._anchors:
            self._set_offset(max(system.wall() - self.ticks(), memory.utc), ESTIMATED)
        self.refresh()

    @property
    def anchor(self) -> Anchor:
        return self._anchors["", self.boot]

    @property
    def exact(self) -> bool:
        return self.anchor.basis == UTC

    def utc(self) -> int:
        return self.ticks() + self.anchor.offset

    @property
    def checked(self) -> bool:
        """Whether the next tier has had its chance to contradict the time that we started with."""
        return self._answer is not None or self.ticks() - self._started >= HOLD_OFF_NS

    @property
    def doubtful(self) -> bool:
        """Whether the next tier contradicts our time, and has never agreed with it."""
        offset = self.anchor.offset
        return bool(self._answer and self._answer.contradicts(offset) and not self._is_confirmed(offset))

    @property
    def synchronised(self) -> bool:
        """Whether the next tier agrees with our time, and its clock or ours is synchronised."""
        answer, offset = self._answer, self.anchor.offset
        return bool(
            answer and not answer.contradicts(offset) and (answer.synchronised or self._is_confirmed(offset))
        )

    def problem(self, peer: str) -> str:
        """Empty unless the system clock and the next tier, `peer`, contradict each other."""
        answer, shown = self._answer, self._shown
        if not answer or shown is None or not answer.contradicts(shown):
            return ""
        lead_s = (shown - answer.offset) / SECOND
        gap = spell(round(abs(lead_s) / 30) * 30)  # coarse, since each change of the text is sent
        used = "its own" if answer.contradicts(self.anchor.offset) else f"{peer}'s"
        return (
            f"its clock is {gap} {'ahead of' if lead_s > 0 else 'behind'} {peer}'s, and readings get {used} "
            "time: run `timedatectl` on both machines, and correct the one that is wrong"
        )

    def ticks_at(self, their_utc: int) -> int:
        """When the next tier's clock will show this time."""
        return their_utc - (self._answer or self.anchor).offset

    def refresh(self) -> bool:
        """Follow the system clock if it is synchronised and not outvoted, and say whether it is."""
        self._shown = None
        if not self._system.synchronised():
            return False
        now = self.ticks()
        shown = self._shown = self._system.wall() - now
        answer, held = self._answer, self.anchor.offset
        if answer and not is_step(answer.offset, shown, answer.uncertainty):
            self._confirmed = shown
        elif answer and answer.synchronised and answer.contradicts(shown) and not self._is_confirmed(shown):
            return False
        if (
            not self.exact
            or self._is_confirmed(shown)
            or self._filter.believes(held, shown, now, confirmed=self._is_confirmed(held))
        ):
            self._correct(shown, 0)
        return True

    def learn(self, asked: int, utc: int, exact: bool, synchronised: bool = False) -> None:
        """Take the next tier's answer to a question that was sent at tick `asked`."""
        now = self.ticks()
        half_trip = (now - asked) // 2
        offset = utc + half_trip - now
        if exact:
            self._answer = _Answer(offset, half_trip, synchronised)
        if self.refresh():
            return
        if exact:
            self._correct(offset, half_trip)
        elif not self.exact and offset > self.anchor.offset + half_trip + _TOLERANCE_NS:
            # Estimates start from a time that has passed, so the later one is the better one.
            self._set_offset(offset, ESTIMATED)

    def meet(self, device: str, theirs: Anchor, their_ticks: int) -> None:
        """On a gateway: note how a device's boot relates to ours, to repair its readings later."""
        known = self._anchors.get((device, theirs.boot))
        if theirs.basis == UTC:
            if known and known.basis != UTC:
                self._put(device, theirs)
        elif not known or known.basis not in (UTC, self.boot):
            self._put(device, Anchor(theirs.boot, _whole_ms(self.ticks() - their_ticks), self.boot))

    def adopt(self, device: str, estimate: Anchor) -> None:
        """On a gateway: keep a device's own estimate for a boot that we never met."""
        if (device, estimate.boot) not in self._anchors:
            self._put(device, Anchor(estimate.boot, estimate.offset, ESTIMATED))

    def resolve(self, boot: int, device: str = "") -> Anchor | None:
        """The best way from a boot's ticks to UTC or an estimate of it."""
        anchor = self._anchors.get((device, boot))
        if anchor is None or anchor.basis in (UTC, ESTIMATED):
            return anchor
        ours = self._anchors["", anchor.basis]
        return Anchor(boot, anchor.offset + ours.offset, ours.basis)

    def memory(self) -> ClockState:
        return ClockState(self._kernel_boot, self.boot, self.ticks(), self.utc(), self._filter.steady_since)

    def anchors(self) -> dict[str, list[Anchor]]:
        by_owner: dict[str, list[Anchor]] = {}
        for (owner, _), anchor in self._anchors.items():
            by_owner.setdefault(owner, []).append(anchor)
        return by_owner

    def _is_confirmed(self, offset: int) -> bool:
        return self._confirmed is not None and not is_step(self._confirmed, offset)

    def _correct(self, offset: int, uncertainty: int) -> None:
        if self.exact and is_step(self.anchor.offset, offset, uncertainty):
            self.steps += 1
            self._filter.stepped(self.ticks())
        if not self.exact or abs(offset - self.anchor.offset) > uncertainty + _TOLERANCE_NS:
            self._set_offset(offset, UTC)

    def _set_offset(self, offset: int, basis: int) -> None:
        self._put("", Anchor(self.boot, _whole_ms(offset), basis))

    def _put(self, owner: str, anchor: Anchor) -> None:
        self._anchors[owner, anchor.boot] = anchor
        self.changed = True


def is_step(offset: int, other: int, uncertainty: int = 0) -> bool:
    return abs(offset - other) > STEP_NS + uncertainty


def _whole_ms(offset: int) -> int:
    """Round times compress well, and no offset is known any better."""
    return offset // MILLISECOND * MILLISECOND

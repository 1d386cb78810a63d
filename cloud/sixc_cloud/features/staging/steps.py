"""One machine's part in a change. A subclass adds what is particular to its kind of change."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import ClassVar, Literal

from sixc_core.data.durations import SECOND
from sixc_core.protocol.wire import Health

State = Literal[
    "waiting",
    "shadow",  # on trial while it drives nothing, which only a model can be
    "passed",  # still in shadow, until its turn comes
    "watched",  # in force or told to be, and on trial
    "active",
    "replaced",  # by a later change; rolling that back restores it
    "unchanged",  # the machine had it already
    "failed",
    "halted",  # for good, because it failed on another machine
    "superseded",
    "cancelled",
    "rolled_back",
    "removed",
]
READY = ("waiting", "passed")
ON_TRIAL = ("shadow", "watched")
OPEN = (*READY, *ON_TRIAL)
IN_FORCE = ("watched", "active")

GRACE_S = 45
"""For an order or a report to arrive, and for a link to come back."""


class Timers:
    """How long things have stayed as they are, on the leader's monotonic clock.

    New ones are all at zero, so neither the cloud's downtime nor a step of its clock ever counts.
    """

    def __init__(self, ticks: Callable[[], int] = lambda: 0) -> None:
        self._ticks = ticks
        self._earlier: dict[Hashable, int] = {}
        self._started: dict[Hashable, int] = {}

    def lasted_s(self, *situation: Hashable) -> float:
        """Since it was first asked for, in an unbroken series of rounds."""
        now = self._ticks()
        return (now - self._started.setdefault(situation, self._earlier.get(situation, now))) / SECOND

    def next_round(self) -> None:
        self._earlier, self._started = self._started, {}

    def forget(self) -> None:
        self._earlier, self._started = {}, {}


@dataclass(kw_only=True)
class Step(ABC):
    change_id: int
    machine_id: int
    machine: str
    kind: str
    gateway_id: int | None
    revoked: bool
    online: bool
    health: Health
    halted_by: str = ""
    """Who has halted the change."""
    state: State = "waiting"
    since: int = 0
    """When it entered its state."""
    canary: bool = False
    proven: bool = False
    """It has passed its trial."""
    silence: str = ""
    """Set while it is silent on trial: `offline`, or the `progress` at which it has stopped."""
    reason: str = ""

    offline_grace_s: ClassVar[float] = GRACE_S
    begins_offline: ClassVar[bool] = True
    """The order for an offline machine can wait at its gateway."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """What is changed, as the names of its alerts have it."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What the machine gets, as a message begins with it."""

    @property
    @abstractmethod
    def progress(self) -> Hashable:
        """Something short that changes whenever its trial gets further."""

    @property
    @abstractmethod
    def patience_s(self) -> float:
        """The longest that `progress` stays the same while all is well."""

    @property
    @abstractmethod
    def has_begun(self) -> bool:
        """The machine has said that it follows the order."""

    @abstractmethod
    def settle(self, now: int, timers: Timers) -> None:
        """Move on an open step as far as the machine's own report decides it."""

    @property
    def content(self) -> str:
        """Tells apart what the machines of one change get. A failure concerns only its own."""
        return ""

    @property
    def batch(self) -> tuple[str, str]:
        """Each has a canary of its own, since a gateway proves nothing for a device."""
        return self.content, self.kind

    @property
    def risk(self) -> float:
        """The lowest makes the best canary."""
        return 0

    @property
    def is_unreached(self) -> bool:
        """A halt can still keep the change from it."""
        is_only_ordered = self.state == "watched" and not (self.canary or self.online or self.has_begun)
        return is_only_ordered or self.state in (*READY, "shadow")

    @property
    def follows(self) -> int | None:
        """The id of a gateway that goes before it, if that has a part in the change."""
        return None

    def begin(self, now: int) -> None:
        self.enter("watched", now)

    def succeed(self, now: int) -> None:
        self.proven = True
        self.enter("active", now)

    def enter(self, state: State, now: int, reason: str = "") -> None:
        self.state, self.since, self.reason, self.silence = state, now, reason, ""

    def stored(self) -> dict[str, object]:
        """The columns that change."""
        names = ("state", "since", "canary", "proven", "silence", "reason")
        return {name: getattr(self, name) for name in names}

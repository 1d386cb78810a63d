"""What the agent hands to its next start."""

import msgspec

from sixc_core.data.events import Severity
from sixc_core.rules.incidents import Incident

STATE_NOTE = "pipeline"


class Trip(msgspec.Struct, frozen=True):
    """A latch or an interlock that is in force, with all that it takes to keep it so without its rule."""

    levels: dict[str, float]
    interlock: bool
    latch: bool
    settings_digest: int
    alert: Severity | None = None


class Latches(msgspec.Struct, frozen=True):
    """It is kept in several places. The copy with the highest revision counts."""

    revision: int = 0
    trips: dict[str, Trip] = {}
    doubt: str = ""
    """Why there may be more trips than these, until a person says that there are not."""


class PipelineState(msgspec.Struct):
    """A note in the outbox, which commits together with the readings and alerts that it follows from."""

    active: set[str] = set()
    incidents: dict[str, Incident] = {}
    bookmarks: dict[str, bytes] = {}
    drift: dict[str, bytes] = {}
    unconfirmed: set[str] = set()
    """The active interlocks whose inputs have never reported."""
    latches: Latches = Latches()

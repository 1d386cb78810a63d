"""What happened, as opposed to what was measured. Events travel the same path as readings."""

from struct import Struct
from typing import Annotated, Literal

import msgspec

MAX_LOCAL_CONFIG = 20_000
MAX_EARLIER_RUNS = 16
FIGURES = Struct("<6f")
"""An input's lowest, typical and highest level: in training, and then of late."""

Severity = Literal["info", "warning", "critical"]
Int63 = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Nanoseconds = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Name = Annotated[str, msgspec.Meta(max_length=200)]
Text = Annotated[str, msgspec.Meta(max_length=2000)]


class Alert(msgspec.Struct, tag="alert", omit_defaults=True):
    """One end of an incident. The two ends share an id, so they may arrive in any order."""

    time: Nanoseconds
    incident: Int63
    rule: Name
    severity: Severity
    firing: bool
    message: Text = ""
    advice: Text = ""
    values: dict[Name, float | None] = {}
    """The rule's inputs at that moment."""
    causes: list[Name] = []
    """The channels that drove a model's score, strongest first."""
    by_agent: bool = False
    """Not by a gateway, which also files alerts under devices."""


class RunStart(msgspec.Struct, tag="start"):
    """It names the runs before, so that even one of which nothing has arrived shows as a gap."""

    time: Nanoseconds
    earlier: Annotated[list[Int63], msgspec.Meta(max_length=MAX_EARLIER_RUNS)]
    firing: Annotated[list[Int63], msgspec.Meta(max_length=10_000)]
    """The incidents that it has taken over from them. No other of theirs will ever be ended."""


class RunEnd(msgspec.Struct, tag="end"):
    """The last event of a run that stopped in good order. It lets the cloud count what is missing."""

    time: Nanoseconds
    rows: dict[Int63, Int63]
    """By layout."""


class CommandResult(msgspec.Struct, tag="result"):
    time: Nanoseconds
    command: Int63
    outcome: Literal["done", "refused", "expired"]
    reason: Text = ""


class Notice(msgspec.Struct, tag="notice"):
    """A warning from the agent's log."""

    time: Nanoseconds
    message: Text


class LocalConfig(msgspec.Struct, tag="config"):
    """The device's own file, so that whoever writes a layer can see what lies below it."""

    time: Nanoseconds
    toml: Annotated[str, msgspec.Meta(max_length=MAX_LOCAL_CONFIG)]


class Move(msgspec.Struct, array_like=True):
    """A channel has left what its model knows, and stayed away."""

    by: float
    """In the channel's unit."""
    ago_ns: Int63
    """When it left, counted back from the report's time."""
    settled_ago_ns: Int63
    """From then on, no reading is from before the move."""


class InputSummary(msgspec.Struct, array_like=True, omit_defaults=True):
    channel: Name
    unit: Name
    figures: Annotated[bytes, msgspec.Meta(min_length=FIGURES.size, max_length=FIGURES.size)]
    of_spread: bool = False
    """The figures are about a waveform's standard deviation, and not its level."""
    move: Move | None = None


class InputReport(msgspec.Struct, tag="inputs", omit_defaults=True):
    """How a model's inputs compare with its training. Each report replaces the one before."""

    time: Nanoseconds
    model: Name
    digest: Annotated[bytes, msgspec.Meta(max_length=32)]
    """The start of the file's SHA-256. Empty once the model is gone."""
    inputs: Annotated[list[InputSummary], msgspec.Meta(max_length=2048)] = []
    saturation_percent: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    saturated: bool = False
    trained_s: Int63 = 0
    """The length of its training data."""
    at_gateway: bool = False


class UnknownEvent(msgspec.Struct):
    """A kind, or a form of a kind, that only a newer sixc can read."""

    type: Name


Event = Alert | RunStart | RunEnd | CommandResult | Notice | LocalConfig | InputReport

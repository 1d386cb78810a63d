"""Which models the cloud wants on a device, and what the device says of them. Both ride in other messages."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from sixc_core.data.batch import digest63
from sixc_core.data.events import Int63, Name, Text

MAX_DEPLOYED_BYTES = 32 * 2**20
MAX_DEPLOYED_MODELS = 32
"""On one device."""
TRIAL_REPORTS = 8
"""A trial is reported in this many steps, as each crosses a metered link."""

Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
"""A model file's SHA-256."""


class Candidate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A model file, as one roll-out offers it to one device."""

    digest: Digest
    size_bytes: Annotated[int, msgspec.Meta(ge=1, le=MAX_DEPLOYED_BYTES)]
    attempt: Int63
    """Tells a second try with a file from a repeat of the first."""
    inputs: dict[Name, Name] = {}
    """The model's name for an input, and the channel that supplies it. The others are matched by name."""
    trial_windows: Int63 = 0
    """How many decisions to report on, in shadow and again once it is in charge."""


class ModelOrder(msgspec.Struct, frozen=True, omit_defaults=True):
    active: Candidate | None = None
    """None leaves the name to the device's own config."""
    shadow: Candidate | None = None

    @property
    def candidates(self) -> list[Candidate]:
        return [each for each in (self.active, self.shadow) if each]


class Trial(msgspec.Struct, frozen=True, omit_defaults=True):
    """A candidate's first decisions in one role. It stops changing once `trial_windows` are counted."""

    windows: Int63 = 0
    alarms: Int63 = 0
    latency_ns: Int63 = 0
    """The processor time of a typical decision."""
    allowed_ns: Int63 = 0
    """The time from one decision to the next."""
    compared: Int63 = 0
    """In shadow: the windows on which the model in charge had a decision too. The rest is about those."""
    agreed: Int63 = 0
    incumbent_alarms: Int63 = 0


class Running(msgspec.Struct, frozen=True, omit_defaults=True):
    digest: Digest
    attempt: Int63 = 0
    """0 for a file that the device's own config names."""
    trial: Trial | None = None
    inputs: tuple[Name, ...] = ()
    """The channel that supplies each of the model's inputs."""


class ModelState(msgspec.Struct, frozen=True, omit_defaults=True):
    active: Running | None = None
    shadow: Running | None = None
    fetched_percent: Annotated[int, msgspec.Meta(ge=0, le=100)] | None = None
    """Set while a candidate is on its way or being checked."""
    refused: Int63 = 0
    """The last attempt that failed a check or raised an error here. It is not tried again."""
    reason: Text = ""


def files_of(orders: Mapping[str, ModelOrder]) -> dict[str, int]:
    """The size of each file that these orders name."""
    return {each.digest: each.size_bytes for order in orders.values() for each in order.candidates}


def mark_of(orders: Mapping[str, ModelOrder]) -> int:
    """Tells one set of orders from another in a few bytes; 0 for none."""
    return digest63(msgspec.msgpack.encode(orders, order="deterministic")) if orders else 0

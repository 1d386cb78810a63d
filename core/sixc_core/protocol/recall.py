"""What a site keeps for a cloud that may be restored from a backup one day. Both ride in other messages."""

from typing import Annotated

import msgspec

from sixc_core.data.events import MAX_EARLIER_RUNS, Int63, Name

MAX_COUNTED_RUNS = 4 * MAX_EARLIER_RUNS


class Checkpoint(msgspec.Struct, frozen=True, array_like=True):
    """How far the cloud's store has come. The default stands for none so far."""

    site: Name = ""
    """The gateway's key."""
    number: Int63 = 0
    facts: bytes = b""
    """Only the cloud reads them."""
    seal: Annotated[bytes, msgspec.Meta(max_length=32)] = b""


class RowCount(msgspec.Struct, array_like=True):
    rows: Annotated[int, msgspec.Meta(ge=0, le=2**49)]
    width: Annotated[int, msgspec.Meta(ge=1, le=2**16)]
    """Readings per row."""


RowCounts = dict[Int63, dict[Int63, RowCount]]
"""How many rows a device has numbered, by run and layout."""

"""An encoded batch with its identity: the unit that is queued, sent and acknowledged."""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import Batch, Layout
from sixc_core.data.encoding import decode_rows, encode_rows
from sixc_core.data.events import Int63, Name, Nanoseconds
from sixc_core.errors import DamagedError, NewerFormatError

EVENTS = 0
"""Stands for the layout in a parcel of events."""

MAX_CELLS = 8192
"""Times and values in one parcel. It bounds what a decoder allocates."""

_RowNumber = Annotated[int, msgspec.Meta(ge=0, le=2**48)]


class Lane(IntEnum):
    URGENT = 0
    LIVE = 1
    BULK = 2


class Parcel(msgspec.Struct, array_like=True, gc=False):
    """Rows `first` to `first + rows - 1` of a stream: one layout in one run of one device.

    Rows are numbered, not parcels, so a resend that is cut or merged differently is still recognised.
    """

    device: Name
    """The device's key. A device leaves it empty; the gateway takes it from the MQTT topic."""
    run: Int63
    layout: Int63
    first: _RowNumber
    rows: _RowNumber
    clock: Int63
    """What the times count from once `offset` is added: `UTC`, `ESTIMATED` or a boot."""
    offset: Nanoseconds
    body: bytes
    """Empty if the rows were shed. The parcel then only reports their loss."""

    @property
    def end(self) -> int:
        return self.first + self.rows

    def cells(self, layouts: Mapping[int, Layout]) -> int:
        """How many numbers `unpack` gives at most."""
        layout = layouts.get(self.layout)
        return min(self.rows * (len(layout.channels) + 1), MAX_CELLS) if layout and self.body else 0

    def shed(self) -> "Parcel":
        return replace(self, clock=0, offset=0, body=b"")

    def unpack(self, layout: Layout) -> Batch:
        if not 0 < self.rows <= max_rows(layout):
            raise DamagedError(f"a batch of {self.rows} rows is outside the limit of {MAX_CELLS} numbers")
        times, values = decode_rows(self.body, self.rows, len(layout.channels))
        return Batch(layout, times + np.int64(self.offset) if self.offset else times, values)


def max_rows(layout: Layout) -> int:
    return MAX_CELLS // (len(layout.channels) + 1)


def merged(parcels: Iterable[Parcel], layouts: Mapping[int, Layout]) -> Iterator[Parcel]:
    """The same rows in fewer parcels. One long column compresses far better than many short ones."""
    for chain in chained(parcels, layouts):
        yield from joined(chain, layouts)


def chained(parcels: Iterable[Parcel], layouts: Mapping[int, Layout]) -> list[list[Parcel]]:
    """Grouped into those that can become one."""
    chains: list[list[Parcel]] = []
    open_chains: dict[tuple[object, ...], list[Parcel]] = {}
    for parcel in parcels:
        stream = (parcel.device, parcel.run, parcel.layout, parcel.clock, parcel.offset, not parcel.body)
        chain = open_chains.get(stream)
        if chain and chain[-1].end == parcel.first and _has_room(chain[0], parcel, layouts):
            chain.append(parcel)
        else:
            open_chains[stream] = [parcel]
            chains.append(open_chains[stream])
    return chains


def cut(parcel: Parcel, size_bytes: int, layouts: Mapping[int, Layout]) -> list[Parcel]:
    """The same rows in parcels of about this size at most."""
    if len(parcel.body) <= size_bytes or parcel.layout not in layouts:
        return [parcel]
    try:
        batch = parcel.unpack(layouts[parcel.layout])
    except (DamagedError, NewerFormatError):
        return [parcel]
    step = max(1, parcel.rows * size_bytes // len(parcel.body))
    parts = {parcel.first + start: batch[start : start + step] for start in range(0, parcel.rows, step)}
    return [
        replace(parcel, first=first, rows=len(part), offset=0, body=encode_rows(part.times, part.values))
        for first, part in parts.items()
    ]


def _has_room(head: Parcel, parcel: Parcel, layouts: Mapping[int, Layout]) -> bool:
    if not parcel.body:
        return True
    return parcel.layout in layouts and parcel.end - head.first <= max_rows(layouts[parcel.layout])


def joined(chain: list[Parcel], layouts: Mapping[int, Layout]) -> list[Parcel]:
    head, rows = chain[0], chain[-1].end - chain[0].first
    if len(chain) == 1:
        return chain
    if not head.body:
        return [replace(head, rows=rows)]
    try:
        batch = Batch.join([parcel.unpack(layouts[head.layout]) for parcel in chain])
    except (DamagedError, NewerFormatError):
        return chain  # the receiver judges each one, so that a bad parcel costs only itself
    return [replace(head, rows=rows, offset=0, body=encode_rows(batch.times, batch.values))]

"""The usual form of a long JSON list, read at once: the same numbers in each object, and a whole time."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import astuple

from sixc_core.data.batch import MAX_CHANNELS, Times, Values
from sixc_gateway.sources.payloads import Record, unit_ns_of

_FROM_ROWS = 10
_Count = Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]
_decode_first = msgspec.json.Decoder(tuple[dict[str, int | float | bool]]).decode


@dataclass
class Table:
    """Rows that all have the same fields, so that they can be taken at once as well as one by one."""

    fields: tuple[str, ...]
    times: Times
    cells: Values
    """One line per row."""
    latest: int
    samples: list[msgspec.Struct]

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        for time, sample in zip(self.times.tolist(), self.samples, strict=True):
            yield time, dict(zip(self.fields, astuple(sample)[1:], strict=True))


def read_table(payload: bytes, time: str) -> Table | None:
    """None for any other payload, which is then read row by row. The first object sets the form."""
    first_end = payload.find(b"}") + 1
    if not 0 < first_end * _FROM_ROWS <= len(payload):
        return None
    try:
        (first,) = _decode_first(payload[:first_end] + b"]")
        kinds = tuple(
            (key, bool if type(each) is bool else float) for key, each in first.items() if key != time
        )
        return _reader(time, kinds)(payload) if 0 < len(kinds) <= MAX_CHANNELS else None
    except ValueError:
        return None


@lru_cache(32)
def _reader(time: str, kinds: tuple[tuple[str, type], ...]) -> Callable[[bytes], Table | None]:
    """msgspec checks the form as it decodes, and makes no dictionary for a row."""
    columns = {f"column_{number}": each for number, each in enumerate([(time, _Count), *kinds])}
    sample = msgspec.defstruct(
        "Sample",
        [(name, kind) for name, (_, kind) in columns.items()],
        rename={name: key for name, (key, _) in columns.items()},
        forbid_unknown_fields=True,
        gc=False,
    )
    decode = msgspec.json.Decoder(list[sample]).decode  # type: ignore[valid-type]
    pack, fields = struct.Struct(f"q{len(kinds)}d").pack, tuple(key for key, _ in kinds)

    def read(payload: bytes) -> Table | None:
        samples = decode(payload)
        lines = np.frombuffer(b"".join(starmap(pack, map(astuple, samples)))).reshape(len(samples), -1)
        counts = lines[:, 0].view(np.int64)
        earliest, latest = int(counts.min()), int(counts.max())
        if (unit_ns := unit_ns_of(latest)) and unit_ns == unit_ns_of(earliest):
            return Table(fields, counts * unit_ns, lines[:, 1:], latest * unit_ns, samples)
        return None

    return read

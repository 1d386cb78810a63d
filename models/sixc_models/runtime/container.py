"""sixc's entries in a TFLite file: the metadata, and a checksum of the whole file.

Slot numbers are those of TFLite's schema.fbs, which only ever grows at the end of a table.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b

import flatbuffers
from flatbuffers.table import Table

from sixc_core.errors import DataError

IDENTIFIER = b"TFL3"
REFERENCE = "UOffsetTRelative"
_METADATA, _CHECKSUM = b"sixc", b"sixc_checksum"
_CHECKSUM_BYTES = 16
_BUFFERS_SLOT, _ENTRIES_SLOT, _MODEL_SLOTS = 4, 6, 10
_DAMAGED = "it is cut short or damaged: copy it again"


class Builder(flatbuffers.Builder):  # type: ignore[misc]
    def table(self, *fields: tuple[int, str, float]) -> int:
        """A table from (slot, type, value) triples."""
        self.StartObject(_MODEL_SLOTS)
        for slot, kind, value in fields:
            getattr(self, f"Prepend{kind}Slot")(slot, value, 0)
        return int(self.EndObject())

    def tables(self, items: Sequence[int]) -> int:
        self.StartVector(4, len(items), 4)
        for item in reversed(items):
            self.PrependUOffsetTRelative(item)
        return int(self.EndVector())

    def aligned(self, content: bytes) -> int:
        self.Prep(16, len(content))
        return int(self.CreateByteVector(content))

    def buffer(self, content: bytes) -> int:
        return self.table((0, REFERENCE, self.aligned(content) if content else 0))

    def finish(self, root: int) -> bytes:
        self.Finish(root, file_identifier=IDENTIFIER)
        return bytes(self.Output())


def read_metadata(content: bytes) -> bytes | None:
    """The metadata of an intact file, or None for a TFLite file that sixc did not write."""
    with _parsing(content) as model:
        entries = _entries(model)
        if _METADATA not in entries and _CHECKSUM not in entries:
            return None
        # tflite-runtime crashes the process on a damaged file, so none may reach it.
        if content[entries[_CHECKSUM]] != _checksum(content, entries[_CHECKSUM]):
            raise DataError(_DAMAGED)
        return content[entries[_METADATA]]


def attach_metadata(content: bytes, metadata: bytes) -> bytes:
    """Put a new root table in front of the file, so that nothing we do not know has to be repacked."""
    builder = Builder(len(content) + len(metadata) + 1024)
    start = builder.aligned(content) - 4  # the builder counts from the end of the file
    with _parsing(content) as model:
        buffers = [_carry_buffer(builder, buffer, start) for buffer in _tables(model, _BUFFERS_SLOT)]
        entries = [start - e.Pos for e in _tables(model, _ENTRIES_SLOT) if not _name(e).startswith(_METADATA)]
        fields = {slot: start - at for slot in range(1, _MODEL_SLOTS) if (at := _follow(model, slot))}
    for name, entry in ((_METADATA, metadata), (_CHECKSUM, bytes(_CHECKSUM_BYTES))):
        entries.append(builder.table((0, REFERENCE, builder.CreateString(name)), (1, "Uint32", len(buffers))))
        buffers.append(builder.buffer(entry))
    fields |= {_BUFFERS_SLOT: builder.tables(buffers), _ENTRIES_SLOT: builder.tables(entries)}
    root = builder.table((0, "Uint32", 3), *((slot, REFERENCE, at) for slot, at in fields.items()))
    unsealed = builder.finish(root)
    with _parsing(unsealed) as model:
        place = _entries(model)[_CHECKSUM]
    return unsealed[: place.start] + _checksum(unsealed, place) + unsealed[place.stop :]


@contextmanager
def _parsing(content: bytes) -> Iterator[Table]:
    if content[4:8] != IDENTIFIER:
        raise DataError("it is not a TFLite model: make one with `sixc model train`")
    try:
        yield Table(content, int.from_bytes(content[:4], "little"))
    except (struct.error, LookupError, TypeError):
        raise DataError(_DAMAGED) from None


def _checksum(content: bytes, own_place: slice) -> bytes:
    digest = blake2b(content[: own_place.start], digest_size=_CHECKSUM_BYTES)
    digest.update(memoryview(content)[own_place.stop :])
    return digest.digest()


def _entries(model: Table) -> dict[bytes, slice]:
    """Where in the file each metadata entry lies."""
    buffers = _tables(model, _BUFFERS_SLOT)
    places = {}
    for entry in _tables(model, _ENTRIES_SLOT):
        buffer = buffers[_number(entry, 1, "<I")]
        if field := buffer.Offset(4):
            places[_name(entry)] = slice(buffer.Vector(field), buffer.Vector(field) + buffer.VectorLen(field))
    return places


def _carry_buffer(builder: Builder, buffer: Table, start: int) -> int:
    """Some converters append the weights and cite them by their position in the file, which moves."""
    position, size = _number(buffer, 1, "<Q"), _number(buffer, 2, "<Q")
    return (
        builder.buffer(buffer.Bytes[position : position + size]) if position > 1 else int(start - buffer.Pos)
    )


def _tables(table: Table, slot: int) -> list[Table]:
    if not (field := table.Offset(4 + 2 * slot)):
        return []
    first = table.Vector(field)
    return [Table(table.Bytes, table.Indirect(first + 4 * n)) for n in range(table.VectorLen(field))]


def _follow(table: Table, slot: int) -> int:
    field = table.Offset(4 + 2 * slot)
    return int(table.Indirect(table.Pos + field)) if field else 0


def _number(table: Table, slot: int, layout: str) -> int:
    field = table.Offset(4 + 2 * slot)
    return int(struct.unpack_from(layout, table.Bytes, table.Pos + field)[0]) if field else 0


def _name(entry: Table) -> bytes:
    field = entry.Offset(4)
    return bytes(entry.String(entry.Pos + field)) if field else b""

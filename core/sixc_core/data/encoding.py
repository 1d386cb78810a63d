"""Batches and events as bytes: versioned, columnar, lossless and checksummed.

    version (1 byte) | CRC-32 of the rest (4) | form (1) | payload

The same bytes rest in the outboxes, cross both links and lie in the cloud's store. There a label
of the same shape may stand before them, to say which rows they are.
Every version keeps the first five bytes, so a tier can check and pass on a body that it cannot read.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from pcodec import ChunkConfig, standalone

from sixc_core.data.batch import Times, Values
from sixc_core.data.events import Event, UnknownEvent
from sixc_core.errors import DamagedError, NewerFormatError

VERSION = 1

_HEAD = struct.Struct("<BI")
_LABEL = struct.Struct("<qq")
_PLAIN, _PACKED, _EVENTS, _LABELLED = b"r", b"p", b"e", b"l"
# Under about a dozen rows, pcodec's header outweighs what it saves.
_PACK_FROM_ROWS = 12
# Level 7 saves about 5 % over level 4, for half as much time again. Level 8 saves 0.5 % more, for twice that.
_QUICK, _DENSE = ChunkConfig(compression_level=4), ChunkConfig(compression_level=7)

_columns_decoder = msgspec.msgpack.Decoder(list[memoryview])
_list_decoder = msgspec.msgpack.Decoder(list[msgspec.Raw])
_event_decoder: msgspec.msgpack.Decoder[Event] = msgspec.msgpack.Decoder(Event)


class Label(NamedTuple):
    first_row: int
    """The others follow it without a gap."""
    offset_ns: int
    """To be added to the times."""


def encode_rows(times: Times, values: Values, *, dense: bool = False) -> bytes:
    if len(times) < _PACK_FROM_ROWS:
        return _wrap(_PLAIN + times.tobytes() + values.tobytes())
    columns, config = [times, *values], _DENSE if dense else _QUICK
    packed = [standalone.simple_compress(np.ascontiguousarray(column), config) for column in columns]
    return _wrap(_PACKED + msgspec.msgpack.encode(packed))


def decode_rows(
    body: bytes | memoryview, rows: int, width: int, only: Sequence[int] | None = None
) -> tuple[Times, Values]:
    """The times and values of `rows` rows of `width` channels, or of `only` some of those.

    The caller bounds `rows` and `width`; nothing in the body decides how much is allocated.
    """
    form, payload = _unwrap(body)
    if form == _PLAIN and len(payload) == 8 * rows * (width + 1):
        values = np.frombuffer(payload, np.float64, offset=8 * rows).reshape(width, rows)
        return np.frombuffer(payload, np.int64, rows), values if only is None else values[list(only)]
    if form != _PACKED:
        raise DamagedError("a batch does not have the size that its header gives")
    wanted = range(width) if only is None else only
    times, values = np.empty(rows, np.int64), np.empty((len(wanted), rows))
    try:
        columns = _columns_decoder.decode(payload)
        if len(columns) != width + 1:
            raise DamagedError("a batch does not have the channels of its layout")
        _unpack(columns[0], times)
        for line, index in zip(values, wanted, strict=True):
            _unpack(columns[index + 1], line)
    except (msgspec.DecodeError, RuntimeError) as error:
        raise DamagedError(f"a batch does not decode: {error}") from None
    return times, values


def attach_label(label: Label, body: bytes) -> bytes:
    return _wrap(_LABELLED + _LABEL.pack(*label)) + body


def detach_label(content: bytes) -> tuple[Label | None, bytes | memoryview]:
    size = _HEAD.size + 1 + _LABEL.size
    if len(content) < size or not content.startswith(_LABELLED, _HEAD.size):
        return None, content
    return Label(*_LABEL.unpack(_unwrap(content[:size])[1])), memoryview(content)[size:]


def encode_events(events: Sequence[Event]) -> bytes:
    return _wrap(_EVENTS + msgspec.msgpack.encode(events))


def decode_events(body: bytes, count: int) -> list[Event | UnknownEvent]:
    form, payload = _unwrap(body)
    try:
        events = list(map(_decode_event, _list_decoder.decode(payload)))
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"an event does not decode: {error}") from None
    if form != _EVENTS or len(events) != count:
        raise DamagedError("a batch does not have the events that its header gives")
    return events


def verify(body: bytes | memoryview) -> int:
    """Check the checksum, and give the version."""
    if len(body) <= _HEAD.size:
        raise DamagedError("a batch is cut short")
    version, checksum = _HEAD.unpack_from(body)
    if not version or zlib.crc32(memoryview(body)[_HEAD.size :]) != checksum:
        raise DamagedError("a batch fails its checksum")
    return int(version)


def _decode_event(content: msgspec.Raw) -> Event | UnknownEvent:
    try:
        return _event_decoder.decode(content)
    except msgspec.ValidationError:
        return msgspec.msgpack.decode(content, type=UnknownEvent)


def _unwrap(body: bytes | memoryview) -> tuple[memoryview, memoryview]:
    """The form and the payload."""
    if (version := verify(body)) > VERSION:
        raise NewerFormatError(
            f"a batch has format {version}, and this sixc reads up to {VERSION}: upgrade it"
        )
    content = memoryview(body)[_HEAD.size :]
    return content[:1], content[1:]


def _wrap(content: bytes) -> bytes:
    return _HEAD.pack(VERSION, zlib.crc32(content)) + content


def _unpack(packed: memoryview, column: Times | Values) -> None:
    # simple_decompress would allocate whatever the bytes claim.
    progress = standalone.simple_decompress_into(bytes(packed), column)
    if not progress.finished or progress.n_processed != len(column):
        raise DamagedError("a batch does not have the rows that its header gives")

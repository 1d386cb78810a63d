"""A small record that can be rewritten on a full disk, and that outlives damage to either half of its file.

Both halves get the record, one after the other and in place. So neither is ever an old version, except
after a power cut between the two writes, when the first half has the newer one.
"""

import os
import zlib
from pathlib import Path
from struct import Struct

from sixc_core.errors import DamagedError
from sixc_core.runtime.folders import write_private

_HEADER = Struct("<II")
"""The record's length and checksum."""
_SLOT_STEP_BYTES = 16 * 1024


def read_record(file: Path) -> bytes | None:
    """None if there is no such file. Raises `OSError` or `DamagedError` if neither half can be read."""
    try:
        stream = file.open("rb", buffering=0)
    except FileNotFoundError:
        return None
    with stream:
        slot_bytes = os.fstat(stream.fileno()).st_size // 2
        for offset in (0, slot_bytes):
            if record := _read_slot(stream.fileno(), offset):
                return record
    raise DamagedError("both copies in it are damaged")


def write_record(file: Path, record: bytes) -> None:
    slot = _HEADER.pack(len(record), zlib.crc32(record)) + record
    slot_bytes = file.stat().st_size // 2 if file.exists() else 0
    if slot_bytes < len(slot):
        slot_bytes = (2 * len(slot) // _SLOT_STEP_BYTES + 1) * _SLOT_STEP_BYTES
        write_private(file, 2 * slot.ljust(slot_bytes, b"\0"))
        return
    with file.open("r+b") as stream:
        for offset in (0, slot_bytes):
            stream.seek(offset)
            stream.write(slot)
            stream.flush()
            os.fsync(stream.fileno())


def _read_slot(descriptor: int, offset: int) -> bytes:
    try:
        length, checksum = _HEADER.unpack(os.pread(descriptor, _HEADER.size, offset).ljust(_HEADER.size))
        record = os.pread(descriptor, min(length, os.fstat(descriptor).st_size), offset + _HEADER.size)
    except OSError:  # a bad block, which the other half need not have
        return b""
    return record if zlib.crc32(record) == checksum else b""

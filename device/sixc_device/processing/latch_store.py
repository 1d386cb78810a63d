"""Keeps latches and tripped interlocks where neither a full card nor a damaged outbox loses them."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sixc_core.forwarding.outbox import Outbox
from sixc_core.runtime.folders import disk_problem
from sixc_core.runtime.ram_copies import drop_ram_copy, ram_copy, ram_outlasts_process, write_ram_copy
from sixc_core.runtime.two_slot_file import read_record, write_record
from sixc_device.processing.state import STATE_NOTE, Latches, PipelineState
from sixc_device.safe_levels import has_record

log = logging.getLogger(__name__)

_FILE = "latches.bin"
_RETRY_S = 2
_NO_NOTE = PipelineState()


class _Record(msgspec.Struct):
    latches: Latches
    boot: int
    """Of the agent that wrote it."""


class LatchStore:
    def __init__(self, folder: Path, outbox: Outbox) -> None:
        self._file = folder / _FILE
        self._outbox = outbox
        self._boot = outbox.clock.boot
        self._wanted = Latches()
        self._stored: Latches | None = None
        self._in_ram: Latches | None = None
        self._changed = threading.Event()
        self._closed = False
        self._problem = ""

    def recall(self) -> PipelineState:
        """The outbox's note, brought up to date from the other copies. Call it once, at the start."""
        has_run = self._file.exists() or has_record(self._file.parent)
        noted = self._outbox.recall(STATE_NOTE, PipelineState, _NO_NOTE)
        state = PipelineState() if noted is _NO_NOTE else noted
        records, damaged = self._read()
        latches = max([*(each.latches for each in records), state.latches], key=lambda each: each.revision)
        doubt = ""
        if not records and not self._outbox_is_complete(noted, damaged):
            doubt = "its record of them is damaged or missing"
        elif not self._write(latches) and not self._is_of_this_boot(records):
            doubt = f"it could not record them ({disk_problem(self._file.parent) or self._problem})"
        if doubt and has_run and not latches.doubt:
            latches = replace(latches, revision=latches.revision + 1, doubt=doubt)
        state.active = (state.active - state.latches.trips.keys()) | latches.trips.keys()
        state.unconfirmed -= latches.trips.keys()
        state.latches = self._wanted = latches
        self._store()
        return state

    def put(self, latches: Latches) -> None:
        """It does not wait for the disk."""
        self._wanted = latches
        self._changed.set()

    def run(self) -> None:
        """Until `close`, in a thread of its own: no rule may wait for the card."""
        while True:
            self._changed.clear()
            closed = self._closed
            self._store()
            if closed:
                return
            self._changed.wait(_RETRY_S if self._problem else None)

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def _read(self) -> tuple[list[_Record], bool]:
        """The copies that are whole, and whether one is damaged."""
        records, damaged = [], False
        for file, read in ((ram_copy(self._file), Path.read_bytes), (self._file, read_record)):
            try:
                if file and (content := read(file)) is not None:
                    records.append(msgspec.msgpack.decode(content, type=_Record))
            except (OSError, ValueError) as error:
                log.warning("%s cannot be read: %s", file, error)
                damaged = True
        return records, damaged

    def _outbox_is_complete(self, noted: PipelineState, file_damaged: bool) -> bool:
        """Whether it alone can tell. Earlier releases kept no other copy, and a note only at need."""
        if noted is not _NO_NOTE:
            return not (file_damaged and disk_problem(self._file.parent))
        undecodable = self._outbox.recall(STATE_NOTE, msgspec.Raw, msgspec.Raw())
        return not (file_damaged or undecodable) and self._outbox.recall("starts", int, 0) > 1

    def _is_of_this_boot(self, records: list[_Record]) -> bool:
        """Then RAM has whatever the card has refused since."""
        in_ram = bool(records and ram_copy(self._file))
        return ram_outlasts_process() and (in_ram or any(each.boot == self._boot for each in records))

    def _store(self) -> None:
        latches = self._wanted
        if latches is self._stored or self._write(latches):
            drop_ram_copy(self._file)
        elif latches is not self._in_ram:
            with suppress(OSError):
                write_ram_copy(self._file, self._encode(latches))
                self._in_ram = latches

    def _write(self, latches: Latches) -> bool:
        try:
            write_record(self._file, self._encode(latches))
        except OSError as error:
            if not self._problem:
                log.warning("cannot write %s (%s): latches are kept in RAM", self._file, error.strerror)
            self._problem = f"{self._file} cannot be written: {error.strerror}"
            return False
        self._stored, self._problem = latches, ""
        return True

    def _encode(self, latches: Latches) -> bytes:
        return msgspec.msgpack.encode(_Record(latches, self._boot))

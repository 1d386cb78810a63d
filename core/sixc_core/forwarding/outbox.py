"""The queue of parcels that the next tier has not confirmed.

It writes behind: a parcel stays in memory until `save`, so one that is confirmed in time never touches
the SD card. One thread owns it.
"""

import logging
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from sixc_core.data import extensible
from sixc_core.data.batch import Layout, digest63
from sixc_core.data.durations import SECOND
from sixc_core.errors import ConfigError, StorageError
from sixc_core.forwarding.outbox_file import OutboxFile, Record
from sixc_core.protocol.parcel import Lane, Parcel, merged
from sixc_core.protocol.wire import Queue
from sixc_core.runtime.clock import Anchor, Clock, ClockState, SystemTime

log = logging.getLogger(__name__)
T = TypeVar("T")

# An id is its lane in the top bits and a count below, so each lane is one range of the primary key.
_LANE_SPAN = 2**56
SET_ASIDE = len(Lane)
"""Kept like a lane behind the others. It has what the next tier has refused, and is no backlog."""
_SECTIONS = (*Lane, SET_ASIDE)
_HEADER_BYTES = 48
MIN_LIMIT_BYTES = 100_000
_HOG_SAMPLES = 200
_MAX_UNSAVED_BYTES = 16 * 1024 * 1024
_parcel_decoder = msgspec.msgpack.Decoder(Parcel)


class Entry(NamedTuple):
    id: int
    boot: int
    ticks: int
    parcel: Parcel

    @property
    def size_bytes(self) -> int:
        return len(self.parcel.body) + _HEADER_BYTES


def check_limit(limit_bytes: int) -> None:
    if limit_bytes < MIN_LIMIT_BYTES:
        raise ConfigError("`outbox_limit` must be at least 100kB")


def lane_start(lane: int) -> int:
    return lane * _LANE_SPAN


class Outbox:
    def __init__(self, path: Path, limit_bytes: int, system: SystemTime) -> None:
        self._file = OutboxFile(path)
        self.folder = path.parent
        self.limit_bytes = limit_bytes
        self._followers: list[list[tuple[Parcel, Lane]]] = []
        self._notes: dict[str, bytes] = {}
        self._unsaved: dict[int, dict[int, Entry]] = {lane: {} for lane in _SECTIONS}
        self.unsaved_bytes = 0
        self._last_saved = {
            lane: self._file.last_id(lane_start(lane), lane_start(lane) + _LANE_SPAN - 1)
            for lane in _SECTIONS
        }
        self.last_id = dict(self._last_saved)
        self.layouts = {layout.id: layout for layout in self._recall_layouts()}

        # A board without entropy draws the same "random" bytes at each boot; the count tells them apart.
        starts = self.recall("starts", int, 0) + 1
        self.run = digest63(os.urandom(16) + f"{starts} {system.ticks()} {system.wall()}".encode())
        self.note("starts", starts)
        anchors = self.recall("anchors", dict[str, list[Anchor]], {})
        self.clock = Clock(system, self.run, self.recall("clock", ClockState, ClockState()), anchors)

    def close(self) -> None:
        self._file.close()

    @property
    def damaged_copy(self) -> Path | None:
        """Where this run has moved a damaged file, until somebody deletes it."""
        copy = self._file.damaged_copy
        return copy if copy and copy.exists() else None

    @property
    def has_set_aside(self) -> bool:
        return next(self.section(SET_ASIDE), None) is not None

    def recall(self, key: str, kind: type[T], default: T) -> T:
        try:
            return extensible.decode(
                msgspec.msgpack.Decoder(kind), self._notes.get(key) or self._file.notes[key]
            )
        except (KeyError, ValueError):
            return default

    def note(self, key: str, value: object) -> None:
        """Remember something across restarts. It commits with the next save, together with the parcels."""
        self._notes[key] = msgspec.msgpack.encode(value)

    def learn(self, layout: Layout) -> None:
        if layout.id not in self.layouts:
            self.layouts[layout.id] = layout
            self.note(f"layout/{layout.id}", layout)

    def add(self, parcel: Parcel, lane: Lane) -> None:
        self._append(lane, self.clock.boot, self.clock.ticks(), parcel)
        for arrivals in self._followers:
            arrivals.append((parcel, lane))

    def follow(self) -> list[tuple[Parcel, Lane]]:
        """A list that gets each parcel which is added from now on. The caller empties it."""
        self._followers.append([])
        return self._followers[-1]

    def set_aside(self, entries: Sequence[Entry]) -> None:
        """Those that are there already go to the end, so that one which is never taken blocks no other."""
        self.remove(entry.id for entry in entries)
        for entry in entries:
            self._append(SET_ASIDE, *entry[1:])

    def section(self, lane: int) -> Iterator[Entry]:
        return self.entries(lane, lane_start(lane), self.last_id[lane])

    def entries(self, lane: int, after: int, last: int) -> Iterator[Entry]:
        """Oldest first. The outbox must not change while this runs."""
        if after < self._last_saved[lane]:
            yield from self._saved_entries(after, last)
        yield from (entry for entry in self._unsaved[lane].values() if after < entry.id <= last)

    def remove(self, ids: Iterable[int]) -> None:
        saved = []
        for each in ids:
            if entry := self._unsaved[each // _LANE_SPAN].pop(each, None):
                self.unsaved_bytes -= entry.size_bytes
            else:
                saved.append(each)
        if saved:
            self._file.delete(saved)

    def unsaved_since(self) -> int | None:
        """The tick at which the oldest parcel that is only in memory was queued."""
        return min((next(iter(lane.values())).ticks for lane in self._unsaved.values() if lane), default=None)

    @property
    def has_deletions(self) -> bool:
        return self._file.has_deletions

    def save(self) -> None:
        """Make every parcel and note durable, in one commit."""
        try:
            while self.size_bytes() > self.limit_bytes and self._shed(self._everything(), self.limit_bytes):
                pass
            self._commit()
        except StorageError:
            if self.unsaved_bytes > _MAX_UNSAVED_BYTES:
                unsaved = chain.from_iterable(self._unsaved[lane].values() for lane in reversed(_SECTIONS))
                self._shed(unsaved, _MAX_UNSAVED_BYTES)
            raise

    def size_bytes(self) -> int:
        return self._file.size_bytes() + self.unsaved_bytes

    def queue(self, older_than_ns: int = 0) -> Queue:
        """How much is waiting and since when; nothing, if no parcel is bulk or older than given."""
        ages = {lane: self._age_ns(first) for lane in Lane if (first := next(self.section(lane), None))}
        if not ages or (max(ages.values()) < older_than_ns and Lane.BULK not in ages):
            return Queue()
        return Queue(self.size_bytes(), max(ages.values()) // SECOND)

    def _age_ns(self, entry: Entry) -> int:
        anchor = self.clock.resolve(entry.boot) or self.clock.anchor
        return max(0, self.clock.utc() - entry.ticks - anchor.offset)

    def _append(self, lane: int, boot: int, ticks: int, parcel: Parcel) -> None:
        self.last_id[lane] += 1
        entry = self._unsaved[lane][self.last_id[lane]] = Entry(self.last_id[lane], boot, ticks, parcel)
        self.unsaved_bytes += entry.size_bytes

    def _everything(self) -> Iterator[Entry]:
        """In the order of shedding: what is set aside, then bulk, live and urgent; oldest first."""
        hog = self._hog()
        for lane in reversed(_SECTIONS):
            yield from (entry for entry in self.section(lane) if hog in (None, entry.parcel.device))

    def _hog(self) -> str | None:
        """The device that has most of the queue, judged by an even sample. It must not cost others theirs."""
        shares: Counter[str] = Counter()
        for lane in _SECTIONS:
            if first := next(self.section(lane), None):
                step = (self.last_id[lane] - first.id) // _HOG_SAMPLES + 1
                for each in range(first.id, self.last_id[lane] + 1, step):
                    # An irregular step, or devices that take turns could hide between the samples.
                    near = each + zlib.crc32(b"%d" % each) % step
                    for entry in self.entries(lane, near - 1, near):
                        shares[entry.parcel.device] += step * len(entry.parcel.body)
        return next((device for device, share in shares.items() if share > shares.total() / 2), None)

    def _shed(self, candidates: Iterator[Entry], limit_bytes: int) -> bool:
        """Swap a twentieth of the limit for reports of its loss."""
        victims, freed = [], 0
        for entry in candidates:
            if entry.parcel.body:
                victims.append(entry)
                freed += entry.size_bytes
                if freed > limit_bytes // 20:
                    break
        del candidates  # ends its query
        self.remove(entry.id for entry in victims)
        for report in merged((entry.parcel.shed() for entry in victims), self.layouts):
            self.add(report, Lane.URGENT)
        if victims:
            log.warning("the outbox is full: shed its oldest %d rows", sum(e.parcel.rows for e in victims))
        return bool(victims)

    def _commit(self) -> None:
        self.note("clock", self.clock.memory())
        if self.clock.changed:
            self.note("anchors", self.clock.anchors())
            self.clock.changed = False
        records = [_record(entry) for lane in self._unsaved.values() for entry in lane.values()]
        self._file.commit(records, self._notes)
        self._notes = {}
        self._unsaved = {lane: {} for lane in _SECTIONS}
        self.unsaved_bytes = 0
        self._last_saved = dict(self.last_id)

    def _saved_entries(self, after: int, last: int) -> Iterator[Entry]:
        for entry_id, boot, ticks, content in self._file.read(after, last):
            if isinstance(content, bytes) and zlib.crc32(content[4:]).to_bytes(4) == content[:4]:
                yield Entry(entry_id, boot, ticks, _parcel_decoder.decode(content[4:]))
            else:
                # Its numbers will be missing at the cloud, which counts them as lost.
                log.error("dropped a damaged record of %s", self._file.path)
                self._file.delete([entry_id])

    def _recall_layouts(self) -> Iterator[Layout]:
        for key in self._file.notes:
            if key.startswith("layout/") and (layout := self.recall(key, Layout, Layout(()))).channels:
                yield layout


def _record(entry: Entry) -> Record:
    content = msgspec.msgpack.encode(entry.parcel)
    return entry.id, entry.boot, entry.ticks, zlib.crc32(content).to_bytes(4) + content

"""Parcels into the store, each row once. Readings, events and the ledger change in one transaction."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from sixc_cloud.ingest.ledger import Ledger, Tally
from sixc_cloud.readings import streams
from sixc_cloud.readings.chunks import chunks, fresh_chunk
from sixc_cloud.readings.streams import MAX_CHANNELS_EVER, MAX_LAYOUTS, Stream
from sixc_core.data.batch import Batch, Layout
from sixc_core.data.durations import DAY
from sixc_core.data.encoding import Label, decode_events, encode_rows
from sixc_core.data.events import Event, RunEnd, RunStart, UnknownEvent
from sixc_core.data.instants import LATEST, check_times, clamp, is_future
from sixc_core.errors import DamagedError, DataError, NewerFormatError
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel
from sixc_core.runtime.clock import UTC

log = logging.getLogger(__name__)


class HeldError(Exception):
    """A parcel cannot be stored yet. Its sender keeps it, and shows the message to people."""


class Happening(NamedTuple):
    event: Event
    estimated: bool


@dataclass
class Stored:
    """What was new in a parcel."""

    batches: list[Batch] = field(default_factory=list)
    happenings: list[Happening] = field(default_factory=list)
    held: str = ""
    """Why its sender is to keep it all the same, for the rest of its rows."""


class Ingest:
    def __init__(
        self, connection: sa.Connection, runs: Collection[tuple[int, int]], now: int = LATEST
    ) -> None:
        """`runs` holds the device id and run of every parcel to come."""
        self._connection = connection
        self._now = now
        self._ledger = Ledger(connection, runs)
        known = streams.load_streams(connection, {device_id for device_id, _ in runs})
        self._streams = {(stream.device_id, stream.layout.id): stream for stream in known}
        self._changed: set[Stream] = set()
        self._chunks: list[dict[str, object]] = []

    def add(
        self,
        device_id: int,
        parcel: Parcel,
        layout: Layout | None,
        lane: Lane = Lane.LIVE,
        void: Sequence[range] = (),
    ) -> Stored:
        """Raises `HeldError` if the parcel is to stay with its sender. Times in `void` do not count."""
        if parcel.layout != EVENTS:
            self._check_room(device_id, layout)
        tally = self._ledger[device_id, parcel.run, parcel.layout]
        tally.width = len(layout.channels) if layout else 1
        try:
            if parcel.body and layout:
                return Stored(batches=self._add_rows(device_id, parcel, layout, tally, lane, void))
            if parcel.body:
                return self._add_events(device_id, parcel, tally, void)
        except NewerFormatError as error:
            raise HeldError(str(error)) from None
        except (DamagedError, DataError) as error:
            log.error("from device %s: %s; its %d rows count as lost", parcel.device, error, parcel.rows)
        tally.shed.add(parcel.first, parcel.end)
        return Stored()

    def finish(self) -> None:
        if self._chunks:
            self._connection.execute(chunks.insert(), self._chunks)
        streams.save_streams(self._connection, self._changed)
        self._ledger.save()

    def _add_rows(
        self, device_id: int, parcel: Parcel, layout: Layout, tally: Tally, lane: Lane, void: Sequence[range]
    ) -> list[Batch]:
        if not (unseen := tally.seen.missing(parcel.first, parcel.end)):
            return []
        whole = parcel.unpack(layout)
        check_times(int(whole.times.min()), int(whole.times.max()))
        batches = []
        for start, end in unseen:
            batch = whole[start - parcel.first : end - parcel.first]
            for span in void:
                batch = batch[(batch.times < span.start) | (batch.times >= span.stop)]
            if not len(batch):
                continue
            stream = self._stream(device_id, layout)
            if len(batch) == len(whole):
                label, body = Label(start, parcel.offset), parcel.body
            else:
                label, body = Label(start, 0), encode_rows(batch.times, batch.values)
            self._chunks.append(fresh_chunk(stream, batch.times, label, body, parcel.clock != UTC))
            stream.observe(batch, self._now, backlog=lane is Lane.BULK)
            batches.append(batch)
        tally.seen.add(parcel.first, parcel.end)
        if batches:
            last = int(batches[-1].times[-1])
            tally.last_time = last if tally.last_time is None else max(last, tally.last_time)
        return batches

    def _add_events(self, device_id: int, parcel: Parcel, tally: Tally, void: Sequence[range]) -> Stored:
        events, unseen = decode_events(parcel.body, parcel.rows), tally.seen.missing(parcel.first, parcel.end)
        stored = Stored()
        for number in (number for span in unseen for number in range(*span)):
            event = events[number - parcel.first]
            if isinstance(event, UnknownEvent):  # its row stays unseen, so an upgraded cloud will take it
                stored.held = f"it cannot read an event of the kind {event.type[:40]!r}: upgrade the cloud"
                continue
            tally.seen.add(number, number + 1)
            if isinstance(event, RunStart):
                self._start(device_id, event.earlier, tally, clamp(event.time + parcel.offset))
            if isinstance(event, RunEnd):
                tally.ended = True
                for layout_id, rows in event.rows.items():
                    self._expect(device_id, parcel.run, layout_id, rows)
                continue
            happening = self._place(event, parcel)
            if not any(happening.event.time in span for span in void):
                stored.happenings.append(happening)
        return stored

    def _place(self, event: Event, parcel: Parcel) -> Happening:
        """One from the far future counts from its arrival. A nearer one stays beside its readings."""
        if is_future(time := clamp(event.time + parcel.offset), self._now + DAY):
            return Happening(replace(event, time=self._now), True)
        return Happening(replace(event, time=time), parcel.clock != UTC)

    def _start(self, device_id: int, earlier: list[int], events: Tally, time: int) -> None:
        events.last_time = time
        for run in earlier:
            self._ledger.vouch_for(device_id, run, time)

    def _check_room(self, device_id: int, layout: Layout | None) -> None:
        if not layout:
            raise HeldError("the description of their channels is missing")
        if (device_id, layout.id) in self._streams:
            return
        own = [stream.layout for stream in self._streams.values() if stream.device_id == device_id]
        if not streams.has_room(own, layout):
            raise HeldError(
                f"a device can have {MAX_CHANNELS_EVER:,} channels in {MAX_LAYOUTS:,} combinations; "
                "`sixc delete --channel` makes room"
            )

    def _expect(self, device_id: int, run: int, layout_id: int, rows: int) -> None:
        tally = self._ledger[device_id, run, layout_id]
        tally.expected = rows
        if stream := self._streams.get((device_id, layout_id)):
            tally.width = len(stream.layout.channels)

    def _stream(self, device_id: int, layout: Layout) -> Stream:
        if not (stream := self._streams.get((device_id, layout.id))):
            stream = self._streams[device_id, layout.id] = streams.create_stream(
                self._connection, device_id, layout
            )
        self._changed.add(stream)
        return stream

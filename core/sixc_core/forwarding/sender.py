"""The sending half of a link, free of I/O: which parcels go next, and what an acknowledgement settles."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from sixc_core.forwarding.outbox import SET_ASIDE, Entry, Outbox, lane_start
from sixc_core.forwarding.set_aside import SetAside
from sixc_core.protocol.congestion import Congestion
from sixc_core.protocol.parcel import MAX_CELLS, Lane, Parcel, chained, cut, joined
from sixc_core.protocol.wire import MAX_FRAME_CELLS, MAX_FRAME_PARCELS, MAX_MESSAGE_BYTES, Ack, Frame
from sixc_core.runtime.clock import ESTIMATED, UTC, Anchor

_MIN_WINDOW_BYTES = 12 * 1024
_MAX_WINDOW_BYTES = 1024 * 1024
_MAX_FRAME_BYTES = 128 * 1024
_PROBE_BYTES = 512
# Each lane may fill the window further than the one below it, so it never waits for that one.
_WINDOWS = {Lane.URGENT: 8, Lane.LIVE: 4, Lane.BULK: 1}


@dataclass
class _Bundle:
    """Entries that were merged, and perhaps cut again. They leave the outbox together."""

    entries: list[Entry]
    unanswered: int
    refused: bool = False


@dataclass
class _Cursor:
    """A stretch of one outbox lane, and the lane it is sent in."""

    source: int
    sent_as: Lane
    after: int
    last: int | None = None
    ready: deque[tuple[Parcel, _Bundle]] = field(default_factory=deque)


class _Flight(NamedTuple):
    bundles: list[_Bundle]
    """One for each of the frame's parcels."""
    size_bytes: int
    sent: int
    cursor: _Cursor


class Sender:
    def __init__(self, outbox: Outbox, *, flush_ns: int = 0, last_hop: bool = False) -> None:
        """Live parcels leave at most once per `flush_ns`. The `last_hop` settles every time for good."""
        self._outbox = outbox
        self._clock = outbox.clock
        self._last_hop = last_hop
        self.flush_ns = self._pause_ns = flush_ns
        self.last_lane = Lane.BULK
        """The lanes behind it stay in the outbox."""
        # Numbers never repeat and differ by run, so a late acknowledgement cannot match another frame.
        self._number = outbox.run % 2**31
        self.set_aside = SetAside(outbox)
        self.restart()

    def restart(self) -> None:
        """A new connection: all that is unconfirmed goes again, what was live as backlog."""
        newest_live = self._outbox.last_id[Lane.LIVE]
        self._live = _Cursor(Lane.LIVE, Lane.LIVE, newest_live)
        self._cursors = [
            _Cursor(Lane.URGENT, Lane.URGENT, lane_start(Lane.URGENT)),
            self._live,
            _Cursor(Lane.LIVE, Lane.BULK, lane_start(Lane.LIVE), newest_live),
            _Cursor(Lane.BULK, Lane.BULK, lane_start(Lane.BULK)),
        ]
        self._flights: dict[int, _Flight] = {}
        self._flying_bytes = 0
        self._round: _Cursor | None = None
        self._probing = True
        self.set_aside.hasten()
        self._window_bytes = _MIN_WINDOW_BYTES
        self._congestion = Congestion()
        self._told: set[int] = set()
        self._live_from = self._progress = self._clock.ticks()

    def pace(self, flush_ns: int, last_lane: Lane) -> None:
        if self.last_lane is Lane.URGENT and last_lane is not Lane.URGENT:
            self.restart()  # what has been held is no longer live
        self._live_from = min(self._live_from, self._clock.ticks() + flush_ns)
        self._pause_ns, self.last_lane = flush_ns, last_lane

    def next_frame(self) -> Frame | None:
        now = self._clock.ticks()
        for cursor in self._cursors:
            waits = cursor.sent_as > self.last_lane or (cursor is self._live and now < self._live_from)
            if waits or self._flying_bytes >= self._window_bytes * _WINDOWS[cursor.sent_as]:
                continue
            if not cursor.ready:
                self._prepare(cursor)
            if cursor.ready:
                frame = self._launch(cursor, now)
                if cursor is self._live and not self._has_more(cursor):
                    self._live_from = now + self._pause_ns
                return frame
        return self._offer_again(now)

    def acknowledge(self, ack: Ack) -> None:
        oldest = next(iter(self._flights), None)
        if not (flight := self._flights.pop(ack.number, None)):
            return
        now = self._clock.ticks()
        if ack.number == oldest:
            self._progress = now
        self._adapt_window(now - flight.sent)
        self._flying_bytes -= flight.size_bytes
        if ack.held or self.set_aside.reasons:
            self._note_refusals(ack, flight)
        for bundle in flight.bundles:
            bundle.unanswered -= 1
        answered = {id(bundle): bundle for bundle in flight.bundles if not bundle.unanswered}.values()
        self._outbox.set_aside([entry for each in answered if each.refused for entry in each.entries])
        self._outbox.remove(entry.id for each in answered if not each.refused for entry in each.entries)

    def waiting_since(self) -> int | None:
        """The tick since which the oldest frame has been the one to acknowledge next."""
        return max(next(iter(self._flights.values())).sent, self._progress) if self._flights else None

    def live_due(self) -> int | None:
        """The tick at which live parcels that are being held back may leave."""
        return (
            self._live_from if self._has_more(self._live) and self._live_from > self._clock.ticks() else None
        )

    @property
    def is_redelivering(self) -> bool:
        """Whether what was set aside is being taken after all."""
        return self._round is not None and not self._probing

    def round_due(self) -> int | None:
        """The tick at which there is work on what is set aside."""
        if self.last_lane is not Lane.BULK or self._flights:
            return None
        return self._clock.ticks() if self._round else self.set_aside.due

    def _note_refusals(self, ack: Ack, flight: _Flight) -> None:
        held, again = set(ack.held), flight.cursor is self._round
        for position, bundle in enumerate(flight.bundles):
            parcel = bundle.entries[0].parcel
            if position in held:
                bundle.refused = True
                reason = ack.reasons.get(parcel.device, "it gives no reason")
                self.set_aside.note_refused(parcel, reason, again=again)
            elif not again:
                self.set_aside.note_taken(parcel)
        if again:
            self._probing = bool(held)

    def _offer_again(self, now: int) -> Frame | None:
        """One frame at a time, since its answer decides what else is worth sending."""
        if self.last_lane is not Lane.BULK or any(f.cursor is self._round for f in self._flights.values()):
            return None
        if not self._round:
            if self.set_aside.due is None or now < self.set_aside.due:
                return None
            # The receiver may have lost them, as when its folder was put back from a copy.
            self._told -= {layout for _, layout in self.set_aside.refused}
            self.set_aside.begin_round()
            last = self._outbox.last_id[SET_ASIDE]
            self._round, self._probing = _Cursor(SET_ASIDE, Lane.BULK, lane_start(SET_ASIDE), last), True
        if not self._round.ready:
            self._prepare(self._round)
        if self._round.ready:
            return self._launch(self._round, now)
        if not self._has_more(self._round):
            self._round = None
            self.set_aside.end_round()
        return None

    def _last(self, cursor: _Cursor) -> int:
        return self._outbox.last_id[cursor.source] if cursor.last is None else cursor.last

    def _has_more(self, cursor: _Cursor) -> bool:
        return bool(cursor.ready) or cursor.after < self._last(cursor)

    def _frame_bytes(self, lane: Lane) -> int:
        """Short of the last hop a frame is never cut: the gateway's rules need all its streams together."""
        if not self._last_hop:
            return MAX_MESSAGE_BYTES
        return min(self._window_bytes * _WINDOWS[lane] // 2, _MAX_FRAME_BYTES)

    def _prepare(self, cursor: _Cursor) -> None:
        """Long columns compress well, and short frames let an alert pass: so merge first, and then cut."""
        entries, layouts = self._take(cursor), self._outbox.layouts
        entry_of, most = {id(entry.parcel): entry for entry in entries}, self._frame_bytes(cursor.sent_as)
        for chain in chained((entry.parcel for entry in entries), layouts):
            parts = [part for whole in joined(chain, layouts) for part in cut(whole, most, layouts)]
            bundle = _Bundle([entry_of[id(parcel)] for parcel in chain], len(parts))
            cursor.ready.extend((part, bundle) for part in parts)

    def _take(self, cursor: _Cursor) -> list[Entry]:
        if not self._has_more(cursor):
            return []
        entries: list[Entry] = []
        window_bytes = min(self._window_bytes * _WINDOWS[cursor.sent_as], _MAX_FRAME_BYTES)
        room = 2 * _MAX_FRAME_BYTES if self._last_hop else window_bytes
        left_out = self.set_aside.refused if cursor is self._round else {}
        if cursor is self._round and self._probing:
            room = _PROBE_BYTES
        layouts = self._outbox.layouts
        cited: set[int] = set()
        size_bytes = cells = 0
        stretch = self._outbox.entries(cursor.source, cursor.after, self._last(cursor))
        for count, entry in enumerate(stretch, 1):
            if not left_out or (entry.parcel.device, entry.parcel.layout) not in left_out:
                entries.append(entry)
                room -= entry.size_bytes
                size_bytes, cells = size_bytes + entry.size_bytes, cells + entry.parcel.cells(layouts)
                if (key := entry.parcel.layout) not in self._told and key not in cited and key in layouts:
                    cited.add(key)
                    size_bytes += layouts[key].size_bytes
            full = size_bytes > 2 * _MAX_FRAME_BYTES or cells > MAX_FRAME_CELLS - MAX_CELLS
            if full or room <= 0 or count == MAX_FRAME_PARCELS:
                cursor.after = entry.id
                return entries
        cursor.after = self._last(cursor)
        return entries

    def _launch(self, cursor: _Cursor, now: int) -> Frame:
        self._number += 1
        frame, bundles, size = Frame(self._number, cursor.sent_as, []), [], 0
        layouts, most = self._outbox.layouts, self._frame_bytes(cursor.sent_as)
        while cursor.ready and len(frame.parcels) < MAX_FRAME_PARCELS:
            if size and size + len(cursor.ready[0][0].body) > most:
                break
            parcel, bundle = cursor.ready.popleft()
            bundles.append(bundle)
            size += len(parcel.body) + 32
            frame.parcels.append(self._place(parcel, frame.anchors))
            if parcel.layout not in self._told and parcel.layout in layouts:
                self._told.add(parcel.layout)
                frame.layouts.append(layouts[parcel.layout])
        self._flights[frame.number] = _Flight(bundles, size, now, cursor)
        self._flying_bytes += size
        return frame

    def _place(self, parcel: Parcel, anchors: list[Anchor]) -> Parcel:
        """Apply what is known of the time by now. Short of the last hop, an estimate is only offered."""
        if parcel.clock in (UTC, ESTIMATED):
            return parcel
        anchor = self._clock.resolve(parcel.clock, parcel.device)
        anchor = anchor or Anchor(parcel.clock, self._clock.anchor.offset, ESTIMATED)
        if anchor.basis == UTC or self._last_hop:
            offset = min(max(parcel.offset + anchor.offset, -(2**63)), 2**63 - 1)
            doubtful = parcel.clock == self._clock.boot and self._clock.doubtful
            return replace(parcel, clock=ESTIMATED if doubtful else anchor.basis, offset=offset)
        if anchor.boot not in self._told:
            self._told.add(anchor.boot)
            anchors.append(anchor)
        return parcel

    def _adapt_window(self, trip_ns: int) -> None:
        self._congestion.observe(trip_ns)
        if self._congestion.is_high:
            self._window_bytes = max(self._window_bytes // 2, _MIN_WINDOW_BYTES)
        elif self._congestion.is_low and self._flying_bytes >= self._window_bytes // 2:
            self._window_bytes = min(self._window_bytes * 5 // 4, _MAX_WINDOW_BYTES)

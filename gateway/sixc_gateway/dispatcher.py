"""The gateway's work for its own site, which needs no cloud. It all runs in the relay's thread."""

from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from sixc_core.data.batch import Batch, Layout
from sixc_core.data.durations import SECOND
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel
from sixc_core.protocol.wire import Frame, Hello
from sixc_gateway.devices.latest_values import Board
from sixc_gateway.forwarding.forwarder import Relay
from sixc_gateway.forwarding.local_writer import Scribe

PATIENCE_NS = 60 * SECOND
"""Devices have this long after our start to report, before a name in gateway.toml counts as a mistake."""
_TICK_NS = SECOND
_BUSY_TICK_NS = SECOND // 5


class Analyst(Protocol):
    """Needs every live row of some streams."""

    def reads(self, device: str, layout: Layout) -> bool: ...
    def feed(self, device: str, batch: Batch) -> None: ...
    def tick(self, now: int) -> None: ...


class Steward:
    def __init__(self, relay: Relay) -> None:
        self.board = Board(relay)
        self.scribe = Scribe(relay.outbox)
        self.chores: list[Callable[[int], object]] = []
        """Called with the tick at least once a second."""
        self.on_news: Callable[[set[str]], object] | None = None
        self._relay = relay
        self._analysts: list[Analyst] = []
        self._arrivals: list[tuple[Parcel, Lane]] = []
        self._ticked = self._watched = 0
        self._busy = False
        relay.outbox.on_add = lambda parcel, lane: self._arrivals.append((parcel, lane))
        relay.on_turn = self.turn

    def employ(self, analyst: Analyst) -> None:
        self._analysts.append(analyst)
        self.chores.append(analyst.tick)

    def turn(self, now: int) -> int:
        self._digest()
        if now >= self._due() and not self.scribe.closed:
            self._ticked, self._busy = now, False
            news = self.board.settle()
            if self.on_news:
                self.on_news(news)
            for chore in self.chores:
                chore(now)
            self._vouch_to_warden(now)
            self._digest()
        return now + _TICK_NS if self.scribe.closed else self._due()

    def _due(self) -> int:
        """Sooner after readings, if anything acts on them."""
        hurried = self._busy and (self._analysts or self.on_news)
        return self._ticked + (_BUSY_TICK_NS if hurried else _TICK_NS)

    def _digest(self) -> None:
        """A model's results and a rule's alerts arrive while this runs."""
        while self._arrivals:
            arrivals, self._arrivals, self._busy = self._arrivals, [], True
            own: dict[str, list[Parcel]] = defaultdict(list)
            for parcel, lane in arrivals:
                if not parcel.body:
                    continue
                self.board.take(parcel, lane)
                if parcel.layout != EVENTS and lane is not Lane.BULK and not self.scribe.closed:
                    self._analyse(parcel)
                    if parcel.run == self.scribe.run:
                        own[parcel.device].append(parcel)
            warden = self._relay.warden
            if sum(warden.takes(device, Frame(0, Lane.LIVE, parcels), ()) for device, parcels in own.items()):
                self._relay.save()

    def _analyse(self, parcel: Parcel) -> None:
        layout = self._relay.outbox.layouts[parcel.layout]
        readers = [each for each in self._analysts if each.reads(parcel.device, layout)]
        if readers and (batch := self.board.unpack(parcel)):
            for reader in readers:
                reader.feed(parcel.device, batch)

    def _vouch_to_warden(self, now: int) -> None:
        """Hellos tell it that time has passed, and a found device says none."""
        if now - self._watched < _TICK_NS:
            return
        self._watched, relay = now, self._relay
        for device, presence in relay.attendance.devices.items():
            if presence.name and (presence.online or device in relay.declared.without_source):
                self.scribe.share_clock(device)
                if relay.warden.hears(device, Hello(now, relay.clock.anchor, presence.health)):
                    relay.save()
                if relay.warden.watches(device) or presence.health.stopped_rules:
                    relay.vouch(device, presence)  # with the rules that cannot run now

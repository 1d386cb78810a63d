"""The gateway's work for its own site, which needs no cloud. It all runs in the forwarder's thread."""

from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from sixc_core.data.batch import Batch, Layout
from sixc_core.data.durations import SECOND
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel
from sixc_core.protocol.wire import Frame, Hello
from sixc_gateway.devices.latest_values import LatestValues
from sixc_gateway.forwarding.forwarder import GatewayForwarder
from sixc_gateway.forwarding.local_writer import LocalWriter

PATIENCE_NS = 60 * SECOND
"""Devices have this long after our start to report, before a name in gateway.toml counts as a mistake."""
_TICK_NS = SECOND
_BUSY_TICK_NS = SECOND // 5


class Consumer(Protocol):
    """Needs every live row of some streams."""

    def reads(self, device: str, layout: Layout) -> bool: ...
    def feed(self, device: str, batch: Batch) -> None: ...
    def tick(self, now: int) -> None: ...


class Dispatcher:
    def __init__(self, forwarder: GatewayForwarder) -> None:
        self.latest = LatestValues(forwarder)
        self.writer = LocalWriter(forwarder.outbox)
        self.tasks: list[Callable[[int], object]] = []
        """Called with the tick at least once a second."""
        self.on_news: Callable[[set[str]], object] | None = None
        self._forwarder = forwarder
        self._consumers: list[Consumer] = []
        self._arrivals: list[tuple[Parcel, Lane]] = []
        self._ticked = self._watched = 0
        self._busy = False
        forwarder.outbox.on_add = lambda parcel, lane: self._arrivals.append((parcel, lane))
        forwarder.on_turn = self.turn

    def add_consumer(self, consumer: Consumer) -> None:
        self._consumers.append(consumer)
        self.tasks.append(consumer.tick)

    def turn(self, now: int) -> int:
        self._digest()
        if now >= self._due() and not self.writer.closed:
            self._ticked, self._busy = now, False
            news = self.latest.settle()
            if self.on_news:
                self.on_news(news)
            for task in self.tasks:
                task(now)
            self._vouch_to_cloud_rules(now)
            self._digest()
        return now + _TICK_NS if self.writer.closed else self._due()

    def _due(self) -> int:
        """Sooner after readings, if anything acts on them."""
        hurried = self._busy and (self._consumers or self.on_news)
        return self._ticked + (_BUSY_TICK_NS if hurried else _TICK_NS)

    def _digest(self) -> None:
        """A model's results and a rule's alerts arrive while this runs."""
        while self._arrivals:
            arrivals, self._arrivals, self._busy = self._arrivals, [], True
            own: dict[str, list[Parcel]] = defaultdict(list)
            for parcel, lane in arrivals:
                if not parcel.body:
                    continue
                self.latest.take(parcel, lane)
                if parcel.layout != EVENTS and lane is not Lane.BULK and not self.writer.closed:
                    self._analyse(parcel)
                    if parcel.run == self.writer.run:
                        own[parcel.device].append(parcel)
            cloud_rules = self._forwarder.cloud_rules
            if sum(
                cloud_rules.takes(device, Frame(0, Lane.LIVE, parcels), ()) for device, parcels in own.items()
            ):
                self._forwarder.save()

    def _analyse(self, parcel: Parcel) -> None:
        layout = self._forwarder.outbox.layouts[parcel.layout]
        readers = [each for each in self._consumers if each.reads(parcel.device, layout)]
        if readers and (batch := self.latest.unpack(parcel)):
            for reader in readers:
                reader.feed(parcel.device, batch)

    def _vouch_to_cloud_rules(self, now: int) -> None:
        """Hellos tell it that time has passed, and a found device says none."""
        if now - self._watched < _TICK_NS:
            return
        self._watched, forwarder = now, self._forwarder
        for device, presence in forwarder.presences.devices.items():
            if presence.name and (presence.online or device in forwarder.declared.without_source):
                self.writer.share_clock(device)
                if forwarder.cloud_rules.hears(device, Hello(now, forwarder.clock.anchor, presence.health)):
                    forwarder.save()
                if forwarder.cloud_rules.watches(device) or presence.health.stopped_rules:
                    forwarder.vouch(device, presence)  # with the rules that cannot run now

"""Hands what arrives to the site's own work, which needs no cloud. It all runs in the forwarder's thread."""

from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from sixc_core.data.batch import Batch, Layout
from sixc_core.data.durations import SECOND
from sixc_core.protocol.open_alerts import Raised
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel
from sixc_gateway.devices.local_writer import LocalWriter
from sixc_gateway.devices.registry import Devices
from sixc_gateway.rules.cloud_rules import CloudRules
from sixc_gateway.rules.cross_device import CrossDeviceRules

_TICK_NS = SECOND
_BUSY_TICK_NS = SECOND // 5


class Consumer(Protocol):
    """Needs every live row of some streams."""

    def reads(self, device: str, layout: Layout) -> bool: ...
    def feed(self, device: str, batch: Batch) -> None: ...
    def tick(self, now: int) -> None: ...


class Dispatcher:
    def __init__(self, devices: Devices, cloud_rules: CloudRules, writer: LocalWriter) -> None:
        self._devices = devices
        self._latest = devices.latest
        self._cloud_rules = cloud_rules
        self._writer = writer
        self._outbox = writer.outbox
        self._arrivals = writer.outbox.follow()
        self._tasks: list[Callable[[int], object]] = []
        self._consumers: list[Consumer] = []
        self._subscribers: list[Callable[[set[str]], object]] = []
        self._rules: list[CloudRules | CrossDeviceRules] = [cloud_rules]
        self._ticked = self._found_ticked = 0
        self._busy = False

    def add_task(self, task: Callable[[int], object]) -> None:
        """It is called with the tick at least once a second."""
        self._tasks.append(task)

    def add_consumer(self, consumer: Consumer) -> None:
        self._consumers.append(consumer)
        self._tasks.append(consumer.tick)

    def add_rules(self, rules: CrossDeviceRules) -> None:
        self._rules.append(rules)
        self.add_consumer(rules)

    def add_subscriber(self, subscriber: Callable[[set[str]], object]) -> None:
        """It is called as often as a task, with the devices whose latest values have changed."""
        self._subscribers.append(subscriber)

    def open_incidents(self) -> list[Raised]:
        """All that are raised here. The cloud ends those that the gateway does not name."""
        return [each for rules in self._rules for each in rules.open_incidents()]

    def turn(self, now: int) -> int:
        """Gives the tick at which there is more to do."""
        self._dispatch()
        if now >= self._due() and not self._writer.closed:
            self._ticked, self._busy = now, False
            news = self._latest.settle(self.open_incidents())
            for subscriber in self._subscribers:
                subscriber(news)
            for task in self._tasks:
                task(now)
            self._tick_found_devices(now)
            self._dispatch()
        return now + _TICK_NS if self._writer.closed else self._due()

    def _due(self) -> int:
        """Sooner after readings, if anything acts on them."""
        hurried = self._busy and (self._consumers or self._subscribers)
        return self._ticked + (_BUSY_TICK_NS if hurried else _TICK_NS)

    def _dispatch(self) -> None:
        """A model's results and a rule's alerts arrive while this runs."""
        while self._arrivals:
            arrivals, self._arrivals[:], self._busy = self._arrivals[:], [], True
            own: dict[str, list[Parcel]] = defaultdict(list)
            for parcel, lane in arrivals:
                if not parcel.body:
                    continue
                self._latest.take(parcel, lane)
                if parcel.layout != EVENTS and lane is not Lane.BULK and not self._writer.closed:
                    self._feed(parcel)
                    if parcel.run == self._writer.run:
                        own[parcel.device].append(parcel)
            if sum(self._cloud_rules.takes(device, parcels, Lane.LIVE) for device, parcels in own.items()):
                self._writer.save()

    def _feed(self, parcel: Parcel) -> None:
        layout = self._outbox.layouts[parcel.layout]
        readers = [each for each in self._consumers if each.reads(parcel.device, layout)]
        if readers and (batch := self._latest.unpack(parcel)):
            for reader in readers:
                reader.feed(parcel.device, batch)

    def _tick_found_devices(self, now: int) -> None:
        """The cloud's rules learn from a hello that time has passed, and a found device says none."""
        if now - self._found_ticked < _TICK_NS:
            return
        self._found_ticked, presences = now, self._devices.presences
        for device, presence in presences.devices.items():
            if not presence.name:
                continue
            if presence.online or device in self._devices.declared.without_source:
                self._writer.share_clock(device)
                if self._cloud_rules.hears(device, now, self._outbox.clock.anchor, presence.health):
                    self._writer.save()
            presences.report_stopped_rules(device, self._cloud_rules.stopped_rules(device))

"""The gateway's forwarder: commits what devices send, acknowledges it, and forwards it to the cloud."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from sixc_core.blobs.fetcher import Fetcher
from sixc_core.blobs.store import BlobStore
from sixc_core.data import encoding
from sixc_core.data.durations import MILLISECOND, SECOND
from sixc_core.errors import DamagedError, NewerFormatError
from sixc_core.forwarding.forwarder import Forwarder
from sixc_core.forwarding.link import Link
from sixc_core.forwarding.mqtt import down_topic
from sixc_core.forwarding.outbox import Outbox
from sixc_core.forwarding.sender import Sender
from sixc_core.protocol import wire
from sixc_core.protocol.open_alerts import list_open
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel
from sixc_core.protocol.peer_clock import PeerClock
from sixc_core.runtime.clock import ESTIMATED, UTC
from sixc_core.runtime.throttle import Throttle
from sixc_gateway.brokers.site_link import SiteLink
from sixc_gateway.devices.local_writer import LocalWriter
from sixc_gateway.devices.quotas import MAX_HELLO_BYTES, Quotas
from sixc_gateway.devices.registry import Devices
from sixc_gateway.dispatcher import Dispatcher
from sixc_gateway.faults import Faults
from sixc_gateway.forwarding.blob_cache import BlobCache
from sixc_gateway.forwarding.metering import DataBudget, Meter
from sixc_gateway.forwarding.reports import Reports
from sixc_gateway.forwarding.row_counts import RowCounter
from sixc_gateway.rules.cloud_rules import CloudRules
from sixc_gateway.settings import GatewaySettings

log = logging.getLogger(__name__)

# One commit serves all the frames of this long.
_GATHER_NS = 40 * MILLISECOND
# Beyond this, frames are dropped unacknowledged, and wait in their devices' outboxes instead of our memory.
_MAX_UNSAVED_BYTES = 8 * 1024 * 1024
_LONGEST_WATCH_NS = 120 * SECOND
_FAREWELL_NS = 2 * SECOND
_TOO_OLD = "its rules cannot see the readings of a newer device, which it only passes on: upgrade it"


class GatewayForwarder(Forwarder):
    def __init__(
        self,
        outbox: Outbox,
        uplink: Link,
        site: SiteLink,
        entrance: wire.Entrance,
        settings: GatewaySettings,
        blobs: BlobStore,
        meter: Meter,
        faults: Faults,
    ) -> None:
        sender = Sender(outbox, flush_ns=settings.flush.ns, last_hop=True)
        fetcher = Fetcher(blobs, "the gateway", patience_ns=30 * SECOND)
        super().__init__(
            outbox, sender, fetcher, uplink, heartbeat_ns=settings.keepalive.ns, stall_ns=30 * SECOND
        )
        self.devices = Devices(outbox, settings.models)
        self.cloud_rules = CloudRules(outbox, self.devices.declared)
        self.writer = LocalWriter(outbox, self.save)
        self.dispatcher = Dispatcher(self.devices, self.cloud_rules, self.writer)
        self.wanted_release = ""
        """What the cloud has ordered for the gateway itself in this run."""
        self.budget = DataBudget(outbox, sender, meter, int(settings.daily_budget))
        self.reports = Reports(self.budget, self.clock.ticks)
        self.desired, self.presences = self.devices.desired, self.devices.presences
        self._faults = faults
        self._site = site
        self._opening = wire.Site(entrance, keepalive_s=float(settings.keepalive))
        self._told: wire.Health | None = None
        self._confirmations: deque[tuple[int, Callable[[], object]]] = deque()
        """Each with the tick up to which it needs all parcels to be safe."""
        self._commit_due = self._urgent_seen = 0
        self._quotas = Quotas(self.clock.ticks)
        self._with_news: set[str] = set()
        """Devices whose health is to go ahead of the heartbeat, as soon as their quota allows."""
        self._stop_by: int | None = None
        self._row_counter = RowCounter(outbox)
        self._blob_cache = BlobCache(fetcher, self.desired, self.tell)
        self._complaints = Throttle(burst=10, every_s=10)

    def from_device(self, device: str, payload: bytes) -> None:
        if self._quotas.may_wait(device, payload):
            self.post(partial(self._hear, device, payload))

    def after_commit(self, confirm: Callable[[], object]) -> None:
        """Call this once all that is in the outbox now is on disk, or with the cloud."""
        if not self._confirmations:
            self._commit_due = self.clock.ticks() + _GATHER_NS
        self._confirmations.append((self.clock.ticks(), confirm))

    def command(self, command: wire.Command) -> None:
        """One that comes from the site itself, and expires by our clock."""
        deadline = wire.Deadline(self.clock.boot, command.expires - self.clock.anchor.offset)
        self._obey(replace(command, deadline=deadline))

    def health(self) -> wire.Health:
        health = super().health()
        spent = {"budget": self.budget.problem} if self.budget.holding else {}
        if not health.queue.size_bytes:
            self._quotas.exceeded.clear()
        return replace(
            health,
            faults=health.faults | spent | self._faults.current,
            flush_ns=self.sender.flush_ns,
            firing=list_open(self.dispatcher.open_incidents()),
            withheld=tuple(sorted({*health.withheld, *self._quotas.exceeded})),
        )

    def turn(self) -> int:
        due, now = super().turn(), self.clock.ticks()
        if self._stop_by is None:
            return due
        if self.welcomed and self.sender.waiting_since() is not None and now < self._stop_by:
            return min(due, self._stop_by)
        super()._halt()
        return now

    def _halt(self) -> None:
        """Devices have let go of what waits for the next `flush`, and this folder may never run again."""
        self._stop_by = self.clock.ticks() + _FAREWELL_NS

    def _device_names(self) -> Mapping[str, str]:
        return self.devices.directory.names

    def _work(self, now: int) -> int | None:
        due = self.dispatcher.turn(now)
        self.budget.apply()
        if self._stop_by is not None:
            self.sender.pace(0, self.sender.last_lane)
        if any(map(self._quotas.may_hurry, self._with_news)):
            self._hasten_hello()
            self._with_news.clear()
        if self.outbox.last_id[Lane.URGENT] != self._urgent_seen:
            self._urgent_seen = self.outbox.last_id[Lane.URGENT]
            if self._told and self._told.firing != list_open(self.dispatcher.open_incidents()):
                self._hasten_hello()  # the health that lists the open alerts must not lag behind them
        if self.presences.has_news(now) | self.reports.has_news(now) | self._faults.has_news:
            self._faults.has_news = False
            self._hasten_hello()
        if self._confirmations and now >= self._commit_due:
            self._confirm(now)
        return min(due, self._commit_due) if self._confirmations else due

    def _confirm(self, now: int) -> None:
        """What the cloud has confirmed in the meantime never touches the disk, and so needs none."""
        if self.outbox.unsaved_since() is not None and not self.save():
            self._commit_due = now + SECOND
            # Devices would give up long before the end of a slow `flush`.
            self.budget.watched_until = max(self.budget.watched_until, now + 2 * SECOND)
        unsafe_since = self.outbox.unsaved_since()
        while self._confirmations and (unsafe_since is None or self._confirmations[0][0] < unsafe_since):
            self._confirmations.popleft()[1]()

    def _hello(self, health: wire.Health, first: bool) -> wire.Hello:
        """The link is metered, so after the first hello only changes go."""
        devices, report = self.presences.news(everything=first), self.reports.take(first=first)
        firing = [incident.id for _, _, incident in self.dispatcher.open_incidents()] if first else None
        site = replace(self._opening if first else wire.Site(), firing=firing, devices=devices, report=report)
        site.checkpoint = self.desired.provenance if first else None
        news, self._told = health if first or health != self._told else None, health
        return wire.Hello(self.clock.ticks(), self.clock.anchor, news, None if site == wire.Site() else site)

    def _welcome(self, welcome: wire.Welcome) -> None:
        if welcome.recall:
            orders = [*self.desired.lasting(), self.devices.directory.settled, self.cloud_rules.order]
            parts = [wire.Recalled(wire.encode(order)) for order in orders]
            parts += [wire.Recalled(rows={key: self._row_counter.of(key)}) for key in self.desired.verifiers]
            for part in (*parts, wire.Recalled(is_last=True)):
                self.link.send(wire.encode(part))
        super()._welcome(welcome)

    def _obey(self, order: wire.Roster | wire.Desired | wire.Command) -> None:
        if isinstance(order, wire.Command):
            deadline = self._deadline_of(order)
            self.desired.take_command(
                order, self.clock.ticks_at(order.expires) if deadline is None else deadline
            )
        elif self.desired.take(order):
            if isinstance(order, wire.Roster):
                self._site.admit(order.verifiers)
            self.save()
            self._blob_cache.tidy()
            self.sender.set_aside.hasten()
        if isinstance(order, wire.Desired) and not order.device:
            self.wanted_release = order.release
        elif not isinstance(order, wire.Roster) and (presence := self.presences.devices.get(order.device)):
            self._pass_orders(order.device, presence.health)

    def _adopt(self, order: wire.GatewayOrder) -> None:
        if isinstance(order, wire.Watched):
            self.budget.watched_until = min(
                self.clock.ticks_at(order.until), self.clock.ticks() + _LONGEST_WATCH_NS
            )
        elif isinstance(order, wire.Names):
            if self.devices.directory.install(order):
                self.save()
        elif self.cloud_rules.install(order, self.desired.verifiers | self.devices.directory.names):
            self.save()

    def _pass_on(self, message: wire.Unknown) -> None:
        if isinstance(message.device, str) and message.device in self.desired.verifiers:
            self.tell(message.device, message)

    def _hear(self, device: str, payload: bytes) -> None:
        self._quotas.has_waited(device, payload)
        if not payload or device not in self.desired.verifiers:
            if self.presences.leaves(device):
                self._with_news.add(device)
            return
        try:
            message = wire.read_upward(payload)
        except (DamagedError, NewerFormatError) as error:
            self._complain(device, error)
            return
        if isinstance(message, wire.Hello):
            self._greet(device, message if len(payload) <= MAX_HELLO_BYTES else replace(message, health=None))
        elif isinstance(message, wire.Fetch):
            self._blob_cache.serve(device, message)
        elif isinstance(message, wire.Frame) and self._has_room():
            self._accept(device, message)

    def _has_room(self) -> bool:
        return self._stop_by is None and self.outbox.unsaved_bytes < _MAX_UNSAVED_BYTES

    def _greet(self, device: str, hello: wire.Hello) -> None:
        self.clock.meet(device, hello.anchor, hello.ticks)
        self.presences.clocks[device] = PeerClock.of(hello, self.clock.ticks())
        self.tell(
            device, wire.Welcome(hello.ticks, self.clock.utc(), self.clock.exact, self.clock.synchronised)
        )
        if not (health := hello.health):
            return
        self.devices.declared.take(device, health)
        fired = self.cloud_rules.hears(device, hello.ticks, hello.anchor, health)
        if self.desired.hears(device, health, hello.checkpoint) or fired:
            self.save()
        # The cloud needs the rules that cannot run on it, but not the channels that told us so.
        shown = replace(health, channels=None, stopped_rules=self.cloud_rules.stopped_rules(device))
        if self.presences.hears(device, shown, self.clock.ticks(), self.desired.proof_of_restore(device)):
            self._with_news.add(device)
        self._pass_orders(device, health)

    def _pass_orders(self, device: str, health: wire.Health) -> None:
        if clock := self.presences.clocks.get(device):
            for order in self.desired.outstanding(device, health, clock):
                self.tell(device, order)

    def _accept(self, device: str, frame: wire.Frame) -> None:
        self.presences.still_there(device, self.clock.ticks())
        for layout in frame.layouts:
            if layout.id not in self.outbox.layouts and self._quotas.may_add(device, layout):
                self.outbox.learn(layout)
        for anchor in frame.anchors:
            self.clock.adopt(device, anchor)
        ack = wire.Ack(frame.number)
        for position, parcel in enumerate(frame.parcels):
            if reason := self._queue(device, parcel, frame.lane):
                ack.hold(position, "", reason)
        taken = (parcel for position, parcel in enumerate(frame.parcels) if position not in ack.held)
        if self.cloud_rules.takes(device, taken, frame.lane):
            self.save()
        self.after_commit(partial(self.tell, device, ack))

    def _queue(self, device: str, parcel: Parcel, lane: Lane) -> str:
        """Gives the reason, if the parcel stays with its device until we can make sense of it."""
        parcel.device = device
        if parcel.layout != EVENTS and parcel.layout not in self.outbox.layouts:
            return self._quotas.why_unknown(device)
        if parcel.clock not in (UTC, ESTIMATED) and not self.clock.resolve(parcel.clock, device):
            return "their times count from a boot that the gateway does not know"
        try:
            if len(parcel.body) > wire.MAX_BODY_BYTES:
                raise DamagedError(f"a batch may have at most {wire.MAX_BODY_BYTES} bytes")
            if parcel.body and encoding.verify(parcel.body) > encoding.VERSION:
                self._faults.show("version", _TOO_OLD)
        except DamagedError as error:
            self._complain(device, error)
            parcel = parcel.shed()
        self._row_counter.count(parcel)
        self.outbox.add(parcel, self._quotas.lane_for(device, lane, len(parcel.body) + 32))
        return ""

    def tell(self, device: str, message: wire.Message) -> None:
        self._site.publish(down_topic(device), wire.encode(message))

    def _complain(self, device: str, error: Exception) -> None:
        if self._complaints.allows():
            log.warning("from device %s: %s", device, error)

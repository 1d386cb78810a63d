"""One source in the relay's thread: messages in, batches into the outbox, and a word on each bad payload."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b

from paho.mqtt.client import topic_matches_sub

from sixc_core.delivery.wire import MAX_FOUND_DEVICES, Health, Presence, Rejection, SourceReport
from sixc_core.durations import MILLISECOND, SECOND
from sixc_core.errors import DataError
from sixc_core.instants import LATEST
from sixc_core.names import FOUND_KEY_PREFIX
from sixc_core.throttle import Throttle
from sixc_gateway.relay import Relay
from sixc_gateway.scribe import Scribe
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.found_device import FoundDevice, Memory, device_name
from sixc_gateway.sources.payloads import Format, Route, Rows
from sixc_gateway.sources.receipts import Receipts
from sixc_gateway.sources.subscriber import Burst, Message
from sixc_gateway.sources.tables import Table

log = logging.getLogger(__name__)

MAX_PAYLOAD_BYTES = 256 * 1024
_MAX_TOPIC_LENGTH = 256
# A reading from the future would be the latest until its time has come.
_AHEAD_NS = 300 * SECOND


class Collector:
    def __init__(
        self, name: str, settings: SourceSettings, reader: Format, relay: Relay, scribe: Scribe, site: str
    ) -> None:
        """`site` is the gateway's key, which a machine that replaces this one inherits."""
        self.name = name
        self.ignored: tuple[str, ...] = ("sixc/",)
        """The beginnings of the gateway's own topics."""
        self._settings = settings
        self._format = reader
        self._relay = relay
        self._scribe = scribe
        self._site = site
        self._clock = relay.clock
        self._note = f"sources/{name}"
        self._stale_ns = settings.stale_after.ns if settings.stale_after else reader.stale_after_s * SECOND
        if settings.every and not settings.stale_after:
            self._stale_ns = max(3 * settings.every.ns, 5 * SECOND)
        self._route: Callable[[str], Route | None] = lru_cache(4096)(self._find_route)
        self._receipts = Receipts(relay.outbox, name, timed=bool(settings.time))
        self._accepted = self._rejected = self._stamp = 0
        self._rejections: deque[Rejection] = deque(maxlen=5)
        self._complaints = Throttle(burst=5, every_s=600)
        self._started = self._clock.utc()
        self._vouched: dict[str, tuple[bool, bool]] = {}
        self._devices: dict[str, FoundDevice] = {}
        """By the vendor's spelling."""
        for spelling, memory in relay.outbox.recall(self._note, dict[str, Memory], {}).items():
            self._devices[spelling] = self._new_device(spelling, memory)
        self._present = sum(map(self._is_ours, self._devices.values()))
        relay.directory.propose({each.key: each.memory.name for each in self._devices.values()})

    def take(self, burst: Burst) -> None:
        if self._scribe.closed:
            return
        # Whole milliseconds compress well. A microsecond between messages keeps them in order.
        self._stamp = max(self._stamp, burst.ticks // MILLISECOND * MILLISECOND)
        heard: dict[str, FoundDevice] = {}
        for message in self._receipts.fresh(burst):
            try:
                if device := self._hear(message):
                    heard[device.key] = device
            except (DataError, OverflowError) as error:
                self._reject(message, str(error) if isinstance(error, DataError) else "a number is too large")
        for device in heard.values():
            device.heard = burst.ticks
            self._set_online(device, True)
            for batch in device.batches():
                self._scribe.write(device.key, batch, recorded=bool(self._settings.time))
        self._remember(list(heard.values()))
        self._relay.after_commit(burst.committed.set)

    def tick(self, now: int) -> None:
        devices = list(filter(self._is_ours, self._devices.values()))
        self._present = len(devices)
        for device in devices:
            silent = not device.memory.says_so and now - device.heard > self._stale_ns
            self._set_online(device, device.memory.online and not silent)
        if self._remember(devices):
            self._relay.save()

    def report(self) -> SourceReport:
        counts = self._present, self._accepted, self._rejected
        return SourceReport(self._settings.format, *counts, tuple(reversed(self._rejections)))

    def _find_route(self, topic: str) -> Route | None:
        """The broker may still hold the subscriptions of an earlier config."""
        wanted = any(topic_matches_sub(each, topic) for each in self._format.filters)
        return self._format.route(topic) if wanted and not topic.startswith(self.ignored) else None

    def _hear(self, message: Message) -> FoundDevice | None:
        """Gives the device, if the message had readings of it."""
        topic, payload, retained, _ = message
        if len(topic) > _MAX_TOPIC_LENGTH:
            raise DataError(f"its topic is longer than {_MAX_TOPIC_LENGTH} characters")
        # A retained reading is of unknown age, and an empty payload only clears a retained one.
        if not (route := self._route(topic)) or not payload or (retained and route.kind == "readings"):
            return None
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise DataError(f"it is larger than {MAX_PAYLOAD_BYTES // 1024} kB")
        device = self._devices.get(route.device)
        if device and not self._is_ours(device):
            return None
        if route.kind == "presence":
            if device:
                self._hear_presence(device, route.read(payload))
            return None
        rows = route.read(payload)
        if not device and not any(value == value for _, record in rows for value in record.values()):
            return None
        device = device or self._admit(route.device)
        self._add(device, rows, message)
        return device

    def _hear_presence(self, device: FoundDevice, rows: Rows) -> None:
        if not isinstance(online := next(iter(rows))[1]["online"], bool):
            raise DataError("it is neither online nor offline")
        device.changed |= not device.memory.says_so
        device.memory.says_so = True
        self._set_online(device, online)

    def _add(self, device: FoundDevice, rows: Rows, message: Message) -> None:
        """A bad row costs only itself."""
        self._stamp += 1000
        problem, latest = "", LATEST
        if self._settings.time and self._clock.exact:
            latest = self._stamp + self._clock.anchor.offset + _AHEAD_NS
        if isinstance(rows, Table) and rows.latest <= latest and device.add_table(rows):
            rows = ()
        for time, record in rows:
            try:
                if time is not None and time > latest:
                    problem = "its time lies in the future: check the device's clock and time zone"
                else:
                    problem = device.add(time or self._stamp, record) or problem
            except OverflowError:
                problem = "a number in it is too large"
        if problem:
            self._reject(message, problem)
        else:
            self._accepted += 1

    def _admit(self, spelling: str) -> FoundDevice:
        if self._present >= self._settings.max_devices:
            raise DataError(f"it is from a device beyond the source's {self._present}: see `max_devices`")
        if sum(key.startswith(FOUND_KEY_PREFIX) for key in self._relay.directory.names) >= MAX_FOUND_DEVICES:
            raise DataError(f"it is from a device beyond the site's {MAX_FOUND_DEVICES}: revoke some")
        device = self._new_device(spelling, Memory(device_name(spelling) or self.name))
        if not self._is_ours(device):
            raise DataError("its device has been revoked, or replaced by an enrolled one")
        self._devices[spelling], device.changed = device, True
        self._present += 1
        self._relay.directory.propose({device.key: device.memory.name})
        log.info("source %s has found %s", self.name, device.memory.name)
        return device

    def _new_device(self, spelling: str, memory: Memory) -> FoundDevice:
        digest = blake2b(f"{self._site} {self.name} {spelling}".encode(), digest_size=7).hexdigest()
        now = self._clock.ticks()
        return FoundDevice(FOUND_KEY_PREFIX + digest, memory, self._settings, self._stale_ns, now)

    def _is_ours(self, device: FoundDevice) -> bool:
        """A Pi that is enrolled under its name takes over its key, and a source must not speak for that."""
        return (
            device.key not in self._relay.directory.revoked and device.key not in self._relay.orders.verifiers
        )

    def _set_online(self, device: FoundDevice, online: bool) -> None:
        device.changed |= online != device.memory.online
        device.memory.online = online
        if self._vouched.get(device.key) != (state := (online, self._clock.exact)):
            self._vouched[device.key] = state
            health = Health(self._scribe.run, "", self._started, self._clock.exact, source=self.name)
            self._relay.vouch(device.key, Presence(online, health, name=device.memory.name))

    def _remember(self, devices: Sequence[FoundDevice]) -> bool:
        if changed := any(device.changed for device in devices):
            self._relay.outbox.note(self._note, {name: each.memory for name, each in self._devices.items()})
            for device in devices:
                device.changed = False
        return changed

    def _reject(self, message: Message, reason: str) -> None:
        self._rejected += 1
        topic, excerpt = _printable(message[0][:120]), _printable(message[1][:120].decode(errors="replace"))
        self._rejections.append(Rejection(self._clock.utc(), topic, excerpt, reason[:200]))
        if self._complaints.allows():
            log.warning("source %s rejected a payload on %s: %s", self.name, topic, reason)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)

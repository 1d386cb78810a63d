"""One source in the forwarder's thread: messages in, batches out, and a word on each bad payload."""

import logging
from collections import deque
from collections.abc import Callable
from functools import lru_cache

from paho.mqtt.client import topic_matches_sub

from sixc_core.data.durations import MILLISECOND, SECOND
from sixc_core.data.instants import LATEST
from sixc_core.errors import DataError
from sixc_core.protocol.wire import Rejection, SourceReport
from sixc_core.runtime.throttle import Throttle
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.formats import format_for
from sixc_gateway.sources.found_device import FoundDevice
from sixc_gateway.sources.payloads import LimitError, Route, Rows
from sixc_gateway.sources.places import Places, SourceContext
from sixc_gateway.sources.receipts import Receipts
from sixc_gateway.sources.subscriber import Burst, Message

log = logging.getLogger(__name__)

MAX_PAYLOAD_BYTES = 256 * 1024
_MAX_TOPIC_LENGTH = 256
# A reading from the future would be the latest until its time has come.
_AHEAD_NS = 300 * SECOND
# After the last rejection. Most devices report more often, so one that is kept out is one alert.
_LIMIT_SHOWN_NS = 2 * 3600 * SECOND


class Collector:
    def __init__(self, name: str, settings: SourceSettings, context: SourceContext) -> None:
        self.name = name
        self.format = reader = format_for(settings)
        self._settings = settings
        self._context = context
        self._writer = context.writer
        self._declared = context.devices.declared
        self._clock = context.writer.outbox.clock
        self._stale_ns = settings.stale_after.ns if settings.stale_after else reader.stale_after_s * SECOND
        if settings.every and not settings.stale_after:
            self._stale_ns = max(3 * settings.every.ns, 5 * SECOND)
        self._route: Callable[[str], Route | None] = lru_cache(4096)(self._find_route)
        self._receipts = Receipts(context.writer.outbox, name, timed=bool(settings.time))
        self._accepted = self._rejected = self._stamp = 0
        self._rejections: deque[Rejection] = deque(maxlen=5)
        self._complaints = Throttle(burst=5, every_s=600)
        self._over_limit: dict[str, tuple[int, str]] = {}
        """By the kind of limit: until when it shows as a fault, and how."""
        self.places = Places(name, settings, self._stale_ns, context)

    def take(self, burst: Burst) -> None:
        if self._writer.closed:
            return
        # Whole milliseconds compress well. A microsecond between messages keeps them in order.
        self._stamp = max(self._stamp, burst.ticks // MILLISECOND * MILLISECOND)
        heard: dict[str, FoundDevice] = {}
        for message in self._receipts.fresh(burst):
            try:
                if device := self._hear(message, burst.ticks):
                    heard[device.key] = device
            except DataError as error:
                self._reject(message, error)
            except OverflowError:
                self._reject(message, DataError("a number is too large"))
        for device in heard.values():
            self.places.set_online(device, True)
            for batch in device.batches():
                self._writer.write(device.key, batch, recorded=bool(self._settings.time))
        self.places.remember(list(heard.values()))
        self._context.after_commit(burst.committed.set)

    def tick(self, now: int) -> None:
        for device in self.places.devices.values():
            if self._declared.is_asked_for(device.key) and self.places.is_ours(device):
                self._declared.take_ceased(device.key, *device.ceased_channels())
        self.places.tick(now)
        self._over_limit = {kind: each for kind, each in self._over_limit.items() if now < each[0]}
        problems = " ".join(text for _, text in self._over_limit.values())
        self._context.faults.show(f"source {self.name} limits", problems)

    def report(self) -> SourceReport:
        counts = self.places.taken, self._accepted, self._rejected
        return SourceReport(self._settings.format, *counts, tuple(reversed(self._rejections)))

    def _find_route(self, topic: str) -> Route | None:
        """The broker may still hold the subscriptions of an earlier config."""
        wanted = any(topic_matches_sub(each, topic) for each in self.format.filters)
        return self.format.route(topic) if wanted and not topic.startswith(self._context.own_topics) else None

    def _hear(self, message: Message, now: int) -> FoundDevice | None:
        """Gives the device, if the message had readings of it."""
        topic, payload, retained, _ = message
        if len(topic) > _MAX_TOPIC_LENGTH:
            raise LimitError("topic", f"its topic is longer than {_MAX_TOPIC_LENGTH} characters")
        # A retained reading is of unknown age, and an empty payload only clears a retained one.
        if not (route := self._route(topic)) or not payload or (retained and route.kind == "readings"):
            return None
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise LimitError("size", f"it is larger than {MAX_PAYLOAD_BYTES // 1024} kB")
        device = self.places.devices.get(route.device)
        if device and not self.places.is_ours(device):
            return None
        if route.kind == "presence":
            if device:
                self._hear_presence(device, route.read(payload))
            return None
        rows = route.read(payload)
        if not device and not any(value == value for _, record in rows for value in record.values()):
            return None
        device = self.places.hear(route.device, now)
        self._add(device, rows, message)
        return device

    def _hear_presence(self, device: FoundDevice, rows: Rows) -> None:
        if not isinstance(online := next(iter(rows))[1]["online"], bool):
            raise DataError("it is neither online nor offline")
        device.changed |= not device.state.says_so
        device.state.says_so = True
        self.places.set_online(device, online)

    def _add(self, device: FoundDevice, rows: Rows, message: Message) -> None:
        """A bad row costs only itself."""
        self._stamp += 1000
        problem: DataError | None = None
        latest = LATEST
        if self._settings.time and self._clock.exact:
            latest = self._stamp + self._clock.anchor.offset + _AHEAD_NS
        for time, record in rows:
            try:
                if time is not None and time > latest:
                    problem = DataError("its time lies in the future: check the device's clock and time zone")
                else:
                    problem = device.add(time or self._stamp, record) or problem
            except OverflowError:
                problem = DataError("a number in it is too large")
        if problem:
            self._reject(message, problem)
        else:
            self._accepted += 1

    def _reject(self, message: Message, error: DataError) -> None:
        self._rejected += 1
        reason = str(error)
        topic, excerpt = _printable(message[0][:120]), _printable(message[1][:120].decode(errors="replace"))
        self._rejections.append(Rejection(self._clock.utc(), topic, excerpt, reason[:200]))
        if isinstance(error, LimitError):
            # The first example stands, since each change of a fault costs bytes on the link.
            example = f"A payload on {topic} was rejected: {reason}."
            _, text = self._over_limit.get(error.limit, (0, example))
            self._over_limit[error.limit] = self._clock.ticks() + _LIMIT_SHOWN_NS, text
        if self._complaints.allows():
            log.warning("source %s rejected a payload on %s: %s", self.name, topic, reason)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)

"""The devices that one source has found: which of them have a place, and what the site is told of them."""

import logging
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from hashlib import blake2b

from sixc_core.data.durations import SECOND
from sixc_core.data.names import FOUND_KEY_PREFIX
from sixc_core.errors import DataError
from sixc_core.protocol.wire import MAX_FOUND_DEVICES, Health, Presence
from sixc_gateway.devices.local_writer import LocalWriter
from sixc_gateway.devices.registry import Devices
from sixc_gateway.faults import Faults
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.activity import Activity, Newcomers
from sixc_gateway.sources.found_device import FoundDevice, FoundState, device_name
from sixc_gateway.sources.payloads import LimitError

log = logging.getLogger(__name__)

_NOTE = "sources/"
_SOURCES_NOTE = "source names"
# Activity changes with each message, and an SD card must last.
_ACTIVITY_SAVED_EVERY_NS = 3600 * SECOND


@dataclass(frozen=True)
class SourceContext:
    """What all the sources of a gateway share."""

    gateway_key: str
    """A machine that replaces this one inherits it, and so gives found devices the same keys."""
    devices: Devices
    writer: LocalWriter
    faults: Faults
    is_watched: Callable[[str], bool]
    """Whether a rule of the cloud reads this device."""
    after_commit: Callable[[Callable[[], object]], object]
    own_topics: tuple[str, ...] = ("sixc/",)
    """The beginnings of those that the gateway itself publishes."""
    places: list["Places"] = field(default_factory=list)
    """Of each source. They share the site's limit."""

    def key_for(self, source: str, spelling: str) -> str:
        identity = f"{self.gateway_key} {source} {spelling}".encode()
        return FOUND_KEY_PREFIX + blake2b(identity, digest_size=7).hexdigest()


class Places:
    def __init__(self, source: str, settings: SourceSettings, stale_ns: int, context: SourceContext) -> None:
        self._source = source
        self._settings = settings
        self._stale_ns = stale_ns
        self._context = context
        self._directory = context.devices.directory
        self._outbox = context.writer.outbox
        context.places.append(self)
        self._note = _NOTE + source
        self._started, now = self._outbox.clock.utc(), self._outbox.clock.ticks()
        self._save_due = now + _ACTIVITY_SAVED_EVERY_NS
        self._newcomers = Newcomers()
        self._reported: dict[str, tuple[bool, bool, bool]] = {}
        self.devices = {
            spelling: self._new_device(spelling, state, now)
            for spelling, state in self._outbox.recall(self._note, dict[str, FoundState], {}).items()
        }
        """By the vendor's spelling, with those that have lost their places."""
        self.taken = len(self._holders())
        self._directory.propose({each.key: each.state.name for each in self.devices.values()})
        self._directory.withdraw(
            each.key for each in self.devices.values() if each.state.retired and self.is_ours(each)
        )

    def is_ours(self, device: FoundDevice) -> bool:
        """A Pi that is enrolled under its name takes over its key, and a source must not speak for that."""
        return device.key not in self._directory.revoked and not self._context.devices.is_enrolled(device.key)

    def hear(self, spelling: str, now: int) -> FoundDevice:
        """Raises `DataError` if the device gets no place."""
        device = self.devices.get(spelling)
        activity = device.state.activity if device else self._newcomers.hear("", spelling, now)
        activity.hear(now)
        if device and not device.state.retired:
            return device
        name = device_name(spelling) or self._source
        device = device or self._new_device(spelling, FoundState(name, activity=activity), now)
        if not self.is_ours(device):
            raise DataError("its device has been revoked, or replaced by an enrolled one")
        self._make_room(activity)
        self.devices[spelling], device.state.retired, device.changed = device, False, True
        self.taken += 1
        self._directory.propose({device.key: device.state.name})
        log.info("source %s has found %s", self._source, device.state.name)
        return device

    def set_online(self, device: FoundDevice, online: bool) -> None:
        state, exact = device.state, self._outbox.clock.exact
        online = online and not state.retired
        device.changed |= online != state.online
        state.online = online
        if self._reported.get(device.key) != (told := (online, exact, state.retired)):
            self._reported[device.key] = told
            health = Health(self._context.writer.run, "", self._started, exact, source=self._source)
            presence = Presence(online, health, name=state.name, retired=state.retired)
            self._context.devices.presences.report_found(device.key, presence)

    def tick(self, now: int) -> None:
        devices, self.taken = list(filter(self.is_ours, self.devices.values())), len(self._holders())
        if is_due := now >= self._save_due:
            self._save_due = now + _ACTIVITY_SAVED_EVERY_NS
        for device in devices:
            silent = not device.state.says_so and now - device.heard > self._stale_ns
            self.set_online(device, device.state.online and not silent)
            device.changed |= is_due and device.state.online
        if self.remember(devices):
            self._context.writer.save()

    def remember(self, devices: Sequence[FoundDevice]) -> bool:
        if changed := any(device.changed for device in devices):
            self._outbox.note(self._note, {name: each.state for name, each in self.devices.items()})
            for device in devices:
                device.changed = False
        return changed

    def _holders(self) -> list[FoundDevice]:
        return [each for each in self.devices.values() if not each.state.retired and self.is_ours(each)]

    def _make_room(self, newcomer: Activity) -> None:
        if self.taken >= self._settings.max_devices and not self._displace(newcomer):
            raise LimitError(
                "devices",
                f"it is from a device beyond the source's {self.taken}: raise `max_devices`, or revoke some",
            )
        found = sum(key.startswith(FOUND_KEY_PREFIX) for key in self._directory.names)
        if found >= MAX_FOUND_DEVICES and not any(each._displace(newcomer) for each in self._context.places):
            raise LimitError(
                "site", f"it is from a device beyond the site's {MAX_FOUND_DEVICES}: revoke some"
            )

    def _displace(self, newcomer: Activity) -> bool:
        """A device that a rule watches, or that has an open alert, keeps its place."""
        device = newcomer.outlasts(
            (each, each.state.activity)
            for each in self.devices.values()
            if not each.state.retired
            and self.is_ours(each)
            and not (self._context.is_watched(each.key) or self._context.devices.latest[each.key].firing)
        )
        if not device:
            return False
        log.info("source %s no longer expects %s, to make room", self._source, device.state.name)
        device.state.retired = device.changed = True
        self.taken -= 1
        self.set_online(device, False)
        self._directory.withdraw([device.key])
        self.remember([device])
        return True

    def _new_device(self, spelling: str, state: FoundState, now: int) -> FoundDevice:
        key = self._context.key_for(self._source, spelling)
        return FoundDevice(key, state, self._settings, self._stale_ns, now, self._newcomers)


def report_removed(configured: Set[str], context: SourceContext) -> None:
    """The devices of a source that gateway.toml no longer has will not be heard again."""
    outbox, devices = context.writer.outbox, context.devices
    ever = outbox.recall(_SOURCES_NOTE, set[str], set())
    if configured - ever:
        outbox.note(_SOURCES_NOTE, sorted(configured | ever))
    for source in ever - configured:
        health = Health(context.writer.run, "", outbox.clock.utc(), outbox.clock.exact, source=source)
        for spelling, state in outbox.recall(_NOTE + source, dict[str, FoundState], {}).items():
            key = context.key_for(source, spelling)
            if key in devices.directory.names and not devices.is_enrolled(key):
                devices.declared.without_source.add(key)
                presence = Presence(False, health, name=state.name, retired=state.retired)
                devices.presences.report_found(key, presence)

"""The devices that one source has found: which of them have a place, and what the site is told of them."""

import logging
from collections.abc import Callable, Sequence
from hashlib import blake2b

from sixc_core.data.durations import SECOND
from sixc_core.data.names import FOUND_KEY_PREFIX
from sixc_core.errors import DataError
from sixc_core.protocol.wire import MAX_FOUND_DEVICES, Health, Presence
from sixc_gateway.forwarding.forwarder import GatewayForwarder
from sixc_gateway.settings import SourceSettings
from sixc_gateway.sources.activity import Activity, Newcomers
from sixc_gateway.sources.found_device import FoundDevice, FoundState, device_name
from sixc_gateway.sources.payloads import LimitError

log = logging.getLogger(__name__)

_NOTE = "sources/"
# Activity changes with each message, and an SD card must last.
_ACTIVITY_SAVED_EVERY_NS = 3600 * SECOND


class Places:
    def __init__(
        self,
        source: str,
        settings: SourceSettings,
        stale_ns: int,
        forwarder: GatewayForwarder,
        run: int,
        site: str,
    ) -> None:
        """`site` is the gateway's key, which a machine that replaces this one inherits."""
        self.at_site: Sequence[Places] = (self,)
        """Of all sources, which share the site's limit."""
        self.has_alerts: Callable[[str], bool] = lambda _key: False
        self._source = source
        self._settings = settings
        self._stale_ns = stale_ns
        self._forwarder = forwarder
        self._run = run
        self._site = site
        self._note = _NOTE + source
        self._started, now = forwarder.clock.utc(), forwarder.clock.ticks()
        self._save_due = now + _ACTIVITY_SAVED_EVERY_NS
        self._newcomers = Newcomers()
        self._vouched: dict[str, tuple[bool, bool, bool]] = {}
        self.devices = {
            spelling: self._new_device(spelling, state, now)
            for spelling, state in forwarder.outbox.recall(self._note, dict[str, FoundState], {}).items()
        }
        """By the vendor's spelling, with those that have lost their places."""
        self.taken = len(self._holders())
        forwarder.directory.propose({each.key: each.state.name for each in self.devices.values()})
        forwarder.directory.withdraw(
            each.key for each in self.devices.values() if each.state.retired and self.is_ours(each)
        )

    def is_ours(self, device: FoundDevice) -> bool:
        """A Pi that is enrolled under its name takes over its key, and a source must not speak for that."""
        return (
            device.key not in self._forwarder.directory.revoked
            and device.key not in self._forwarder.desired.verifiers
        )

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
        self._forwarder.directory.propose({device.key: device.state.name})
        log.info("source %s has found %s", self._source, device.state.name)
        return device

    def set_online(self, device: FoundDevice, online: bool) -> None:
        state, exact = device.state, self._forwarder.clock.exact
        online = online and not state.retired
        device.changed |= online != state.online
        state.online = online
        if self._vouched.get(device.key) != (told := (online, exact, state.retired)):
            self._vouched[device.key] = told
            health = Health(self._run, "", self._started, exact, source=self._source)
            self._forwarder.vouch(
                device.key, Presence(online, health, name=state.name, retired=state.retired)
            )

    def tick(self, now: int) -> None:
        devices, self.taken = list(filter(self.is_ours, self.devices.values())), len(self._holders())
        if is_due := now >= self._save_due:
            self._save_due = now + _ACTIVITY_SAVED_EVERY_NS
        for device in devices:
            silent = not device.state.says_so and now - device.heard > self._stale_ns
            self.set_online(device, device.state.online and not silent)
            device.changed |= is_due and device.state.online
        if self.remember(devices):
            self._forwarder.save()

    def remember(self, devices: Sequence[FoundDevice]) -> bool:
        if changed := any(device.changed for device in devices):
            self._forwarder.outbox.note(self._note, {name: each.state for name, each in self.devices.items()})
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
        at_site = sum(key.startswith(FOUND_KEY_PREFIX) for key in self._forwarder.directory.names)
        if at_site >= MAX_FOUND_DEVICES and not any(each._displace(newcomer) for each in self.at_site):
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
            and not (self._forwarder.cloud_rules.watches(each.key) or self.has_alerts(each.key))
        )
        if not device:
            return False
        log.info("source %s no longer expects %s, to make room", self._source, device.state.name)
        device.state.retired = device.changed = True
        self.taken -= 1
        self.set_online(device, False)
        self._forwarder.directory.withdraw([device.key])
        self.remember([device])
        return True

    def _new_device(self, spelling: str, state: FoundState, now: int) -> FoundDevice:
        key = _key(self._site, self._source, spelling)
        return FoundDevice(key, state, self._settings, self._stale_ns, now, self._newcomers)


def report_removed(source: str, forwarder: GatewayForwarder, run: int, site: str) -> None:
    """The devices of a source that gateway.toml no longer has will not be heard again."""
    health = Health(run, "", forwarder.clock.utc(), forwarder.clock.exact, source=source)
    for spelling, state in forwarder.outbox.recall(_NOTE + source, dict[str, FoundState], {}).items():
        if (
            key := _key(site, source, spelling)
        ) in forwarder.directory.names and key not in forwarder.desired.verifiers:
            forwarder.declared.without_source.add(key)
            forwarder.vouch(key, Presence(False, health, name=state.name, retired=state.retired))


def _key(site: str, source: str, spelling: str) -> str:
    return FOUND_KEY_PREFIX + blake2b(f"{site} {source} {spelling}".encode(), digest_size=7).hexdigest()

"""Publishes the latest values. A state counts as current when it arrives, so only the present is sent."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import isfinite

import msgspec

from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert
from sixc_core.data.instants import iso
from sixc_core.errors import DataError
from sixc_core.forwarding.mqtt import MqttLink
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol.wire import Command
from sixc_core.rules.site_rule import Reading
from sixc_core.runtime.throttle import Throttle
from sixc_gateway.brokers.access import Access
from sixc_gateway.devices.registry import Devices
from sixc_gateway.publishing.home_assistant import Description
from sixc_gateway.publishing.topics import Topics
from sixc_gateway.settings import PublishSettings
from sixc_gateway.sources.payloads import read_word

log = logging.getLogger(__name__)

# So that a value which has gone stale becomes unknown, and a new subscriber need not wait for a change.
_REPEAT_NS = 30 * SECOND
# Home Assistant subscribes to a state only once it has digested the description.
_DIGEST_NS = 2 * SECOND
_COMMAND_VALID_NS = 10 * SECOND
_NOTE = "published"


@dataclass
class _Told:
    """What subscribers have been told of one device on this connection."""

    online: bool | None = None
    described: object = None
    repeat_due: int = 0
    firing: dict[int, Alert] = field(default_factory=dict)


class Publisher:
    def __init__(
        self,
        settings: PublishSettings,
        access: Access,
        outbox: Outbox,
        devices: Devices,
        post: Callable[[Callable[[], object]], object],
        command: Callable[[Command], object],
    ) -> None:
        """`post` runs a job in the forwarder's thread, where `command` is called."""
        self._settings = settings
        self._outbox = outbox
        self._directory = devices.directory
        self._latest = devices.latest
        self._post = post
        self._send_command = command
        self._topics = topics = Topics(settings.prefix)
        self._birth = f"{settings.discovery_prefix}/status"
        listened = [(self._birth, 0), (topics.command("+", "+"), 0)]
        written = (f"{settings.prefix}/#", self._config_topic("+"))
        will = topics.gateway, b"offline", 0, True
        login = access.login("publish", settings, listened, written)._replace(will=will)
        self.link = MqttLink("the broker for publishing", lambda: login, patient=True)
        self._published = outbox.recall(_NOTE, dict[str, str], {})
        """The name under which each device has retained messages."""
        self._told: dict[str, _Told] = {}
        self._connected = False
        self._complaints = Throttle(burst=10, every_s=60)

    def link_up(self) -> None:
        self._post(partial(self._set_connected, True))

    def link_down(self) -> None:
        self._post(partial(self._set_connected, False))

    def link_message(self, topic: str, payload: bytes) -> None:
        if len(payload) < 100:
            self._post(partial(self._hear, topic, payload.decode(errors="replace")))

    def publish(self, news: set[str]) -> None:
        if not self._connected:
            return
        chosen, now = self._settings.devices, self._outbox.clock.ticks()
        names = {key: name for key, name in self._directory.names.items() if not chosen or name in chosen}
        if names != self._published:
            self._withdraw(names)
        for key, name in names.items():
            if key not in self._told:  # an alert that was firing before is in the state, and is no news
                self._told[key] = _Told(firing=dict(self._latest[key].firing))
            told, online = self._told[key], bool(self._latest.presence(key))
            if online != told.online:
                told.online, told.repeat_due = online, 0
                self.link.publish(self._topics.status(name), b"online" if online else b"offline", retain=True)
            if key in news or now >= told.repeat_due:
                self._publish_device(key, name, told, now)

    def _set_connected(self, connected: bool) -> None:
        self._connected = connected
        if connected:
            self.link.publish(self._topics.gateway, b"online", retain=True)
            self._start_over()

    def _start_over(self) -> None:
        self._told = {key: _Told(firing=told.firing) for key, told in self._told.items()}

    def _withdraw(self, names: dict[str, str]) -> None:
        for key, name in self._published.items() - names.items():
            self.link.publish(self._topics.status(name), b"", retain=True)
            if key not in names and self._settings.home_assistant:
                self.link.publish(self._config_topic(f"sixc-{key}"), b"", retain=True)
            self._told.pop(key, None)
        self._published = names
        self._outbox.note(_NOTE, names)

    def _publish_device(self, key: str, name: str, told: _Told, now: int) -> None:
        state, presence = self._latest[key], self._latest.presence(key)
        dimmable = {each.name for each in presence.health.controls if each.dimmable} if presence else set()
        if now >= told.repeat_due:
            told.repeat_due = now + _REPEAT_NS
        if presence and state.readings and self._describe(key, name, told, dimmable):
            told.repeat_due = now + _DIGEST_NS
        if presence and state.readings:
            firing = {alert.rule for alert in state.firing.values()}
            current = partial(self._latest.is_current, key)
            content = {
                "time": iso(max(each.time for each in state.readings.values())),
                "readings": {n: _plain(each, n in dimmable, current) for n, each in state.readings.items()},
                "alerts": {rule: rule in firing for rule in state.rules},
            }
            self.link.publish(self._topics.state(name), msgspec.json.encode(content))
        for incident in told.firing.keys() ^ state.firing.keys():
            alert, fires = told.firing.get(incident) or state.firing[incident], incident in state.firing
            content = {"rule": alert.rule, "severity": alert.severity, "message": alert.message}
            content |= {"state": "firing" if fires else "resolved", "since": iso(alert.time)}
            self.link.publish(self._topics.alert(name), msgspec.json.encode(content))
        told.firing = dict(state.firing)

    def _describe(self, key: str, name: str, told: _Told, dimmable: set[str]) -> bool:
        state = self._latest[key]
        channels = [each.channel for each in state.readings.values()]
        if not self._settings.home_assistant or told.described == (channels, state.rules, dimmable):
            return False
        told.described = channels, list(state.rules), dimmable
        description = Description(key, name, self._topics, commands=self._settings.commands)
        config = description.config(channels, state.rules, dimmable)
        self.link.publish(self._config_topic(f"sixc-{key}"), msgspec.json.encode(config), retain=True)
        return True

    def _config_topic(self, identity: str) -> str:
        return f"{self._settings.discovery_prefix}/device/{identity}/config"

    def _hear(self, topic: str, word: str) -> None:
        if topic == self._birth:
            if word == "online" and self._settings.home_assistant:
                self._start_over()
            return
        name, output, _ = topic.split("/")[-3:]
        try:
            self._send_command(self._command(name, output, word))
        except DataError as error:
            if self._complaints.allows():
                log.warning("ignored a command on %r: %s", topic[:120], error)

    def _command(self, name: str, output: str, word: str) -> Command:
        if not self._settings.commands:
            raise DataError("set commands = true under [publish] to allow it")
        key = next((key for key, each in self._published.items() if each == name), "")
        presence = self._latest.presence(key)
        if not presence or output not in (each.name for each in presence.health.controls):
            raise DataError("no device that is online has this output")
        identity, expires = secrets.randbits(53), self._outbox.clock.utc() + _COMMAND_VALID_NS
        if word.strip().lower() == "auto":
            return Command(key, identity, expires, "release", output)
        if not 0 <= (level := read_word(word)) <= 1:
            raise DataError("send ON, OFF, AUTO, or a level from 0 to 1")
        return Command(key, identity, expires, "set", output, float(level))


def _plain(reading: Reading, dimmable: bool, is_current: Callable[[Reading], bool]) -> float | str | None:
    channel, value = reading.channel, reading.value
    if not isfinite(value) or not is_current(reading):
        return None
    if channel.labels:
        return channel.labels[int(value)] if 0 <= value < len(channel.labels) else None
    return bool(value) if channel.kind in ("state", "output") and not dimmable else value

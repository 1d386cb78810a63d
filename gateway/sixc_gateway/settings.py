"""gateway.toml."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from sixc_core.data.config import Place, Settings
from sixc_core.data.durations import Duration
from sixc_core.data.inputs import ModelSettings
from sixc_core.data.names import MAX_NAME_LENGTH, check_machine_name, check_part_name, suggest
from sixc_core.data.sizes import Size
from sixc_core.errors import ConfigError
from sixc_core.forwarding.outbox import check_limit
from sixc_core.protocol.wire import MAX_FOUND_DEVICES
from sixc_core.rules.rule import RuleSettings
from sixc_core.runtime.addresses import Address

_CLIENT_NAME = re.compile(r"(?!gateway$|[dgs][0-9a-f]{10,}$)[A-Za-z0-9_-]{1,64}")
_TOPIC_FILTER = re.compile(r"(?=.)((\+|[^+#/]*)/)*(\+|#|[^+#/]*)")
_MAX_SOURCES = 32


class Password(str):
    """Written out, or `{ env = "NAME" }`."""

    @classmethod
    def read(cls, written: object, _place: Place) -> "Password":
        if isinstance(written, dict) and list(written) == ["env"]:
            if (variable := str(written["env"])) not in os.environ:
                raise ConfigError(f"the environment variable {variable} is not set")
            return cls(os.environ[variable])
        if not isinstance(written, str):
            raise ConfigError('write it in quotes, or name a variable: { env = "NAME" }')
        return cls(written)


class BrokerUrl(NamedTuple):
    address: Address
    tls: bool


class BrokerChoice(Settings, frozen=True, kw_only=True):
    broker: str | None = None
    """One that the user runs; left out, the site's own."""
    username: str = ""
    password: Password = Password()
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        url = self.url()
        if not url and (self.username or self.password or self.ca_file):
            raise ConfigError("`username`, `password` and `ca_file` are for a `broker` of your own: name it")
        if url and self.ca_file and not url.tls:
            raise ConfigError("`ca_file` needs a broker with TLS: write mqtts://")
        if self.password and not self.username:
            raise ConfigError("`password` needs a `username`")

    def url(self) -> BrokerUrl | None:
        if self.broker is None:
            return None
        if "@" in self.broker:
            raise ConfigError("`broker` is only the address: use `username` and `password` for the rest")
        try:
            parts = urlsplit(self.broker)
            if parts.scheme in ("mqtt", "mqtts") and parts.hostname and parts.path in ("", "/"):
                parts.hostname.encode("idna")
                tls = parts.scheme == "mqtts"
                return BrokerUrl(Address(parts.hostname, parts.port or (8883 if tls else 1883)), tls)
        except ValueError:
            pass
        raise ConfigError(f"{self.broker!r} is not a broker: write mqtt://HOST:1883 or mqtts://HOST:8883")


class SourceSettings(BrokerChoice, frozen=True, kw_only=True):
    format: Literal["tasmota", "zigbee2mqtt", "esphome", "shelly", "json"]
    protocol: Literal["5", "3.1.1"] = "5"
    topic: str | None = None
    device: str | None = None
    fields: dict[str, str] = {}
    """A channel, and the path to its value."""
    time: str | None = None
    units: dict[str, Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]] = {}
    """Those in which channels arrive."""
    every: Duration = Duration(0)
    stale_after: Duration | None = None
    max_devices: Annotated[int, msgspec.Meta(ge=1, le=MAX_FOUND_DEVICES)] = 250
    max_channels: Annotated[int, msgspec.Meta(ge=1, le=256)] = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format != "json" and (self.device or self.fields or self.time):
            raise ConfigError(
                f'`device`, `fields` and `time` are for format = "json": {self.format} needs none'
            )
        if self.topic is not None and self.format not in ("json", "zigbee2mqtt"):
            raise ConfigError(f"{self.format} has fixed topics: leave `topic` out")
        if self.topic is not None:
            check_filter(self.topic)
        if self.format == "json" and not self.topic:
            raise ConfigError('a json source needs a `topic`, such as "sensors/{device}/data"')
        if self.device is not None:
            check_machine_name(self.device)
        if self.stale_after is not None and self.stale_after < 1:
            raise ConfigError("`stale_after` must be at least 1s")


class ClientSettings(Settings, frozen=True, kw_only=True):
    password: Password
    source: str | None = None
    topics: tuple[str, ...] = ()
    read: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.password) < 8:
            raise ConfigError("`password` must have at least 8 characters")
        if not (self.source or self.topics or self.read):
            raise ConfigError("this client could do nothing: give it a `source`, `topics` or `read`")
        for topic in (*self.topics, *self.read):
            check_filter(topic)


class PublishSettings(BrokerChoice, frozen=True, kw_only=True):
    prefix: str = "site"
    home_assistant: bool = False
    discovery_prefix: str = "homeassistant"
    commands: bool = False
    devices: tuple[str, ...] = ()
    """All, if none is named."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for prefix in (self.prefix, self.discovery_prefix):
            if not re.fullmatch(r"(?!sixc(/|$))[\w-]{1,64}(/[\w-]{1,64}){0,4}", prefix):
                raise ConfigError(f'{prefix!r} cannot be a prefix: write it like "site" or "plant/north"')


class SiteModelSettings(ModelSettings, frozen=True, kw_only=True):
    device: str


class GatewaySettings(Settings, frozen=True, kw_only=True):
    broker: Literal["embedded", "mosquitto"] = "embedded"
    flush: Duration = Duration(5)
    keepalive: Duration = Duration(30)
    daily_budget: Size = Size(0)
    outbox_limit: Size = Size(2_000_000_000)
    hostname: str | None = None
    """The name or address at which devices find this gateway, where its own addresses will not do."""
    plain_mqtt: str | None = None
    clients: dict[str, ClientSettings] = {}
    sources: dict[str, SourceSettings] = {}
    publish: PublishSettings | None = None
    rules: dict[str, RuleSettings] = {}
    models: dict[str, SiteModelSettings] = {}

    def __post_init__(self) -> None:
        check_limit(self.outbox_limit)
        if not 1 <= self.keepalive <= 3600:
            raise ConfigError("`keepalive` must lie between 1s and 1h")
        if self.plain_mqtt is not None and not Address.parse(self.plain_mqtt).port:
            raise ConfigError("`plain_mqtt` needs a port, such as 0.0.0.0:1883")
        for name in (*self.sources, *self.rules, *self.models):
            check_part_name(name)
        if len(self.sources) > _MAX_SOURCES:
            raise ConfigError(f"there can be at most {_MAX_SOURCES} sources")
        self._check_clients()
        if self.shares_broker and self.broker != "mosquitto":
            raise ConfigError(
                "the embedded broker serves sixc's own devices only: for clients, and for sources and "
                'publishing with no `broker` of their own, set broker = "mosquitto"'
            )

    @property
    def shares_broker(self) -> bool:
        """Whether more than sixc's own devices use the site's broker."""
        users = (*self.sources.values(), self.publish)
        return bool(self.clients or self.plain_mqtt or any(each and not each.broker for each in users))

    def _check_clients(self) -> None:
        own = [name for name, source in self.sources.items() if not source.broker]
        for name, client in self.clients.items():
            if not _CLIENT_NAME.fullmatch(name):
                raise ConfigError(
                    f"{name[:80]!r} cannot be a client's name: use up to 64 letters, digits, '_' and '-', "
                    "and neither `gateway` nor a device's key"
                )
            if client.source and client.source not in own:
                raise ConfigError(
                    f"clients.{name}: no source {client.source!r} on the site's broker; "
                    f"{suggest(client.source, own)}"
                )


def check_filter(topic: str) -> None:
    if (
        len(topic) > 200
        or not topic.isprintable()
        or topic != topic.strip()
        or not _TOPIC_FILTER.fullmatch(topic)
    ):
        raise ConfigError(
            f"{topic[:80]!r} is not a topic: `+` is one whole level, and `#` can only be the last"
        )

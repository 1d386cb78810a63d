"""A sensor as the pipeline knows it: its name, its channels, and how each is calibrated and sent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec.structs import replace

from sixc_core.data.batch import KINDS, MAX_CHANNELS, Channel, Layout
from sixc_core.data.config import Place
from sixc_core.data.names import channel_name, suggest
from sixc_core.errors import ConfigError, describe
from sixc_device.drivers import PolledSensor, Sensor
from sixc_device.drivers.channel_settings import ChannelSettings
from sixc_device.sensors.waveforms import Summariser, plan_summary


@dataclass(frozen=True)
class ConfiguredSensor:
    name: str
    driver: Sensor
    layout: Layout
    channel_settings: tuple[ChannelSettings, ...] = ()
    """One per channel."""
    summary: Summariser | None = field(default=None, compare=False)

    @classmethod
    def plan(cls, name: str, driver: Sensor, channels: Sequence[Channel], place: Place) -> "ConfiguredSensor":
        with place.blamed():
            _check_channels(channels)
            driver.check()
        own_names = [channel.name for channel in channels]
        for key, settings in driver.channel_settings.items():
            with (place / "channels" / key).blamed():
                if key not in own_names:
                    raise ConfigError(f"no such channel; {suggest(key, filter(None, own_names))}")
                settings.check()
        merged = tuple(driver.channel_settings.get(own, ChannelSettings()).over(driver) for own in own_names)
        pairs = zip(channels, merged, strict=True)
        layout = Layout(tuple(_described(channel, driver, each).under(name) for channel, each in pairs))
        with place.blamed():
            _check_encoding(layout)
            summary = plan_summary(name, driver, layout)
            if summary and any(settings.on_change for settings in merged):
                raise ConfigError("`on_change` does not go with summaries: set summary = 0")
        return cls(name, driver, layout, merged, summary)

    @classmethod
    def together(cls, sensors: Sequence["ConfiguredSensor"]) -> "ConfiguredSensor":
        """Sensors that are read in one go, and so share a batch."""
        layout = Layout(tuple(channel for sensor in sensors for channel in sensor.layout.channels))
        settings = tuple(each for sensor in sensors for each in sensor.channel_settings)
        return cls("", sensors[0].driver, layout, settings)

    @cached_property
    def singly(self) -> list["ConfiguredSensor"]:
        """Each channel alone, for readings that do not come together."""
        pairs = zip(self.layout.channels, self.channel_settings, strict=True)
        return [ConfiguredSensor(self.name, self.driver, Layout((one,)), (its,)) for one, its in pairs]

    @property
    def channels(self) -> list[Channel]:
        """All that models and rules can read."""
        return [*self.layout.channels, *(self.summary.layout.channels if self.summary else ())]


def _check_channels(channels: Sequence[Channel]) -> None:
    if not 0 < len(channels) <= MAX_CHANNELS:
        raise ConfigError(f"a sensor has 1 to {MAX_CHANNELS} channels, and this one has {len(channels)}")
    seen = set()
    for name in (channel.name for channel in channels):
        if name != channel_name(name):
            raise ConfigError(f"{name!r} cannot name a channel: write {channel_name(name)!r}")
        if name in seen:
            raise ConfigError(f"it has the channel {name!r} twice")
        seen.add(name)


def _check_encoding(layout: Layout) -> None:
    """A driver's units and labels are not checked as settings are, and would fail only when they are sent."""
    for channel in layout.channels:
        try:
            msgspec.msgpack.decode(msgspec.msgpack.encode(replace(channel, name="")), type=Channel)
            if channel.kind not in KINDS:
                raise ConfigError(f"`kind` must be one of {', '.join(KINDS)}")
        except (TypeError, ValueError, OverflowError, msgspec.MsgspecError) as error:
            raise ConfigError(f"the driver describes {channel.name} wrongly: {describe(error)}") from None


def _described(channel: Channel, driver: Sensor, settings: ChannelSettings) -> Channel:
    return replace(
        channel,
        unit=channel.unit if settings.unit is None else settings.unit,
        period_ns=driver.every.ns if isinstance(driver, PolledSensor) else channel.period_ns,
        stale_ns=driver.stale_after.ns if driver.stale_after else channel.stale_ns,
    )

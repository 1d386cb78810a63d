"""A sensor as the pipeline knows it: its name, its channels, and how each is calibrated and sent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec.structs import replace

from sixc_core.data.batch import MAX_CHANNELS, Channel, Layout
from sixc_core.data.config import Place
from sixc_core.data.names import channel_name, suggest
from sixc_core.errors import ConfigError, describe
from sixc_device.drivers import PolledSensor, Sensor
from sixc_device.drivers.channel_settings import Tuning
from sixc_device.sensors.waveforms import Summary, plan_summary


@dataclass(frozen=True)
class Source:
    name: str
    sensor: Sensor
    layout: Layout
    tunings: tuple[Tuning, ...] = ()
    """One per channel."""
    summary: Summary | None = field(default=None, compare=False)

    @classmethod
    def plan(cls, name: str, sensor: Sensor, channels: Sequence[Channel], place: Place) -> "Source":
        with place.blamed():
            _check_channels(channels)
            sensor.check()
        own_names = [channel.name for channel in channels]
        for key, tuning in sensor.tunings.items():
            with (place / "channels" / key).blamed():
                if key not in own_names:
                    raise ConfigError(f"no such channel; {suggest(key, filter(None, own_names))}")
                tuning.check()
        tunings = tuple(sensor.tunings.get(each, Tuning()).over(sensor) for each in own_names)
        layout = Layout(
            tuple(_tuned(c, sensor, t).under(name) for c, t in zip(channels, tunings, strict=True))
        )
        with place.blamed():
            _check_encoding(layout)
            summary = plan_summary(name, sensor, layout)
            if summary and any(tuning.on_change for tuning in tunings):
                raise ConfigError("`on_change` does not go with summaries: set summary = 0")
        return cls(name, sensor, layout, tunings, summary)

    @classmethod
    def together(cls, sources: Sequence["Source"]) -> "Source":
        """Sensors that are read in one go, and so share a batch."""
        layout = Layout(tuple(channel for source in sources for channel in source.layout.channels))
        return cls(
            "", sources[0].sensor, layout, tuple(each for source in sources for each in source.tunings)
        )

    @cached_property
    def singly(self) -> list["Source"]:
        """Each channel alone, for readings that do not come together."""
        pairs = zip(self.layout.channels, self.tunings, strict=True)
        return [Source(self.name, self.sensor, Layout((channel,)), (tuning,)) for channel, tuning in pairs]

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
        except (TypeError, ValueError, OverflowError, msgspec.MsgspecError) as error:
            raise ConfigError(f"the driver describes {channel.name} wrongly: {describe(error)}") from None


def _tuned(channel: Channel, sensor: Sensor, tuning: Tuning) -> Channel:
    return replace(
        channel,
        unit=channel.unit if tuning.unit is None else tuning.unit,
        period_ns=sensor.every.ns if isinstance(sensor, PolledSensor) else channel.period_ns,
        stale_ns=sensor.stale_after.ns if sensor.stale_after else channel.stale_ns,
    )

"""What a timeline shows: a lane for each channel, and the range of time that it opens on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from sixc_cloud.features.alerts.rules import list_rules
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.charts.outlook import Limit, limits_in, outlooks
from sixc_cloud.features.fleet.status import ChannelStatus, DeviceStatus, is_captured, sorted_channels
from sixc_cloud.readings.streams import load_streams
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import is_future, iso

_LIVE_SPANS_S = {"1m": 60, "5m": 300, "15m": 900, "1h": 3600, "6h": 21_600, "24h": 86_400, "7d": 604_800}
_USUAL_SPAN_S = 900
_FEWEST_READINGS = 100
_STILL_LIVE_NS = 900 * SECOND


@dataclass
class Lane:
    name: str
    devices: list[DeviceStatus]
    """Those of the timeline's that have the channel."""
    limits: Sequence[Limit] = ()

    @property
    def channel(self) -> ChannelStatus:
        return self.devices[0].channels[self.name]

    @property
    def simulated(self) -> bool:
        return any(device.channels[self.name].simulated for device in self.devices)

    def settings(self) -> dict[str, object]:
        """For `static/lane.js`."""
        return {
            "channel": self.name,
            "unit": self.channel.unit,
            "labels": self.channel.labels,
            "isState": self.channel.is_state,
            "isWaveform": self.channel.waveform,
            "threshold": self.channel.threshold,
            "limits": [limit.level for limit in self.limits],
            "forecast": self._forecast() if len(self.devices) == 1 else None,
            "sources": [self._source(device) for device in self.devices],
        }

    def _forecast(self) -> dict[str, object] | None:
        for each in outlooks(self.devices[0].channels):
            if each.channel == self.name:
                band = {"value": each.value, "low": each.low, "high": each.high}
                return {"model": each.model, "time": iso(each.time), "aheadMs": 1000 * each.ahead_s, **band}
        return None

    def _source(self, device: DeviceStatus) -> dict[str, object]:
        channel = device.channels[self.name]
        known_until = None if device.online else max(device.seen_at or 0, channel.time or 0)
        return {
            "device": device.name,
            "holds": not channel.period_s,
            "staleMs": channel.stale_after_s and 1000 * channel.stale_after_s,
            "knownUntil": known_until and iso(known_until),
        }


@dataclass
class Timeline:
    devices: Sequence[DeviceStatus]
    lanes: list[Lane]
    home: dict[str, str]
    """The range when the address names none, in the address's own terms."""
    extent: tuple[int, int] | None
    mark: int | None = None
    """Where the cursor rests."""

    @property
    def choices(self) -> list[str]:
        return list(
            dict.fromkeys(name for device in self.devices for name in sorted_channels(device.channels))
        )

    @property
    def waveforms(self) -> list[str]:
        """The fast channels of a single device, if a lane shows their sensor."""
        sensors = {lane.name.partition(".")[0] for lane in self.lanes}
        channels = self.devices[0].channels if len(self.devices) == 1 else {}
        return [
            name for name, each in channels.items() if each.waveform and name.partition(".")[0] in sensors
        ]

    @property
    def can_capture(self) -> bool:
        return any(is_captured(self.devices[0].channels, name) for name in self.waveforms)

    def settings(self) -> dict[str, object]:
        """For `static/timeline.js`."""
        return {
            "devices": [device.name for device in self.devices],
            "channels": self.choices,
            "home": self.home,
            "extent": self.extent and list(map(iso, self.extent)),
            "mark": self.mark and iso(self.mark),
        }


def build_timeline(
    connection: sa.Connection, devices: Sequence[DeviceStatus], names: Iterable[str], now: int
) -> Timeline:
    limits = known_limits(connection, devices[0]) if len(devices) == 1 else {}
    lanes = [
        Lane(name, having, limits.get(name, ()))
        for name in dict.fromkeys(names)
        if (having := [device for device in devices if name in device.channels])
    ]
    # Outputs carry today's time even on a device that replays an old recording.
    measured = {lane.name for lane in lanes if lane.channel.kind != "output"} or {lane.name for lane in lanes}
    streams = [
        stream.up_to(now)
        for stream in load_streams(connection, [device.id for device in devices])
        if not measured.isdisjoint(stream.layout.names) and stream.first_time <= stream.last_time
    ]
    if not streams:
        return Timeline(devices, lanes, {"last": "15m"}, None)
    streams = [stream for stream in streams if not is_future(stream.last_time, now)] or streams
    extent = min(stream.first_time for stream in streams), max(stream.last_time for stream in streams)
    return Timeline(devices, lanes, {"last": _home(lanes, extent, now)}, extent)


def known_limits(connection: sa.Connection, device: DeviceStatus) -> dict[str, list[Limit]]:
    """From the rules made in the browser, and from the condition under which a device's own last fired."""
    watching = [
        rule.when
        for rule in list_rules(connection)
        if rule.enabled and (rule.device == device.name or rule.tag in device.tags)
    ]
    latest = (
        sa.select(sa.func.max(alerts.c.id)).where(alerts.c.device_id == device.id).group_by(alerts.c.rule)
    )
    return limits_in(
        [*watching, *connection.scalars(sa.select(alerts.c.message).where(alerts.c.id.in_(latest)))]
    )


def _home(lanes: Sequence[Lane], extent: tuple[int, int], now: int) -> str:
    period_s = min((lane.channel.period_s for lane in lanes if lane.channel.period_s), default=0)
    if abs(now - extent[1]) > _STILL_LIVE_NS + 3 * period_s * SECOND:
        return "all"
    wanted_s = min(max(_USUAL_SPAN_S, _FEWEST_READINGS * period_s), (now - extent[0]) / SECOND)
    return next((name for name, span_s in _LIVE_SPANS_S.items() if span_s >= wanted_s), "all")

"""Report on change: holds back the values that tell nothing new."""

from msgspec.structs import replace

from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_device.drivers.channel_settings import ChannelSettings
from sixc_device.sensors.configured import ConfiguredSensor

_HEARTBEAT_NS = 300 * SECOND

LastSent = dict[str, tuple[int, float]]
"""Time and value, by channel."""


class Changes:
    """Each such channel goes in batches of its own, since a NaN in a shared row would be a gap."""

    def __init__(self, sensor: ConfiguredSensor, last_sent: LastSent) -> None:
        channels = sensor.layout.channels
        self._watched = {
            line: _Watch(channels[line], settings, last_sent)
            for line, settings in enumerate(sensor.channel_settings)
            if settings.on_change
        }
        self._others = [line for line in range(len(channels)) if line not in self._watched]
        self._others_layout = Layout(tuple(channels[line] for line in self._others))

    def worth_sending(self, batch: Batch) -> list[Batch]:
        if not self._watched:
            return [batch]
        kept = [Batch(self._others_layout, batch.times, batch.values[self._others])] if self._others else []
        times, lines = batch.times.tolist(), batch.values.tolist()
        for line, watch in self._watched.items():
            if rows := watch.news(times, lines[line]):
                kept.append(Batch(watch.layout, batch.times[rows], batch.values[line : line + 1, rows]))
        return kept


class _Watch:
    def __init__(self, channel: Channel, settings: ChannelSettings, last_sent: LastSent) -> None:
        self._name = channel.name
        self._last_sent = last_sent
        # A hair less, so that 20.1 to 20.2 counts as a change of 0.1.
        self._step = 0.0 if settings.on_change is True else (settings.on_change or 0) * (1 - 1e-9)
        self._heartbeat_ns = settings.heartbeat.ns if settings.heartbeat else _HEARTBEAT_NS
        stale_ns = channel.stale_after_ns + self._heartbeat_ns if channel.stale_after_ns else 0
        self.layout = Layout((replace(channel, period_ns=0, stale_ns=stale_ns),))

    def news(self, times: list[int], values: list[float]) -> list[int]:
        rows, last = [], self._last_sent.get(self._name)
        for row, value in enumerate(values):
            if (
                last is None
                or abs(value - last[1]) > self._step
                or (value != value) != (last[1] != last[1])
                or times[row] - last[0] >= self._heartbeat_ns
            ):
                last = self._last_sent[self._name] = times[row], value
                rows.append(row)
        return rows

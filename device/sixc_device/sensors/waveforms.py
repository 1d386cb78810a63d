"""Fast channels: their summaries, and which of their raw samples are sent."""

from collections import deque
from math import inf

import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import FAST_PERIOD_NS, Batch, Channel, Layout, Values
from sixc_core.data.durations import SECOND
from sixc_core.errors import ConfigError
from sixc_device.drivers import Sensor
from sixc_device.drivers.channel_settings import Pairs, significant

_MOST_ROWS = 200_000
# More would be noise, and would double a summary's size on the link.
_DIGITS = 4


class Summariser:
    """How a sensor's samples become mean, RMS, peak and band levels. All but the mean leave the mean out."""

    def __init__(self, name: str, sensor: Sensor, raw: Layout, length_ns: int) -> None:
        self._period_ns = raw.channels[0].period_ns
        self.rows = round(length_ns / self._period_ns) if self._period_ns else 0
        if not 2 <= self.rows <= _MOST_ROWS:
            raise ConfigError(f"`summary` needs a regular sensor, and must span 2 to {_MOST_ROWS} readings")
        if sensor.raw_length.ns > _MOST_ROWS * self._period_ns:
            raise ConfigError(f"`raw_length` may span at most {_MOST_ROWS} readings")
        self._bands = _bands(sensor.bands, SECOND / self._period_ns, self.rows)
        parts = [
            "mean",
            "rms",
            "peak",
            *(f"{low:g}_{high:g}hz".replace(".", "p") for low, high in self._bands),
        ]
        channels = [
            replace(
                each, name=f"{each.name}{'_' if '.' in each.name else '.'}{part}", kind="value", labels=()
            )
            for each in raw.channels
            for part in parts
        ]
        channels.append(Channel(f"{name}.sample_rate", "Hz", simulated=raw.channels[0].simulated))
        period_ns = self.rows * self._period_ns
        self.layout = Layout(tuple(replace(channel, period_ns=period_ns) for channel in channels))
        taper = np.hanning(self.rows + 2)[1:-1]
        # Scaled so that the squared bins of a band add up to its mean square.
        self._taper = taper * np.sqrt(2 / self.rows / (taper @ taper))

    def of(self, samples: Batch) -> Batch:
        """A row for each `rows` samples, except where they have a gap."""
        times = samples.times.reshape(-1, self.rows)
        values = samples.values.reshape(len(samples.values), -1, self.rows)
        span_ns = np.maximum(times[:, -1] - times[:, 0], 1)
        rate_hz = (self.rows - 1) * SECOND / span_ns
        with np.errstate(all="ignore"):
            mean = values.mean(axis=2)
            swing = values - mean[:, :, None]
            parts = [mean, np.sqrt((swing * swing).mean(axis=2)), np.abs(swing).max(axis=2)]
            parts += self._levels(swing, rate_hz)
            results = significant(
                np.vstack([np.stack(parts, axis=1).reshape(-1, len(times)), rate_hz]), _DIGITS
            )
        results[: -1 : len(parts)] = mean  # a small swing on a large level needs every digit
        whole = ~np.isnan(mean).all(axis=0) & (span_ns < 2 * self.rows * self._period_ns)
        return Batch(self.layout, times[:, -1], results)[whole]

    def _levels(self, swing: Values, rate_hz: Values) -> list[Values]:
        if not self._bands:
            return []
        power = np.abs(np.fft.rfft(swing * self._taper)) ** 2
        hertz = np.arange(power.shape[2]) * rate_hz[:, None] / self.rows
        return [np.sqrt((power * ((low <= hertz) & (hertz < high))).sum(axis=2)) for low, high in self._bands]


def plan_summary(name: str, sensor: Sensor, raw: Layout) -> Summariser | None:
    fast = sensor.summarised_when_fast and 0 < raw.channels[0].period_ns <= FAST_PERIOD_NS
    default_ns = SECOND if fast else 0
    length_ns = default_ns if sensor.summary is None else sensor.summary.ns
    if length_ns:
        return Summariser(name, sensor, raw, length_ns)
    if sensor.bands or sensor.raw_every:
        raise ConfigError('`bands` and `raw_every` go with summaries: add summary = "1s"')
    return None


class Waveform:
    """One sensor's samples on their way: into summaries, and into captures."""

    def __init__(self, sensor: Sensor, summary: Summariser) -> None:
        self.sensor = sensor
        self._summary = summary
        self._open: list[Batch] = []
        self._open_rows = 0
        self._unsent: deque[Batch] = deque()
        self._send_until: float = inf if sensor.raw == "always" else -inf
        self._wanted = False
        self._scheduled = -inf

    def summarise(self, samples: Batch) -> Batch | None:
        self._open.append(samples)
        self._open_rows += len(samples)
        if self._open_rows < self._summary.rows:
            return None
        joined, self._open_rows = Batch.join(self._open), self._open_rows % self._summary.rows
        complete = len(joined) - self._open_rows
        self._open = [joined[complete:]]
        return self._summary.of(joined[:complete]) or None

    def capture(self) -> None:
        """Send what came just before the next samples, and what follows."""
        self._wanted = True

    def release(self, samples: Batch) -> list[Batch]:
        """The raw samples to send now. None is sent twice."""
        first, reach_ns, every = int(samples.times[0]), self.sensor.raw_length.ns, self.sensor.raw_every
        if every and first >= self._scheduled:
            self._wanted, self._scheduled = True, first + every.ns
        if self._wanted:
            self._wanted, self._send_until = False, max(self._send_until, first + reach_ns)
        while self._unsent and self._unsent[0].times[-1] < first - reach_ns:
            self._unsent.popleft()
        self._unsent.append(samples)
        if first > self._send_until:
            return []
        released = list(self._unsent)
        self._unsent.clear()
        return released


def _bands(written: Pairs | None, rate_hz: float, rows: int) -> Pairs:
    highest = round(rate_hz / 2, 3)
    if written is None:
        lows = [low for low in (10, 100, 1000, 10_000) if 2 * rate_hz / rows <= low < highest]
        return tuple((low, min(10 * low, round(highest))) for low in lows)
    for low, high in written:
        if not 0 <= low < high <= highest:
            raise ConfigError(f"each of `bands` is [from, to], between 0 and half the rate: {highest:g} Hz")
        if high - low < rate_hz / rows:
            raise ConfigError(f"a band narrower than {rate_hz / rows:g} Hz needs a longer `summary`")
    return written

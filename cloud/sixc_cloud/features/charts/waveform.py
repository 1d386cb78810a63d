"""A stretch of a fast channel, and its spectrum."""

from dataclasses import dataclass

import numpy as np

from sixc_cloud.features.charts.scaling import scale_of
from sixc_cloud.platform.times import Instant
from sixc_cloud.readings.series import History
from sixc_core.data.durations import SECOND

_FEWEST_SAMPLES = 8
_LARGEST = float(np.finfo(np.float64).max)
# Drivers stamp a FIFO's samples in bursts, so some jitter is normal.
_BREAK_PERIODS = 4


@dataclass
class Waveform:
    start: Instant
    rate_hz: float
    """As measured from the times."""
    values: list[float]
    rms: float
    """About the mean, like `peak`: gravity is no vibration."""
    peak: float
    amplitudes: list[float]
    """Of a sine at each multiple of `resolution_hz`, in the channel's unit, through a Hann window."""
    resolution_hz: float
    strongest_hz: float


@np.errstate(all="ignore")
def latest_waveform(history: History, start: int, end: int, samples: int) -> Waveform | None:
    rows = history.until(end, 2 * samples)
    times, (values,) = rows.where(rows.times >= start)
    if len(times) < _FEWEST_SAMPLES:
        return None
    steps = np.diff(times)
    breaks = np.flatnonzero(steps > _BREAK_PERIODS * (history.channel.period_ns or np.median(steps))) + 1
    runs = [run for run in np.split(np.arange(len(times)), breaks) if len(run) >= _FEWEST_SAMPLES]
    if not runs or times[runs[-1][-samples:][0]] == times[runs[-1][-1]]:
        return None
    times, values = times[runs[-1][-samples:]], values[runs[-1][-samples:]]
    rate_hz = (len(times) - 1) * SECOND / int(times[-1] - times[0])
    scale = scale_of(values)
    swing, window = values / scale - (values / scale).mean(), np.hanning(len(values))
    amplitudes = np.abs(np.fft.rfft(swing * window)) * 2 / window.sum()
    resolution_hz = rate_hz / len(values)
    return Waveform(
        start=int(times[0]),
        rate_hz=rate_hz,
        values=values.tolist(),
        rms=scale * float(swing.std()),
        peak=min(scale * float(np.abs(swing).max()), _LARGEST),
        amplitudes=np.minimum(scale * amplitudes, _LARGEST).tolist(),
        resolution_hz=resolution_hz,
        strongest_hz=int(amplitudes.argmax()) * resolution_hz,
    )

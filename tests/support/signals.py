"""Small simulated recordings for the tests of the models."""

import numpy as np
import pandas as pd

from sixc_core.data.durations import SECOND
from sixc_models.training import Recording

START_NS = 1_710_000_000 * SECOND


def recording(period_s=1, texts=None, **columns):
    values = np.array(list(columns.values()), float)
    times = START_NS + np.arange(values.shape[1]) * round(period_s * SECOND)
    return Recording(tuple(columns), times, values, texts=texts or {})


def machine(rows=3000, seed=0, labelled=False):
    """Stopped, slow and fast in turn, for 100 rows each. `draught` is noise."""
    rng, state = np.random.default_rng(seed), np.arange(rows) // 100 % 3
    return recording(
        texts={"state": np.array(["off", "slow", "fast"], object)[state]} if labelled else None,
        current=np.array([0, 4, 9])[state] + rng.normal(0, 0.05, rows),
        flow=np.array([0, 20, 30])[state] + rng.normal(0, 0.2, rows),
        draught=rng.normal(5, 1, rows),
    )


def vibration(seconds=20, seed=0, tone_hz=29, ring=0.0):
    """Three axes at 800 Hz. `ring` is the amplitude of a bearing's tone on y."""
    rng, angle = np.random.default_rng(seed), 2 * np.pi * np.arange(800 * seconds) / 800
    x, y, z = rng.normal(0, 0.05, (3, len(angle)))
    x, y = x + np.sin(tone_hz * angle), y + np.cos(tone_hz * angle) + ring * np.sin(310 * angle)
    return recording(1 / 800, x=x, y=y, z=z + 9.81)


def tank(rows=2500, seed=0):
    """A level that follows its valve ten rows later, so that only the valve foretells it."""
    rng = np.random.default_rng(seed)
    valve = np.repeat(rng.uniform(0, 10, rows // 25 + 1), 25)[:rows]
    level = np.convolve(valve, np.r_[np.zeros(8), np.ones(5) / 5])[:rows] + rng.normal(0, 0.05, rows)
    return recording(60, valve=valve, level=level)


def changed(original, name, rows, by):
    values = original.values.copy()
    values[original.find(name), rows] += by
    return Recording(original.names, original.times, values, texts=original.texts)


def write_csv(path, source):
    columns = {"time": pd.to_datetime(source.times), **dict(zip(source.names, source.values, strict=True))}
    pd.DataFrame(columns | dict(source.texts)).to_csv(path, index=False)
    return path

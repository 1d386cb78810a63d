"""The chaos run's sensor, loaded like any user's driver. It notes each block before it emits it."""

import os
from pathlib import Path

import numpy as np

from sixc_core.data.batch import Channel
from sixc_device.drivers import Sensor

NAMES = ("serial", "noise", "steps", "sparse")
BLOCK_S = 0.1
SERIALS_PER_START = 10**9


def values_of(serials):
    """Each value follows from its row's serial number, so a changed bit shows."""
    mixed = serials.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    noise = (mixed >> np.uint64(2)).view(np.float64)  # any finite positive double under 2
    return np.array([serials, noise, serials % 1000 / 8, np.where(serials % 7, np.nan, -0.0)])


def ledger_of(file, mode="r"):
    """The count of blocks, then the true time of each. It is mapped, so a full disk does not stop it."""
    return np.memmap(file, np.int64, mode)


class Counter(Sensor, frozen=True, kw_only=True):
    rows: int
    """In each block."""

    def channels(self):
        return [Channel(name) for name in NAMES]

    def run(self, feed):
        file = Path(os.environ["CHAOS_LEDGER"])
        ledger, first = ledger_of(file, "r+"), int(file.suffix[1:]) * SERIALS_PER_START
        while feed.sleep(BLOCK_S):
            block, now = int(ledger[0]), feed.now()
            ledger[block + 1] = now + int(os.environ["CHAOS_BOOTED"])
            ledger[0] = block + 1
            serials = first + block * self.rows + np.arange(self.rows)
            feed.emit(np.full(self.rows, now // 1000 * 1000), values_of(serials))

"""The sensors that the chaos run's rules read. They report what the run sets, and note what they reported."""

import math
import os
import time
from contextlib import contextmanager

import numpy as np

from sixc_core.data.batch import Channel
from sixc_device.drivers import PolledSensor

DEATHS = {"error": -math.inf, "NaN": math.nan, "hang": math.inf}
"""The values that stand for a dead sensor."""
STEADY_READS = 20
"""After this many equal readings, what they caused has had time to reach the disk."""


class Input(PolledSensor, frozen=True, kw_only=True):
    slot: int

    def channels(self):
        return [Channel("")]

    @contextmanager
    def open(self):
        values, last, repeats = np.memmap(os.environ["CHAOS_INPUTS"], np.float64, "r"), None, 0

        def read():
            nonlocal last, repeats
            while (value := float(values[self.slot])) == DEATHS["hang"]:
                time.sleep(0.1)
            if value == DEATHS["error"]:
                raise OSError("the probe does not answer")
            last, repeats = value, repeats + 1 if value == last else 1
            if repeats == STEADY_READS:
                from sitecustomize import note

                note("read", value)
            return [value]

        yield read

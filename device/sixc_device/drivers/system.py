"""The machine's own CPU, memory, disk and temperature."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import nan

import psutil

from sixc_core.data.batch import Channel
from sixc_device.drivers.sensor import PolledSensor, Read

# The processor's sensor on a Pi, on Intel and on AMD.
_PROCESSORS = ("cpu_thermal", "coretemp", "k10temp")


class System(PolledSensor, frozen=True, kw_only=True):
    """The machine's own `cpu`, `memory` and `disk` in use (%), and its `temperature` if it reports one."""

    summarised_when_fast = False

    def channels(self) -> Sequence[Channel]:
        channels = [Channel("cpu", "%"), Channel("memory", "%"), Channel("disk", "%")]
        return channels if _temperature() is None else [*channels, Channel("temperature", "°C")]

    @contextmanager
    def open(self) -> Iterator[Read]:
        has_temperature = _temperature() is not None

        def read() -> list[float]:
            values = [psutil.cpu_percent(), psutil.virtual_memory().percent, psutil.disk_usage("/").percent]
            return [*values, _temperature() or nan] if has_temperature else values

        psutil.cpu_percent(interval=0.1)  # each later call measures from the one before
        yield read


def _temperature() -> float | None:
    sensors = psutil.sensors_temperatures() if psutil.LINUX else {}
    return next((sensors[name][0].current for name in _PROCESSORS if sensors.get(name)), None)

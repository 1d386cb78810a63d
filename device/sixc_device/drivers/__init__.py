"""The drivers, by the name that a config gives them. Each is imported only when it is used."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import TYPE_CHECKING

from sixc_core.data.batch import Channel
from sixc_core.data.config import Place, read_text
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError, describe
from sixc_device.drivers.sensor import Feed, PolledSensor, Sensor

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

__all__ = ["DRIVERS", "Channel", "Feed", "PolledSensor", "Sensor", "find_driver", "installed_drivers"]

DRIVERS = {
    "ads1115": "chips:Ads1115",
    "adxl345": "adxl345:Adxl345",
    "aht20": "chips:Aht20",
    "bh1750": "chips:Bh1750",
    "bme280": "chips:Bme280",
    "bme680": "chips:Bme680",
    "bmp280": "chips:Bmp280",
    "dht22": "kernel:Dht22",
    "ds18b20": "kernel:Ds18b20",
    "gpio": "gpio:GpioInput",
    "hcsr04": "gpiozero_parts:HcSr04",
    "ina219": "chips:Ina219",
    "kernel": "kernel:Kernel",
    "lis3dh": "chips:Lis3dh",
    "mcp3008": "gpiozero_parts:Mcp3008",
    "mhz19": "air_quality:Mhz19",
    "modbus": "modbus:Modbus",
    "mpu6050": "chips:Mpu6050",
    "nmea": "nmea:Nmea",
    "pms5003": "air_quality:Pms5003",
    "pulses": "gpio:Pulses",
    "replay": "replay:Replay",
    "scd4x": "chips:Scd4x",
    "sds011": "air_quality:Sds011",
    "serial": "lines:SerialLines",
    "sht3x": "chips:Sht3x",
    "sht4x": "chips:Sht4x",
    "simulated_cold_room": "simulated:SimulatedColdRoom",
    "simulated_pump": "simulated:SimulatedPump",
    "system": "system:System",
    "vl53l0x": "chips:Vl53l0x",
}


def find_driver(name: str, written_at: Place | None = None) -> type[Sensor]:
    """A built-in driver, one that an installed package offers, or `file.py:Class`."""
    file, _, attribute = name.rpartition(":")
    if name in DRIVERS:
        module, _, attribute = DRIVERS[name].partition(":")
        driver = getattr(import_module(f"{__name__}.{module}"), attribute)
    elif file.endswith(".py") and written_at:
        if written_at.confined:
            raise ConfigError(
                "a config from the cloud cannot name code to load: do that in the device's own file"
            )
        path = written_at.path(file)
        driver = getattr(_run_file(path, read_text(path)), attribute, None)
    elif name in (installed := installed_drivers()):
        with _blaming(name):
            driver = installed[name].load()
    else:
        raise ConfigError(f"unknown driver {name!r}; {suggest(name, [*DRIVERS, *installed])}")
    if not (isinstance(driver, type) and issubclass(driver, Sensor)):
        raise ConfigError(f"{name} is not a class that derives from Sensor or PolledSensor")
    return driver


def installed_drivers() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # slow to import, and most devices do without

    return {entry.name: entry for entry in entry_points(group="sixc.drivers")}


@cache
def _run_file(path: Path, code: str) -> ModuleType:
    """Once for each content, so that a new config finds the same class and leaves its sensor running."""
    module = sys.modules[f"sixc_driver_{path.stem}"] = ModuleType(f"sixc_driver_{path.stem}")
    module.__file__ = str(path)
    with _blaming(path):
        exec(compile(code, path, "exec"), vars(module))
    return module


@contextmanager
def _blaming(origin: object) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # noqa: BLE001 (a user's code can raise anything)
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(origin)]
        where = f"{origin}, line {lines[-1]}," if lines else origin
        raise ConfigError(f"{where} does not load: {describe(error)}") from None

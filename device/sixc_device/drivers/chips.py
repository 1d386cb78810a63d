"""The I2C chips that Adafruit's libraries read: for each its addresses, its quantities and its quirks."""

import time
from collections.abc import Sequence
from math import degrees, nan
from typing import Annotated, Any, Literal

import msgspec

from sixc_core.errors import ConfigError
from sixc_device.drivers.adafruit import Adapter, Chip, Quantity
from sixc_device.drivers.hardware import HardwareError
from sixc_device.drivers.i2c import I2cDevice

TEMPERATURE = Quantity("temperature", "°C", 2)
HUMIDITY = Quantity("humidity", "%", 2, "relative_humidity")
PRESSURE = Quantity("pressure", "hPa", 2)
AXES = [Quantity(axis, "g", 4) for axis in "xyz"]

RangeG = Literal[2, 4, 8, 16]

_GRAVITY = 9.80665
_BOSCH_DATA, _BOSCH_AT_RESET, _BOSCH_FORCED = b"\xf7", bytes.fromhex("800000800000"), 1
_BOSCH_CONVERSION_S = 0.02
_ADS1115_GAINS = {6.144: 2 / 3, 4.096: 1, 2.048: 2, 1.024: 4, 0.512: 8, 0.256: 16}
_ADS1115_INPUTS = ("a0_a1", "a0_a3", "a1_a3", "a2_a3", "a0", "a1", "a2", "a3")
"""In the order of the multiplexer's codes."""


def _lost_power() -> HardwareError:
    return HardwareError("the chip has lost its settings: check its supply")


class Bmp280(Chip, frozen=True, kw_only=True):
    """Temperature and pressure. Many boards sold as BME280 carry this chip."""

    library = "adafruit_bmp280:Adafruit_BMP280_I2C"
    addresses = (0x76, 0x77)
    quantities = (TEMPERATURE, PRESSURE)

    def _start(self, driver: Any, adapter: Adapter) -> Any:
        chip = super()._start(driver, adapter)
        chip.overscan_pressure = 2  # twice, where the library's 16 times warms the chip
        return chip

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        # The busy bit rises late, so the library can read the reset values, which decode to about 820 hPa.
        chip.mode = _BOSCH_FORCED
        time.sleep(_BOSCH_CONVERSION_S)
        if device.transfer(_BOSCH_DATA, len(_BOSCH_AT_RESET)) == _BOSCH_AT_RESET:
            raise HardwareError("the chip gives its power-on values instead of measuring: check its supply")
        return super()._measure(chip, device)


class Bme280(Bmp280, frozen=True, kw_only=True):
    """Temperature, humidity and pressure."""

    library = "adafruit_bme280.basic:Adafruit_BME280_I2C"
    quantities = (TEMPERATURE, HUMIDITY, PRESSURE)  # type: ignore[assignment]


class Bme680(Chip, frozen=True, kw_only=True):
    """Temperature, humidity, pressure, and a resistance that falls as the air gets worse. Also the BME688."""

    library = "adafruit_bme680:Adafruit_BME680_I2C"
    addresses = (0x77, 0x76)
    quantities = (TEMPERATURE, HUMIDITY, PRESSURE, Quantity("gas", "Ω", 0))
    shortest_s = 0.5


class Sht3x(Chip, frozen=True, kw_only=True):
    """Temperature and humidity: SHT30, SHT31 and SHT35."""

    library = "adafruit_sht31d:SHT31D"
    addresses = (0x44, 0x45)
    quantities = (TEMPERATURE, HUMIDITY)


class Sht4x(Chip, frozen=True, kw_only=True):
    """Temperature and humidity: SHT40, SHT41 and SHT45."""

    library = "adafruit_sht4x:SHT4x"
    addresses = (0x44, 0x45, 0x46)
    quantities = (TEMPERATURE, HUMIDITY)

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        return list(chip.measurements)


class Aht20(Chip, frozen=True, kw_only=True):
    """Temperature and humidity: AHT10, AHT20 and DHT20."""

    library = "adafruit_ahtx0:AHTx0"
    addresses = (0x38, 0x39)
    quantities = (TEMPERATURE, HUMIDITY)


class Scd4x(Chip, frozen=True, kw_only=True):
    """CO2, temperature and humidity: SCD40 and SCD41."""

    self_calibration: bool = False
    """Take each week's lowest value as fresh air. Right only for a room that is aired weekly."""

    library = "adafruit_scd4x:SCD4X"
    addresses = (0x62,)
    quantities = (Quantity("co2", "ppm", 0, "CO2"), TEMPERATURE, HUMIDITY)
    shortest_s = 5

    @property
    def warmup_s(self) -> float:
        return 6

    def _start(self, driver: Any, adapter: Adapter) -> Any:
        chip = super()._start(driver, adapter)
        chip.self_calibration_enabled = self.self_calibration
        chip.start_periodic_measurement()
        return chip

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        while not chip.data_ready:  # or the library would give the last values again
            time.sleep(0.1)
        return super()._measure(chip, device)


class Bh1750(Chip, frozen=True, kw_only=True):
    """Light, up to 54,000 lx."""

    library = "adafruit_bh1750:BH1750"
    addresses = (0x23, 0x5C)
    quantities = (Quantity("", "lx", 1, "lux"),)
    shortest_s = 0.2

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        chip.mode = chip.mode  # after a dip in its supply, it would sleep and report darkness
        return super()._measure(chip, device)


class Ina219(Chip, frozen=True, kw_only=True):
    """DC voltage up to 26 V, current and power. Put VIN+ at the supply and VIN- at the load."""

    shunt_ohm: Annotated[float, msgspec.Meta(gt=0, le=1000)] = 0.1
    """The board's resistor. Past 0.32 V across it, current and power are missing."""

    library = "adafruit_ina219:INA219"
    addresses = (0x40, 0x41, 0x44, 0x45)
    quantities = (Quantity("voltage", "V", 3), Quantity("current", "A", 6), Quantity("power", "W", 5))
    shares_buffer = True

    def _start(self, driver: Any, adapter: Adapter) -> Any:
        return driver(adapter, self._address)

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        volts, drop = chip.bus_voltage, chip.shunt_voltage
        amperes = drop / self.shunt_ohm if abs(drop) < 0.32 else nan
        return [volts, amperes, volts * amperes]


class Ads1115(Chip, frozen=True, kw_only=True):
    """Four analogue inputs of 16 bits. No input may exceed the chip's supply."""

    inputs: Annotated[
        tuple[Literal["a0", "a1", "a2", "a3", "a0_a1", "a0_a3", "a1_a3", "a2_a3"], ...],
        msgspec.Meta(min_length=1),
    ] = ("a0",)
    """Each is a channel. `a0_a1` is the difference of two."""
    range_v: float = 4.096
    """Full scale: 6.144, 4.096, 2.048, 1.024, 0.512 or 0.256. A value at full scale is missing."""

    library = "adafruit_ads1x15.ads1115:ADS1115"
    addresses = (0x48, 0x49, 0x4A, 0x4B)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.range_v not in _ADS1115_GAINS:
            raise ConfigError(f"`range_v` must be one of {', '.join(map(str, _ADS1115_GAINS))}")

    def _quantities(self) -> Sequence[Quantity]:
        return [Quantity(name, "V", 6) for name in self.inputs]

    def _start(self, driver: Any, adapter: Adapter) -> Any:
        return driver(adapter, gain=_ADS1115_GAINS[self.range_v], address=self._address)

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        counts = [chip.read(_ADS1115_INPUTS.index(name)) for name in self.inputs]
        return [count * self.range_v / 32768 if abs(count) < 32767 else nan for count in counts]


class Mpu6050(Chip, frozen=True, kw_only=True):
    """Acceleration and rotation, for tilt and movement. For vibration, use an `adxl345`."""

    range_g: RangeG = 2
    """Full scale."""

    library = "adafruit_mpu6050:MPU6050"
    addresses = (0x68, 0x69)
    quantities = (*AXES, *(Quantity(f"turn_{axis}", "°/s", 2) for axis in "xyz"))
    shares_buffer = True

    def _start(self, driver: Any, adapter: Adapter) -> Any:
        chip = super()._start(driver, adapter)
        chip.accelerometer_range = self.range_g.bit_length() - 2
        return chip

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        if chip.sleep:
            raise _lost_power()
        return [*(value / _GRAVITY for value in chip.acceleration), *map(degrees, chip.gyro)]


class Lis3dh(Chip, frozen=True, kw_only=True):
    """Acceleration, for tilt and movement. For vibration, use an `adxl345`."""

    range_g: RangeG = 2
    """Full scale."""

    library = "adafruit_lis3dh:LIS3DH_I2C"
    addresses = (0x18, 0x19)
    quantities = AXES
    shortest_s = 0.0025

    def _start(self, driver: Any, adapter: Adapter) -> Any:
        chip = super()._start(driver, adapter)
        chip.range = self.range_g.bit_length() - 2
        time.sleep(0.02)  # seven samples, until the output has the new scale
        return chip

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        if not chip.data_rate:
            raise _lost_power()
        return [value / _GRAVITY for value in chip.acceleration]


class Vl53l0x(Chip, frozen=True, kw_only=True):
    """Distance by laser, up to about 2 m. With nothing in range, the value is missing."""

    library = "adafruit_vl53l0x:VL53L0X"
    addresses = (0x29,)
    quantities = (Quantity("", "m", 3),)
    shares_buffer = True

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        millimetres = chip.range
        return [millimetres / 1000 if millimetres < 8190 else nan]

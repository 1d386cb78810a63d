import os
import sys
from math import isnan

import pytest

from sixc_core.errors import ConfigError
from sixc_device.drivers import adafruit

from support.buses import Bme280, Commands, Registers, Words
from support.waiting import wait_for

SENSIRION = "6666 93 8000 a2"


class Ads1115(Words):
    def __init__(self, counts_by_input):
        super().__init__({1: 0x8583})
        self.counts_by_input = counts_by_input

    def write(self, data):
        super().write(data)
        if len(data) == 3 and data[0] == 1 and data[1] & 0x80:
            self.words[0] = self.counts_by_input[data[1] >> 4 & 7] & 0xFFFF


class Mpu6050(Registers):
    def written(self, register, value):
        if register == 0x6B and value & 0x80:
            self.put(0x6B, "40")


class Lis3dh(Registers):
    pointer_mask = 0x7F


class Vl53l0x(Registers):
    def __init__(self, millimetres):
        super().__init__({0xC0: "eeaa10", 0x13: "07", 0x1E: f"{millimetres:04x}", 0x92: "05"})

    def written(self, register, value):
        self.put(0x00, "00")
        self.put(0x83, "10")


class Steady(Commands):
    def read(self, _size):
        return bytes.fromhex(self.replies)


def bme680():
    """T1 = 26000, T2 = 25600; P1 = 36000; H1 = 800, H2 = 1024; every other coefficient is 0."""
    calibration = {0x8A: "0064", 0x8E: "a08c", 0xE1: "400032", 0xE9: "9065"}
    return Registers({0xD0: "61", 0x1D: "8000 672000 78a000 5780 000000 8034", **calibration})


CHIPS = {
    "bme280": (0x76, Bme280, {"temperature": 25.08, "humidity": 55.0, "pressure": 1006.53}),
    "bmp280": (0x76, lambda: Bme280("58"), {"temperature": 25.08, "pressure": 1006.53}),
    # By the floating-point formulas of Bosch's datasheet.
    "bme680": (0x77, bme680, {"temperature": 23.83, "humidity": 37.5, "pressure": 1087.11, "gas": 499500}),
    "sht3x": (0x44, lambda: Commands({"2400": SENSIRION}), {"temperature": 25, "humidity": 50}),
    "sht4x": (0x44, lambda: Commands({"fd": SENSIRION}), {"temperature": 25, "humidity": 56.5}),
    "aht20": (0x38, lambda: Steady("1c 8000060000"), {"temperature": 25, "humidity": 50}),
    "scd4x": (
        0x62,
        lambda: Commands({"e4b8": "8006 04", "ec05": "01f4 33 6667 a2 5eb9 3c"}),
        {"co2": 500, "temperature": 25, "humidity": 37},
    ),
    "bh1750": (0x23, lambda: Steady("04b0"), {"": 500}),
    "ina219": (0x40, lambda: Words({1: 0xF060, 2: 0x5DC2}), {"voltage": 12, "current": -0.4, "power": -4.8}),
    "ads1115": (0x48, lambda: Ads1115({4: 0x4000}), {"a0": 2.048}),
    "mpu6050": (
        0x68,
        lambda: Mpu6050({0x75: "68", 0x3B: "0000 e000 4000 0000 0083 0000 ff7d"}),
        {"x": 0, "y": -0.5, "z": 1, "turn_x": 2, "turn_y": 0, "turn_z": -2},
    ),
    "lis3dh": (0x18, lambda: Lis3dh({0x0F: "33", 0x28: "0000 00e0 0040"}), {"x": 0, "y": -0.5, "z": 1}),
    "vl53l0x": (0x29, lambda: Vl53l0x(734), {"": 0.734}),
}


@pytest.mark.parametrize("driver", CHIPS)
def test_chip_decodes_its_bytes(rig, buses, driver):
    address, make, expected = CHIPS[driver]
    buses.chips[address] = make()
    rig.start(f'sensors.it.driver = "{driver}"')
    assert rig.first("it") == pytest.approx(expected, rel=3e-4, abs=0.006)
    assert "busio" not in sys.modules


@pytest.mark.parametrize("driver", CHIPS)
def test_absent_chip_is_explained(rig, driver):
    rig.start(f'sensors.it.driver = "{driver}"')
    assert f"nothing answers at {CHIPS[driver][0]:#04x} on I2C bus 1" in rig.fault("it")


def test_bme280_never_gives_its_power_on_values(rig, buses):
    buses.chips[0x76] = chip = Bme280(conversion_s=1e9)
    rig.start('sensors.air = { driver = "bme280", every = "50ms" }')
    assert "power-on values" in rig.fault("air")
    chip.conversion_s = 0.01
    assert set(rig.wait("air.pressure", 2)) == {1006.53}


def test_bmp280_sold_as_bme280_is_named(rig, buses):
    buses.chips[0x76] = Bme280("58")
    rig.start('sensors.air.driver = "bme280"')
    assert "is the chip at 0x76 a bme280?" in rig.fault("air")


def test_unplugged_chip_is_reported_and_recovers_while_another_goes_on(rig, buses):
    buses.chips |= {0x76: Bme280(), 0x44: Commands({"fd": SENSIRION})}
    rig.start("""
        sensors.air = { driver = "bme280", every = "50ms" }
        sensors.fridge = { driver = "sht4x", every = "50ms" }
    """)
    rig.wait("air.pressure")
    del buses.chips[0x76]
    assert "or set `address` to 0x77" in rig.fault("air")
    rig.wait("fridge.humidity", len(rig.sent("fridge.humidity")) + 2)
    buses.chips[0x76] = Bme280()
    wait_for(lambda: not rig.pipeline.faults)
    assert rig.alerts() == [("sensor:air", True), ("sensor:air", False)]
    assert set(rig.sent("air.pressure")) == {1006.53}


def test_bad_checksum_gives_no_reading(rig, buses):
    buses.chips[0x44] = Commands({"fd": "6667 93 8000 a2"})
    rig.start('sensors.air.driver = "sht4x"')
    assert "CRC" in rig.fault("air")
    assert not rig.sent("air.temperature")


def test_scd4x_with_nothing_new_repeats_no_value(rig, buses, monkeypatch):
    monkeypatch.setattr(adafruit.Chip, "patience_s", 1)
    buses.chips[0x62] = chip = CHIPS["scd4x"][1]()
    with rig.load('sensors.air.driver = "scd4x"').sensors["air"].driver.open() as read:
        assert read()[0] == 500
        assert chip.heard[:3] == ["3f86", "2416000081", "21b1"]
        chip.replies["e4b8"] = "8000 a2"
        monkeypatch.setattr(adafruit.Chip, "patience_s", 0.2)
        with pytest.raises(adafruit.HardwareError, match="does not finish"):
            read()


@pytest.mark.parametrize(
    ("driver", "register", "at_power_on"), [("mpu6050", 0x6B, "40"), ("lis3dh", 0x20, "07")]
)
def test_chip_that_lost_power_is_set_up_again(rig, buses, driver, register, at_power_on):
    address, make, _ = CHIPS[driver]
    buses.chips[address] = chip = make()
    rig.start(f'sensors.tilt = {{ driver = "{driver}", every = "50ms", range_g = 4 }}')
    assert rig.wait("tilt.z")[0] == pytest.approx(2, abs=0.001)
    chip.put(register, at_power_on)
    wait_for(lambda: rig.alerts() == [("sensor:tilt", True), ("sensor:tilt", False)])


def test_ads1115_reads_each_input_and_marks_full_scale_missing(rig, buses):
    buses.chips[0x49] = chip = Ads1115({5: 0x7FFF, 0: -0x2000})
    rig.start(
        'sensors.adc = { driver = "ads1115", address = 0x49, inputs = ["a1", "a0_a1"], range_v = 2.048 }'
    )
    values = rig.first("adc")
    assert isnan(values["a1"])
    assert values["a0_a1"] == -0.512
    assert chip.words[1] == 0x8583


def test_vl53l0x_out_of_range_is_missing(rig, buses):
    buses.chips[0x29] = Vl53l0x(8190)
    rig.start('sensors.gap.driver = "vl53l0x"')
    assert isnan(rig.first("gap")[""])


def test_bus_that_is_off_or_forbidden_is_explained(rig, monkeypatch):
    rig.start('sensors.air = { driver = "bme280", bus = 3 }')
    assert "raspi-config nonint do_i2c 0" in rig.fault("air")

    def forbid(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(os, "open", forbid)
    rig.start('sensors.other.driver = "bme280"')
    assert "usermod -aG i2c" in rig.fault("other")


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('a.driver = "sht4x"\nb.driver = "sht3x"', "address 0x44 on I2C bus 1 is already used by sensors.a"),
        (
            'a.driver = "sht4x"\nb = { driver = "gpio", pin = 3 }',
            "pin 3 is already used by sensors.a, for I2C",
        ),
        ('a = { driver = "scd4x", every = "1s" }', "`every` must be at least 5 s"),
        ('a = { driver = "ads1115", range_v = 5 }', "`range_v` must be one of 6.144"),
        ('a = { driver = "ads1115", inputs = ["a0", "a0"] }', "the channel 'a0' twice"),
        ('a = { driver = "bme280", address = 200 }', "sensors.a.address"),
        ('a = { driver = "adxl345", rate = 3200 }', "I2C is too slow"),
    ],
)
def test_wrong_config_is_explained(rig, toml, message):
    with pytest.raises(ConfigError, match=message):
        rig.load(f"[sensors]\n{toml}")

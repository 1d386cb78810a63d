import shutil

import pytest

from sixc_core.errors import ConfigError
from sixc_device.drivers import kernel
from sixc_device.drivers.hardware import HardwareError
from sixc_device.drivers.sysfs import decode_w1

from support.buses import w1_text
from support.waiting import wait_for

WARM = "91 01 4b 46 7f ff 0f 10 25"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"in_temp_input": 25080, "in_pressure_input": 100.653, "in_humidityrelative_input": 55000},
            {"temperature": 25.08, "pressure": 1006.53, "humidity": 55},
        ),
        (
            {
                "in_voltage0_raw": 1000,
                "in_voltage0_scale": 2,
                "in_voltage1_raw": 512,
                "in_voltage_scale": 3.22265625,
            },
            {"voltage0": 2, "voltage1": 1.65},
        ),
        (
            {"in_voltage0_raw": 0, "in_voltage0-voltage1_raw": -8, "in_voltage-voltage_scale": 0.5},
            {"voltage0_voltage1": -0.004},
        ),
        ({"in_temp_raw": -3920, "in_temp_offset": 12420, "in_temp_scale": 2.941176}, {"temperature": 25}),
        (
            {"in_accel_x_raw": 0, "in_accel_z_raw": 16384, "in_accel_scale": 0.000598550},
            {"acceleration_z": 1},
        ),
        ({"in_concentration_co2_raw": 500, "in_concentration_co2_scale": 0.0001}, {"co2": 500}),
        ({"in_massconcentration_pm2p5_input": 8, "in_illuminance_input": 70}, {"pm2_5": 8, "light": 70}),
    ],
)
def test_iio_comes_in_ordinary_units(rig, buses, files, expected):
    buses.add_iio(3, "chip", "1-0076", files)
    rig.start(f'sensors.it = {{ driver = "kernel", device = "chip", quantities = {list(expected)} }}')
    assert rig.first("it") == pytest.approx(expected, rel=1e-5)


def test_hwmon_comes_in_ordinary_units(rig, buses):
    files = {
        "in0_input": 40,
        "in1_input": 12000,
        "curr1_input": 400,
        "power1_input": 4800000,
        "fan1_input": 900,
    }
    buses.add_hwmon(2, "ina219", "1-0040", files)
    expected = {"voltage1": 12, "current": 0.4, "power": 4.8, "fan": 900}
    rig.start(f'sensors.it = {{ driver = "kernel", device = "ina219", quantities = {list(expected)} }}')
    assert rig.first("it") == expected
    assert [channel.unit for channel in rig.plan.channels.values()] == ["V", "A", "W", "rpm"]


def test_device_is_found_by_address_under_any_number(rig, buses):
    buses.add_hwmon(0, "sht4x", "1-0044", {"temp1_input": 1000})
    buses.add_hwmon(1, "sht4x", "1-0045", {"temp1_input": 2000})
    rig.start("""
        sensors.which = { driver = "kernel", device = "sht4x" }
        sensors.second = { driver = "kernel", device = "1-0045", every = "20ms", summary = 0 }
        sensors.wet = { driver = "kernel", device = "1-0044", quantities = ["humidity"] }
        sensors.path = { driver = "kernel", device = "../hwmon/hwmon0" }
    """)
    assert "set `device` to one of 1-0044, 1-0045" in rig.fault("which")
    assert 'choose from quantities = ["temperature"]' in rig.fault("wet")
    assert "the kernel has no ../hwmon/hwmon0" in rig.fault("path")
    assert rig.wait("second.temperature")[0] == 2
    shutil.rmtree(buses.sys / "class/hwmon/hwmon1")
    rig.fault("second")
    buses.add_hwmon(7, "sht4x", "1-0045", {"temp1_input": 3000})
    wait_for(lambda: rig.sent("second.temperature")[-1] == 3)


def test_unknown_quantity_is_refused(rig):
    with pytest.raises(ConfigError, match="did you mean 'humidity'"):
        rig.load('sensors.it = { driver = "kernel", device = "x", quantities = ["humid"] }')


@pytest.mark.parametrize(
    ("scratchpad", "millidegrees"),
    [(WARM, 25062), ("d8 fe 4b 46 7f ff 08 10 6d", -18500), ("50 05 4b 46 7f ff 10 10 bd", 85000)],
)
def test_ds18b20_gives_real_values_including_85(scratchpad, millidegrees):
    assert decode_w1(w1_text(scratchpad, millidegrees)) == millidegrees / 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (w1_text("50 05 4b 46 7f ff 0c 10 1c", 85000), "without having measured"),
        (w1_text("ff 07 4b 46 7f ff 01 10 2f", 127937), "without having measured"),
        (w1_text("00 00 00 00 00 00 00 00 00", 0), "held low"),
        (w1_text(WARM, 25062).replace("YES", "NO"), "checksum"),
        ("", "checksum"),
    ],
)
def test_ds18b20_false_values_are_refused(text, message):
    with pytest.raises(HardwareError, match=message):
        decode_w1(text)


def test_ds18b20_needs_its_id_only_among_several(rig, buses):
    buses.add_w1("28-01", WARM, 25062)
    rig.start('sensors.only.driver = "ds18b20"')
    assert rig.wait("only") == [25.062]
    buses.add_w1("28-02", WARM, -500)
    rig.start('sensors.vague.driver = "ds18b20"\nsensors.exact = { driver = "ds18b20", id = "28-02" }')
    assert rig.wait("exact") == [-0.5]
    assert "set `id` to one of 28-01, 28-02" in rig.fault("vague")


def test_dht22_is_found_by_its_pin(rig, buses, monkeypatch):
    monkeypatch.setattr(kernel.Dht22, "pause_s", 0)
    buses.add_iio(0, "dht11@11", "dht11@11", {"in_temp_input": 21500, "in_humidityrelative_input": 48200})
    rig.start('sensors.air = { driver = "dht22", pin = 17 }\nsensors.other.driver = "dht22"')
    assert rig.first("air") == {"temperature": 21.5, "humidity": 48.2}
    assert "dtoverlay=dht11,gpiopin=4" in rig.fault("other")


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([None, None, (20.2, 50)], (20.2, 50)),
        ([(10.1, 25), (20.3, 50)], (20.3, 50)),
        ([(20, 3308), (20.1, 51)], (20.1, 51)),
        ([(30, 50), (30.5, 50)], (30.5, 50)),
        ([(30, 50), (10, 50), (40, 50)], None),
    ],
    ids=["failed reads", "spike", "out of range", "real jump", "wild"],
)
def test_dht22_retries_and_wants_jumps_confirmed(answers, expected):
    def measure():
        if answer := answers.pop(0):
            return answer
        raise HardwareError("timed out")

    if expected:
        assert kernel._confirmed(measure, (20, 50), pause_s=0) == expected
    else:
        with pytest.raises(HardwareError, match="jump"):
            kernel._confirmed(measure, (20, 50), pause_s=0)

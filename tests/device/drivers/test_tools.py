"""`sixc device scan`, `check`, `record` and `drivers`, and the docs' examples."""

import csv
import logging
import os
import signal
import subprocess
import threading
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sixc.commands.device import device
from sixc_core.errors import SixcError
from sixc_device.config import catalogue
from sixc_device.config.plan import load_plan
from sixc_device.drivers import DRIVERS
from sixc_models.training import read_recording

from support.buses import Adxl345, Bme280, Commands, Registers, Words
from support.site import SIXC
from support.waiting import wait_for

ROOT = Path(__file__).parents[3]
EXAMPLES = sorted((ROOT / "device/examples").glob("*.toml"))
SENSIRION = "6666 93 8000 a2"


def sixc_device(*arguments):
    try:
        return CliRunner().invoke(device, list(map(str, arguments)))
    finally:
        logging.disable(logging.NOTSET)


def test_scan_writes_a_config_that_check_passes(buses, tmp_path):
    buses.chips |= {
        0x77: Bme280(),
        0x76: Bme280("58"),
        0x44: Commands({"89": SENSIRION, "fd": SENSIRION}),
        0x45: Commands({"f32d": "0000 81", "2400": SENSIRION}),
        0x40: Words({0: 0x399F, 2: 0x5DC2}),
        0x3C: Registers(),
        0x18: Registers({0x0F: "33"}),
        "0.1": Adxl345(lambda _: (0, 0, 256), depth=10**6),
    }
    (buses.sys / "bus/i2c/devices/1-0018/driver").mkdir(parents=True)
    buses.add_iio(0, "lis3dh-accel", "1-0018", {"in_accel_x_raw": 0, "in_accel_y_raw": 0})
    buses.add_w1("28-01", "91 01 4b 46 7f ff 0f 10 25", 25062)
    buses.add_w1("28-02", "d8 fe 4b 46 7f ff 08 10 6d", -18500)
    file = tmp_path / "found.toml"
    assert sixc_device("scan", file).exit_code == 0
    found = tomllib.loads(file.read_text())["sensors"]
    assert list(found) == [
        "ds18b20",
        "ds18b20_2",
        "lis3dh_accel",
        "ina219",
        "sht4x",
        "sht3x",
        "bmp280",
        "bme280",
        "adxl345",
        "system",
    ]
    assert "no driver here answers at 0x3c" in file.read_text()
    checked = sixc_device("check", file)
    assert checked.exit_code == 0, checked.output
    for line in ("ds18b20_2 -18.5 °C", "bme280.pressure 1006.53 hPa", "adxl345.z 1 g", "ina219.voltage 12 V"):
        assert f"ok {line}" in " ".join(checked.output.split())
    assert "exists already" in str(sixc_device("scan", file).exception)


def test_scan_says_how_to_turn_i2c_on(buses):
    (buses.dev / "i2c-1").unlink()
    assert "raspi-config nonint do_i2c 0" in sixc_device("scan").output


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"t=1 h=2\n", {"driver": "serial", "fields": ["t", "h"]}),
        (bytes.fromhex("aac0d4043a0aa1601dab"), {"driver": "sds011"}),
        (b"$GPRMC,202640.000,V,,,,,,,130415,,,N*4F\r\n", {"driver": "nmea"}),
    ],
)
def test_scan_listens_on_serial_ports_only_when_asked(buses, terminal, sent, expected):
    (buses.dev / "serial0").symlink_to(terminal.path)
    assert "`--serial` listens to it" in sixc_device("scan").output
    done = threading.Event()

    def chatter():
        while not done.wait(0.01):
            terminal.send(sent)

    (thread := threading.Thread(target=chatter)).start()
    found = next(iter(tomllib.loads(sixc_device("scan", "--serial").output)["sensors"].values()))
    done.set()
    thread.join()
    assert found.items() >= expected.items()


def test_check_names_each_fault_and_switches_nothing(buses, mock_pins, tmp_path):
    buses.chips[0x44] = Commands({"fd": SENSIRION})
    (file := tmp_path / "device.toml").write_text("""
        sensors.air = { driver = "sht4x", channels.humidity.valid = [0, 10] }
        sensors.gone.driver = "bme280"
        derived.fahrenheit = { value = "air.temperature * 1.8 + 32", unit = "°F" }
        outputs.lamp = { pin = 17, safe = true }
        outputs.nowhere.pin = 50
    """)
    result = sixc_device("check", file)
    lines = [" ".join(line.split()) for line in result.output.splitlines()]
    assert lines[1:3] == ["ok air.temperature 25 °C", "FAULT air.humidity reads outside its `valid` range"]
    assert lines[3].startswith("FAULT gone nothing answers at 0x76")
    assert lines[4:6] == ["ok fahrenheit 77 °F", "ok lamp pin 17; not switched"]
    assert lines[6].startswith("FAULT nowhere cannot use pin 50")
    assert isinstance(result.exception, SixcError)
    assert mock_pins.pin(17).function == "input"


def test_record_writes_a_file_that_the_trainer_reads_and_stops_on_ctrl_c(tmp_path):
    (tmp_path / "device.toml").write_text("""
        sensors.pump = { driver = "simulated_pump", every = "10ms", summary = "1s", channels.flow.scale = 0 }
        sensors.other.driver = "system"
    """)
    file = tmp_path / "pump.csv"
    command = [*SIXC, "device", "record", "device.toml", "-o", file, "--channel", "pump"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: file.exists() and file.read_text().count("\n") > 30)
        os.kill(process.pid, signal.SIGINT)
        assert "recorded" in process.communicate()[1]
    assert process.returncode == 0
    recording = read_recording(file)
    assert recording.names[:3] == ("pump_current", "pump_pressure", "pump_flow")
    assert len(recording) >= 30
    assert not recording.values[2].any()


def test_record_joins_channels_of_one_time_and_keeps_repeated_times(tmp_path):
    times = ["2026-01-01T00:00:00.000000Z", *["2026-01-01T00:00:01.000000Z"] * 2]
    (tmp_path / "in.csv").write_text("time,a\n" + "".join(f"{t},{n}.5\n" for n, t in enumerate(times)))
    toml = 'sensors.it = { driver = "replay", file = "in.csv", speed = "max" }\nderived.b.value = "2 * it.a"'
    (tmp_path / "device.toml").write_text(toml)
    done = subprocess.run(
        [*SIXC, "device", "record", "device.toml"], cwd=tmp_path, capture_output=True, text=True
    )
    rows = list(csv.reader(done.stdout.splitlines()))
    assert rows == [["time", "it.a", "b"], *([t, f"{n}.5", f"{2 * n + 1}.0"] for n, t in enumerate(times))]


def test_drivers_are_listed_and_every_setting_is_explained():
    assert len(sixc_device("drivers").output.splitlines()) == len(DRIVERS) + 1
    assert "SDA to GPIO2" in sixc_device("drivers", "bme280").output
    for entry in map(catalogue.describe, DRIVERS):
        assert entry.summary
        assert all(setting.meaning for setting in entry.settings), entry.name


def test_docs_hold_the_current_list_of_drivers():
    written = (ROOT / "docs/drivers.md").read_text()
    assert written == catalogue.manual(), "run: sixc device drivers --markdown > docs/drivers.md"


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_example_loads_and_stands_in_the_docs(file):
    assert load_plan(file).sensors
    assert file.read_text() in (ROOT / "docs/recipes.md").read_text() + (ROOT / "docs/sensors.md").read_text()


def test_documented_driver_works():
    assert (ROOT / "device/examples/free_space.py").read_text() in (ROOT / "docs/sensors.md").read_text()
    assert " GB" in sixc_device("check", ROOT / "device/examples/own_driver.toml").output


def test_capture_brings_raw_samples_to_the_cloud(site):
    site.start_gateway()
    toml = '[sensors.pump]\ndriver = "simulated_pump"\nevery = "10ms"\nsummary = "200ms"\nraw_length = 0.3'
    site.start_device("pi", toml)
    wait_for(lambda: site.value("pi", "pump.flow_rms"))
    assert "pump.flow" not in site.device("pi")["channels"]
    assert "no fast sensor 'pomp'" in site.sixc("capture", "pi", "pomp", check=False).stderr
    assert site.sixc("capture", "pi", "pump").stdout == "done\n"
    wait_for(lambda: len(site.export("pi", "pump.flow")) > 10)

import sys
import threading
from math import isnan
from types import SimpleNamespace

import pytest
from gpiozero.pins.mock import MockPin, MockPWMPin, MockSPIDevice

from sixc_core.errors import ConfigError
from sixc_device.drivers import pins
from sixc_device.outputs.output import OutputSettings

from support.waiting import wait_for


def press(pin, times=1):
    for _ in range(times):
        pin.drive_low()
        pin.drive_high()


def test_bounces_give_one_change_and_the_settled_level_wins(rig, mock_pins, monkeypatch):
    timers = []
    monkeypatch.setattr(
        threading, "Timer", lambda _s, then: SimpleNamespace(start=lambda: timers.append(then))
    )
    rig.start('sensors.door = { driver = "gpio", pin = 27, debounce = "20ms" }')
    wait_for(lambda: timers).pop()()
    pin = mock_pins.pin(27)
    press(pin, 3)
    pin.drive_low()
    assert rig.sent("door") == [0, 1]
    timers.pop()()
    assert rig.sent("door") == [0, 1]
    pin.drive_high()
    pin.drive_low()  # within the bounce time, so that no edge tells of it
    assert rig.sent("door") == [0, 1, 0]
    timers.pop()()
    assert rig.sent("door") == [0, 1, 0, 1]


def test_contact_with_a_heartbeat_repeats_its_level(rig):
    rig.start('sensors.door = { driver = "gpio", pin = 2, heartbeat = "20ms" }')
    assert set(rig.wait("door", 3)) == {0}


def test_pulses_are_counted_in_the_meters_unit(rig, mock_pins):
    rig.start("""
        [sensors.meter]
        driver = "pulses"
        pin = 27
        every = "50ms"
        counts = "kWh"
        pulses_per_unit = 1000
        rate_per = "h"
    """)
    assert isnan(rig.first("meter")["rate"])
    press(mock_pins.pin(27), 500)
    wait_for(lambda: rig.sent("meter.total")[-1] == 0.5 and rig.sent("meter.rate")[-1] == 0)
    assert max(rig.sent("meter.rate")[1:]) > 0
    assert rig.plan.channels["meter.rate"].unit == "kW"


def test_pulse_rate_and_debounce(rig, mock_pins, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("sixc_device.drivers.gpio.time", clock)
    toml = 'sensors.it = { driver = "pulses", pin = 27, debounce = "10ms", rate_per = "min" }'
    with rig.load(toml).sensors["it"].driver.open() as read:
        read()
        for second in range(6):
            for milliseconds, level in ((0, 0), (1, 1), (2, 0), (300, 1), (301, 0), (302, 1)):
                mock_pins.pin(27).when_changed(second + milliseconds / 1000, level)
        clock.monotonic = lambda: 30
        assert read() == [6, 12]


class Mcp3008(MockSPIDevice):
    def __init__(self, counts, factory):
        super().__init__(11, 10, 9, 8, pin_factory=factory)
        self.counts = counts

    def on_bit(self):
        if 1 in self.rx_buf and len(command := self.rx_buf[self.rx_buf.index(1) :]) == 5:
            assert command[1] == 1, "single-ended"
            self.tx_word(self.counts[int("".join(str(int(bit)) for bit in command[2:]), 2)], 12)


def test_mcp3008_reads_volts(rig, mock_pins):
    mock_pins.pin_class = MockPin
    with Mcp3008({0: 512, 5: 1023}, mock_pins):
        rig.start('sensors.adc = { driver = "mcp3008", inputs = ["a0", "a5"] }')
        assert rig.first("adc") == {"a0": 1.65, "a5": 3.2968}
        rig.sensors.keep_only({})


@pytest.mark.filterwarnings("ignore::gpiozero.GPIOZeroWarning")
def test_distance_is_timed_by_its_echo_and_a_lost_sensor_is_a_fault(rig, mock_pins):
    echo, plugged = mock_pins.pin(24), [True]

    class Trigger(MockPWMPin):
        def _set_state(self, value):
            super()._set_state(value)
            if value and plugged:
                echo.when_changed(10.0, 1)
                echo.when_changed(10.005, 0)

    mock_pins.pin(23, pin_class=Trigger)
    rig.start('sensors.tank = { driver = "hcsr04", trigger = 23, echo = 24, every = "500ms" }')
    assert rig.wait("tank")[0] == 0.858
    plugged.clear()
    assert "no echo on pin 24" in rig.fault("tank")


class Lgpio:
    def __init__(self, labels):
        self.labels = labels
        self.calls = []

    def gpiochip_open(self, number):
        return 100 + number

    def gpiochip_close(self, handle):
        pass

    def gpio_get_chip_info(self, handle):
        return [0, 54, f"gpiochip{handle - 100}", self.labels[handle - 100]]

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments: self.calls.append((name, *arguments))


@pytest.fixture
def lgpio(buses, monkeypatch):
    """A Pi 5 on which the header is neither chip 0 nor chip 4."""
    fake = Lgpio({0: "gpio-brcmstb@107d508500", 4: "gpio-brcmstb@107d517c00", 15: "pinctrl-rp1"})
    for number in fake.labels:
        (buses.dev / f"gpiochip{number}").touch()
    monkeypatch.delenv("GPIOZERO_PIN_FACTORY", raising=False)
    monkeypatch.setitem(sys.modules, "lgpio", fake)
    caches = (pins.pin_factory, pins._header_chip, pins._import_lgpio)
    for cached in caches:
        cached.cache_clear()
    yield fake
    for cached in caches:
        cached.cache_clear()


def test_active_low_relay_is_claimed_high_on_the_right_chip_and_left_high(lgpio):
    relay = OutputSettings(pin=17, active_low=True).open()
    assert lgpio.calls == [("gpio_claim_output", 115, 17, 1), ("gpio_write", 115, 17, 1)]
    relay.close()
    assert lgpio.calls[2:] == [("gpio_write", 115, 17, 1), ("gpio_free", 115, 17)]


def test_pwm_runs_only_between_the_ends(lgpio):
    fan = OutputSettings(pin=18, active_low=True, pwm_hz=200).open()
    lgpio.calls.clear()
    fan.value = 0.25
    fan.value = 1
    fan.value = 0
    assert [(name, *rest) for name, _, _, *rest in lgpio.calls] == [
        ("tx_pwm", 200, 75), ("tx_pwm", 0, 0), ("gpio_write", 0), ("gpio_write", 1),
    ]  # fmt: skip


def test_inputs_use_the_chip_with_the_label(lgpio, monkeypatch):
    monkeypatch.setitem(sys.modules, "gpiozero.pins.lgpio", SimpleNamespace(LGPIOFactory=lambda chip: chip))
    assert pins.pin_factory() == 15


def test_lgpio_is_imported_in_a_folder_that_it_can_write(lgpio, monkeypatch, tmp_path):
    (tmp_path / "lgpio.py").write_text("import os\nfolder = os.getcwd()\ngpiochip_open = None")
    monkeypatch.delitem(sys.modules, "lgpio")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pins.os, "access", lambda *_: False)
    assert pins._import_lgpio().folder != str(tmp_path) == str(tmp_path.cwd())


def test_problems_with_gpio_are_explained(lgpio, monkeypatch):
    def busy(*_):
        raise RuntimeError("'GPIO busy'")

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "lgpio", SimpleNamespace())
        with pytest.raises(ConfigError, match="GPIO needs lgpio"):
            OutputSettings(pin=4).open()
    with monkeypatch.context() as patch:
        patch.setattr(pins.os, "access", lambda path, _: path == ".")
        with pytest.raises(ConfigError, match="usermod -aG gpio"):
            OutputSettings(pin=4).open()
    lgpio.gpio_claim_output = busy
    with pytest.raises(ConfigError, match=r"cannot use pin 4.*remove the overlay"):
        OutputSettings(pin=4).open()

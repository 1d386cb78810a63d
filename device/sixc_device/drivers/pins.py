"""The GPIO back end. It is chosen outright: falling back to another would hide a broken install."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import msgspec

from sixc_core.errors import ConfigError, SixcError
from sixc_core.runtime.folders import disk_problem
from sixc_core.runtime.ram_copies import ram_root
from sixc_device.drivers import hardware

PinNumber = Annotated[int, msgspec.Meta(ge=0, le=53)]
"""Broadcom's numbering, as in GPIO17."""

_HEADER_CHIPS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")
_claiming = threading.RLock()


def pins_are_simulated() -> bool:
    return os.environ.get("GPIOZERO_PIN_FACTORY") == "mock"


@cache
def pin_factory() -> Any:
    if pins_are_simulated():
        from gpiozero.pins.mock import MockFactory, MockPWMPin

        return MockFactory(pin_class=MockPWMPin)
    number, _ = _header_chip()
    from gpiozero.pins.lgpio import LGPIOFactory

    return LGPIOFactory(chip=number)


@contextmanager
def claiming(*pins: int) -> Iterator[None]:
    """Take pins inside this: one thread at a time, and with the libraries' errors explained."""
    with _claiming:
        try:
            yield
        except SixcError:
            raise
        except Exception as error:  # noqa: BLE001 (gpiozero and lgpio share no base class)
            hint = ": stop the program or remove the overlay that has it" if "busy" in str(error) else ""
            raise ConfigError(f"cannot use pin {' or '.join(map(str, pins))}: {error}{hint}") from None


class OutputPin:
    def __init__(self, pin: int, value: float, active_low: bool, pwm_hz: float | None) -> None:
        self._number, self._active_low, self._pwm_hz = pin, active_low, pwm_hz
        self._claim(high=(value >= 1) != active_low)
        self.value = value

    @property
    def value(self) -> float:
        return self._value

    @value.setter
    def value(self, value: float) -> None:
        self._value = value
        self._drive(1 - value if self._active_low else value)

    def retune(self, active_low: bool, pwm_hz: float | None) -> None:
        """Without letting go of the pin."""
        self._active_low, self._pwm_hz = active_low, pwm_hz
        self.value = self._value

    def close(self) -> None:
        """The pin stays driven. PWM ends with the process, so a level in between becomes off."""
        self.value = float(self.value >= 1)

    def _claim(self, high: bool) -> None:
        raise NotImplementedError

    def _drive(self, duty: float) -> None:
        raise NotImplementedError


class DrivenPin(OutputPin):
    """Through lgpio itself. gpiozero lets a pin float, and drives it low, before its first level."""

    _pulsing = False

    def close(self) -> None:
        super().close()
        self._lgpio.gpio_free(self._handle, self._number)  # Raspberry Pi OS's kernel leaves it as it is

    def _claim(self, high: bool) -> None:
        self._handle, self._lgpio = _header_chip()[1], _import_lgpio()
        self._lgpio.gpio_claim_output(self._handle, self._number, int(high))

    def _drive(self, duty: float) -> None:
        if 0 < duty < 1:
            self._lgpio.tx_pwm(self._handle, self._number, self._pwm_hz, 100 * duty)
        else:
            if self._pulsing:
                self._lgpio.tx_pwm(self._handle, self._number, 0, 0)
            self._lgpio.gpio_write(self._handle, self._number, int(duty))
        self._pulsing = 0 < duty < 1


class SimulatedPin(OutputPin):
    def _claim(self, high: bool) -> None:
        self._pin = pin_factory().pin(self._number)
        self._pin.output_with_state(high)

    def _drive(self, duty: float) -> None:
        if self._pwm_hz:  # gpiozero's mock goes low when its frequency is taken away
            self._pin.frequency = self._pwm_hz
        self._pin.state = duty


def output_pin(pin: int, value: float, active_low: bool, pwm_hz: float | None) -> OutputPin:
    with claiming(pin):
        return (SimulatedPin if pins_are_simulated() else DrivenPin)(pin, value, active_low, pwm_hz)


@cache
def _header_chip() -> tuple[int, int]:
    """Its number and a handle. It is found by label, since kernel updates have renumbered the Pi 5's."""
    nodes = sorted(hardware.DEV.glob("gpiochip[0-9]*"))
    if not nodes:
        raise ConfigError("this machine has no GPIO pins: set GPIOZERO_PIN_FACTORY=mock to simulate them")
    lgpio, labels = _import_lgpio(), []
    for node in nodes:
        if os.access(node, os.R_OK | os.W_OK):
            number = int(node.name.removeprefix("gpiochip"))
            handle = lgpio.gpiochip_open(number)
            labels.append(lgpio.gpio_get_chip_info(handle)[3])
            if labels[-1] in _HEADER_CHIPS:
                return number, handle
            lgpio.gpiochip_close(handle)
    if len(labels) < len(nodes):
        raise ConfigError("no permission to use GPIO: run `sudo usermod -aG gpio $USER`, then log in again")
    raise ConfigError(f"this is no Raspberry Pi: its GPIO chips are {', '.join(labels)}")


@cache
def _import_lgpio() -> Any:
    with ExitStack() as stack:
        # It makes a pipe in LG_WD, or else where it is imported.
        folder = Path(os.environ.get("LG_WD", "."))
        if disk_problem(folder) or not os.access(folder, os.W_OK):
            os.environ.pop("LG_WD", None)
            stack.enter_context(chdir(stack.enter_context(TemporaryDirectory(dir=ram_root()))))
        try:
            import lgpio
        except ImportError:
            lgpio = None
    if not hasattr(lgpio, "gpiochip_open"):  # for Python 3.13, pip may pick an empty package of this name
        raise ConfigError(
            "GPIO needs lgpio: `pip install adafruit-lgpio`, or `sudo apt install python3-lgpio` "
            "with a virtual environment made with --system-site-packages"
        )
    return lgpio

"""Sensors that the kernel reads. Their settings are matched against its lists, and never used as a path."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, ClassVar

import msgspec

from sixc_core.data.batch import Channel
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError
from sixc_device.drivers.hardware import BOOT_CONFIG, Claim, HardwareError
from sixc_device.drivers.pins import PinNumber
from sixc_device.drivers.sensor import PolledSensor, Read
from sixc_device.drivers.sysfs import UNITS, kernel_devices

_DHT_TRIES = 3
_DHT_RANGES = ((-40, 80), (0, 100))
_DHT_STEPS = (3, 10)


class Kernel(PolledSensor, frozen=True, kw_only=True):
    """Any chip that has an IIO or hwmon driver in the kernel.

    Load the driver with a line in config.txt, such as `dtoverlay=i2c-sensor,bme280,addr=0x76`, and reboot.
    `sixc device scan` then shows the device and its quantities.
    """

    device: str
    """Its name, label or bus address, such as `cpu_thermal` or `1-0076`."""
    quantities: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] = ("temperature",)
    """Each is a channel, such as `humidity`, `voltage0` or `acceleration_x`."""

    def channels(self) -> Sequence[Channel]:
        return [Channel(quantity, _unit(quantity)) for quantity in self.quantities]

    @contextmanager
    def open(self) -> Iterator[Read]:
        yield _find({self.device}, self.quantities, f"load its driver with a dtoverlay line in {BOOT_CONFIG}")


class Ds18b20(PolledSensor, frozen=True, kw_only=True):
    """A 1-Wire thermometer. Several can share one wire.

    Wire red to 3.3 V, black to ground and yellow to GPIO4, with one 4.7 kΩ resistor from GPIO4 to 3.3 V.
    Add `dtoverlay=w1-gpio` to config.txt and reboot.
    """

    id: str | None = None
    """Such as `28-0316a2791cff`; needed when there are several."""
    pin: PinNumber = 4
    """The overlay's `gpiopin`."""

    shortest_s = 1

    def channels(self) -> Sequence[Channel]:
        return [Channel("", "°C")]

    def claims(self) -> Sequence[Claim]:
        return [Claim(f"pin {self.pin}", "1-Wire"), Claim(f"the thermometer {self.id or 'without an `id`'}")]

    @contextmanager
    def open(self) -> Iterator[Read]:
        fix = f"check the wiring, and that {BOOT_CONFIG} has dtoverlay=w1-gpio,gpiopin={self.pin}"
        yield _find({self.id or "ds18b20"}, ["temperature"], fix, chosen_by="id")


class Dht22(PolledSensor, frozen=True, kw_only=True):
    """Temperature and humidity: DHT22, AM2302 and DHT11. A jump counts once a second reading confirms it.

    Wire it to 3.3 V, ground and the pin, with 10 kΩ from the pin to 3.3 V.
    Add `dtoverlay=dht11,gpiopin=4` to config.txt, with your pin, and reboot.
    """

    pin: PinNumber = 4
    """The overlay's `gpiopin`."""

    shortest_s = 3
    pause_s: ClassVar[float] = 2.1

    def channels(self) -> Sequence[Channel]:
        return [Channel("temperature", "°C"), Channel("humidity", "%")]

    def pins(self) -> Sequence[int]:
        return [self.pin]

    @contextmanager
    def open(self) -> Iterator[Read]:
        names = {f"dht11@{self.pin:x}", f"{self.pin:x}.dht11"}
        fix = f"add dtoverlay=dht11,gpiopin={self.pin} to {BOOT_CONFIG} and reboot"
        measure, trusted = _find(names, ["temperature", "humidity"], fix), None

        def read() -> Sequence[float]:
            nonlocal trusted
            trusted = _confirmed(measure, trusted, self.pause_s)
            return trusted

        yield read


def _confirmed(measure: Read, trusted: Sequence[float] | None, pause_s: float) -> Sequence[float]:
    """Its timing is so tight that reads often fail, and its checksum so weak that some spikes pass."""
    seen, problem = [trusted] if trusted else [], "its readings jump about: check its supply and the pull-up"
    for attempt in range(_DHT_TRIES):
        time.sleep(pause_s if attempt else 0)  # sooner, the kernel would give the same values
        try:
            values = measure()
        except HardwareError as error:
            problem = str(error)
            continue
        if all(low <= value <= high for value, (low, high) in zip(values, _DHT_RANGES, strict=True)):
            if any(
                all(abs(a - b) <= s for a, b, s in zip(values, each, _DHT_STEPS, strict=True))
                for each in seen
            ):
                return values
            seen.append(values)
    raise HardwareError(problem)


def _find(names: set[str], quantities: Sequence[str], fix: str, chosen_by: str = "device") -> Read:
    found = [device for device in kernel_devices() if names & {device.name, device.address, device.label}]
    if not found:
        raise HardwareError(f"the kernel has no {max(names)}: {fix}; `sixc device scan` shows what it has")
    if len(found) > 1:
        addresses = ", ".join(device.address for device in found)
        raise HardwareError(f"there are several: set `{chosen_by}` to one of {addresses}")
    offered = found[0].quantities()
    if missing := [quantity for quantity in quantities if quantity not in offered]:
        raise HardwareError(f"it has no {missing[0]}: choose from quantities = {json.dumps(list(offered))}")
    readers = [offered[quantity] for quantity in quantities]
    return lambda: [read() for read in readers]


def _unit(quantity: str) -> str:
    if not (kind := next((kind for kind in UNITS if quantity.startswith(kind)), None)):
        raise ConfigError(f"unknown quantity {quantity!r}; {suggest(quantity, UNITS)}")
    return UNITS[kind]

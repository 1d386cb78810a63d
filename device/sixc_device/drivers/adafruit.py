"""The one adapter through which Adafruit's CircuitPython drivers reach a chip."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from sixc_core.data.batch import Channel
from sixc_device.drivers.hardware import Claim, HardwareError
from sixc_device.drivers.i2c import Address, BusNumber, I2cDevice, i2c_claims
from sixc_device.drivers.sensor import PolledSensor, Read

_importing = threading.Lock()
_shared_buffer = threading.Lock()


class Quantity(NamedTuple):
    name: str
    unit: str
    decimals: int
    """Digits beyond the chip's resolution would only cost bytes on the link."""
    attribute: str = ""
    """What the library calls it, if not `name`."""


class Adapter:
    """What Adafruit's drivers expect of `busio.I2C`."""

    def __init__(self, device: I2cDevice) -> None:
        self.device = device
        self.deadline = 0.0
        """The libraries wait for status bits without a limit; this ends such a loop."""

    def try_lock(self) -> bool:
        return True

    def unlock(self) -> None:
        pass

    def writeto(self, _address: int, buffer: bytes, *, start: int = 0, end: int | None = None) -> None:
        if content := bytes(buffer[start:end]):  # an empty write is a probe, which the next transfer replaces
            self._transfer(content, 0)

    def readfrom_into(
        self, address: int, buffer: bytearray, *, start: int = 0, end: int | None = None
    ) -> None:
        self.writeto_then_readfrom(address, b"", buffer, in_start=start, in_end=end)

    def writeto_then_readfrom(
        self,
        _address: int,
        out: bytes,
        buffer: bytearray,
        *,
        out_start: int = 0,
        out_end: int | None = None,
        in_start: int = 0,
        in_end: int | None = None,
    ) -> None:
        into = memoryview(buffer)[in_start:in_end]
        into[:] = self._transfer(bytes(out[out_start:out_end]), len(into))

    def _transfer(self, send: bytes, receive: int) -> bytes:
        if time.monotonic() > self.deadline:
            raise HardwareError("the chip answers, but does not finish its measurement: check its supply")
        return self.device.transfer(send, receive)


class Chip(PolledSensor, frozen=True, kw_only=True):
    bus: BusNumber = 1
    """The N of /dev/i2c-N."""
    address: Address | None = None
    """On the bus (the chip's first, if left out)."""

    library: ClassVar[str]
    """`module:Class`."""
    addresses: ClassVar[Sequence[int]]
    quantities: ClassVar[Sequence[Quantity]]
    patience_s: ClassVar[float] = 8
    shares_buffer: ClassVar[bool] = False
    """The library keeps one buffer for all chips, so only one thread may be in it."""

    @classmethod
    def wiring(cls) -> str:
        addresses = ", ".join(f"{address:#04x}" for address in cls.addresses)
        return f"Wire it to 3.3 V and ground, SDA to GPIO2 and SCL to GPIO3. Addresses: {addresses}."

    def channels(self) -> Sequence[Channel]:
        return [Channel(quantity.name, quantity.unit) for quantity in self._quantities()]

    def claims(self) -> Sequence[Claim]:
        return i2c_claims(self.bus, self._address)

    @contextmanager
    def open(self) -> Iterator[Read]:
        module, _, name = self.library.partition(":")
        driver, quantities = getattr(_import(module), name), self._quantities()
        with I2cDevice(self.bus, self._address, self.addresses) as device:
            adapter = Adapter(device)
            with self._using(adapter):
                chip = self._start(driver, adapter)

            def read() -> list[float]:
                with self._using(adapter):
                    values = self._measure(chip, device)
                return [round(value, each.decimals) for value, each in zip(values, quantities, strict=True)]

            yield read

    @property
    def _address(self) -> int:
        return self.address or self.addresses[0]

    def _quantities(self) -> Sequence[Quantity]:
        return self.quantities

    def _start(self, driver: Any, adapter: Adapter) -> Any:
        return driver(adapter, address=self._address)

    def _measure(self, chip: Any, device: I2cDevice) -> Sequence[float]:
        return [getattr(chip, quantity.attribute or quantity.name) for quantity in self.quantities]

    @contextmanager
    def _using(self, adapter: Adapter) -> Iterator[None]:
        with _shared_buffer if self.shares_buffer else threading.Lock():
            adapter.deadline = time.monotonic() + self.patience_s
            try:
                yield
            except RuntimeError as error:
                if isinstance(error.__cause__, HardwareError):
                    raise error.__cause__ from None
                raise HardwareError(
                    f"{error} (is the chip at {self._address:#04x} a {self.driver}? `sixc device scan` tells)"
                ) from None


def _import(name: str) -> ModuleType:
    """The libraries import Blinka's pins only to name types, which on a Pi needs a second GPIO back end."""
    with _importing:
        absent = [each for each in ("busio", "digitalio") if each not in sys.modules]
        for each in absent:
            stand_in = sys.modules[each] = ModuleType(each)
            vars(stand_in).update(dict.fromkeys(("I2C", "SPI", "DigitalInOut", "Direction"), object))
        try:
            import_module("adafruit_bus_device.i2c_device")
            return import_module(name)
        finally:
            for each in absent:
                del sys.modules[each]

"""One chip on an I2C bus, through the kernel's i2c-dev."""

import errno
from collections.abc import Callable, Sequence
from fcntl import ioctl
from math import inf
from typing import Annotated, Self

import msgspec
from smbus2 import SMBus, i2c_msg
from smbus2.smbus2 import I2C_RDWR, i2c_rdwr_ioctl_data

from sixc_device.drivers import hardware
from sixc_device.drivers.hardware import Claim, HardwareError, cannot_open

BusNumber = Annotated[int, msgspec.Meta(ge=0, le=255)]
Address = Annotated[int, msgspec.Meta(ge=0x08, le=0x77)]

_HEADER_BUS, _HEADER_PINS = 1, (2, 3)
_NO_ANSWER = (errno.ENXIO, errno.EREMOTEIO, errno.EIO)


class NoAnswerError(HardwareError, OSError):
    """The chip did not acknowledge."""


def i2c_claims(bus: int, address: int) -> list[Claim]:
    pins = _HEADER_PINS if bus == _HEADER_BUS else ()
    return [Claim(f"address {address:#04x} on I2C bus {bus}"), *(Claim(f"pin {pin}", "I2C") for pin in pins)]


def bus_clock_hz(bus: int) -> float:
    """Infinite if the device tree does not tell."""
    file = hardware.SYS / f"bus/i2c/devices/i2c-{bus}/of_node/clock-frequency"
    return int.from_bytes(file.read_bytes()) if file.exists() else inf


class I2cDevice:
    """The kernel keeps transfers apart, so each chip has its own descriptor and none waits for a lock."""

    def __init__(self, bus: int, address: int, other_addresses: Sequence[int] = ()) -> None:
        self._place = f"{address:#04x} on I2C bus {bus}"
        self._address = address
        self._others = [f"{other:#04x}" for other in other_addresses if other != address]
        node = hardware.DEV / f"i2c-{bus}"
        try:
            self._bus = SMBus(str(node))
        except OSError as error:
            fix = "turn I2C on with `sudo raspi-config nonint do_i2c 0`, or set `bus`"
            raise cannot_open(node, error.errno, group="i2c", if_missing=fix) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bus.close()

    def transfer(self, send: bytes, receive: int = 0) -> bytes:
        """Write, read, or both with a repeated start."""
        return self._prepare(send, receive)()

    def write_register(self, register: int, value: int) -> None:
        self.transfer(bytes((register, value)))

    def reader(self, register: int, size: int) -> Callable[[int], bytes]:
        """Reads the same registers a number of times. The Pi's controller takes one read per call."""
        read = self._prepare(bytes((register,)), size)
        return lambda count: b"".join([read() for _ in range(count)])

    def _prepare(self, send: bytes, receive: int) -> Callable[[], bytes]:
        """Building the kernel's argument costs far more than the call, so it is built once."""
        reply = i2c_msg.read(self._address, receive)
        messages = [i2c_msg.write(self._address, send)] if send else []
        if receive:
            messages.append(reply)
        request = i2c_rdwr_ioctl_data.create(*messages)  # type: ignore[arg-type]
        descriptor, received = self._bus.fd, reply.buf
        assert descriptor is not None

        def call() -> bytes:
            try:
                ioctl(descriptor, I2C_RDWR, request)
            except OSError as error:
                raise self._explain(error) from None
            content: bytes = received[:receive]
            return content

        return call

    def _explain(self, error: OSError) -> HardwareError:
        if error.errno not in _NO_ANSWER:
            return HardwareError(f"{self._place}: {error.strerror}; look for a short or a missing pull-up")
        elsewhere = f", or set `address` to {' or '.join(self._others)}" if self._others else ""
        return NoAnswerError(f"nothing answers at {self._place}: check the wiring{elsewhere}")

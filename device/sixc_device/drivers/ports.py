"""Serial ports: which ones a config may name, and how they are opened."""

import re
import termios
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

import msgspec

from sixc_core.data.config import Place
from sixc_core.errors import ConfigError
from sixc_device.drivers.hardware import Claim, HardwareError, cannot_open
from sixc_device.drivers.sensor import Feed

if TYPE_CHECKING:
    from serial import Serial

Baud = Annotated[int, msgspec.Meta(ge=50, le=4_000_000)]
Parity = Literal["none", "even", "odd"]

_TERMINAL = re.compile(r"/dev/(tty[A-Za-z]+[0-9]+|serial[0-9]|rfcomm[0-9]+|serial/by-(id|path)/\w[^/\0]*)")
_HEADER_PORTS, _HEADER_PINS = ("/dev/serial0", "/dev/ttyS0"), (14, 15)
_POLL_S = 0.2


class Port(str):
    """The path of a serial port."""

    @classmethod
    def read(cls, written: object, place: Place) -> Self:
        if not isinstance(written, str) or not written.startswith("/") or "\0" in written:
            raise ConfigError(f'{written!r} is not a serial port: write its path, such as "/dev/serial0"')
        if place.confined and not _TERMINAL.fullmatch(written):
            raise ConfigError(
                f"a config from the cloud cannot name {written!r}: only /dev/serial0, /dev/ttyUSB0, "
                "/dev/serial/by-id/... and their like"
            )
        return cls(written)

    def claims(self, shared_as: str = "") -> Sequence[Claim]:
        pins = _HEADER_PINS if self in _HEADER_PORTS else ()
        port = Claim(f"the port {Path(self).resolve()}", shared_as)
        return [port, *(Claim(f"pin {pin}", "UART") for pin in pins)]


def open_port(port: str, baud: int, parity: Parity = "none", stop_bits: int = 1) -> "Serial":
    """Exclusively, so that no second reader takes every other byte."""
    import serial

    try:
        return serial.Serial(
            port, baud, parity=parity[0].upper(), stopbits=stop_bits, timeout=_POLL_S, exclusive=True
        )
    except (serial.SerialException, termios.error, ValueError) as error:
        fix = (
            "turn the UART on and its console off under Interface Options in `sudo raspi-config`"
            if port in _HEADER_PORTS or "AMA" in port
            else "plug it in; the names in /dev/serial/by-id stay the same when it is plugged in again"
        )
        raise cannot_open(port, getattr(error, "errno", None), group="dialout", if_missing=fix) from None


@contextmanager
def using(port: str, baud: int, parity: Parity = "none") -> Iterator["Serial"]:
    """Closing at once on an error lets a USB adapter come back under its name."""
    with open_port(port, baud, parity) as line:
        try:
            yield line
        except (OSError, termios.error):
            raise HardwareError(f"{port} is gone: was it unplugged?") from None


def receive(line: "Serial") -> bytes:
    """What has come in. It waits a moment for the first byte, and may give nothing."""
    first = line.read(1)
    return first + line.read(line.in_waiting)


def arrivals(line: "Serial", feed: Feed) -> Iterator[bytes]:
    while feed.sleep(0):
        yield receive(line)

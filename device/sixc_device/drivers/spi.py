"""One chip on an SPI bus, through the kernel's spidev. The `spidev` package has no wheels and no bursts."""

import ctypes
import os
import struct
from collections.abc import Callable
from fcntl import ioctl
from typing import Annotated, Self

import msgspec

from sixc_device.drivers import hardware
from sixc_device.drivers.hardware import Claim, cannot_open

SpiNode = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,2}\.[0-9]\Z")]
"""Bus and chip select, as in /dev/spidev0.1."""

# From linux/spi/spidev.h: tx_buf, rx_buf, len, speed_hz, delay_usecs, bits_per_word, cs_change.
TRANSFER = struct.Struct("=QQIIHBB4x")
WRITE_MODE = 0x40016B01
_MESSAGE = 0x40006B00
_MOST_TRANSFERS = 64
_READ_SEVERAL = 0xC0
_DATA_PINS = {"0": (9, 10, 11), "1": (19, 20, 21)}
_SELECT_PINS = {"0.0": 8, "0.1": 7, "1.0": 18, "1.1": 17, "1.2": 16}


def spi_claims(node: str) -> list[Claim]:
    claims = [Claim(f"pin {pin}", "SPI") for pin in _DATA_PINS.get(node.partition(".")[0], ())]
    return [*claims, Claim(f"pin {_SELECT_PINS[node]}" if node in _SELECT_PINS else f"SPI {node}")]


class SpiDevice:
    def __init__(self, node: str, mode: int, speed_hz: int) -> None:
        path = hardware.DEV / f"spidev{node}"
        try:
            self._descriptor = os.open(path, os.O_RDWR)
        except OSError as error:
            fix = "turn SPI on with `sudo raspi-config nonint do_spi 0`"
            raise cannot_open(path, error.errno, group="spi", if_missing=fix) from None
        self._mode, self._speed_hz = mode, speed_hz

    def __enter__(self) -> Self:
        ioctl(self._descriptor, WRITE_MODE, bytes((self._mode,)))
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def transfer(self, send: bytes) -> bytes:
        return self._prepare(send)(1)

    def write_register(self, register: int, value: int) -> None:
        self.transfer(bytes((register, value)))

    def reader(self, register: int, size: int) -> Callable[[int], bytes]:
        """Reads the same registers up to 64 times, in one call to the kernel."""
        exchange = self._prepare(bytes((register | _READ_SEVERAL,)) + bytes(size))

        def read(count: int) -> bytes:
            replies = bytearray(exchange(count))
            del replies[:: size + 1]  # what came in while the address went out
            return bytes(replies)

        return read

    def _prepare(self, send: bytes) -> Callable[[int], bytes]:
        size = len(send)
        sent, received = (
            ctypes.create_string_buffer(send),
            ctypes.create_string_buffer(size * _MOST_TRANSFERS),
        )

        def describe(index: int, more: bool) -> bytes:
            into = ctypes.addressof(received) + index * size
            # `cs_change` deselects the chip after a transfer, but on the last one it does the opposite.
            return TRANSFER.pack(ctypes.addressof(sent), into, size, self._speed_hz, 0, 8, more)

        requests: dict[int, bytearray] = {}

        def exchange(count: int) -> bytes:
            if count not in requests:
                requests[count] = bytearray().join(describe(n, n < count - 1) for n in range(count))
            ioctl(self._descriptor, _MESSAGE | len(requests[count]) << 16, requests[count])
            return received.raw[: count * size]

        return exchange

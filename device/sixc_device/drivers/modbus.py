"""Meters, drives and controllers over Modbus RTU and TCP."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import isfinite, nan
from typing import Annotated, Literal

import msgspec
import numpy as np

from sixc_core.data.batch import Channel
from sixc_core.errors import ConfigError
from sixc_device.drivers.channel_settings import ChannelSettings
from sixc_device.drivers.hardware import Claim, HardwareError
from sixc_device.drivers.modbus_link import Address, Connection, Link
from sixc_device.drivers.sensor import PolledSensor, Read

_FUNCTIONS = {
    "holding": "read_holding_registers",
    "input": "read_input_registers",
    "coil": "read_coils",
    "discrete": "read_discrete_inputs",
}
_BIT_TABLES = ("coil", "discrete")
# The protocol allows 125, but many meters do not.
_MOST_PER_REQUEST = 60


class Register(ChannelSettings, frozen=True, kw_only=True):
    address: Address
    """Counted from 0, as on the wire: a manual's 30001 is input register 0."""
    table: Literal["holding", "input", "coil", "discrete"] = "holding"
    """Where the device keeps it."""
    type: Literal["uint16", "int16", "uint32", "int32", "float32", "uint64", "int64", "float64"] = "uint16"
    """Of a register's value."""
    words: Literal["high_first", "low_first"] = "high_first"
    """The order of the registers of a longer value."""
    swap_bytes: bool = False
    """Whether each register has its low byte first."""
    bit: Annotated[int, msgspec.Meta(ge=0, le=63)] | None = None
    """Read only this bit of an integer; 0 is the lowest."""
    missing: float | None = None
    """The number by which the device says that it has no value, such as -32768."""

    def __post_init__(self) -> None:
        if self.address + self.size > 65536:
            raise ConfigError("it reaches past the last address")
        if self.bit is not None and (self.type.startswith("float") or self.bit >= 16 * self.size):
            raise ConfigError(f"a {self.type} has no bit {self.bit}")

    @property
    def size(self) -> int:
        return 1 if self.table in _BIT_TABLES else int(self.type[-2:]) // 16

    def decode(self, words: Sequence[int]) -> float:
        if self.table in _BIT_TABLES:
            return words[0]
        ordered = words if self.words == "high_first" else words[::-1]
        content = struct.pack(f"{'<' if self.swap_bytes else '>'}{len(words)}H", *ordered)
        number = np.frombuffer(content, np.dtype(self.type).newbyteorder(">"))[0]
        value = float(str(number))  # 230.1, which a float32 holds as 230.100006
        if value == self.missing or not isfinite(value):
            return nan
        return value if self.bit is None else int(number) >> self.bit & 1


class Modbus(PolledSensor, frozen=True, kw_only=True):
    """Registers and bits of one device. Neighbouring addresses are read in one request.

    For RTU, use an RS-485 adapter that switches direction by itself: A to A, B to B, and 120 Ω at both ends.
    Sensors and outputs may share a port if their `link` differs only in `id`.
    """

    link: Link
    """How to reach the device."""
    channel_settings: dict[str, Register] = msgspec.field(name="channels")  # type: ignore[assignment]
    """What to read. Each also takes `scale`, `unit` and the other settings of a channel."""

    def channels(self) -> Sequence[Channel]:
        return [
            Channel(name, kind="state" if each.table in _BIT_TABLES or each.bit is not None else "value")
            for name, each in self.channel_settings.items()
        ]

    def claims(self) -> Sequence[Claim]:
        return self.link.claims()

    @contextmanager
    def open(self) -> Iterator[Read]:
        blocks = _blocks(self.channel_settings)
        with self.link.shared() as connection:

            def read() -> list[float]:
                values = dict(pair for block in blocks for pair in block.read(connection, self.link))
                return [values[name] for name in self.channel_settings]

            yield read


@dataclass
class _Block:
    table: str
    start: int
    end: int
    registers: dict[str, Register] = field(default_factory=dict)

    def read(self, connection: Connection, link: Link) -> Iterator[tuple[str, float]]:
        reply = connection.ask(link, _FUNCTIONS[self.table], self.start, count=self.end - self.start)
        words = reply.bits if self.table in _BIT_TABLES else reply.registers
        if len(words) < self.end - self.start:
            raise HardwareError(f"{link} sends less than it was asked for at address {self.start}")
        for name, register in self.registers.items():
            first = register.address - self.start
            yield name, register.decode(words[first : first + register.size])


def _blocks(registers: Mapping[str, Register]) -> list[_Block]:
    """Never across a hole, since devices refuse a request that touches an address they do not have."""
    blocks: list[_Block] = []
    for name, register in sorted(registers.items(), key=lambda item: (item[1].table, item[1].address)):
        last, end = blocks[-1] if blocks else None, register.address + register.size
        adjoins = last and last.table == register.table and register.address <= last.end
        if not (last and adjoins and end - last.start <= _MOST_PER_REQUEST):
            blocks.append(last := _Block(register.table, register.address, end))
        last.registers[name], last.end = register, max(last.end, end)
    return blocks

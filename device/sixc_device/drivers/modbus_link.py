"""The way to a Modbus device. Sensors and outputs on one line or one host share its connection."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from sixc_core.data.config import Settings
from sixc_core.data.durations import Duration, spell
from sixc_core.errors import ConfigError
from sixc_device.drivers.hardware import Claim, HardwareError
from sixc_device.drivers.ports import Baud, Parity, Port, open_port

Address = Annotated[int, msgspec.Meta(ge=0, le=65535)]

_REFUSALS = {
    1: "it has no such table",
    2: "it has no such address; addresses count from 0, so a manual's 40001 is holding register 0",
    10: "the gateway has no path to it",
    11: "it does not answer the gateway",
}

_connections: dict[tuple[object, ...], "Connection"] = {}
_sharing = threading.Lock()

# It logs each failure, which we report once as a fault.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class Link(Settings, frozen=True, kw_only=True):
    host: Annotated[str, msgspec.Meta(min_length=1, max_length=253)] | None = None
    """For Modbus TCP: a name or an address."""
    tcp_port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 502
    """On that host."""
    port: Port | None = None
    """For Modbus RTU: a serial port."""
    baud: Baud = 9600
    """Bits a second."""
    parity: Parity = "none"
    """Of each byte. The mini UART of a Pi 3, 4 or Zero has none: add `dtoverlay=disable-bt`."""
    stop_bits: Literal[1, 2] = 1
    """After each byte."""
    id: Annotated[int, msgspec.Meta(ge=0, le=255)] = 1
    """The device's unit or slave id."""
    timeout: Duration = Duration(1)
    """For each answer."""

    def __post_init__(self) -> None:
        if bool(self.host) == bool(self.port):
            raise ConfigError("give either `host` for Modbus TCP, or `port` for Modbus RTU")
        if not 0.01 <= self.timeout <= 5:
            raise ConfigError("`timeout` must lie between 10 ms and 5 s")
        if self.port and not self.id:
            raise ConfigError("id 0 speaks to every device on the line, and none answers")

    def __str__(self) -> str:
        return f"Modbus device {self.id} at {self.port or f'{self.host}:{self.tcp_port}'}"

    def claims(self) -> Sequence[Claim]:
        form = f"{self.baud} 8{self.parity[0].upper()}{self.stop_bits}, timeout {spell(self.timeout)}"
        return self.port.claims(f"Modbus at {form}") if self.port else ()

    @contextmanager
    def shared(self) -> Iterator["Connection"]:
        line = (Path(self.port).resolve(), self.baud, self.parity, self.stop_bits) if self.port else ()
        key = (self.host, self.tcp_port, self.timeout, *line)
        with _sharing:
            connection = _connections.setdefault(key, Connection())
            connection.users += 1
        try:
            yield connection
        finally:
            with _sharing:
                connection.users -= 1
                if not connection.users:
                    _connections.pop(key).close()


class Connection:
    def __init__(self) -> None:
        self.users = 0
        self._turn = threading.Lock()
        self._client: Any = None

    def ask(self, link: Link, function: str, address: int, **arguments: object) -> Any:
        """`function` is a method of pymodbus's client."""
        from pymodbus import ModbusException

        with self._turn:
            self._client = self._client or _connect(link)
            try:
                reply = getattr(self._client, function)(address, device_id=link.id, **arguments)
            except (ModbusException, OSError):
                self.close()  # so that a late answer is not taken for the next one
                raise HardwareError(
                    f"{link} does not answer: check its id, its settings and the wiring"
                ) from None
        if reply.isError():
            reason = _REFUSALS.get(reply.exception_code, f"exception {reply.exception_code}")
            raise HardwareError(f"{link} refuses address {address}: {reason}")
        return reply

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()


def _connect(link: Link) -> Any:
    from pymodbus.client import ModbusSerialClient, ModbusTcpClient

    client: Any
    if link.port:
        open_port(link.port, link.baud, link.parity, link.stop_bits).close()  # pymodbus would not say why not
        client = ModbusSerialClient(
            link.port,
            baudrate=link.baud,
            parity=link.parity[0].upper(),
            stopbits=link.stop_bits,
            timeout=link.timeout,
            retries=0,
        )
    else:
        client = ModbusTcpClient(link.host or "", port=link.tcp_port, timeout=link.timeout, retries=0)
    if not client.connect():
        raise HardwareError(f"cannot connect to {link}: check the address, and that it is switched on")
    return client

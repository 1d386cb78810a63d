"""Dust and CO2 sensors that speak in binary frames on a serial port."""

import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import nan
from typing import ClassVar, NamedTuple

from sixc_core.data.batch import Channel
from sixc_core.data.durations import Duration
from sixc_device.drivers.hardware import Claim, HardwareError
from sixc_device.drivers.ports import Port, receive, using
from sixc_device.drivers.sensor import PolledSensor, Read

_BAUD = 9600
_DUST = "µg/m³"

_failed_at: dict[str, float] = {}
"""By port, in seconds since boot. Its sensor may have been without power then."""


class Framing(NamedTuple):
    head: bytes
    sizes: Sequence[int]
    is_intact: Callable[[bytes], bool]


PLANTOWER = Framing(
    b"\x42\x4d\x00", (24, 32), lambda f: f[3] == len(f) - 4 and sum(f[:-2]) == int.from_bytes(f[-2:])
)
NOVA = Framing(b"\xaa\xc0", (10,), lambda f: sum(f[2:8]) % 256 == f[8] and f[9] == 0xAB)
WINSEN = Framing(b"\xff\x86", (9,), lambda f: sum(f[1:]) % 256 == 0)


class Frames:
    """Finds the intact frames in a stream, wherever it was joined and whatever lies between them."""

    def __init__(self, framing: Framing) -> None:
        self._framing = framing
        self._rest = b""

    def push(self, received: bytes) -> list[bytes]:
        head, sizes, is_intact = self._framing
        stream, frames, used, start = self._rest + received, [], 0, 0
        while (start := stream.find(head, start)) >= 0:
            candidates = (stream[start : start + size] for size in sizes if start + size <= len(stream))
            if frame := next(filter(is_intact, candidates), None):
                frames.append(frame)
                start = used = start + len(frame)
            else:
                start += 1
        self._rest = stream[used:][-max(sizes) :]
        return frames


class FramedSensor(PolledSensor, frozen=True, kw_only=True):
    port: Port
    """Such as `/dev/serial0`, or a name in `/dev/serial/by-id`."""
    warmup: Duration = Duration(30)
    """For this long after the Pi boots or the sensor comes back, its values are missing."""

    framing: ClassVar[Framing]
    request: ClassVar[bytes] = b""
    patience_s: ClassVar[float] = 4
    shortest_s = 1

    @property
    def warmup_s(self) -> float:
        return self.warmup

    def claims(self) -> Sequence[Claim]:
        return self.port.claims()

    def setup(self) -> bytes:
        return b""

    def decode(self, frame: bytes) -> Sequence[float]:
        raise NotImplementedError

    @contextmanager
    def open(self) -> Iterator[Read]:
        warm_at = _failed_at.get(self.port, 0) + self.warmup

        def read() -> Sequence[float]:
            line.reset_input_buffer()  # a frame that has waited there is old
            line.write(self.request)
            frames, deadline = Frames(self.framing), time.monotonic() + self.patience_s
            while not (found := frames.push(receive(line))):
                if time.monotonic() > deadline:
                    raise HardwareError(f"no {self.driver} answers on {self.port}: are TX and RX crossed?")
            values = self.decode(found[-1])
            return values if time.monotonic() >= warm_at else [nan] * len(values)

        try:
            with using(self.port, _BAUD) as line:
                line.write(self.setup())
                time.sleep(0.1)  # it takes one command at a time
                yield read
        except HardwareError:
            _failed_at[self.port] = time.monotonic()
            raise


class Pms5003(FramedSensor, frozen=True, kw_only=True):
    """Dust: Plantower's PMS5003, PMS5003T, PMS3003, PMS7003 and PMSA003, by their scale for ambient air.

    Power it from 5 V, and wire its TX to GPIO15 and its RX to GPIO14.
    """

    climate: bool = False
    """Also read the temperature and humidity of a PMS5003T."""

    framing = PLANTOWER

    def channels(self) -> Sequence[Channel]:
        climate = [Channel("temperature", "°C"), Channel("humidity", "%")] if self.climate else []
        return [Channel(name, _DUST) for name in ("pm1", "pm2_5", "pm10")] + climate

    def setup(self) -> bytes:
        return bytes.fromhex("424de400010174 424de100010171")  # wake up; send unasked

    def decode(self, frame: bytes) -> Sequence[float]:
        dust = struct.unpack_from(">3H", frame, 10)
        if not self.climate:
            return dust
        if len(frame) < 32:
            raise HardwareError("this model measures only dust: take `climate` out")
        return [*dust, *(tenths / 10 for tenths in struct.unpack_from(">hH", frame, 24))]


class Sds011(FramedSensor, frozen=True, kw_only=True):
    """Dust: Nova's SDS011 and SDS018.

    Use its USB adapter, or power it from 5 V and wire its TX to GPIO15 and its RX to GPIO14.
    """

    framing = NOVA
    request = bytes.fromhex("aab4 04 000000000000000000000000 ffff 02ab")

    def channels(self) -> Sequence[Channel]:
        return [Channel("pm2_5", _DUST), Channel("pm10", _DUST)]

    def setup(self) -> bytes:
        return bytes.fromhex("aab4 06 010100000000000000000000 ffff 06ab")  # wake up

    def decode(self, frame: bytes) -> Sequence[float]:
        return [tenths / 10 for tenths in struct.unpack_from("<2H", frame, 2)]


class Mhz19(FramedSensor, frozen=True, kw_only=True):
    """CO2: Winsen's MH-Z19B and MH-Z19C.

    Power it from a steady 5 V, and wire its TX to GPIO15 and its RX to GPIO14.
    """

    warmup: Duration = Duration(180)
    self_calibration: bool = False
    """Take each day's lowest value as fresh air. Right only for a room that is aired daily."""

    framing = WINSEN
    request = bytes.fromhex("ff01 86 0000000000 79")

    def channels(self) -> Sequence[Channel]:
        return [Channel("co2", "ppm")]

    def setup(self) -> bytes:
        return bytes.fromhex("ff01 79 a000000000 e6" if self.self_calibration else "ff01 79 0000000000 86")

    def decode(self, frame: bytes) -> Sequence[float]:
        return struct.unpack_from(">H", frame, 2)

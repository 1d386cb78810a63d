"""The ADXL345 accelerometer, read through its FIFO so that its own clock spaces the samples."""

import gc
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Literal

import numpy as np

from sixc_core.data.batch import Channel, Times
from sixc_core.data.durations import SECOND
from sixc_core.errors import ConfigError
from sixc_device.drivers.hardware import BOOT_CONFIG, Claim, HardwareError
from sixc_device.drivers.i2c import Address, BusNumber, I2cDevice, bus_clock_hz, i2c_claims
from sixc_device.drivers.sensor import Feed, Sensor
from sixc_device.drivers.spi import SpiDevice, SpiNode, spi_claims

log = logging.getLogger(__name__)

ADDRESSES = (0x53, 0x1D)

_IDENTITY, _RATE, _POWER, _INTERRUPTS, _FORMAT, _FIFO, _FIFO_STATUS = 0x00, 0x2C, 0x2D, 0x30, 0x31, 0x38, 0x39
_ADXL345, _MEASURE, _FULL_RESOLUTION_16_G, _STREAM, _OVERRUN, _ENTRIES = 0xE5, 0x08, 0x0B, 0x90, 0x01, 0x3F
_COUNTS_PER_G = 256
_FIFO_DEPTH = 32
# Reading from two registers before the data tells, with each sample, of an overrun and of a reset chip.
_SAMPLE = np.dtype([("interrupts", "u1"), ("format", "u1"), ("counts", "<i2", 3)])
# The three bytes before each sample give the FIFO the 5 µs that it needs to move on.
SPI_MODE, SPI_HZ = 3, 2_000_000
# The datasheet's advice: 200 Hz at 100 kHz, 800 Hz at 400 kHz.
_I2C_HZ_PER_SAMPLE = 500
_DELIVER_EVERY_S = 0.1
_SILENCE_NS = SECOND
_WARN_EVERY_NS = 3600 * SECOND

_Chunk = tuple[int, bytes]
"""Samples, and the tick at which the last of them was in the FIFO."""


class Adxl345(Sensor, frozen=True, kw_only=True):
    """Vibration on three axes, up to 16 g. Screw or glue the board to the machine.

    On I2C, tie CS to 3.3 V; above 200 Hz, add `dtparam=i2c_arm_baudrate=400000` to config.txt.
    On SPI: SDA to GPIO10, SDO to GPIO9, SCL to GPIO11, and CS to GPIO8 for `spi = "0.0"`.
    """

    rate: Literal[25, 50, 100, 200, 400, 800, 1600, 3200] = 800
    """Samples a second. Above 800 it needs SPI."""
    bus: BusNumber = 1
    """The N of /dev/i2c-N."""
    address: Address = ADDRESSES[0]
    """0x53, or 0x1D with SDO tied to 3.3 V."""
    spi: SpiNode | None = None
    """Use SPI instead of I2C: `"0.0"` is /dev/spidev0.0."""

    def __post_init__(self) -> None:
        if self.rate > 800 and not self.spi:
            raise ConfigError(
                'I2C is too slow for more than 800 Hz: wire the chip to SPI and set spi = "0.0"'
            )

    def channels(self) -> Sequence[Channel]:
        return [Channel(axis, "g", period_ns=SECOND // self.rate) for axis in "xyz"]

    def claims(self) -> Sequence[Claim]:
        return spi_claims(self.spi) if self.spi else i2c_claims(self.bus, self.address)

    def run(self, feed: Feed) -> None:
        _shorten_collections()
        if not (spi := self.spi) and (clock_hz := bus_clock_hz(self.bus)) < self.rate * _I2C_HZ_PER_SAMPLE:
            raise HardwareError(
                f"I2C at {clock_hz / 1000:g} kHz is too slow for this rate: lower `rate`, "
                f"or add dtparam=i2c_arm_baudrate=400000 to {BOOT_CONFIG} and reboot"
            )
        with (
            SpiDevice(spi, SPI_MODE, SPI_HZ) if spi else I2cDevice(self.bus, self.address, ADDRESSES) as chip
        ):
            self._configure(chip)
            drain, assembler = _Drain(chip, self.rate, feed.now), _Assembler(self.rate, feed)
            try:
                while feed.sleep(_DELIVER_EVERY_S) and not drain.failure.done():
                    assembler.deliver(drain.take())
            finally:
                drain.stop()
            assembler.deliver(drain.take())
            if drain.failure.done():
                drain.failure.result()
            chip.write_register(_POWER, 0)

    def _configure(self, chip: I2cDevice | SpiDevice) -> None:
        if not is_present(chip):
            raise HardwareError("no ADXL345 answers: check the wiring")
        rate_code = 0x0F - (3200 // self.rate).bit_length() + 1
        chip.write_register(_POWER, 0)
        chip.write_register(_FIFO, 0)  # empties it
        chip.write_register(_RATE, rate_code)
        chip.write_register(_FORMAT, _FULL_RESOLUTION_16_G)
        chip.write_register(_FIFO, _STREAM)
        chip.write_register(_POWER, _MEASURE)


@cache
def _shorten_collections() -> None:
    """A full garbage collection walks every imported module, which takes longer than the FIFO lasts."""
    gc.collect()
    gc.freeze()


def is_present(chip: I2cDevice | SpiDevice) -> bool:
    return chip.reader(_IDENTITY, 1)(1)[0] == _ADXL345


class _Drain:
    """Empties the FIFO in a thread that does nothing else: at 3,200 Hz it is full after 10 ms."""

    def __init__(self, chip: I2cDevice | SpiDevice, rate: int, now: Callable[[], int]) -> None:
        self.failure: Future[None] = Future()
        self._status = chip.reader(_FIFO_STATUS, 1)
        self._samples = chip.reader(_INTERRUPTS, _SAMPLE.itemsize)
        self._pause_s = min(_FIFO_DEPTH / 4 / rate, _DELIVER_EVERY_S)
        self._now = now
        self._chunks: queue.SimpleQueue[_Chunk] = queue.SimpleQueue()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="adxl345", daemon=True)
        self._thread.start()

    def take(self) -> list[_Chunk]:
        return [self._chunks.get() for _ in range(self._chunks.qsize())]

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()

    def _run(self) -> None:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        try:
            self._empty_until_stopped()
        except Exception as error:  # noqa: BLE001 (the sensor's thread raises it)
            self.failure.set_exception(error)

    def _empty_until_stopped(self) -> None:
        heard = self._now()
        while not self._stopping:
            now = self._now()
            if entries := self._status(1)[0] & _ENTRIES:
                self._chunks.put((heard := now, self._samples(entries)))
            elif now - heard > _SILENCE_NS:
                raise HardwareError("the chip has stopped sampling: check its supply")
            time.sleep(max(self._pause_s - (self._now() - now) / SECOND, self._pause_s / 8))


class _Assembler:
    """Gives samples their times. The chip's clock is off by up to a few percent, so its rate is measured."""

    def __init__(self, rate: int, feed: Feed) -> None:
        self._feed = feed
        self._period_ns = SECOND / rate
        self._last: float | None = None
        self._since = self._count = 0
        self._latest = 0
        self._warn_from = 0

    def deliver(self, chunks: Sequence[_Chunk]) -> None:
        if not chunks:
            return
        samples = np.frombuffer(b"".join([content for _, content in chunks]), _SAMPLE)
        if (samples["format"] != _FULL_RESOLUTION_16_G).any():
            raise HardwareError("the chip has lost its settings: check its supply and wiring")
        if not (samples["interrupts"] & _OVERRUN).any():
            self._emit(samples, chunks[-1][0])
            return
        for seen, content in chunks:
            samples = np.frombuffer(content, _SAMPLE)
            # The flag comes with the first sample after a gap.
            flagged = np.flatnonzero(samples["interrupts"] & _OVERRUN).tolist()
            if flagged:
                self._emit(samples[: flagged[0]], seen - round((len(samples) - flagged[0]) * self._period_ns))
                self._break(seen)
            self._emit(samples[flagged[-1] if flagged else 0 :], seen)

    def _emit(self, samples: np.ndarray, seen: int) -> None:
        if len(samples):
            self._feed.emit(self._stamp(len(samples), seen), samples["counts"].T / _COUNTS_PER_G)

    def _break(self, now: int) -> None:
        """A row without values marks the gap, so that no window or summary reaches across it."""
        if self._last is not None:
            self._latest += 1000
            self._feed.emit_row([np.nan] * 3, self._latest)
            self._last = None
        if now >= self._warn_from:
            self._warn_from = now + _WARN_EVERY_NS
            log.warning("an ADXL345 lost samples to a full FIFO: lower its rate, or use SPI or a faster bus")

    def _stamp(self, count: int, seen: int) -> Times:
        if self._last is None:
            start, end = max(seen - count * self._period_ns, self._latest), float(seen)
            self._since, self._count = seen, 0
        else:
            self._count += count
            if seen - self._since > SECOND:
                self._period_ns = (seen - self._since) / self._count
            # Following the clock loosely evens out the jitter of `seen`.
            start, span = self._last, count * self._period_ns
            end = start + max(span + (seen - start - span) / 16, span / 2)
        self._last = end = max(end, start + 1000 * count)
        times: Times = (
            (start + (end - start) / count * np.arange(1, count + 1)).astype(np.int64) // 1000 * 1000
        )
        self._latest = int(times[-1])
        return times

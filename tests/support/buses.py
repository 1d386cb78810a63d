"""I2C and SPI faked at the kernel's ioctl, a sysfs tree, and chips that answer as their datasheets say."""

import ctypes
import errno
import os
import struct
import time
from collections import deque
from pathlib import Path

import smbus2.smbus2

from sixc_device.drivers import hardware, i2c, spi

BOSCH_CALIBRATION = "706b 4367 18fc 7d8e 43d6 d00b 270b 8c00 f9ff 8c3c f8c6 7017"


class Buses:
    """`chips` is by I2C address, or by SPI node such as "0.0"."""

    def __init__(self, root, monkeypatch):
        self.chips = {}
        self.dev, self.sys = root / "dev", root / "sys"
        self.dev.mkdir()
        for node in ("i2c-1", "spidev0.0", "spidev0.1"):
            (self.dev / node).touch()
        monkeypatch.setattr(hardware, "DEV", self.dev)
        monkeypatch.setattr(hardware, "SYS", self.sys)
        monkeypatch.setattr(smbus2.smbus2, "ioctl", lambda *_: 0)
        monkeypatch.setattr(i2c, "ioctl", self._i2c)
        monkeypatch.setattr(spi, "ioctl", self._spi)

    def add_iio(self, number, name, parent, files):
        folder = self.sys / "devices" / parent / f"iio:device{number}"
        _fill(folder, {"name": name, **files})
        (self.sys / "bus/iio/devices").mkdir(parents=True, exist_ok=True)
        (self.sys / "bus/iio/devices" / folder.name).symlink_to(folder)

    def add_hwmon(self, number, name, parent, files):
        folder = self.sys / f"class/hwmon/hwmon{number}"
        _fill(self.sys / "devices" / parent, {})
        _fill(folder, {"name": name, **files})
        (folder / "device").symlink_to(self.sys / "devices" / parent)

    def add_w1(self, address, scratchpad, millidegrees):
        _fill(self.sys / "bus/w1/devices" / address, {"w1_slave": w1_text(scratchpad, millidegrees)})

    def _i2c(self, _descriptor, request, argument):
        assert request == 0x0707
        messages = argument.msgs[: argument.nmsgs]
        if any(message.flags & 1 for message in messages[:-1]):  # as the Pi's controller does
            raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))
        for message in messages:
            if not (chip := self.chips.get(message.addr)):
                raise no_answer()
            if message.flags & 1:
                ctypes.memmove(
                    message.buf, bytes(chip.read(message.len)).ljust(message.len, b"\xff"), message.len
                )
            else:
                chip.write(bytes(message))

    def _spi(self, descriptor, request, argument):
        chip = self.chips.get(Path(f"/proc/self/fd/{descriptor}").readlink().name.removeprefix("spidev"))
        if request == 0x40016B01:
            assert not chip or argument[0] in chip.spi_modes
            return
        assert request == 0x40006B00 | len(argument) << 16
        transfers = list(struct.iter_unpack("=QQIIHBB4x", argument))
        assert [transfer[6] for transfer in transfers] == [1] * (len(transfers) - 1) + [0]
        for sent, received, size, *_ in transfers:
            ctypes.memmove(
                received, chip.exchange(ctypes.string_at(sent, size)) if chip else bytes(size), size
            )


def _fill(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(f"{content}\n")


def w1_text(scratchpad, millidegrees):
    return f"{scratchpad} : crc={scratchpad[-2:]} YES\n{scratchpad} t={millidegrees}"


def no_answer():
    return OSError(errno.EREMOTEIO, os.strerror(errno.EREMOTEIO))


class Registers:
    """Byte registers behind a pointer that moves on."""

    pointer_mask = 0xFF

    def __init__(self, contents=()):
        self.bytes = bytearray(512)
        self.pointer = 0
        for register, text in dict(contents).items():
            self.put(register, text)

    def put(self, register, text):
        content = bytes.fromhex(text)
        self.bytes[register : register + len(content)] = content

    def write(self, data):
        self.pointer = data[0] & self.pointer_mask
        for register, value in enumerate(data[1:], self.pointer):
            self.bytes[register] = value
            self.written(register, value)

    def written(self, register, value):
        pass

    def read(self, size):
        self.pointer += size
        return self.bytes[self.pointer - size : self.pointer]


class Words:
    """Registers of 16 bits, most significant byte first."""

    def __init__(self, words=()):
        self.words = dict(words)
        self.pointer = 0

    def write(self, data):
        self.pointer = data[0]
        if len(data) == 3:
            self.words[self.pointer] = int.from_bytes(data[1:])

    def read(self, _size):
        return self.words.get(self.pointer, 0).to_bytes(2)


class Commands:
    """Each command, in hex, has one reply. A read without one is not acknowledged."""

    def __init__(self, replies):
        self.replies = replies
        self.heard = []

    def write(self, data):
        self.heard.append(data.hex())

    def read(self, _size):
        if not self.heard or self.heard[-1] not in self.replies:
            raise no_answer()
        return bytes.fromhex(self.replies[self.heard[-1]])


class Bme280(Registers):
    """Holds its reset values until the conversion is done. As on the chip, the busy bit may not show."""

    def __init__(self, chip_id="60", conversion_s=0.01):
        super().__init__({0xD0: chip_id, 0x88: BOSCH_CALIBRATION, 0xA1: "4b", 0xE1: "6a01 00 132903 1e"})
        self.conversion_s = conversion_s
        self.written(0xE0, 0xB6)

    def written(self, register, value):
        if (register, value) == (0xE0, 0xB6):
            self.put(0xF7, "800000 800000 8000")
            self.ready_at = None
        elif register == 0xF4 and value & 3 and not self.ready_at:
            self.ready_at = time.monotonic() + self.conversion_s

    def read(self, size):
        if self.ready_at and time.monotonic() >= self.ready_at:
            self.put(0xF7, "655ac0 7eed00 7530")
        return super().read(size)


class Adxl345(Registers):
    """`motion(n)` gives the counts of sample n. Samples fall due on `clock`, whether or not they are read."""

    spi_modes = (3,)

    def __init__(self, motion, clock=time.monotonic, depth=32, speed=1.0):
        super().__init__({0x00: "e5", 0x2C: "0a"})
        self.motion, self.clock, self.depth, self.speed = motion, clock, depth, speed
        self.fifo = deque()
        self.taken = self.lost = 0
        self.overrun = False
        self.began = 0

    def written(self, register, value):
        if register == 0x2D:
            self.began = self.clock() - self.taken / self._rate()
        if register == 0x38 and not value >> 6:
            self.fifo.clear()

    def read(self, size):
        first = self.pointer
        if first == 0x39:
            self._advance()
            self.bytes[0x39] = min(len(self.fifo), 32)
        elif first <= 0x32 < first + size and self.fifo:
            self.bytes[0x30], self.overrun = 0x80 | self.overrun, False
            self.bytes[0x32:0x38] = struct.pack("<3h", *self.motion(self.fifo.popleft()))
        return super().read(size)

    def exchange(self, sent):
        self.write(bytes([sent[0] & 0x3F]) + (b"" if sent[0] & 0x80 else sent[1:]))
        return b"\xff" + bytes(self.read(len(sent) - 1)) if sent[0] & 0x80 else bytes(len(sent))

    def _rate(self):
        return self.speed * 3200 / 2 ** (15 - self.bytes[0x2C])

    def _advance(self):
        if self.bytes[0x2D] & 8 and self.bytes[0x38] >> 6 == 2:
            due = int((self.clock() - self.began) * self._rate())
            self.fifo.extend(range(self.taken, due))
            self.taken = max(due, self.taken)
            while len(self.fifo) > self.depth:
                self.fifo.popleft()
                self.lost, self.overrun = self.lost + 1, True

"""Finds what is attached, and words it as a config."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sixc_core.data.config import Table
from sixc_core.data.names import channel_name
from sixc_device.drivers import adxl345, air_quality, find_driver, hardware
from sixc_device.drivers.hardware import HardwareError
from sixc_device.drivers.i2c import I2cDevice, NoAnswerError
from sixc_device.drivers.lines import Lines, field_names, parse_line
from sixc_device.drivers.nmea import SENTENCE
from sixc_device.drivers.ports import receive, using
from sixc_device.drivers.spi import SpiDevice
from sixc_device.drivers.sysfs import KernelDevice, kernel_devices

# What to send, and the reply in hex. Chips that share an address stand in the order in which they differ.
_SIGNATURES = {
    "bme280": ("d0", "60"), "bmp280": ("d0", "58"), "bme680": ("d0", "61"), "adxl345": ("00", "e5"),
    "mpu6050": ("75", "68"), "lis3dh": ("0f", "33"), "vl53l0x": ("c0", "eeaa10"), "ina219": ("00", "399f"),
    "ads1115": ("03", "7fff"), "sht4x": ("89", "............"), "sht3x": ("f32d", "......"),
    "scd4x": ("e4b8", "......"), "aht20": ("", ".."), "bh1750": ("", "...."),
}  # fmt: skip
_REPLY_S = 0.01
_LISTEN_S = 2.5
_BAUDS = (9600, 115_200)
_FRAMED = {"pms5003": air_quality.PLANTOWER, "sds011": air_quality.NOVA, "mhz19": air_quality.WINSEN}
# The `system` driver and the agent's own health cover these.
_OWN_MONITORS = ("cpu_thermal", "rpi_volt", "rp1_adc", "pwmfan")

_FOOTER = """
# Pins cannot be scanned. For a contact, a relay and a rule between them:
#
# [sensors.door]
# driver = "gpio"
# pin = 27
#
# [outputs.lamp]
# pin = 17
#
# [rules.door_open]
# when = "not door"
# set = { lamp = true }
"""


class Found(NamedTuple):
    name: str
    settings: Table


def starter_config(buses: Sequence[int], listen: bool) -> str:
    """What cannot become a sensor stands at the top, as a comment."""
    results = [*_kernel(), *(each for bus in buses for each in _i2c(bus)), *_spi(), *_serial(listen)]
    notes = [each for each in results if isinstance(each, str)]
    parts = ["".join(f"# {' '.join(note.split())}\n" for note in notes)] if notes else []
    taken = Counter[str]()
    for name, settings in [*(each for each in results if isinstance(each, Found)), _SYSTEM]:
        taken[name] += 1
        lines = [f"{key} = {_written(key, value)}\n" for key, value in settings.items()]
        unique = name if taken[name] == 1 else f"{name}_{taken[name]}"
        parts.append(f"[sensors.{unique}]\n{''.join(lines)}")
    return "\n".join(parts) + _FOOTER


_SYSTEM = Found("system", {"driver": "system", "every": "1m"})


def _written(key: str, value: object) -> str:
    return f"{value:#04x}" if key == "address" else json.dumps(value, ensure_ascii=False)


def _kernel() -> Iterator[Found | str]:
    for device in kernel_devices():
        dht = re.fullmatch(r"dht11@([0-9a-f]+)|([0-9a-f]+)\.dht11", device.name)
        if device.name == "ds18b20":
            yield Found("ds18b20", {"driver": "ds18b20", "id": device.address})
        elif dht:
            yield Found("dht22", {"driver": "dht22", "pin": int(dht[1] or dht[2], 16)})
        elif device.name not in _OWN_MONITORS and (quantities := list(device.quantities())):
            yield Found(
                _name(device), {"driver": "kernel", "device": device.address, "quantities": quantities}
            )


def _name(device: KernelDevice) -> str:
    name = channel_name(device.name)[:40].strip("_")
    return name if name[:1].isalpha() else f"chip_{name}"


def _i2c(bus: int) -> Iterator[Found | str]:
    for address in range(0x08, 0x78):
        if (hardware.SYS / f"bus/i2c/devices/{bus}-{address:04x}/driver").exists():
            continue  # the kernel has it
        try:
            with I2cDevice(bus, address) as device:
                driver = next((name for name in _SIGNATURES if _answers_as(name, address, device)), None)
                if driver:
                    yield Found(
                        driver, {"driver": driver, "address": address} | ({"bus": bus} if bus != 1 else {})
                    )
                else:
                    device.transfer(b"", 1)
                    yield f"A chip that has no driver here answers at {address:#04x} on I2C bus {bus}."
        except NoAnswerError:
            continue
        except HardwareError as error:
            yield f"I2C is not scanned. {error}"
            return


def _answers_as(driver: str, address: int, device: I2cDevice) -> bool:
    addresses = adxl345.ADDRESSES if driver == "adxl345" else getattr(find_driver(driver), "addresses", ())
    question, reply = _SIGNATURES[driver]
    if address in addresses:
        with suppress(NoAnswerError):
            if question:
                device.transfer(bytes.fromhex(question))
                time.sleep(_REPLY_S)
            return bool(re.fullmatch(reply, device.transfer(b"", len(reply) // 2).hex()))
    return False


def _spi() -> Iterator[Found | str]:
    for node in sorted(path.name.removeprefix("spidev") for path in hardware.DEV.glob("spidev[01].?")):
        try:
            with SpiDevice(node, adxl345.SPI_MODE, adxl345.SPI_HZ) as device:
                if adxl345.is_present(device):
                    yield Found("adxl345", {"driver": "adxl345", "spi": node})
        except (HardwareError, OSError) as error:
            yield f"SPI {node} is not scanned. {error}"


def _serial(listen: bool) -> Iterator[Found | str]:
    for path in [*hardware.DEV.glob("serial0"), *sorted(hardware.DEV.glob("serial/by-id/*"))]:
        if not listen:
            yield f"{path} is a serial port. `--serial` listens to it, which restarts an Arduino."
            continue
        try:
            found = next(filter(None, (_recognise(str(path), baud) for baud in _BAUDS)), None)
        except HardwareError as error:
            yield str(error)
        else:
            yield found or f"{path} sends nothing known. A Modbus device speaks only when asked."


def _recognise(port: str, baud: int) -> Found | None:
    heard, deadline = b"", time.monotonic() + _LISTEN_S
    with using(port, baud) as line:
        while time.monotonic() < deadline:
            heard += receive(line)
        if not heard and baud == _BAUDS[0]:
            line.write(air_quality.Mhz19.request)
            heard = line.read(air_quality.WINSEN.sizes[0])
    for driver, framing in _FRAMED.items():
        if air_quality.Frames(framing).push(heard):
            return Found(driver, {"driver": driver, "port": port})
    if SENTENCE.search(heard):
        return Found("gps", {"driver": "nmea", "port": port, "baud": baud})
    lines = [parse_line(text.decode(errors="replace")) for text in Lines().push(heard)]
    if not (parsed := [fields for fields in lines[1:] or lines if fields]):
        return None
    names = list(dict.fromkeys(name for fields in parsed for name in field_names(fields)))
    return Found("serial", {"driver": "serial", "port": port, "baud": baud, "fields": names})

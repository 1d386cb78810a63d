"""The sensors that the kernel has drivers for, as IIO, hwmon and 1-Wire show them, in ordinary units."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sixc_device.drivers import hardware
from sixc_device.drivers.hardware import HardwareError

UNITS = {
    "temperature": "°C", "humidity": "%", "pressure": "hPa", "voltage": "V", "current": "A", "power": "W",
    "energy": "kWh", "fan": "rpm", "light": "lx", "co2": "ppm", "voc": "ppb", "pm": "µg/m³",
    "resistance": "Ω", "distance": "m", "acceleration": "g", "turn": "°/s", "magnetism": "µT",
}  # fmt: skip
"""By the kind of quantity, with which a quantity's name begins."""

# The kernel's word for a kind, ours, and what its values are multiplied by.
_IIO = {
    "temp": ("temperature", 1e-3), "humidityrelative": ("humidity", 1e-3), "pressure": ("pressure", 10),
    "voltage": ("voltage", 1e-3), "current": ("current", 1e-3), "power": ("power", 1e-3),
    "illuminance": ("light", 1), "concentration_co2": ("co2", 1e4), "concentration_voc": ("voc", 1e7),
    "massconcentration_pm": ("pm", 1), "resistance": ("resistance", 1), "distance": ("distance", 1),
    "accel": ("acceleration", 1 / 9.80665), "anglvel": ("turn", 57.29577951308232),
    "magn": ("magnetism", 100),
}  # fmt: skip
_HWMON = {
    "temp": ("temperature", 1e-3), "humidity": ("humidity", 1e-3), "in": ("voltage", 1e-3),
    "curr": ("current", 1e-3), "power": ("power", 1e-6), "energy": ("energy", 1 / 3.6e12), "fan": ("fan", 1),
}  # fmt: skip
_IIO_FILE = re.compile(rf"in_(({'|'.join(_IIO)})((?:[0-9_].*?)?))_(input|raw)")
_HWMON_FILE = re.compile(rf"({'|'.join(_HWMON)})([0-9]+)_input")
_THERMOMETERS = ("10", "22", "28", "3b", "42")
_SCRATCHPAD = re.compile(r"((?:[0-9a-f]{2} ){9}): crc=.. YES\n.* t=(-?[0-9]+)\s*")

Reader = Callable[[], float]


class _Attribute(NamedTuple):
    kind: str
    suffix: str
    read: Reader


@dataclass(frozen=True)
class KernelDevice:
    name: str
    address: str
    """Its place on its bus, such as 1-0076 or 28-0316a2791cff. The kernel's own numbers are not stable."""
    label: str
    attributes: Callable[[], Iterator[_Attribute]]

    def quantities(self) -> dict[str, Reader]:
        """The only one of its kind goes without a number."""
        attributes = list(self.attributes())
        alike = Counter(each.kind for each in attributes)
        return {
            each.kind + ("" if alike[each.kind] == 1 and each.kind != "pm" else each.suffix): each.read
            for each in attributes
        }


def kernel_devices() -> list[KernelDevice]:
    found = [
        KernelDevice("ds18b20", folder.name, "", partial(_w1_attributes, folder))
        for folder in sorted(hardware.SYS.glob("bus/w1/devices/*-*"))
        if folder.name[:2] in _THERMOMETERS
    ]
    for folder in sorted(hardware.SYS.glob("bus/iio/devices/iio:device*")):
        found.append(_device(folder, folder.resolve().parent, _iio_attributes))
    for folder in sorted(hardware.SYS.glob("class/hwmon/hwmon*")):
        found.append(_device(folder, (folder / "device").resolve(), _hwmon_attributes))
    # The 1-Wire thermometers are in hwmon too, but without the bytes that tell a false value.
    return [device for device in found if device.name != "w1_slave_temp"]


def _device(folder: Path, parent: Path, attributes: Callable[[Path], Iterator[_Attribute]]) -> KernelDevice:
    name, label = (_text(folder / file) for file in ("name", "label"))
    return KernelDevice(name, parent.name if parent.exists() else name, label, partial(attributes, folder))


def _iio_attributes(folder: Path) -> Iterator[_Attribute]:
    for file in sorted(folder.glob("in_*")):
        if not (match := _IIO_FILE.fullmatch(file.name)):
            continue
        channel, word, suffix, form = match.groups()
        (kind, factor), offset = _IIO[word], 0.0
        if form == "raw":
            if (folder / f"in_{channel}_input").exists():
                continue
            # A scale or an offset is the channel's own, or shared by its type.
            owners = (channel, re.sub("[0-9]+", "", channel), word.partition("_")[0])
            scale, shift = (
                next(filter(None, (_text(folder / f"in_{owner}_{part}") for owner in owners)), "")
                for part in ("scale", "offset")
            )
            factor, offset = factor * float(scale or 1), float(shift or 0)
        yield _Attribute(kind, re.sub(r"-|(?<=[0-9])p", "_", suffix), partial(_value, file, offset, factor))


def _hwmon_attributes(folder: Path) -> Iterator[_Attribute]:
    for file in sorted(folder.glob("*_input")):
        if match := _HWMON_FILE.fullmatch(file.name):
            kind, factor = _HWMON[match[1]]
            yield _Attribute(kind, match[2], partial(_value, file, 0, factor))


def _w1_attributes(folder: Path) -> Iterator[_Attribute]:
    yield _Attribute(
        "temperature", "", lambda: decode_w1(_read(folder / "w1_slave").decode("ascii", "replace"))
    )


def decode_w1(text: str) -> float:
    if not (match := _SCRATCHPAD.fullmatch(text)):
        raise HardwareError("its checksum fails: check the wiring and the 4.7 kΩ pull-up")
    scratchpad, millidegrees = bytes.fromhex(match[1]), int(match[2])
    if not any(scratchpad):  # which has a right checksum
        raise HardwareError("its data line is held low: check the wiring and the 4.7 kΩ pull-up")
    if (millidegrees == 85_000 and scratchpad[6] == 0x0C) or millidegrees == 127_937:
        raise HardwareError(f"it gives {millidegrees / 1000:g} °C without having measured: check its supply")
    return millidegrees / 1000


def _value(file: Path, offset: float, factor: float) -> float:
    content = _read(file)
    try:
        return float(f"{(float(content) + offset) * factor:.9g}")
    except ValueError:
        raise HardwareError(f"{file.name} holds {content[:20]!r}, which is no number") from None


def _read(file: Path) -> bytes:
    try:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (a third of the cost of read_bytes)
            return stream.read(4096)
    except OSError as error:
        raise HardwareError(
            f"the kernel cannot read {file.name} ({error.strerror}): check the wiring"
        ) from None


def _text(file: Path) -> str:
    return _read(file).decode(errors="replace").strip() if file.exists() else ""

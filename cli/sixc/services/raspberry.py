"""A Pi's own set-up: its buses, and the levels that its firmware gives the outputs at boot."""

import re
from collections.abc import Sequence
from typing import Annotated

import msgspec

from sixc.services import systemd
from sixc.services.buses import Bus
from sixc.services.host import Host
from sixc.services.paths import BOOT, Paths
from sixc_core.errors import DamagedError

BOOT_UNITS = ("sixc-boot-levels.path", "sixc-boot-levels.service")

_CONFIG = BOOT / "config.txt"
_LEVELS = BOOT / "sixc-levels.txt"
_BLOCK = f"# Added by sixc\ndtparam=watchdog=on\ninclude {_LEVELS.name}\n"
_Levels = dict[Annotated[int, msgspec.Meta(ge=0, le=53)], bool]
# A Compute Module has 46. Beyond them are the pins of the SD card and the eMMC.
_LAST_PIN = 45


# raspi-config knows each model's differences. To it, 0 means yes.
_SWITCHES = {
    Bus.I2C: [("do_i2c", 0)],
    Bus.SPI: [("do_spi", 0)],
    Bus.ONE_WIRE: [("do_onewire", 0)],
    Bus.SERIAL: [("do_serial_hw", 0), ("do_serial_cons", 1)],
    Bus.NONE: [],
}


def is_pi(host: Host) -> bool:
    return host.outside(_CONFIG).exists()


def set_up(host: Host, paths: Paths, buses: Sequence[Bus]) -> list[str]:
    """Gives what the user should know."""
    _add_boot_levels(host, paths)
    if not host.has("raspi-config"):
        return [f"There is no raspi-config here: switch on the buses that you need in {_CONFIG}."]
    for bus in buses:
        for switch in _SWITCHES[bus]:
            host.run("raspi-config", "nonint", *switch)
    waiting = " and ".join(bus for bus in buses if bus in (Bus.ONE_WIRE, Bus.SERIAL))
    return [f"Reboot to start {waiting}."] if waiting and host.is_live else []


def _add_boot_levels(host: Host, paths: Paths) -> None:
    """The agent lists its outputs, which the cloud can change, and a unit of root's passes them on."""
    if not host.entry(_LEVELS):
        host.write(_LEVELS, _directives({}))
    text = host.text(_CONFIG)
    if f"include {_LEVELS.name}" not in text:
        # What follows a filter such as [cm4] applies to that model alone.
        unfiltered = re.findall(r"(?m)^\s*\[(.*)\]", text)[-1:] in ([], ["all"])
        opening = "\n" * (not text.endswith("\n")) + "[all]\n" * (not unfiltered)
        host.write(_CONFIG, text + opening + _BLOCK)
    for unit in BOOT_UNITS:
        systemd.enable(host, unit, systemd.render(unit.removeprefix("sixc-"), paths))


def remove_boot_levels(host: Host) -> None:
    for unit in BOOT_UNITS:
        systemd.remove_unit(host, unit)
    if is_pi(host):
        ours = re.escape(_BLOCK).replace("\\\n", r"\r?\n")
        host.write(_CONFIG, re.sub(ours, "", host.text(_CONFIG)))
    host.put(_LEVELS, None)


def pass_on_boot_levels(host: Host, paths: Paths) -> None:
    """Root reads the agent's file here, so only numbers cross over, and an error quotes nothing."""
    file, passed = host.outside(paths.data / "boot-levels.json"), None
    # systemd does not start this again for a change that comes while it runs.
    while file.is_file():
        with file.open("rb") as stream:
            content = stream.read(4096)
        if content == passed:
            return
        try:
            host.write(_LEVELS, _directives(msgspec.json.decode(content, type=_Levels)))
        except (msgspec.MsgspecError, RecursionError):
            raise DamagedError(f"{file} is not a list of pins and levels") from None
        passed = content


def _directives(levels: _Levels) -> str:
    """The pull keeps the level whenever the pin is an input for a moment."""
    lines = [
        f"gpio={pin}={'op,dh,pu' if high else 'op,dl,pd'}\n"
        for pin, high in sorted(levels.items())
        if pin <= _LAST_PIN
    ]
    return "# The safe levels of sixc's outputs. It rewrites this file whenever they change.\n" + "".join(
        lines
    )

"""What systemd is told: the units, the service's user and the hardware watchdog."""

import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from string import Template

from sixc.services.host import OS_PYTHON, Host
from sixc.services.paths import BOOT, UNITS, Paths
from sixc_core.errors import ConfigError

_HARDWARE_GROUPS = ("gpio", "i2c", "spi", "dialout")
# systemd hands these files to the service, which could not read them where they are.
_CREDENTIALS = ("certificate", "key")
# The Pi's watchdog cannot count beyond 15 s.
_HARDWARE_WATCHDOG = "[Manager]\nRuntimeWatchdogSec=15\n"


def write_service(host: Host, paths: Paths, unit: str) -> None:
    user = f'u {paths.name} - "sixc {paths.tier}" {paths.data}\n'
    groups = _HARDWARE_GROUPS if paths.tier == "device" else ()
    host.write(paths.user, user + "".join(f"m {paths.name} {group}\n" for group in groups))
    # A config can hold passwords, so it is for root and the service alone.
    host.write(paths.ownership, f"d {paths.configs} 0750 root {paths.name}\n")
    if paths.tier != "cloud":
        host.write(paths.watchdog, _HARDWARE_WATCHDOG)
    enable(host, paths.unit, unit)


def enable(host: Host, unit: str, text: str) -> None:
    host.write(UNITS / unit, text)
    host.put(_wanted(unit), Path("..", unit))


def remove_unit(host: Host, unit: str) -> None:
    if host.is_live and host.entry(UNITS / unit):
        host.run("systemctl", "stop", unit)
    host.put(_wanted(unit), None)
    host.put(UNITS / unit, None)


def render(template: str, paths: Paths, **fields: object) -> str:
    text = files(__package__).joinpath("units", template).read_text()
    launch = f"{OS_PYTHON} -I {paths.launcher}"
    return Template(text).substitute(vars(paths), launch=launch, boot=BOOT, **fields)


def _wanted(unit: str) -> Path:
    return UNITS / "multi-user.target.wants" / unit


def service_unit(paths: Paths, options: Mapping[str, str]) -> str:
    """`options` are those of the tier's `run` command."""
    unit, _, service = render(f"{paths.tier}.service", paths).partition("[Service]\n")
    words = [paths.tier, "run", *[str(paths.config)] * (paths.tier != "cloud"), "--data", str(paths.data)]
    for name, value in options.items():
        if not re.fullmatch(r"[\w.:/@+=,~\[\]-]+", value, re.ASCII):
            raise ConfigError(f"--{name} cannot hold spaces, quotes or other special characters: {value!r}")
        if name in _CREDENTIALS:
            service += f"LoadCredential={name}:{value}\n"
        words += [f"--{name}", f"%d/{name}" if name in _CREDENTIALS else value]
    unit = unit.removeprefix("[Unit]\n")
    return render("common.service", paths, unit=unit, service=service, arguments=" ".join(words))

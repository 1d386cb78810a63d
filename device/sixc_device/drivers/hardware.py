"""Where Linux shows the hardware, who may use which part, and what to do when one cannot be opened."""

import errno
from pathlib import Path
from typing import NamedTuple

from sixc_core.errors import SixcError

DEV = Path("/dev")
SYS = Path("/sys")
BOOT_CONFIG = "/boot/firmware/config.txt"


class HardwareError(SixcError):
    """A sensor or an actuator is missing, or does not answer as it should."""


class Claim(NamedTuple):
    """A pin, an address or a port. Two parts may claim it only if both share it as the same thing."""

    what: str
    shared_as: str = ""


def cannot_open(node: object, code: int | None, *, group: str, if_missing: str) -> HardwareError:
    if code in (errno.EACCES, errno.EPERM):
        return HardwareError(
            f"no permission to use {node}: run `sudo usermod -aG {group} $USER`, then log in again"
        )
    if code in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
        return HardwareError(f"{node} does not exist: {if_missing}")
    if code in (errno.EBUSY, errno.EAGAIN):
        return HardwareError(f"{node} is in use: stop the other program, which may be a running agent")
    return HardwareError(f"{node} cannot be opened ({errno.errorcode.get(code or 0, 'wrong kind of file')})")

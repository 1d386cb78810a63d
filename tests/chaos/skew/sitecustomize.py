"""On the path of the chaos run's tiers. Their wall clock is off by what a file says, and pins are logged."""

import os
import time
from pathlib import Path

from sixc_core.runtime.clock import SystemTime

_true_ns, _file = time.time_ns, Path(os.environ["CHAOS_SKEW"])

time.time_ns = lambda: _true_ns() + int(_file.read_text() or 0) * 10**9
SystemTime.synchronised = lambda _self: False  # as on a Pi without NTP


def note(what, value):
    """Through a pipe, which neither a full disk nor a kill cuts short."""
    os.write(_journal, f"{_true_ns()} {what} {float(value)!r}\n".encode())


if "CHAOS_JOURNAL" in os.environ:
    from gpiozero.pins.mock import MockPin

    _journal, _change = os.open(os.environ["CHAOS_JOURNAL"], os.O_WRONLY), MockPin._change_state
    MockPin._change_state = lambda pin, level: (note(pin.info.name, level), _change(pin, level))[1]

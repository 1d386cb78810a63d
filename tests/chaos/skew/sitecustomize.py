"""On the path of the chaos run's devices and gateway: their wall clock is off by what a file says."""

import os
import time
from pathlib import Path

from sixc_core.runtime.clock import SystemTime

_true_ns, _file = time.time_ns, Path(os.environ["CHAOS_SKEW"])

time.time_ns = lambda: _true_ns() + int(_file.read_text() or 0) * 10**9
SystemTime.synchronised = lambda _self: False  # as on a Pi without NTP

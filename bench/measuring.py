"""What the benchmarks share."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from support.site import Site


def recordings(*needed: str) -> Path:
    """The folder of public data sets, which must hold these files."""
    if not (folder := os.environ.get("SIXC_TEST_DATA")):
        sys.exit("set SIXC_TEST_DATA to the folder of public data sets (docs/contributing.md)")
    for file in needed:
        if not Path(folder, file).exists():
            sys.exit(f"SIXC_TEST_DATA has no {file}: docs/contributing.md says where it comes from")
    return Path(folder).resolve()


@contextmanager
def scratch_site() -> Iterator[Site]:
    """Real processes in a temporary folder. Their logs are shown only if the benchmark fails."""
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        try:
            yield site
        except BaseException:
            site.__exit__(True)
            raise
        for process in site.processes:
            process.kill()
        site.processes = [process for process in site.processes if "Traceback" in process.log]
        site.__exit__(None)


def timed(work: Callable[[], object], times: int = 1) -> list[float]:
    """The seconds that each call took."""
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return seconds


def percentile(samples: Sequence[float], rank: float) -> float:
    return float(np.percentile(samples, rank))


def spread_ms(seconds: Sequence[float]) -> str:
    return f"median {percentile(seconds, 50) * 1000:.2f} ms, p99 {percentile(seconds, 99) * 1000:.2f} ms"


def cpu_seconds(pid: int) -> float:
    """From the process's CPU clock, since /proc counts only hundredths of a second."""
    return time.clock_gettime(~pid << 3 | 2)


def rss_mb(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss / 1e6)


def peak_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def report(what: str, figure: str, target: str = "") -> None:
    print(f"{what:58} {figure}" + (f"   (target: {target})" if target else ""), flush=True)

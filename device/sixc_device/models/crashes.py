"""Tells after a restart which model was at work when the interpreter crashed, or hung until the watchdog."""

import faulthandler
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sixc_core.batch import Batch

if TYPE_CHECKING:
    from sixc_models.detector import Detector

log = logging.getLogger(__name__)

_FILE = "crash.txt"


def trace_crashes(folder: Path) -> None:
    """From now on a fatal signal leaves each thread's stack in the data folder."""
    with suppress(OSError):
        faulthandler.enable(os.open(folder / _FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600))


def signed(detector: "Detector") -> Callable[[Batch], Batch | None]:
    """Its `feed`, in a frame that bears the file's digest. Unlike a note on disk, that costs nothing."""

    def feed(batch: Batch) -> Batch | None:
        return detector.feed(batch)

    feed.__code__ = feed.__code__.replace(co_name=f"model_{detector.digest}")
    return feed


def culprits(folder: Path) -> set[str]:
    """The digests in the last run's trace."""
    try:
        trace = (folder / _FILE).read_text(errors="replace")
    except OSError:
        return set()
    if trace:
        log.error("the last run has crashed:\n%s", trace)
    return set(re.findall(r" in model_([0-9a-f]{64})", trace))


def clear_trace(folder: Path) -> None:
    with suppress(OSError), (folder / _FILE).open("r+") as trace:
        trace.truncate()

"""Tells after a restart which model was at work when the agent crashed."""

import faulthandler
import logging
import os
import re
import threading
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

_FILE = "crash.txt"
# Twice this is still less than any watchdog allows after its last feeding.
_STALL_S = 3


def trace_crashes(folder: Path) -> None:
    """From now on a fatal signal leaves the stack of its thread in the data folder."""
    with suppress(OSError):
        trace = os.open(folder / _FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        # The others are still running, and reading their stacks could crash before it came to this one.
        faulthandler.enable(trace, all_threads=False)


def trace_stalls(lock: threading.RLock, folder: Path, stopping: threading.Event) -> None:
    """Keep the stacks on disk while the lock is stuck, as a kill or a reset leaves no time for that."""
    while not stopping.wait(_STALL_S):
        if not lock.acquire(timeout=_STALL_S):
            with suppress(OSError), (folder / _FILE).open("a") as trace:
                faulthandler.dump_traceback(trace)
                os.fsync(trace)
            # Last, as sending a warning to the cloud waits for the lock.
            log.error("the pipeline has stood still for %g s: %s shows where", _STALL_S, folder / _FILE)
            lock.acquire()
            clear_trace(folder)
        lock.release()


def culprits(folder: Path) -> set[str]:
    """The digests of the models that the last run's trace blames. A model's `Host` puts them there."""
    try:
        trace = (folder / _FILE).read_text(errors="replace")
    except OSError:
        return set()
    if trace:
        log.error("the last run has crashed:\n%s", trace)
    # A stall's trace shows every thread, but no model holds the pipeline's lock while it works.
    return set(re.findall(r"model_([0-9a-f]{64})", trace.partition("Fatal Python error")[2]))


def clear_trace(folder: Path) -> None:
    with suppress(OSError):
        os.truncate(folder / _FILE, 0)

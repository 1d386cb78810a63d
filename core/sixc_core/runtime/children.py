"""Programs that must not outlive their parent, or they would keep its ports."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


def start_child(command: Sequence[str], **options: Any) -> "subprocess.Popen[str]":
    """Its stderr is a pipe of text. Ctrl-C reaches only the parent, which stops it when its turn has come.

    Linux ends the child with the thread that started it, even if the parent is killed.
    """
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
        preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        **options,
    )


def _end_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)

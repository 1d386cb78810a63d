"""Tries a TFLite file of unknown origin in a child process, which a damaged one is free to crash."""

import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from sixc_core.errors import DataError, SixcError
from sixc_models.runtime.metadata import Execution
from sixc_models.runtime.model import Model
from sixc_models.runtime.network import Network, runtime
from sixc_models.runtime.timing import time_decisions

_PATIENCE_S = 60
_REFUSED = 3
_MEMORY_BYTES = 256 * 2**20


def probe(content: bytes) -> None:
    """Raise DataError unless the interpreter loads and runs this file."""
    _in_child(content, "probe")


def examine(content: bytes) -> int:
    """Raise DataError unless this sixc model works here within the limits. Gives a decision's nanoseconds."""
    return int(_in_child(content, "examine"))


def _in_child(content: bytes, job: str) -> bytes:
    command = [sys.executable, "-P", "-m", __name__, job]
    try:
        child = subprocess.run(command, input=content, capture_output=True, timeout=_PATIENCE_S, check=False)
    except subprocess.TimeoutExpired:
        raise DataError(f"one run of it takes more than {_PATIENCE_S} s") from None
    if child.returncode == _REFUSED:
        raise DataError(child.stdout.decode())
    if child.returncode in (-signal.SIGTERM, -signal.SIGINT):
        raise InterruptedError
    if child.returncode == -signal.SIGKILL:
        raise DataError("the machine ran out of memory while it was trying it")
    if child.returncode:
        raise DataError(
            "the interpreter failed on it, so it is cut short or damaged: copy or convert it again"
        )
    return child.stdout


def _run(content: bytes) -> None:
    for accelerated in (False, True):
        network = Network(content, Execution(dense=False, accelerated=accelerated))
        if odd := [tensor for tensor in network.inputs + network.outputs if tensor.dtype.kind not in "iufb"]:
            raise DataError(f"its tensor {odd[0].name!r} is {odd[0]}, and sixc handles only numbers")
        network.run(np.zeros((1, network.input_size)))


def _examine(content: bytes) -> int:
    runtime()
    _confine()
    try:
        model = Model(content)
        model.self_test()
        return time_decisions(model, model.stream(), strict=True)
    except MemoryError:
        raise DataError(f"it needs more than {_MEMORY_BYTES >> 20} MB of memory") from None


def _confine() -> None:
    """The agent beside us must keep its memory, and a child that it leaves behind must end."""
    with suppress(OSError, ValueError):  # not Linux, or already limited further
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (2 * _PATIENCE_S,) * 2)
        mapped_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + _MEMORY_BYTES,) * 2)
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    try:
        if sys.argv[1] == "examine":
            sys.stdout.write(str(_examine(sys.stdin.buffer.read())))
        else:
            _run(sys.stdin.buffer.read())
    except SixcError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(_REFUSED)

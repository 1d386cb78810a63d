"""Tries a TFLite file of unknown origin in a child process, which a damaged one is free to crash."""

import resource
import signal
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from sixc_core.errors import DataError
from sixc_core.runtime.child_jobs import DONE, Answer, Child, CrashError
from sixc_models.runtime.detector import time_decisions
from sixc_models.runtime.metadata import Execution
from sixc_models.runtime.model import Model
from sixc_models.runtime.network import Network, runtime

_PATIENCE_S = 60
_MEMORY_BYTES = 256 * 2**20


def probe(content: bytes) -> None:
    """Raise DataError unless the interpreter loads and runs this file."""
    _in_child("_run", content, _PATIENCE_S)


def examine(content: bytes, patience_s: float = _PATIENCE_S) -> int:
    """Raise DataError unless this sixc model works here within the limits. Gives a decision's nanoseconds."""
    return int(_in_child("_examine", content, patience_s))


def _in_child(work: str, content: bytes, patience_s: float) -> bytes:
    deadline, answers = time.monotonic() + patience_s, list[bytes]()
    with closing(Child(f"{__name__}:{work}")) as child:
        child.send(content)
        try:
            while DONE not in answers:
                if (left_s := deadline - time.monotonic()) <= 0:
                    raise DataError(f"one run of it takes more than {patience_s} s")
                answers += child.receive(left_s)
        except CrashError as crash:
            raise _explain(crash) from None
    return answers[0]


def _explain(crash: CrashError) -> Exception:
    if crash.status in (-signal.SIGTERM, -signal.SIGINT):
        return InterruptedError()
    if crash.status == -signal.SIGKILL:
        return DataError("the machine ran out of memory while it was trying it")
    return DataError("the interpreter failed on it, so it is cut short or damaged: copy or convert it again")


def _run(job: bytes, _: Answer) -> None:
    for accelerated in (False, True):
        network = Network(job, Execution(dense=False, accelerated=accelerated))
        if odd := [tensor for tensor in network.inputs + network.outputs if tensor.dtype.kind not in "iufb"]:
            raise DataError(f"its tensor {odd[0].name!r} is {odd[0]}, and sixc handles only numbers")
        network.run(np.zeros((1, network.input_size)))


def _examine(job: bytes, answer: Answer) -> None:
    runtime()
    _confine()
    try:
        model = Model(job)
        model.self_test()
        answer(b"%d" % time_decisions(model, model.stream(), strict=True))
    except MemoryError:
        raise DataError(f"it needs more than {_MEMORY_BYTES >> 20} MB of memory") from None


def _confine() -> None:
    """The agent beside us must keep its memory, and a child that it leaves behind must end."""
    with suppress(OSError, ValueError):  # not Linux, or already limited further
        resource.setrlimit(resource.RLIMIT_CPU, (2 * _PATIENCE_S,) * 2)
        mapped_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + _MEMORY_BYTES,) * 2)

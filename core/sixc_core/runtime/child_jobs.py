"""Work that may crash, hang or eat memory, done in a Python process of its own.

A child reads its jobs from stdin, since they may hold a password. It answers on stdout, in frames of a
kind, a length and that many bytes. It ends as soon as its parent is gone, even if that was killed.
"""

import os
import resource
import select
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from struct import Struct
from typing import get_type_hints

import msgspec

from sixc_core.errors import DataError, SixcError

Answer = Callable[[bytes], None]
"""A child's work is a function of `job` and one of these, which it calls with any bytes but none."""
DONE = b""
"""Follows a job's last answer."""

_HEAD = Struct("<cI")
_JOB, _ANSWER, _REFUSAL, _TRACEBACK = b"j", b"a", b"r", b"t"
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass
class CrashError(Exception):
    status: int
    """Negative for a signal."""
    traceback: str = ""


class Child:
    def __init__(self, work: str) -> None:
        """`work` is `module:function`. Only the child imports it."""
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, work],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,
        )
        assert self.process.stdin
        assert self.process.stdout
        self._jobs, self._answers = self.process.stdin, self.process.stdout
        self._unread = bytearray()

    def send(self, job: object) -> None:
        with suppress(BrokenPipeError):  # `receive` tells that it has died
            self._jobs.write(_frame(_JOB, msgspec.msgpack.encode(job)))
            self._jobs.flush()

    def receive(self, wait_s: float | None = None) -> list[bytes]:
        """The answers that have become whole. It never waits for the rest of one, which may take any time.

        A `SixcError` of the work is raised here as a `DataError`, and any other end as a `CrashError`.
        """
        poll, answers = select.poll(), []
        poll.register(self._answers, select.POLLIN)
        if not poll.poll(None if wait_s is None else 1000 * wait_s):
            return []
        if not (block := os.read(self._answers.fileno(), 2**16)):
            raise CrashError(self.process.wait())
        self._unread += block
        while len(self._unread) >= _HEAD.size:
            kind, size = _HEAD.unpack_from(self._unread)
            if len(self._unread) < (end := _HEAD.size + size):
                break
            content = bytes(self._unread[_HEAD.size : end])
            del self._unread[:end]
            if kind == _REFUSAL:
                raise DataError(content.decode())
            if kind == _TRACEBACK:
                raise CrashError(1, content.decode())
            answers.append(content)
        return answers

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(BrokenPipeError):
            self._jobs.close()
        self._answers.close()


def _frame(kind: bytes, content: bytes) -> bytes:
    return _HEAD.pack(kind, len(content)) + content


def _serve(name: str) -> None:
    answers = os.fdopen(os.dup(1), "wb", closefd=False)  # so that only the exit ends them
    os.dup2(2, 1)  # what a library prints is no answer
    threading.Thread(target=_exit_once_unread, args=(answers.fileno(),), daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # Linux must pick this process if memory runs out
        Path("/proc/self/oom_score_adj").write_text("1000")

    def say(content: bytes, kind: bytes = _ANSWER) -> None:
        answers.write(_frame(kind, content))
        answers.flush()

    try:
        work = resolve_name(name)
        while head := sys.stdin.buffer.read(_HEAD.size):
            job = sys.stdin.buffer.read(_HEAD.unpack(head)[1])
            work(msgspec.msgpack.decode(job, type=get_type_hints(work)["job"]), say)
            say(DONE)
    except SixcError as error:
        say(str(error).encode(errors="replace"), _REFUSAL)
    except Exception:  # noqa: BLE001 (the parent raises it)
        say(traceback.format_exc().encode(errors="replace"), _TRACEBACK)


def _exit_once_unread(pipe: int) -> None:
    poll = select.poll()
    poll.register(pipe, select.POLLERR)
    poll.poll()
    os._exit(1)


if __name__ == "__main__":
    _serve(sys.argv[1])

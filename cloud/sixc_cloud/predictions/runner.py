"""Starts the child processes, a few at a time, and reads their answers."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from tempfile import TemporaryFile

import msgspec

from sixc_cloud.errors import ThrottledError
from sixc_cloud.predictions.job import PATIENCE_S, REFUSED, Job
from sixc_core.children import ONE_THREAD
from sixc_core.errors import ConfigError, DataError
from sixc_core.releases.source import how_to_add

MAX_RUNNING = 2
_BLOCK_BYTES = 2**18

_children: list["subprocess.Popen[bytes]"] = []
_starting = threading.Lock()


class Run:
    """A child ends by itself when it is stuck or nobody reads, which frees its place."""

    def __init__(self, job: Job) -> None:
        if not find_spec("pandas"):
            raise ConfigError(f"running a model in the cloud needs pandas, which {how_to_add('train')}")
        with _starting:
            _children[:] = [child for child in _children if child.poll() is None]
            if len(_children) >= MAX_RUNNING:
                raise ThrottledError(f"{MAX_RUNNING} predictions are running already: try again in a moment")
            self._complaints = TemporaryFile()  # noqa: SIM115 (until `close`; a full pipe would block the child)
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "sixc_cloud.predictions.child"],
                stdin=subprocess.PIPE,  # not an argument: the job holds the database's password
                stdout=subprocess.PIPE,
                stderr=self._complaints,
                env=os.environ | ONE_THREAD,
            )
            _children.append(self._child)
        assert self._child.stdin
        with suppress(BrokenPipeError), self._child.stdin as stdin:
            stdin.write(msgspec.json.encode(job))

    def blocks(self) -> Iterator[bytes]:
        """Raises DataError, also after some blocks, if the child fails."""
        assert self._child.stdout
        while block := self._child.stdout.read(_BLOCK_BYTES):
            if len(block) < _BLOCK_BYTES:  # the last: a short answer is judged before any of it is sent
                self._check()
            yield block
        self._check()

    def close(self) -> None:
        assert self._child.stdout
        self._child.kill()
        self._child.wait()
        self._child.stdout.close()
        self._complaints.close()

    def _check(self) -> None:
        if not (status := self._child.wait()):
            return
        if status == -signal.SIGALRM:
            raise DataError(f"the prediction took more than {PATIENCE_S} s: choose a shorter range, or CSV")
        self._complaints.seek(0)
        last_words = self._complaints.read().decode(errors="replace").strip().rpartition("\n")[2][:1000]
        if status == REFUSED:
            raise DataError(last_words)
        cause = signal.strsignal(-status) if status < 0 else last_words
        raise DataError(
            f"the model failed while it ran ({cause}): it may be damaged, so train or wrap it again"
        )

"""Starts the backtests' processes, a few at a time, and reads their answers."""

import signal
import threading
from collections.abc import Iterator

from sixc_cloud.features.backtest.job import PATIENCE_S, REFUSED, Job
from sixc_cloud.platform.errors import ThrottledError
from sixc_cloud.platform.jobs.children import Child, check_train_extra
from sixc_core.errors import DataError

MAX_RUNNING = 2
_BLOCK_BYTES = 2**18

_children: list[Child] = []
_starting = threading.Lock()


class Backtest:
    """Its process ends by itself when it is stuck or nobody reads, which frees its place."""

    def __init__(self, job: Job) -> None:
        check_train_extra("running a model")
        with _starting:
            _children[:] = [child for child in _children if child.process.poll() is None]
            if len(_children) >= MAX_RUNNING:
                raise ThrottledError(f"{MAX_RUNNING} backtests are running already: try again in a moment")
            self._child = Child("sixc_cloud.features.backtest.worker")
            _children.append(self._child)
        self._child.send(job)

    def blocks(self) -> Iterator[bytes]:
        """Raises DataError, also after some blocks, if the process fails."""
        while block := self._child.answers.read(_BLOCK_BYTES):
            if len(block) < _BLOCK_BYTES:  # the last: a short answer is judged before any of it is sent
                self._check()
            yield block
        self._check()

    def close(self) -> None:
        self._child.close()

    def _check(self) -> None:
        status = self._child.process.wait()
        if status == REFUSED:
            raise DataError(self._child.last_words().rpartition("\n")[2])
        if status == -signal.SIGALRM:
            raise DataError(f"the backtest took more than {PATIENCE_S} s: choose a shorter range")
        if status:
            raise DataError(f"the backtest failed: {self._child.cause_of_death()}")

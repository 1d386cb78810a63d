"""Starts the backtests' processes, a few at a time, and reads their answers."""

import signal
import threading
from collections.abc import Iterator

from sixc_cloud.features.backtest.messages import PATIENCE_S, BacktestRequest
from sixc_cloud.platform.errors import ThrottledError
from sixc_cloud.platform.jobs.children import check_train_extra, explain_crash, start_in_background
from sixc_core.errors import DataError
from sixc_core.runtime.child_jobs import DONE, Child, CrashError

MAX_RUNNING = 2
_BLOCK_BYTES = 2**18

_children: list[Child] = []
_starting = threading.Lock()


class Backtest:
    """Its process ends by itself when it is stuck or nobody reads, which frees its place."""

    def __init__(self, job: BacktestRequest) -> None:
        check_train_extra("running a model")
        with _starting:
            _children[:] = [child for child in _children if child.process.poll() is None]
            if len(_children) >= MAX_RUNNING:
                raise ThrottledError(f"{MAX_RUNNING} backtests are running already: try again in a moment")
            self._child = start_in_background("sixc_cloud.features.backtest.worker:work")
            _children.append(self._child)
        self._child.send(job)

    def blocks(self) -> Iterator[bytes]:
        """Raises DataError, also after some blocks, if the process fails."""
        block = bytearray()
        while DONE not in (answers := self._receive()):
            # In large blocks, so that a short answer has succeeded before any of it is sent.
            block += b"".join(answers)
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        self.close()
        yield b"".join([block, *answers])

    def close(self) -> None:
        self._child.close()

    def _receive(self) -> list[bytes]:
        try:
            return self._child.receive()
        except CrashError as crash:
            if crash.status == -signal.SIGALRM:
                raise DataError(
                    f"the backtest took more than {PATIENCE_S} s: choose a shorter range"
                ) from None
            raise DataError(f"the backtest failed: {explain_crash(crash)}") from None

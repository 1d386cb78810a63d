"""Threads that a process cannot do without. If one dies, the process must not live on as if all were well."""

import logging
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from sixc_core.errors import SixcError

log = logging.getLogger(__name__)

T = TypeVar("T")


def in_background(name: str, work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, one that hangs does not keep the process from ending."""
    result = Future[T]()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:  # noqa: BLE001 (it is raised to whoever asks for the result)
            result.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return result


class Workers:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._failure: BaseException | None = None
        self._on_stop: list[Callable[[], object]] = []
        self.handle_elsewhere: Callable[[BaseException], bool] = lambda _: False
        """Gets the error that ended a thread, and says whether the process can do without that one."""
        # Also covers threads that libraries start, such as paho's.
        threading.excepthook = lambda hook: self._thread_died(hook.exc_value or hook.exc_type())

    def start(self, name: str, work: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=work, name=name, daemon=True)
        thread.start()
        return thread

    def stop_on_signals(self) -> None:
        """A terminal that closes is one of them, except under `nohup`."""
        hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
        for number in (signal.SIGINT, signal.SIGTERM, *hangup):
            # A handler interrupts the main thread anywhere, even while it holds a lock that `stop` needs.
            signal.signal(number, lambda *_: self.start("stop", self.stop))

    def on_stop(self, wake: Callable[[], object]) -> None:
        self._on_stop.append(wake)

    def stop(self) -> None:
        self.stopping.set()
        for wake in self._on_stop:
            wake()

    def fail(self, error: BaseException) -> None:
        if not isinstance(error, SixcError):
            log.critical("a thread died: %r", error)
        self._failure = self._failure or error
        self.stop()

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _thread_died(self, error: BaseException) -> None:
        if not self.handle_elsewhere(error):
            self.fail(error)

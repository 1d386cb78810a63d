"""A Modbus coil as an output."""

import logging
import threading
from collections.abc import Callable
from typing import ClassVar, Self

from sixc_device.drivers.hardware import HardwareError
from sixc_device.drivers.modbus_link import Connection, Link

log = logging.getLogger(__name__)

_closed: dict[str, threading.Thread] = {}
"""By coil: writers that may still have their last value to deliver."""


class Coil:
    """A thread does the writing, so that nothing waits for the bus. The latest value wins."""

    verify_every_s: ClassVar[float] = 5
    retry_s: ClassVar[float] = 1

    def __init__(
        self, link: Link, address: int, value: float, active_low: bool, on_health: Callable[[str], object]
    ) -> None:
        """`on_health` is told each new problem, and an empty text when the coil follows."""
        self._link, self._address, self._active_low = link, address, active_low
        self._value = value
        self._on_health = on_health
        self._problem: str | None = None
        self._tried = threading.Event()
        self._changed = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name=f"coil {address} of {link}", daemon=True)
        self._forerunner = _closed.pop(self._thread.name, None)
        self._thread.start()

    @property
    def value(self) -> float:
        return self._value

    @value.setter
    def value(self, value: float) -> None:
        self._value = value
        self._changed.set()

    def confirmed(self) -> Self:
        """Wait until the device has taken the first value."""
        self._tried.wait()
        if problem := self._problem:
            self.close()
            raise HardwareError(problem)
        return self

    def close(self) -> None:
        """The value is written a last time, for which `wait_for_closed_coils` waits."""
        _closed[self._thread.name], self._closing = self._thread, True
        self._changed.set()

    def _run(self) -> None:
        if self._forerunner:
            self._forerunner.join()
        with self._link.shared() as connection:
            must_write = True
            while not self._closing:
                self._changed.clear()
                problem = self._follow(connection, must_write)
                if problem != self._problem and not self._closing:
                    self._problem = problem
                    self._on_health(problem)
                self._tried.set()
                pause_s = self.retry_s if problem else self.verify_every_s
                must_write = self._closing or self._changed.wait(pause_s) or bool(problem)
            if problem := self._follow(connection, must_write=True):
                log.warning("%s may not be at its safe level: %s", self._thread.name, problem)

    def _follow(self, connection: Connection, must_write: bool) -> str:
        """Reading it back finds a device that has restarted, or that someone else has switched."""
        state, problem = bool(self._value) != self._active_low, ""
        for _ in range(2):  # one disturbed request is no fault
            try:
                if must_write or connection.ask(self._link, "read_coils", self._address).bits[:1] != [state]:
                    connection.ask(self._link, "write_coil", self._address, value=state)
            except Exception as error:  # noqa: BLE001 (the output's fault, which must not end the agent)
                problem, must_write = str(error) or repr(error), True
            else:
                return ""
        return problem


def wait_for_closed_coils() -> None:
    for thread in list(_closed.values()):
        thread.join()

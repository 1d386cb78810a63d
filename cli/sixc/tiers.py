"""A cloud, a gateway or an agent as a child process, for the commands that run several of them."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping

from sixc_core.runtime.children import start_child

_STOP_TIMEOUT_S = 10


class Tier:
    """`sixc ARGUMENTS`. Secrets go in `environment`, since other users can see a command line."""

    def __init__(
        self, name: str, arguments: list[str], environment: Mapping[str, str], log: Callable[[str], object]
    ) -> None:
        self.name = name
        self._command = [sys.executable, "-m", "sixc", *arguments]
        self._environment = {**os.environ, **environment}
        self._log = log
        self.start()

    def start(self) -> None:
        self._last_line = ""
        self._process = start_child(self._command, env=self._environment)
        self._reader = threading.Thread(target=self._follow_log, daemon=True)
        self._reader.start()

    def cause_of_end(self) -> str | None:
        """None while it runs."""
        if (status := self._process.poll()) is None:
            return None
        self._reader.join()
        return f"signal {-status}" if status < 0 else self._last_line.removeprefix("error: ")

    @property
    def has_failed(self) -> bool:
        return bool(self._process.poll())

    def kill(self) -> None:
        self._process.kill()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def wait(self, timeout_s: float = _STOP_TIMEOUT_S) -> None:
        try:
            self._process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _follow_log(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                self._log(line)
                self._last_line = line.strip()


def stop_together(tiers: Iterable[Tier]) -> None:
    for tier in (tiers := list(tiers)):
        tier.ask_to_stop()
    for tier in tiers:
        tier.wait()

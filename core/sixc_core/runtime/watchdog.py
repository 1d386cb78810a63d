"""Signs of life for whoever restarts a hung process: systemd or, without it, the hardware watchdog."""

import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

from sixc_core.errors import ConfigError

FEED_EVERY_S = 2
_PATIENCE_S = 10


class Watchdog:
    def __init__(self, device: Path | None = None) -> None:
        # Taken out, or children such as Mosquitto would report to systemd too.
        self._systemd = os.environ.pop("NOTIFY_SOCKET", "")
        self._hardware = None
        # Only one process can hold the device, and where there is a systemd it is that one.
        if device and not self._systemd:
            try:
                self._hardware = device.open("wb", buffering=0)
            except OSError as error:
                raise ConfigError(f"cannot open the watchdog {device}: {error.strerror}") from None

    def ready(self) -> None:
        self._notify(b"READY=1")

    def feed(self) -> None:
        self._notify(b"WATCHDOG=1")
        if self._hardware:
            self._hardware.write(b".")

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For a wait that has no end in sight and is no hang, such as for a cloud that is down."""
        over = threading.Event()

        def keep_feeding() -> None:
            while not over.wait(FEED_EVERY_S):
                self.ready()
                self.feed()

        threading.Thread(target=keep_feeding, name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def stand_down(self) -> None:
        """For an orderly stop only. After a failure the watchdog should bite."""
        self._notify(b"STOPPING=1")
        if self._hardware:
            self._hardware.write(b"V")  # the kernel's "magic close"
            self._hardware.close()

    def _notify(self, state: bytes) -> None:
        if self._systemd:
            address = "\0" + self._systemd[1:] if self._systemd.startswith("@") else self._systemd
            # A supervisor that is busy or gone must not hold up the thread that keeps the rules' time.
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
                channel.sendto(state, socket.MSG_DONTWAIT, address)


class WatchdogTimer:
    """Takes systemd's part for a child process, which gets `address` as its NOTIFY_SOCKET."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._deadline = inf
        self.address = ""
        if sys.platform == "linux":  # only Linux has sockets that need no file
            self._socket.bind("")
            self.address = "@" + self._socket.getsockname()[1:].decode()

    def has_run_out(self) -> bool:
        """It runs from a child's first sign of life until its orderly stop."""
        with suppress(BlockingIOError):
            while self.address:
                stopping = self._socket.recv(64) == b"STOPPING=1"
                self._deadline = inf if stopping else time.monotonic() + _PATIENCE_S
        return time.monotonic() > self._deadline

    def disarm(self) -> None:
        """For a child that has ended."""
        self.has_run_out()
        self._deadline = inf

    def close(self) -> None:
        self._socket.close()

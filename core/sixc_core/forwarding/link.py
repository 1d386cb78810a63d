"""A connection that keeps coming back. It runs in a thread of its own and only ever hands messages on."""

import logging
import random
import threading
import time
from abc import ABC, abstractmethod
from typing import Protocol

from sixc_core.errors import RefusedError, SixcError
from sixc_core.trust.tls import explain

log = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.2


class Listener(Protocol):
    """Called from the link's threads, so each method must only enqueue."""

    def link_up(self) -> None: ...
    def link_down(self) -> None: ...
    def link_message(self, topic: str, payload: bytes) -> None: ...


class Unconcerned:
    """A listener that ignores what it does not override."""

    def link_up(self) -> None: ...
    def link_down(self) -> None: ...
    def link_message(self, topic: str, payload: bytes) -> None: ...


class Link(ABC):
    """Keeps a connection up. What goes over it is the subclass's business."""

    def __init__(self, peer: str, longest_pause_s: float, *, patient: bool = False) -> None:
        """A `patient` one says nothing of its first failures, as its peer is only just starting."""
        self.peer = peer
        self.problem = "not connected yet"
        """Why the link is down; empty while it is up."""
        self._longest_pause_s = longest_pause_s
        self._closed = threading.Event()
        self._quiet_until = time.monotonic() + 5 * patient

    def run(self, listener: Listener) -> None:
        """Connect again and again until closed. Only a refused join token ends it early."""
        pause_s = _FIRST_PAUSE_S
        while not self._closed.is_set():
            began = time.monotonic()
            try:
                self._session(listener)
            except RefusedError:
                raise
            except (OSError, SixcError) as error:
                self._report(explain(error))
            listener.link_down()
            if time.monotonic() - began > self._longest_pause_s:
                pause_s = _FIRST_PAUSE_S
            # The jitter keeps a whole site from returning in the same instant.
            self._closed.wait(pause_s * random.uniform(0.5, 1))
            pause_s = min(pause_s * 1.5, self._longest_pause_s)

    def close(self) -> None:
        self._closed.set()
        self.drop()

    @abstractmethod
    def send(self, payload: bytes) -> None:
        """Never blocks. While the link is down the message is dropped; the outbox still has it."""

    @abstractmethod
    def drop(self) -> None:
        """End the present connection, so that a new one is made."""

    @abstractmethod
    def _session(self, listener: Listener) -> None:
        """Connect, call `_established`, and raise once the connection has ended."""

    def _established(self, listener: Listener) -> None:
        self.problem = ""
        log.info("connected to %s", self.peer)
        listener.link_up()

    def _report(self, problem: str) -> None:
        if time.monotonic() < self._quiet_until and self.problem:
            return
        if problem != self.problem and not self._closed.is_set():
            log.warning("no link to %s: %s; trying again", self.peer, problem)
        self.problem = problem

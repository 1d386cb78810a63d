"""A limit on open connections that acts before TLS has set memory aside for one.

At the limit a new connection takes the place of an idle one, so that idle ones keep nobody out.
"""

import resource
import socket
from asyncio.sslproto import SSLProtocol
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

# A TLS record has at most 16 kB.
_TLS_BUFFER_BYTES = 32 * 1024

_End = Sequence[Any] | None
_Ends = tuple[Any, ...]
"""The peer's host and port, and our own."""


def allow_many_files() -> None:
    """The usual 1,024 open files would be the real limit on connections."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


class ConnectionLimit(socket.socket):
    """Takes over a listening socket, for asyncio to serve. Only that loop's thread may use it."""

    def __init__(self, listener: socket.socket, capacity: int) -> None:
        super().__init__(fileno=listener.detach())
        allow_many_files()
        # asyncio fills a read buffer of 256 kB for each TLS connection, and has no option for its size.
        SSLProtocol.max_size = _TLS_BUFFER_BYTES
        # Connections inherit it, so a peer that has vanished does not keep its place for good.
        self.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.capacity = capacity
        self._admitted: dict[_Ends, socket.socket] = {}
        """The one that has been idle for longest comes first."""
        self._uses: dict[_Ends, int] = {}
        self._has_displaced = False

    def accept(self) -> tuple[socket.socket, Any]:
        if self._has_displaced:
            # One for each turn of the loop, which frees the old connection and hears the new one.
            self._has_displaced = False
            raise BlockingIOError
        connection, address = super().accept()
        if len(self._admitted) >= self.capacity:
            self._admitted = {ends: each for ends, each in self._admitted.items() if each.fileno() >= 0}
        if len(self._admitted) >= self.capacity and not self._displace():
            connection.close()
            raise ConnectionAbortedError  # which asyncio takes as "no connection after all"
        ends = _ends(address, connection.getsockname())
        self._admitted.pop(ends, None)
        self._admitted[ends] = connection
        return connection, address

    def in_use(self, peer: _End, local: _End) -> AbstractContextManager[None]:
        """The connection between these addresses keeps its place meanwhile."""
        return self._counting(_ends(peer, local), 1)

    def idle(self, peer: _End, local: _End) -> AbstractContextManager[None]:
        """A pause within `in_use`."""
        return self._counting(_ends(peer, local), -1)

    @contextmanager
    def _counting(self, ends: _Ends, uses: int) -> Iterator[None]:
        self._count(ends, uses)
        try:
            yield
        finally:
            self._count(ends, -uses)

    def _count(self, ends: _Ends, uses: int) -> None:
        if total := self._uses.pop(ends, 0) + uses:
            self._uses[ends] = total
        if connection := self._admitted.pop(ends, None):
            self._admitted[ends] = connection

    def _displace(self) -> bool:
        """The host with the most idle connections loses one, so a flood only ever displaces itself."""
        if not (idle := [ends for ends in self._admitted if self._uses.get(ends, 0) <= 0]):
            return False
        ((host, _),) = Counter(ends[0] for ends in idle).most_common(1)
        with suppress(OSError):  # asyncio sees the end, and closes it
            self._admitted.pop(next(ends for ends in idle if ends[0] == host)).shutdown(socket.SHUT_RDWR)
        self._has_displaced = True
        return True


def _ends(peer: _End, local: _End) -> _Ends:
    return (*(peer or ())[:2], *(local or ())[:2])

"""A limit on open connections that acts before TLS has set memory aside for one."""

import socket
from asyncio.sslproto import SSLProtocol
from typing import Any

# asyncio fills a read buffer of this size for each TLS connection. Its own is 256 kB; a record has 16 kB.
SSLProtocol.max_size = 32 * 1024


class Turnstile(socket.socket):
    """Takes over a listening socket, for asyncio to serve."""

    def __init__(self, listener: socket.socket, limit: int) -> None:
        super().__init__(fileno=listener.detach())
        # Connections inherit it, so a peer that has vanished does not keep its place for good.
        self.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.limit = limit
        self._admitted: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if len(self._admitted) >= self.limit:
            self._admitted = [each for each in self._admitted if each.fileno() >= 0]
        if len(self._admitted) >= self.limit:
            connection.close()
            raise ConnectionAbortedError  # which asyncio takes as "no connection after all"
        self._admitted.append(connection)
        return connection, address

"""The one outgoing WebSocket to the cloud, which works from behind NAT and proxies."""

import queue
import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from websockets.exceptions import InvalidProxy, InvalidStatus, ProxyError, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.sync.connection import Connection

from sixc_core.errors import UnreachableError
from sixc_core.forwarding.link import Link, Listener
from sixc_core.protocol.wire import MAX_MESSAGE_BYTES, Roster, encode
from sixc_core.runtime.addresses import is_loopback
from sixc_core.trust.https import Peer
from sixc_core.trust.identity import Identity
from sixc_core.trust.tls import cloud_context
from sixc_gateway.forwarding.metering import Meter

# A server that answers with an error costs a whole TLS handshake each time. That many take two minutes.
_REFUSALS_BEFORE_THRIFT = 24
_THRIFTY_PAUSE_S = 50


class Uplink(Link):
    def __init__(self, identity: Identity) -> None:
        super().__init__("the cloud", longest_pause_s=10)
        self._url = identity.addresses[0]
        self._bearer = f"{identity.admission.key}.{identity.secret}"
        self._tls = cloud_context(identity.ca) if self._url.startswith("https:") else None
        self.cloud = Peer(self._url, self._tls, self._bearer)
        """For the calls that are not part of the stream."""
        self.meter = Meter()
        self._refusals = 0
        self._connection: Connection | None = None
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def send(self, payload: bytes) -> None:
        if self._connection:
            self._outgoing.put(payload)

    def drop(self) -> None:
        if connection := self._connection:
            # A closing handshake would wait on the very link that has stalled.
            with suppress(OSError):
                socket.socket.shutdown(connection.socket, socket.SHUT_RDWR)

    def _session(self, listener: Listener) -> None:
        if self._refusals >= _REFUSALS_BEFORE_THRIFT and self._closed.wait(_THRIFTY_PAUSE_S):
            return
        try:
            with self._connect() as connection:
                self._refusals = 0
                self._converse(connection, listener)
        except InvalidStatus as error:
            self._refusals += 1
            if error.response.status_code == HTTPStatus.FORBIDDEN:
                # Readings could never leave here, so devices are to keep them and look for a replacement.
                # If the cloud relents, its own roster undoes this.
                listener.link_message("", encode(Roster({})))
                raise UnreachableError(
                    "it does not accept this identity, which may have been revoked"
                ) from None
            raise UnreachableError(str(error)) from None
        except (ProxyError, InvalidProxy) as error:
            raise UnreachableError(f"the proxy has failed: {getattr(error, 'msg', error)}") from None
        except (WebSocketException, EOFError):
            pass
        finally:
            self.meter.detach()
        raise UnreachableError("the connection ended")

    def _connect(self) -> Connection:
        meter = self.meter

        class MeteredConnection(ClientConnection):
            def __init__(self, connection: socket.socket, *args: Any, **options: Any) -> None:
                meter.attach(connection)
                super().__init__(connection, *args, **options)

        return connect(
            "ws" + self._url.removeprefix("http") + "/uplink",
            ssl=self._tls,
            additional_headers={"Authorization": f"Bearer {self._bearer}"},
            user_agent_header=None,
            proxy=None if is_loopback(urlsplit(self._url).hostname or "") else True,
            open_timeout=30,
            close_timeout=1,
            ping_interval=None,  # hellos are the keep-alive
            max_size=MAX_MESSAGE_BYTES,
            create_connection=MeteredConnection,
        )

    def _converse(self, connection: Connection, listener: Listener) -> None:
        self._outgoing = outgoing = queue.SimpleQueue[bytes | None]()

        def transmit() -> None:
            with suppress(WebSocketException, OSError):
                while payload := outgoing.get():
                    connection.send(payload)

        threading.Thread(target=transmit, name="uplink-send", daemon=True).start()
        self._connection = connection
        try:
            self._established(listener)
            while not self._closed.is_set():
                listener.link_message("", connection.recv(decode=False))
        finally:
            self._connection = None
            outgoing.put(None)

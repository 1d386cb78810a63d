"""amqtt inside the gateway's process, so that nothing needs installing.

On its own it does not keep clients apart. A failed login can end another client's subscriptions, wills
pass the access rules, retained messages and old sessions reach the wrong client, and packets have no
limit. So each CONNECT is checked here, before amqtt sees it.
"""

import asyncio
import hmac
import logging
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.errors import AMQTTError, MQTTError, NoDataError
from amqtt.mqtt.connack import NOT_AUTHORIZED, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket
from amqtt.session import Session

from sixc_core.forwarding.mqtt import down_topic, up_topic
from sixc_core.protocol.wire import MAX_MESSAGE_BYTES
from sixc_core.runtime.connection_limit import ConnectionLimit
from sixc_core.runtime.workers import Workers
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers import GATEWAY_USER

log = logging.getLogger(__name__)

SPARE_CONNECTIONS = 256
"""Beyond one for each user."""
_MAX_CONNECT_BYTES = 1024
_MAX_UNREAD_BYTES = 4 * MAX_MESSAGE_BYTES
_LISTENER = "default"


class Timeouts(NamedTuple):
    connect_s: float = 10
    silence_s: float = 90
    """Three times the keep-alive of our clients, which amqtt does not enforce."""


class _Reader(StreamReaderAdapter):
    """Caps each read, and can hand out once more what it has read so far."""

    def __init__(self, reader: asyncio.StreamReader, transport: asyncio.WriteTransport) -> None:
        super().__init__(reader)
        self._transport = transport
        self._recorded = b""
        self._admitted = False
        self.heard = True

    def rewind(self) -> None:
        self._admitted = True

    async def read(self, n: int = -1) -> bytes:
        if self._admitted and self._recorded:
            data, self._recorded = self._recorded[:n], self._recorded[n:]
            return data
        limit = MAX_MESSAGE_BYTES if self._admitted else _MAX_CONNECT_BYTES - len(self._recorded)
        if not 0 <= n <= limit:
            self._transport.abort()
            raise asyncio.IncompleteReadError(b"", n)
        data = await super().read(n)
        self.heard = True
        if not self._admitted:
            self._recorded += data
        return data


class _GuardedBroker(Broker):
    def __init__(self, limit: ConnectionLimit, timeouts: Timeouts) -> None:
        super().__init__({"listeners": {_LISTENER: {"type": "external"}}, "plugins": {}})
        self._limit = limit
        self._timeouts = timeouts
        self._verifiers: Mapping[str, str] = {}
        self._connections: dict[str, tuple[asyncio.WriteTransport, asyncio.Event]] = {}

    def admit(self, verifiers: Mapping[str, str]) -> None:
        for user, (transport, _) in self._connections.items():
            if verifiers.get(user) != self._verifiers.get(user):
                transport.abort()
        self._verifiers = verifiers

    async def accept(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        reader, adapter = _Reader(stream, writer.transport), StreamWriterAdapter(writer)
        try:
            with suppress(AMQTTError, MQTTError, NoDataError, OSError, EOFError, ValueError):
                connect = await asyncio.wait_for(ConnectPacket.from_stream(reader), self._timeouts.connect_s)
                if self._is_welcome(connect):
                    with self._limit.in_use(*map(writer.get_extra_info, ("peername", "sockname"))):
                        await self._serve(connect, reader, adapter, writer.transport)
                else:
                    await ConnackPacket.build(0, NOT_AUTHORIZED).to_stream(adapter)
        finally:
            writer.close()

    def _is_welcome(self, connect: ConnectPacket) -> bool:
        user = connect.username or ""
        known = hmac.compare_digest(verifier(connect.password or ""), self._verifiers.get(user, ""))
        own_will = not connect.will_flag or connect.will_topic == up_topic(user)
        return known and connect.client_id == user and bool(connect.clean_session_flag) and own_will

    async def _serve(
        self,
        connect: ConnectPacket,
        reader: _Reader,
        writer: StreamWriterAdapter,
        transport: asyncio.WriteTransport,
    ) -> None:
        user = connect.username or ""
        # The earlier connection ends first, so that its will cannot follow this one's hello.
        while earlier := self._connections.get(user):
            earlier[0].abort()
            await earlier[1].wait()
        if not self._is_welcome(connect):  # revoked while it waited
            return
        ended = asyncio.Event()
        self._connections[user] = transport, ended
        watch = asyncio.create_task(_watch(reader, transport, self._timeouts.silence_s))
        try:
            reader.rewind()
            await self.external_connected(reader, writer, _LISTENER)
        finally:
            watch.cancel()
            transport.abort()
            del self._connections[user]
            ended.set()

    async def _authenticate(self, session: Session, _: Any) -> bool:
        return True  # `accept` has

    async def _topic_filtering(self, session: Session, topic: str, action: Action) -> bool:
        user = session.username or ""
        if action is Action.RECEIVE and (connection := self._connections.get(user)):
            # A client that does not read loses messages, as with Mosquitto, instead of filling memory.
            return connection[0].get_write_buffer_size() < _MAX_UNREAD_BYTES
        return user == GATEWAY_USER or topic == (up_topic if action is Action.PUBLISH else down_topic)(user)

    async def retain_message(self, *_: Any, **__: Any) -> None:
        """Nothing is retained."""


async def _watch(reader: _Reader, transport: asyncio.WriteTransport, silence_s: float) -> None:
    while reader.heard:
        reader.heard = False
        await asyncio.sleep(silence_s)
    transport.abort()


class EmbeddedBroker:
    def __init__(
        self, listener: socket.socket, tls: ssl.SSLContext, workers: Workers, timeouts: Timeouts | None = None
    ) -> None:
        for chatty in ("amqtt", "transitions"):
            logging.getLogger(chatty).setLevel(logging.CRITICAL)
        self._loop = asyncio.new_event_loop()
        self._limit = ConnectionLimit(listener, SPARE_CONNECTIONS)
        self._broker = self._loop.run_until_complete(self._start(tls, timeouts or Timeouts()))
        workers.start("broker", self._loop.run_forever)

    def admit(self, verifiers: Mapping[str, str]) -> None:
        self._limit.capacity = len(verifiers) + SPARE_CONNECTIONS
        self._loop.call_soon_threadsafe(self._broker.admit, dict(verifiers))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        self.admit({})

    async def _start(self, tls: ssl.SSLContext, timeouts: Timeouts) -> _GuardedBroker:
        broker = _GuardedBroker(self._limit, timeouts)
        await broker.start()
        self._server = await asyncio.start_server(
            broker.accept, sock=self._limit, ssl=tls, ssl_handshake_timeout=timeouts.connect_s
        )
        return broker

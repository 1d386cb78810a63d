"""A client of the site broker. Everything goes at QoS 0, since only our own acknowledgement counts."""

import select
import socket
import ssl
import threading
import time
from abc import abstractmethod
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from sixc_core.errors import UnreachableError
from sixc_core.forwarding.link import Link, Listener

_KEEPALIVE_S = 30
_CONNECT_TIMEOUT_S = 15
# A broker allows half a keep-alive more, so a ping may be this late.
_IDLE_S = 5


def up_topic(key: str) -> str:
    """Where a device publishes. An empty message there is its will."""
    return f"sixc/{key}/up"


def down_topic(key: str) -> str:
    return f"sixc/{key}/down"


class Login(NamedTuple):
    host: str
    port: int
    tls: ssl.SSLContext | None
    user: str
    password: str
    subscribe: str | list[tuple[str, int]]
    publish: str = ""
    """The topic of `send` and of the will."""


def connect(client: Client, login: Login, **options: Any) -> socket.socket:
    if login.user:
        client.username_pw_set(login.user, login.password or None)
    if login.tls:
        client.tls_set_context(login.tls)
    client.connect(login.host, login.port, **options)
    if not isinstance(connection := client.socket(), socket.socket):
        raise UnreachableError("the connection ended")
    # Without this, each small message waits 40 ms for the previous one's TCP acknowledgement.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def has_decrypted(connection: socket.socket) -> bool:
    """Whether TLS holds bytes that it has taken off the socket, where no `poll` would find them."""
    return isinstance(connection, ssl.SSLSocket) and connection.pending() > 0


class _Connection:
    """Whoever publishes writes to the socket at once, so the link's thread wakes up only to read.

    paho's own thread would be woken through a socket pair for each message, and once a second besides.
    """

    def __init__(self, client: Client, login: Login) -> None:
        self._client = client
        self._socket = connect(client, login, keepalive=_KEEPALIVE_S)
        self._descriptor = self._socket.fileno()
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)
        # TLS allows one thread at a time.
        self._lock = threading.RLock()

    def publish(self, topic: str, payload: bytes, retain: bool) -> None:
        with self._lock:
            was_full = self._client.want_write()
            self._client.publish(topic, payload, retain=retain)
            if self._client.want_write() and not was_full:
                with suppress(OSError):
                    self._bell_push.send(b"!")

    def turn(self) -> bool:
        """Wait for traffic, and deal with it. False once the connection has ended."""
        client, poll = self._client, select.poll()
        poll.register(self._bell, select.POLLIN)
        with self._lock:
            poll.register(self._descriptor, select.POLLIN | select.POLLOUT * client.want_write())
            wait_s = 0 if has_decrypted(self._socket) or not client.socket() else _IDLE_S
        if self._bell.fileno() in dict(poll.poll(wait_s * 1000)):
            self._bell.recv(4096)
        with self._lock:
            client.loop_read()
            if client.want_write():
                client.loop_write()
            client.loop_misc()
            return client.socket() is not None

    def abort(self) -> None:
        """No DISCONNECT packet: the will is what tells the gateway, and a dead link could not send one."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        with self._lock:
            for each in (self._socket, self._bell, self._bell_push):
                each.close()


class MqttLink(Link):
    refusal = "its broker does not accept this identity, which may have been revoked"

    def __init__(self, peer: str, *, patient: bool = False) -> None:
        super().__init__(peer, longest_pause_s=3, patient=patient)
        self._connection: _Connection | None = None
        self._subscribed = False
        self._topic = ""

    @abstractmethod
    def _login(self) -> Login:
        """Where to connect next, and as whom."""

    def send(self, payload: bytes) -> None:
        self.publish(self._topic, payload)

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        if (connection := self._connection) and self._subscribed:
            connection.publish(topic, payload, retain)

    def drop(self) -> None:
        if connection := self._connection:
            connection.abort()

    def _session(self, listener: Listener) -> None:
        login = self._login()
        # A new client for each connection: none of paho's queues outlives the link it was meant for.
        client = self._client_for(login)

        def on_connect(
            client: Client, _data: None, _flags: object, reason: ReasonCode, _more: object
        ) -> None:
            if reason.is_failure:
                raise UnreachableError(self.refusal)
            client.subscribe(login.subscribe)

        def on_subscribe(*_: object) -> None:
            self._topic, self._subscribed = login.publish, True
            self._established(listener)

        def on_message(_client: Client, _data: None, message: MQTTMessage) -> None:
            # A retained message is old by definition, and a retained command would flip a relay again.
            if not message.retain:
                listener.link_message(message.topic, bytes(message.payload))

        client.on_connect, client.on_subscribe, client.on_message = on_connect, on_subscribe, on_message
        self._connection = connection = _Connection(client, login)
        deadline = time.monotonic() + _CONNECT_TIMEOUT_S
        try:
            while not self._closed.is_set() and connection.turn():
                if not self._subscribed and time.monotonic() > deadline:
                    break
        finally:
            self._connection, self._subscribed = None, False
            connection.close()
        raise UnreachableError("the connection ended")

    def _client_for(self, login: Login) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, client_id=login.user, reconnect_on_failure=False)
        if login.publish:
            client.will_set(login.publish, b"")
        return client

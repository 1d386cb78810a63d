"""The one loop around paho. What sixc publishes goes at QoS 0, since only our own acknowledgement counts."""

import select
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from sixc_core.errors import UnreachableError
from sixc_core.forwarding.link import Link, Listener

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
    """The topic of `send`."""
    will: tuple[str, bytes, int, bool] | None = None
    """Topic, payload, QoS and whether it is retained. Left out, it is an empty message on `publish`."""
    client_id: str = ""
    """Left out, the user."""
    refusal: str = "its broker does not accept this identity, which may have been revoked"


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


class Connection:
    """Whoever publishes writes to the socket at once, so the link's thread wakes up only to read.

    paho's own thread would be woken through a socket pair for each message, and once a second besides.
    """

    def __init__(self, client: Client, login: Login, options: Mapping[str, Any]) -> None:
        self._client = client
        self._socket = connect(client, login, **options)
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

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        """paho writes each singly, and the cork joins them."""
        with self._lock:
            self._cork(True)
            for each in packet_ids:
                self._client.ack(each, 1)
            self._client.loop_write()
            self._cork(False)

    def turn(self, read_on: Callable[[], bool] = lambda: False) -> bool:
        """Wait for traffic, and read one packet, or more while `read_on`. False once it has ended."""
        client, poll = self._client, select.poll()
        poll.register(self._bell, select.POLLIN)
        with self._lock:
            poll.register(self._descriptor, select.POLLIN | select.POLLOUT * client.want_write())
            # TLS may hold bytes that it has taken off the socket, where `poll` would not find them.
            has_decrypted = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
            wait_s = 0 if has_decrypted or not client.socket() else _IDLE_S
        if self._bell.fileno() in dict(poll.poll(wait_s * 1000)):
            self._bell.recv(4096)
        with self._lock:
            while not client.loop_read() and read_on():
                pass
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

    def _cork(self, corked: bool) -> None:
        if sys.platform == "linux" and self._client.socket():
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, corked)


class MqttLink(Link):
    def __init__(self, peer: str, login: Callable[[], Login], *, patient: bool = False) -> None:
        """`login` says where to connect next, and as whom."""
        super().__init__(peer, longest_pause_s=3, patient=patient)
        self._next_login = login
        self._login: Login
        self._connection: Connection | None = None
        self._subscribed = False
        self._connect_options: dict[str, Any] = {"keepalive": 30}

    def send(self, payload: bytes) -> None:
        if self._subscribed:
            self.publish(self._login.publish, payload)

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        if (connection := self._connection) and self._subscribed:
            connection.publish(topic, payload, retain)

    def drop(self) -> None:
        if connection := self._connection:
            connection.abort()

    def _session(self, listener: Listener) -> None:
        login = self._login = self._next_login()
        # A new client for each connection: none of paho's queues outlives the link it was meant for.
        client = self._client_for(login)
        client.user_data_set(listener)
        client.on_connect = self._on_connect
        client.on_subscribe, client.on_message = self._on_subscribe, self._on_message
        self._connection = connection = Connection(client, login, self._connect_options)
        deadline = time.monotonic() + _CONNECT_TIMEOUT_S
        try:
            while not self._closed.is_set() and self._turn(connection):
                if not self._subscribed and time.monotonic() > deadline:
                    break
        finally:
            self._connection, self._subscribed = None, False
            connection.close()
        raise UnreachableError("the connection ended")

    def _client_for(self, login: Login) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2, login.client_id or login.user, reconnect_on_failure=False
        )
        if login.will or login.publish:
            client.will_set(*login.will or (login.publish, b"", 0, False))
        return client

    def _turn(self, connection: Connection) -> bool:
        return connection.turn()

    def _on_connect(self, client: Client, _: Listener, flags: Any, reason: ReasonCode, *more: Any) -> None:
        if reason.is_failure:
            raise UnreachableError(self._login.refusal.format(reason=reason))
        client.subscribe(self._login.subscribe)

    def _on_subscribe(self, _: Client, listener: Listener, _id: int, reasons: Any, *more: Any) -> None:
        self._subscribed = True
        self._established(listener)

    def _on_message(self, _: Client, listener: Listener, message: MQTTMessage) -> None:
        # A retained message is old by definition, and a retained command would flip a relay again.
        if not message.retain:
            listener.link_message(message.topic, bytes(message.payload))

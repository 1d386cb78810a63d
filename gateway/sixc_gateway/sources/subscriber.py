"""A source's connection to its broker. It hands on bursts of messages, and acknowledges after the commit."""

import select
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sixc_core.errors import UnreachableError
from sixc_core.forwarding.link import Dialer, Listener
from sixc_core.forwarding.mqtt import connect, has_decrypted
from sixc_core.protocol.wire import MAX_MESSAGE_BYTES
from sixc_gateway.brokers.access import IN_FLIGHT, Account

Message = tuple[str, bytes, bool, int]
"""Topic, payload, whether it was retained, and its packet id: 0 unless it is to be acknowledged."""

_KEEPALIVE_S = 60
_SESSION_S = 7 * 86_400
_BURST_BYTES = 512 * 1024
_HEADER_BYTES = 8
# Waking up and committing cost more than a message does, so a busy source is read only this often.
_PACE_S = 0.25
_BUSY_MESSAGES, _BUSY_BYTES = 10, 16 * 1024


@dataclass
class Burst:
    ticks: int
    messages: list[Message]
    resumed: bool | None = None
    """In the first of a connection: whether the broker had kept our session."""
    committed: threading.Event = field(default_factory=threading.Event)


class Subscriber(Dialer):
    def __init__(
        self,
        peer: str,
        account: Account,
        ticks: Callable[[], int],
        deliver: Callable[[Burst], object],
        *,
        mqtt5: bool,
    ) -> None:
        """MQTT 5 lets us ask for a wide window. The site's own broker has one anyway."""
        super().__init__(peer, longest_pause_s=5, patient=True)
        self._account = account
        self._ticks = ticks
        self._deliver = deliver
        self._mqtt5 = mqtt5
        self._paced = mqtt5 or account.is_own
        self._messages: list[Message] = []
        self._resumed: bool | None = None

    def _session(self, listener: Listener) -> None:
        client = self._client_for(listener)
        options = {"clean_start": False, "properties": _wishes()} if self._mqtt5 else {}
        with connect(client, self._account.login, keepalive=_KEEPALIVE_S, **options) as connection:
            poll = select.poll()
            poll.register(connection, select.POLLIN)
            while not client.loop_misc() and _flush(client, connection) and not self._closed.is_set():
                if not has_decrypted(connection):
                    poll.poll(1000)
                size_bytes = self._read_burst(client)
                if self._messages and self._settle(client, connection) and self._may_pause(size_bytes):
                    self._closed.wait(_PACE_S)
        raise UnreachableError("the connection ended")

    def _read_burst(self, client: Client) -> int:
        """Gives its bytes. paho reads one packet a call, and the burst ends at the first that brings none."""
        self._messages = messages = list[Message]()
        count = size_bytes = 0
        while size_bytes < _BURST_BYTES and not client.loop_read() and len(messages) > count:
            count += 1
            size_bytes += len(messages[-1][0]) + len(messages[-1][1]) + _HEADER_BYTES
        return size_bytes

    def _may_pause(self, size_bytes: int) -> bool:
        """After a busy burst, unless it was so large that more must be waiting."""
        count = len(self._messages)
        busy = count >= _BUSY_MESSAGES or size_bytes >= _BUSY_BYTES
        return self._paced and busy and count < IN_FLIGHT // 2 and size_bytes < _BURST_BYTES

    def _settle(self, client: Client, connection: socket.socket) -> bool:
        """Commit and acknowledge the burst. False once the connection has ended."""
        burst, self._resumed = Burst(self._ticks(), self._messages, self._resumed), None
        self._deliver(burst)
        while not burst.committed.wait(0.5):
            if self._closed.is_set():
                return False
        for _, _, _, packet_id in burst.messages:
            if packet_id:
                client.ack(packet_id, 1)
        return _flush(client, connection)

    def _client_for(self, listener: Listener) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=self._account.client_id,
            clean_session=None if self._mqtt5 else False,
            protocol=MQTTv5 if self._mqtt5 else MQTTv311,
            manual_ack=True,
            reconnect_on_failure=False,
        )
        client.on_socket_register_write = lambda *_: None  # with this set, packets wait for `loop_write`

        def on_connect(
            _: Client, _data: None, flags: ConnectFlags, reason: ReasonCode, _more: object
        ) -> None:
            if reason == "Unsupported protocol version":
                raise UnreachableError('it does not speak MQTT 5: set protocol = "3.1.1"')
            if reason.is_failure:
                raise UnreachableError(f"it refuses us ({reason}): check `username` and `password`")
            self._resumed = flags.session_present
            client.subscribe(self._account.login.subscribe)

        def on_subscribe(_: Client, _data: None, _id: int, reasons: list[ReasonCode], _more: object) -> None:
            if all(reason.is_failure for reason in reasons):
                raise UnreachableError("it does not let this user subscribe to the source's topics")
            self._established(listener)

        def on_message(_: Client, _data: None, message: MQTTMessage) -> None:
            try:
                topic = message.topic
            except UnicodeDecodeError:  # not every broker checks
                topic = ""
            self._messages.append((topic, bytes(message.payload), message.retain, message.mid))

        client.on_connect, client.on_subscribe, client.on_message = on_connect, on_subscribe, on_message
        return client


def _flush(client: Client, connection: socket.socket) -> bool:
    """False once the connection has ended. The cork joins the acknowledgements, which paho writes singly."""
    if client.socket() and client.want_write():
        connection.settimeout(_KEEPALIVE_S)
        _cork(connection, True)
        if not client.loop_write():
            _cork(connection, False)
            connection.setblocking(False)
    return bool(client.socket())


def _cork(connection: socket.socket, corked: bool) -> None:
    if sys.platform == "linux":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, corked)


def _wishes() -> Properties:
    wishes = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    wishes.SessionExpiryInterval = _SESSION_S
    wishes.ReceiveMaximum = IN_FLIGHT
    wishes.MaximumPacketSize = MAX_MESSAGE_BYTES
    return wishes

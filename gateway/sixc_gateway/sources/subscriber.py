"""A source's connection to its broker. It hands on bursts of messages, and acknowledges after the commit."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sixc_core.errors import UnreachableError
from sixc_core.forwarding.link import Listener
from sixc_core.forwarding.mqtt import Connection, Login, MqttLink
from sixc_core.protocol.wire import MAX_MESSAGE_BYTES
from sixc_gateway.brokers.access import IN_FLIGHT
from sixc_gateway.settings import SourceSettings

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


class Subscriber(MqttLink):
    def __init__(
        self,
        name: str,
        settings: SourceSettings,
        login: Login,
        ticks: Callable[[], int],
        deliver: Callable[[Burst], object],
    ) -> None:
        super().__init__(f"the broker of source {name}", lambda: login, patient=True)
        self._ticks = ticks
        self._deliver = deliver
        # MQTT 5 lets us ask for a wide window. The site's own broker has one anyway.
        self._mqtt5 = bool(settings.broker) and settings.protocol == "5"
        self._paced = self._mqtt5 or not settings.broker
        self._messages: list[Message] = []
        self._resumed: bool | None = None
        self._counted = self._size_bytes = 0
        self._connect_options["keepalive"] = _KEEPALIVE_S
        if self._mqtt5:
            self._connect_options |= {"clean_start": False, "properties": _wishes()}

    def _turn(self, connection: Connection) -> bool:
        self._messages, self._counted, self._size_bytes = [], 0, 0
        is_up = connection.turn(self._burst_goes_on)
        if self._messages and self._commit() and is_up:
            connection.acknowledge(packet_id for _, _, _, packet_id in self._messages if packet_id)
            if self._may_pause():
                self._closed.wait(_PACE_S)
        return is_up

    def _burst_goes_on(self) -> bool:
        """It ends at the first packet that brings no message."""
        self._counted += 1
        return len(self._messages) == self._counted and self._size_bytes < _BURST_BYTES

    def _may_pause(self) -> bool:
        """After a busy burst, unless it was so large that more must be waiting."""
        count, size_bytes = len(self._messages), self._size_bytes
        busy = count >= _BUSY_MESSAGES or size_bytes >= _BUSY_BYTES
        return self._paced and busy and count < IN_FLIGHT // 2 and size_bytes < _BURST_BYTES

    def _commit(self) -> bool:
        """False if the link is closed first."""
        burst, self._resumed = Burst(self._ticks(), self._messages, self._resumed), None
        self._deliver(burst)
        while not burst.committed.wait(0.5):
            if self._closed.is_set():
                return False
        return True

    def _client_for(self, login: Login) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=login.client_id or login.user,
            clean_session=None if self._mqtt5 else False,
            protocol=MQTTv5 if self._mqtt5 else MQTTv311,
            manual_ack=True,
            reconnect_on_failure=False,
        )
        client.on_socket_register_write = lambda *_: None  # with this set, packets wait for `loop_write`
        return client

    def _on_connect(self, client: Client, _: Listener, flags: Any, reason: ReasonCode, *more: Any) -> None:
        if reason == "Unsupported protocol version":
            raise UnreachableError('it does not speak MQTT 5: set protocol = "3.1.1"')
        super()._on_connect(client, _, flags, reason)
        self._resumed = flags.session_present

    def _on_subscribe(self, _: Client, listener: Listener, _id: int, reasons: Any, *more: Any) -> None:
        if all(reason.is_failure for reason in reasons):
            raise UnreachableError("it does not let this user subscribe to the source's topics")
        super()._on_subscribe(_, listener, _id, reasons)

    def _on_message(self, _: Client, listener: Listener, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:  # not every broker checks
            topic = ""
        self._messages.append((topic, bytes(message.payload), message.retain, message.mid))
        self._size_bytes += len(topic) + len(message.payload) + _HEADER_BYTES


def _wishes() -> Properties:
    wishes = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    wishes.SessionExpiryInterval = _SESSION_S
    wishes.ReceiveMaximum = IN_FLIGHT
    wishes.MaximumPacketSize = MAX_MESSAGE_BYTES
    return wishes

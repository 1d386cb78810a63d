"""The gateway as a client of its own broker."""

import threading
from collections.abc import Callable, Mapping

from sixc_core.forwarding.link import Unconcerned
from sixc_core.forwarding.mqtt import MqttLink, up_topic
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers import GATEWAY_USER, Broker
from sixc_gateway.brokers.access import Access

_ROSTER_WAIT_S = 10


class SiteLink(MqttLink):
    """Its state is of no concern: devices repeat what was missed, and go offline by their silence."""

    def __init__(self, access: Access, broker: Broker) -> None:
        self._own_login = access.own_login(GATEWAY_USER, up_topic("+"))
        super().__init__("the site's broker", lambda: self._own_login, patient=True)
        self._broker = broker
        self._admitted: Mapping[str, str] = {}
        self._changed = threading.Condition()

    def admit(self, verifiers: Mapping[str, str]) -> None:
        """From now on the broker lets in these devices, and this link."""
        with self._changed:
            self._broker.admit({**verifiers, GATEWAY_USER: verifier(self._own_login.password)})
            self._admitted = verifiers
            self._changed.notify_all()

    def await_admission(self, device: str, its_verifier: str) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._admitted.get(device) == its_verifier, _ROSTER_WAIT_S)


class SiteListener(Unconcerned):
    """Hands on each message with the key of the device that the broker let publish it."""

    def __init__(self, on_message: Callable[[str, bytes], object]) -> None:
        self._on_message = on_message

    def link_message(self, topic: str, payload: bytes) -> None:
        self._on_message(topic.split("/")[1], payload)

"""The gateway as a client of its own broker."""

from collections.abc import Callable

from sixc_core.forwarding.link import Unconcerned
from sixc_core.forwarding.mqtt import Login, MqttLink, up_topic
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers import GATEWAY_USER
from sixc_gateway.brokers.access import Access


class SiteLink(MqttLink):
    def __init__(self, access: Access) -> None:
        super().__init__("the site's broker", patient=True)
        self._own_login = access.own_login(GATEWAY_USER, up_topic("+"))
        self.account = {GATEWAY_USER: verifier(self._own_login.password)}

    def _login(self) -> Login:
        return self._own_login


class SiteListener(Unconcerned):
    """Hands on each message with the key of the device that the broker let publish it.

    The link's own state is of no concern: devices repeat what was missed, and go offline by their silence.
    """

    def __init__(self, on_message: Callable[[str, bytes], object]) -> None:
        self._on_message = on_message

    def link_message(self, topic: str, payload: bytes) -> None:
        self._on_message(topic.split("/")[1], payload)

"""Who besides sixc's devices may use the site's broker, and how the gateway's own clients log in anywhere."""

import secrets
import ssl
from collections.abc import Iterable
from typing import NamedTuple

from sixc_core.errors import ConfigError
from sixc_core.forwarding.mqtt import Login
from sixc_core.runtime.addresses import Address
from sixc_core.trust.identity import Identity
from sixc_core.trust.tls import gateway_context
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers import GATEWAY_USER
from sixc_gateway.settings import BrokerChoice

IN_FLIGHT = 4000
"""Messages that a broker may send to a source ahead of its acknowledgements."""

_REFUSAL = "it refuses us ({reason}): check `username` and `password`"
_OWN_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Grant(NamedTuple):
    verifier: str
    use: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


def own_address(listened: Address) -> Address:
    """Where this machine reaches a port that it listens on."""
    return Address(_OWN_ADDRESS.get(listened.host, listened.host), listened.port)


class Access:
    def __init__(self, broker: Address, identity: Identity) -> None:
        self.grants: dict[str, Grant] = {}
        """By user."""
        self._broker = broker
        self._identity = identity

    def own_login(self, user: str, subscribe: str | list[tuple[str, int]]) -> Login:
        """With a password that lasts for this run."""
        tls = gateway_context(self._identity.ca, self._identity.admission.key)
        return Login(*own_address(self._broker), tls, user, secrets.token_hex(32), subscribe)

    def login(
        self, job: str, choice: BrokerChoice, subscribe: list[tuple[str, int]], publish: Iterable[str] = ()
    ) -> Login:
        if not (url := choice.url()):
            login = self.own_login(f"{GATEWAY_USER}.{job}", subscribe)
            read = tuple(topic for topic, _ in subscribe)
            self.grants[login.user] = Grant(verifier(login.password), tuple(publish), read)
            return login._replace(refusal=_REFUSAL)
        try:
            tls = ssl.create_default_context(cafile=choice.ca_file) if url.tls else None
        except OSError as error:
            raise ConfigError(f"cannot use {choice.ca_file} as `ca_file`: {error.strerror}") from None
        login = Login(*url.address, tls, choice.username, choice.password, subscribe)
        return login._replace(client_id=f"sixc-{self._identity.admission.key}-{job}", refusal=_REFUSAL)

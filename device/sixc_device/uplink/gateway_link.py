"""A device's way to its gateway: joining once, then MQTT at whichever address it can be found."""

import logging
from collections.abc import Iterator

from msgspec.structs import replace

from sixc_core.forwarding.link import Listener
from sixc_core.forwarding.mqtt import Login, MqttLink, down_topic, up_topic
from sixc_core.protocol import discovery
from sixc_core.runtime.addresses import Address, is_loopback
from sixc_core.trust.identity import Identity, IdentityFile
from sixc_core.trust.tls import gateway_context
from sixc_core.trust.tokens import JoinToken

log = logging.getLogger(__name__)

_REMEMBERED_ADDRESSES = 6


class GatewayLink(MqttLink):
    def __init__(self, file: IdentityFile, token: JoinToken | None) -> None:
        """Either the file holds an identity, or there is a token to get one."""
        super().__init__("the gateway", self._find_gateway)
        self._file = file
        self._token = token if token and not file.joined_with(token) else None
        self._identity = file.load()
        self._candidates: Iterator[Address] | None = None
        self._dialled = ""

    def _find_gateway(self) -> Login:
        if self._token:
            self._identity, self._token = self._file.join(self._token), None
            log.info("joined as %s", self._identity.admission.name)
        identity = self._identity
        assert identity
        self._candidates = self._candidates or _search(identity)
        address = next(self._candidates)
        self._dialled, key = str(address), identity.admission.key
        tls = gateway_context(identity.ca, identity.gateway)
        return Login(*address, tls, key, identity.secret, down_topic(key), up_topic(key))

    def _established(self, listener: Listener) -> None:
        super()._established(listener)
        self._candidates = None
        if self._identity and self._identity.addresses[0] != self._dialled:
            addresses = tuple(dict.fromkeys([self._dialled, *self._identity.addresses]))
            self._identity = replace(self._identity, addresses=addresses[:_REMEMBERED_ADDRESSES])
            try:
                self._file.save(self._identity)
            except OSError as error:
                log.warning("cannot store the gateway's new address: %s", error.strerror)


def _search(identity: Identity) -> Iterator[Address]:
    """The address that worked last, then the others, then whatever the network says, and again."""
    known = [Address.parse(address) for address in identity.addresses]
    on_loopback = all(is_loopback(address.host) for address in known)
    while True:
        yield from known
        yield from (
            each for each in discovery.ask(identity.gateway, on_loopback=on_loopback) if each not in known
        )

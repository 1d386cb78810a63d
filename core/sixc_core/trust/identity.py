"""Joining the fleet, and the identity that a device or gateway keeps from it."""

import hashlib
import hmac
import secrets
from collections.abc import AsyncIterable
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import msgspec

from sixc_core.errors import RefusedError, StorageError, UnreachableError
from sixc_core.runtime.addresses import Address
from sixc_core.runtime.folders import write_private
from sixc_core.runtime.stored import read_stored, write_with_spare
from sixc_core.trust.https import Peer, fetch_ca
from sixc_core.trust.tls import cloud_context, gateway_context
from sixc_core.trust.tokens import VERIFIER_PATTERN, JoinToken, verifier

VERSION = 1
MAX_JOIN_BYTES = 8192
_SEED_BYTES = 32


class JoinRequest(msgspec.Struct, omit_defaults=True):
    token: bytes
    verifier: Annotated[str, msgspec.Meta(pattern=VERIFIER_PATTERN)]
    public_key: str = ""
    """A gateway's, for the cloud to certify."""


async def read_join_request(body: AsyncIterable[bytes]) -> JoinRequest:
    """Anyone may send one, so it is read no further than the limit."""
    content = b""
    async for block in body:
        content += block
        if len(content) > MAX_JOIN_BYTES:
            raise RefusedError(f"a join request has at most {MAX_JOIN_BYTES} bytes")
    try:
        return msgspec.json.decode(content, type=JoinRequest)
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"this is no join request: {error}") from None


class Admission(msgspec.Struct, omit_defaults=True):
    key: str
    """What the machine is called on the wire. Unlike its name, it never changes."""
    name: str
    certificate: str = ""
    """For a gateway."""
    mqtt_port: int = 0
    """For a device."""


class Identity(msgspec.Struct):
    version: int
    admission: Admission
    secret: str
    ca: str
    addresses: tuple[str, ...]
    """The cloud's URL, or HOST:PORT of the gateway's broker with the one that last answered first."""
    gateway: str
    token_digest: str = ""
    """Of the token that it came from, so that a damaged seed does not make that token look new."""


class IdentityFile:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "identity.json"
        self._seed_file = folder / "seed"

    def load(self) -> Identity | None:
        """Deleting the file is how a machine leaves its fleet, so the spare stands in only for damage."""
        try:
            return read_stored(self._file, Identity, VERSION) if self._file.exists() else None
        except (OSError, ValueError) as error:
            raise StorageError(f"cannot read {self._file} ({error}): delete it and join again") from None

    def save(self, identity: Identity) -> None:
        write_with_spare(self._file, identity)

    def joined_with(self, token: JoinToken) -> bool:
        """A service keeps its `--join` across restarts, which must not join again."""
        if not (identity := self.load()):
            return False
        if identity.token_digest:
            return identity.token_digest == _digest(token)
        return identity.secret == self._secret_for(token)

    def join(self, token: JoinToken, public_key: str = "") -> Identity:
        """Try each of the token's addresses. Another server at one of them does not end the search."""
        failures: list[Exception] = []
        for url in token.urls:
            try:
                ca = fetch_ca(url, token.ca_fingerprint, direct=token.kind == "device")
            except (RefusedError, UnreachableError) as error:
                failures.append(error)
            else:
                return self._join_at(url, ca, token, public_key)
        raise next((failure for failure in failures if isinstance(failure, UnreachableError)), failures[0])

    def _join_at(self, url: str, ca: str, token: JoinToken, public_key: str) -> Identity:
        secret = self._secret_for(token)
        tls = gateway_context(ca, token.gateway) if token.kind == "device" else cloud_context(ca)
        request = JoinRequest(token.secret, verifier(secret), public_key)
        reply = Peer(url, tls, direct=token.kind == "device").call(
            "POST", f"/join/{token.kind}", request, MAX_JOIN_BYTES
        )
        admission = msgspec.json.decode(reply, type=Admission)
        addresses = [url]
        if token.kind == "device":
            hosts = dict.fromkeys(urlsplit(each).hostname or "" for each in (url, *token.urls))
            addresses = [str(Address(host, admission.mqtt_port)) for host in hosts]
        identity = Identity(VERSION, admission, secret, ca, tuple(addresses), token.gateway, _digest(token))
        self.save(identity)
        return identity

    def _secret_for(self, token: JoinToken) -> str:
        """Our own, and the same on each try: if the reply is lost, the token can be shown again."""
        if not self._seed_file.exists() or self._seed_file.stat().st_size != _SEED_BYTES:
            write_private(self._seed_file, secrets.token_bytes(_SEED_BYTES))
        return hmac.new(self._seed_file.read_bytes(), token.secret, hashlib.sha256).hexdigest()


def _digest(token: JoinToken) -> str:
    return hashlib.sha256(token.secret).hexdigest()

"""The tokens that people copy and paste, and the verifiers that stand in for secrets at rest."""

import base64
import hashlib
import zlib
from typing import Literal

import msgspec

from sixc_core.errors import ConfigError

_JOIN_PREFIX = "sixc1-"
_API_PREFIX = "sixc_"
_MOSQUITTO_ROUNDS = 101


class JoinToken(msgspec.Struct, frozen=True, array_like=True):
    kind: Literal["gateway", "device"]
    urls: tuple[str, ...]
    """Where to join: the cloud for a gateway, the gateway for a device."""
    ca_fingerprint: bytes
    secret: bytes
    gateway: str = ""
    """For a device: its gateway's key."""

    def text(self) -> str:
        content = msgspec.msgpack.encode(self)
        return _JOIN_PREFIX + _to_text(content + zlib.crc32(content).to_bytes(4))

    @classmethod
    def parse(cls, text: str, kind: str) -> "JoinToken":
        if text.strip().startswith(_API_PREFIX):
            raise ConfigError(f"this is an API token: a join token comes from `sixc enroll {kind}`")
        try:
            raw = _from_text("".join(text.split()).removeprefix(_JOIN_PREFIX))
            if zlib.crc32(raw[:-4]).to_bytes(4) != raw[-4:]:
                raise ValueError
            token = msgspec.msgpack.decode(raw[:-4], type=cls)
        except ValueError:
            raise ConfigError(
                f"this is not a whole join token: copy all of the one from `sixc enroll {kind}`"
            ) from None
        if token.kind != kind:
            raise ConfigError(f"this token joins a {token.kind}: make one with `sixc enroll {kind}`")
        return token


def api_token(ca_fingerprint: bytes, secret: bytes) -> str:
    """It carries the CA's fingerprint, so that the command line can trust the cloud with no set-up."""
    return _API_PREFIX + _to_text(ca_fingerprint + secret)


def fingerprint_in(api_token: str) -> bytes:
    try:
        return _from_text(api_token.removeprefix(_API_PREFIX))[:32]
    except ValueError:
        return b""


def verifier(secret: str) -> str:
    """A hash in Mosquitto's password format, which both brokers and the cloud check against.

    Secrets are 256 random bits, so neither a slow hash nor a random salt would add anything. With the
    salt derived from the secret, a repeated join sends the same verifier and is recognised.
    """
    salt = hashlib.sha256(b"salt " + secret.encode()).digest()[:12]
    digest = hashlib.pbkdf2_hmac("sha512", secret.encode(), salt, _MOSQUITTO_ROUNDS)
    return f"$7${_MOSQUITTO_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


VERIFIER_PATTERN = r"\A\$7\$101\$[A-Za-z0-9+/]{16}\$[A-Za-z0-9+/]{86}==\Z"


def _to_text(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def _from_text(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")

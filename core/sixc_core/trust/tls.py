"""TLS as the fleet uses it: one CA, found by its fingerprint, and gateways known by name, not address."""

import hashlib
import ssl
from datetime import UTC, datetime
from typing import Any
from urllib.error import URLError

_CERTIFICATE_NOT_YET_VALID, _CERTIFICATE_EXPIRED = 9, 10


def fingerprint(certificate_pem: str) -> bytes:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_pem)).digest()


def gateway_hostname(key: str) -> str:
    """The name in a gateway's certificate. It is never looked up."""
    return f"{key}.gateway.sixc.invalid"


class _NamedContext(ssl.SSLContext):
    """Checks the certificate against `expected`, whatever address was dialled."""

    expected: str

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        options["server_hostname"] = self.expected
        return super().wrap_socket(*args, **options)


def gateway_context(ca_pem: str, gateway_key: str) -> ssl.SSLContext:
    context = _NamedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.expected = gateway_hostname(gateway_key)
    context.load_verify_locations(cadata=ca_pem)
    return context


def cloud_context(ca_pem: str | None) -> ssl.SSLContext:
    """The fleet's CA besides the public ones, so that a cloud can move to a public certificate and back."""
    context = ssl.create_default_context()
    if ca_pem:
        context.load_verify_locations(cadata=ca_pem)
    return context


def unverified_context() -> ssl.SSLContext:
    """Only for fetching the CA, which is then checked against its fingerprint."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def explain(error: BaseException) -> str:
    """Why a connection failed, in the user's terms."""
    if isinstance(error, URLError) and isinstance(error.reason, BaseException):
        return explain(error.reason)
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = f"its certificate is not accepted ({error.verify_message})"
        if error.verify_code in (_CERTIFICATE_NOT_YET_VALID, _CERTIFICATE_EXPIRED):
            return f"{problem}; this machine's clock says {datetime.now(UTC):%Y-%m-%d}, is that right?"
        return problem
    if isinstance(error, ssl.SSLError) and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return "it does not speak TLS (a cloud that listens on loopback speaks plain http)"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__

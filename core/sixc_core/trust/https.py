"""The few HTTP calls between our own programs, on the standard library so that a Pi needs nothing more."""

import ssl
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from urllib.parse import urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

import msgspec

from sixc_core.errors import RefusedError, UnreachableError
from sixc_core.runtime.addresses import is_loopback
from sixc_core.trust.tls import explain, fingerprint, unverified_context

_MAX_REPLY_BYTES = 64 * 1024


class _Problem(msgspec.Struct):
    detail: str


class Peer:
    """A cloud or a gateway. Redirects are not followed: they could carry a secret elsewhere."""

    def __init__(
        self,
        url: str,
        tls: ssl.SSLContext | None,
        bearer: str = "",
        *,
        direct: bool = False,
        timeout_s: float = 30,
    ) -> None:
        """A `direct` peer is on the local network, and is never called through a proxy."""
        self.url = url
        self._headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}
        self._timeout_s = timeout_s
        self._opener = OpenerDirector()
        self._opener.add_handler(HTTPHandler())
        if tls:
            self._opener.add_handler(HTTPSHandler(context=tls))
        if not direct and not is_loopback(urlsplit(url).hostname or ""):
            self._opener.add_handler(ProxyHandler())

    def open(self, method: str, path: str, body: object = None) -> HTTPResponse:
        """Bytes are sent as they are, anything else as JSON."""
        request = Request(self.url + path, headers=self._headers, method=method)
        if body is not None:
            raw = isinstance(body, bytes)
            request.data = body if isinstance(body, bytes) else msgspec.json.encode(body)
            request.add_header("Content-Type", "application/octet-stream" if raw else "application/json")
        try:
            response: HTTPResponse = self._opener.open(request, timeout=self._timeout_s)
        except (OSError, HTTPException) as error:
            raise UnreachableError(f"cannot reach {self.url}: {explain(error)}") from None
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise self._failure(response)
        return response

    def call(self, method: str, path: str, body: object = None, limit_bytes: int | None = None) -> bytes:
        with self.open(method, path, body) as response:
            try:
                return response.read(limit_bytes)
            except (OSError, HTTPException) as error:
                raise UnreachableError(f"{self.url} broke off: {explain(error)}") from None

    def _failure(self, response: HTTPResponse) -> Exception:
        with response:
            try:
                detail = msgspec.json.decode(response.read(_MAX_REPLY_BYTES), type=_Problem).detail
            except (ValueError, OSError, HTTPException):
                # Not our answer: a proxy in front of a cloud that is down, or the wrong server.
                return UnreachableError(f"{self.url} answered {response.status} {response.reason}")
        passing = response.status == HTTPStatus.TOO_MANY_REQUESTS or response.status >= 500
        return UnreachableError(detail) if passing else RefusedError(detail)


def fetch_ca(url: str, expected_fingerprint: bytes, *, direct: bool = False) -> str:
    """The fleet's CA certificate, from a server that is not trusted until then."""
    reply = Peer(url, unverified_context(), direct=direct, timeout_s=10).call("GET", "/ca.pem", None, 8192)
    try:
        # Rebuilt from the bytes that were hashed, so that no second certificate can ride along.
        pem = ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(reply.decode()))
        if fingerprint(pem) == expected_fingerprint:
            return pem
    except ValueError:
        pass
    raise RefusedError(f"{url} is not the server that this token is for: its CA has another fingerprint")

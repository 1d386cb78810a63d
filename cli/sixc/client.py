"""The cloud as the command line calls it."""

import os
import sys
from collections.abc import Iterator
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from sixc.saved_login import load_login
from sixc_core.errors import ConfigError, RefusedError, StorageError, UnreachableError
from sixc_core.runtime.addresses import check_url
from sixc_core.runtime.folders import replacing
from sixc_core.trust.https import Peer, fetch_ca
from sixc_core.trust.tls import cloud_context
from sixc_core.trust.tokens import fingerprint_in


class Client:
    def __init__(self, url: str, token: str) -> None:
        url, token = check_url(url), token.strip()
        if not token.isascii() or not token.isprintable():
            raise ConfigError("the token has characters that no token has: copy it again")
        tls = cloud_context(_fleet_ca(url, token)) if url.startswith("https:") else None
        self._peer = Peer(url, tls, token, timeout_s=120)

    @classmethod
    def configured(cls) -> "Client":
        """From the environment, or else from `sixc login`, whose token goes to no other address."""
        url, token = os.environ.get("SIXC_URL"), os.environ.get("SIXC_TOKEN")
        if not token and (saved := load_login()) and (not url or check_url(url) == saved.url):
            url, token = saved.url, saved.token
        if url and not token:
            raise ConfigError(f"SIXC_URL is set, but SIXC_TOKEN is empty: set it, or run `sixc login {url}`")
        if not url or not token:
            raise ConfigError(
                "no cloud is named: run `sixc login URL`, "
                "or set SIXC_URL to its address and SIXC_TOKEN to a token, such as its admin-token"
            )
        return cls(url, token)

    def call(self, method: str, *path: str, body: object = None, **query: object) -> Any:
        """`call("GET", "devices", name)` gives the JSON of /api/devices/NAME."""
        reply = self._peer.call(method, _address(path, query), body)
        return msgspec.json.decode(reply) if reply else None

    def download(self, file: Path | None, *path: str, private: bool = False, **query: object) -> None:
        """To stdout if there is no file. A file appears only once it is whole."""
        with self._peer.open("GET", _address(path, query)) as reply:
            if not file:
                sys.stdout.buffer.writelines(_blocks(reply))
                return
            if file.exists() and not file.is_file():
                raise StorageError(f"{file} is not a file: name one, such as {file / path[-1]}")
            try:
                with replacing(file, 0o600 if private else 0o666) as stream:
                    stream.writelines(_blocks(reply))
            except UnreachableError:
                raise
            except OSError as error:
                raise StorageError(f"cannot write {file}: {error.strerror}") from None


def _blocks(reply: HTTPResponse) -> Iterator[bytes]:
    try:
        while block := reply.read(65_536):
            yield block
    except (OSError, HTTPException):
        raise UnreachableError("the cloud broke off before the end: run it again") from None


def _address(path: tuple[str, ...], query: dict[str, object]) -> str:
    """A trailing underscore frees parameters such as `from`."""
    given = {name.rstrip("_"): value for name, value in query.items() if value is not None}
    return "/".join(["/api", *(quote(part, safe="") for part in path)]) + (
        f"?{urlencode(given, doseq=True)}" if given else ""
    )


def _fleet_ca(url: str, token: str) -> str | None:
    """Without it the usual verification decides, and the call itself says what is wrong."""
    try:
        return fetch_ca(url, fingerprint_in(token))
    except (RefusedError, UnreachableError):
        return None

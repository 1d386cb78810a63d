"""The local page and the metrics, behind a token that is kept in the gateway's data folder."""

import asyncio
import hmac
import re
import secrets
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from sixc_core.data.durations import DAY, SECOND
from sixc_core.data.instants import is_future
from sixc_core.errors import StorageError
from sixc_core.runtime.folders import write_private
from sixc_gateway.http import page
from sixc_gateway.http.metrics import MEDIA_TYPE, exposition
from sixc_gateway.http.snapshot import Snapshot

TOKEN_FILE = "local-token"
_COOKIE = "__Host-sixc-gateway"
_SESSION_NS = 30 * DAY
_MAX_FORM_BYTES = 1024
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def local_token(folder: Path) -> str:
    """Deleting the file ends all sessions: the next start makes another token. It is too long to guess."""
    file = folder / TOKEN_FILE
    if not file.exists() or not re.fullmatch(rb"[ -~]+", file.read_bytes().strip()):  # or it is damaged
        write_private(file, secrets.token_urlsafe(24).encode() + b"\n")
    return file.read_text().strip()


class LocalPages:
    def __init__(
        self, name: str, token: str, utc: Callable[[], int], snapshot: Callable[[], Future[Snapshot]]
    ) -> None:
        self._name = name
        self._utc = utc
        self._snapshot = snapshot
        self._token = token

    def routes(self) -> list[Route]:
        return [
            Route("/", self._page),
            Route("/sign-in", self._sign_in, methods=["POST"]),
            Route("/sign-out", self._sign_out, methods=["POST"]),
            Route("/metrics", self._metrics),
        ]

    async def _page(self, request: Request) -> Response:
        if not self._is_signed_in(request):
            return HTMLResponse(page.sign_in(), headers=_HEADERS)
        return await self._show(lambda state: HTMLResponse(page.site(self._name, state), headers=_HEADERS))

    async def _metrics(self, request: Request) -> Response:
        if not self._is_signed_in(request):
            problem = f"send `Authorization: Bearer TOKEN`, with the token in the gateway's {TOKEN_FILE}"
            return PlainTextResponse(problem, HTTPStatus.UNAUTHORIZED, {"WWW-Authenticate": "Bearer"})
        return await self._show(lambda state: Response(exposition(state), media_type=MEDIA_TYPE))

    async def _sign_in(self, request: Request) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > _MAX_FORM_BYTES:
                break
        typed = parse_qs(form[:_MAX_FORM_BYTES].decode(errors="replace")).get("token", [""])[0]
        if not _same(typed.strip(), self._token):
            return HTMLResponse(page.sign_in(refused=True), HTTPStatus.UNAUTHORIZED, _HEADERS)
        response = RedirectResponse("/", HTTPStatus.SEE_OTHER)
        session = self._session(str(self._utc() + _SESSION_NS))
        response.set_cookie(_COOKIE, session, _SESSION_NS // SECOND, secure=True, httponly=True)
        return response

    async def _sign_out(self, _request: Request) -> Response:
        response = RedirectResponse("/", HTTPStatus.SEE_OTHER)
        response.delete_cookie(_COOKIE, secure=True, httponly=True)
        return response

    def _is_signed_in(self, request: Request) -> bool:
        session = request.cookies.get(_COOKIE, "")
        expires = session.partition(".")[0]
        if _same(session, self._session(expires)):
            now = self._utc()
            return now < int(expires) and not is_future(int(expires) - _SESSION_NS, now)
        return _same(request.headers.get("Authorization", ""), f"Bearer {self._token}")

    def _session(self, expires: str) -> str:
        return f"{expires}.{hmac.digest(self._token.encode(), expires.encode(), 'sha256').hex()}"

    async def _show(self, render: Callable[[Snapshot], Response]) -> Response:
        try:
            return render(await asyncio.wrap_future(self._snapshot()))
        except StorageError as error:
            return PlainTextResponse(str(error), HTTPStatus.SERVICE_UNAVAILABLE)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())

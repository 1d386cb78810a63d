"""What holds for every request: security headers, no change from another site, and a limit on the body."""

import asyncio
from http import HTTPStatus

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sixc_core.data.sizes import spell_bytes

_BACKGROUND = (b"x-background", b"1")
_REST_PER_WORK = 9
_LONGEST_REST_S = 5

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
MAX_BODY_BYTES = 1_000_000

_LIMIT = "sixc.body_limit"
_HEADERS = {
    # Plotly needs inline styles, and images from its own data.
    b"content-security-policy": b"default-src 'self'; style-src 'self' 'unsafe-inline'; "
    b"img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
    b"form-action 'self'; frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
}


def allow_body(request: Request, limit_bytes: int) -> None:
    """Raise the limit for an upload. The route must then read the body itself, after its caller is known."""
    request.scope[_LIMIT] = limit_bytes


class Safeguards:
    """A header that a route sets itself is left as it is."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                named = {name for name, _ in own}
                message["headers"] = own + [each for each in _HEADERS.items() if each[0] not in named]
            await send(message)

        headers, app = Headers(scope=scope), self._app
        if scope["method"] not in SAFE_METHODS and _from_another_site(headers):
            app = JSONResponse({"detail": "another site cannot change anything here"}, HTTPStatus.FORBIDDEN)
        return await app(scope, _limited(scope, headers, receive), send_with_headers)


def _from_another_site(headers: Headers) -> bool:
    """Browsers say so themselves. This also covers signing in, where there is no CSRF token yet."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _limited(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    announced, received = int(headers.get("content-length", 0)), 0
    scope[_LIMIT] = MAX_BODY_BYTES

    def check(size: int) -> None:
        if size > scope[_LIMIT]:
            detail = f"this request may have at most {spell_bytes(scope[_LIMIT])}"
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)

    async def receive_within_limit() -> Message:
        nonlocal received
        check(announced)
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return receive_within_limit


class Pacing:
    """Requests that open pages make by themselves take turns, so that they never crowd out the ingest."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._turn = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or _BACKGROUND not in scope["headers"]:
            return await self._app(scope, receive, send)
        await self._turn.acquire()
        loop = asyncio.get_running_loop()
        began: float | None = loop.time()

        def end_turn() -> None:
            nonlocal began
            if began is not None:
                loop.call_later(
                    min(_REST_PER_WORK * (loop.time() - began), _LONGEST_REST_S), self._turn.release
                )
                began = None

        async def send_after_turn(message: Message) -> None:
            end_turn()  # before the bytes leave: a stalled reader must not hold up the others
            await send(message)

        try:
            return await self._app(scope, receive, send_after_turn)
        finally:
            end_turn()

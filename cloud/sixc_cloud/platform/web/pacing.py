"""Requests that open pages make by themselves take turns, so that they never crowd out the ingest."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADER = (b"x-background", b"1")
_REST_PER_WORK = 9
_LONGEST_REST_S = 5


class Pacing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._turn = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or _HEADER not in scope["headers"]:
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

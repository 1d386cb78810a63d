"""Serving HTTP from a worker thread, for the gateway and the cloud."""

import socket
import threading
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sixc_core.errors import ConfigError
from sixc_core.runtime.connection_limit import ConnectionLimit
from sixc_core.runtime.workers import Workers

MAX_CONNECTIONS = 4000


def serve_http(
    app: Any,
    listener: socket.socket,
    tls: tuple[Path, Path] | None,
    workers: Workers,
    max_connections: int = MAX_CONNECTIONS,
    **options: Any,
) -> threading.Thread:
    """Serve until the workers stop. `tls` is a certificate file and a key file."""
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        log_config=None,
        log_level="warning",
        access_log=False,
        loop="asyncio",  # uvloop would go around the connection limit
        server_header=False,
        timeout_graceful_shutdown=2,
        **options,
    )
    try:
        config.load()
    except OSError as error:
        raise ConfigError(f"cannot use {certificate} with {key} as certificate and key: {error}") from None
    limit = ConnectionLimit(listener, max_connections)
    # Outside uvicorn's own middleware, which replaces the peer's address with what a proxy says.
    config.loaded_app = _keeping_places(config.loaded_app, limit)
    server = uvicorn.Server(config)
    workers.on_stop(lambda: setattr(server, "should_exit", True))
    server.should_exit = workers.stopping.is_set()
    return workers.start("http", lambda: server.run([limit]))


def _keeping_places(app: ASGIApp, limit: ConnectionLimit) -> ASGIApp:
    """A connection is in use while its request is served, but not while the peer keeps that waiting."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        ends = scope["client"], scope["server"]
        more_body = any(name in (b"content-length", b"transfer-encoding") for name, _ in scope["headers"])

        async def receive_body() -> Message:
            nonlocal more_body
            if not more_body:  # it only listens for the connection's end
                return await receive()
            with limit.idle(*ends):
                message = await receive()
            more_body = message.get("more_body", False)
            return message

        async def send_reply(message: Message) -> None:
            with limit.idle(*ends):
                await send(message)

        with limit.in_use(*ends):
            await app(scope, *((receive_body, send_reply) if scope["type"] == "http" else (receive, send)))

    return serve

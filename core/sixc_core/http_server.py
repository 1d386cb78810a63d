"""Serving HTTP from a worker thread, for the gateway and the cloud."""

import resource
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from sixc_core.errors import ConfigError
from sixc_core.turnstile import Turnstile
from sixc_core.workers import Workers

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
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # the usual 1,024 open files would be the real limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        log_config=None,
        log_level="warning",
        access_log=False,
        loop="asyncio",  # uvloop would go around the turnstile
        server_header=False,
        timeout_graceful_shutdown=2,
        **options,
    )
    try:
        config.load()
    except OSError as error:
        raise ConfigError(f"cannot use {certificate} with {key} as certificate and key: {error}") from None
    server = uvicorn.Server(config)
    workers.on_stop(lambda: setattr(server, "should_exit", True))
    server.should_exit = workers.stopping.is_set()
    return workers.start("http", lambda: server.run([Turnstile(listener, max_connections)]))

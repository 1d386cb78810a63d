"""Which connection gives way at the limit."""

import asyncio
import socket
import threading
from contextlib import ExitStack, suppress

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from sixc_core.runtime.http_server import serve_http
from sixc_core.runtime.workers import Workers

LIMIT = 4
GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    workers, listener, go_on = Workers(), socket.create_server(("127.0.0.1", 0)), threading.Event()
    address = listener.getsockname()

    async def events():
        yield "first"
        await asyncio.to_thread(go_on.wait)
        yield "second"

    async def upload(request):
        with suppress(Exception):
            await request.body()
        return PlainTextResponse("")

    routes = [
        Route("/", lambda _: PlainTextResponse("hello")),
        Route("/events", lambda _: StreamingResponse(events())),
        Route("/upload", upload, methods=["POST"]),
    ]
    thread = serve_http(Starlette(routes=routes), listener, None, workers, LIMIT, lifespan="off")
    with ExitStack() as opened:

        def connect(opening=b"", host="127.0.0.1"):
            connection = opened.enter_context(socket.create_connection(address, 30, (host, 0)))
            connection.sendall(opening)
            return connection

        yield connect, go_on
        go_on.set()
    workers.stop()
    thread.join()


def read_until(connection, text):
    """Gives whether it came before the connection's end."""
    heard = b""
    with suppress(ConnectionResetError):
        while text not in heard and (more := connection.recv(4096)):
            heard += more
    return text in heard


@pytest.mark.parametrize(
    ("opening", "answer"),
    [
        (b"", b""),
        (GET[:20], b""),
        (GET, b"hello"),
        (b"POST /upload HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n", b"100"),
    ],
    ids=["nothing", "half a request", "kept alive", "no body"],
)
def test_idle_connections_give_way_but_neither_a_stream_nor_another_hosts(server, opening, answer):
    connect, go_on = server
    stream = connect(b"GET /events HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 10.0.0.1\r\n\r\n")
    assert read_until(stream, b"first")
    slow = connect(host="127.0.0.2")
    crowd = []
    for _ in range(3 * LIMIT):
        crowd.append(connect(opening))
        assert read_until(crowd[-1], answer)
    assert read_until(connect(GET), b"hello")
    assert not read_until(crowd[0], b"more")
    slow.sendall(GET)
    go_on.set()
    assert (read_until(slow, b"hello"), read_until(stream, b"second")) == (True, True)


def test_newcomer_is_turned_away_while_all_are_in_use(server):
    connect, _ = server
    for _ in range(LIMIT):
        assert read_until(connect(b"GET /events HTTP/1.1\r\nHost: a\r\n\r\n"), b"first")
    assert connect().recv(1) == b""

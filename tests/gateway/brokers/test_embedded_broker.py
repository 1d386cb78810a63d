"""The deadlines that amqtt lacks. Its other holes are tried on both brokers in tests/system/test_trust.py."""

import socket
import ssl
import threading
import tracemalloc
from contextlib import ExitStack, suppress

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from paho.mqtt.client import CallbackAPIVersion, Client

from sixc_cloud.platform.auth.authority import Authority
from sixc_core.runtime.workers import Workers
from sixc_core.trust.keys import private_key
from sixc_core.trust.tls import gateway_context
from sixc_core.trust.tokens import verifier
from sixc_gateway.brokers import embedded


@pytest.fixture
def broker(tmp_path, monkeypatch, timeouts):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    authority = Authority(tmp_path)
    public = (
        private_key(tmp_path / "key")
        .public_key()
        .public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    )
    (tmp_path / "certificate").write_text(authority.certify_gateway("g1", public.decode()))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    broker = embedded.EmbeddedBroker(listener, tls, Workers(), timeouts)
    broker.admit({"d1": verifier("secret")})
    yield address, gateway_context(authority.pem, "g1")
    broker.close()


@pytest.mark.parametrize(
    "opening", [b"", b"\x10", b"\x10\xff\xff\xff\x7f\xff\xff"], ids=["nothing", "half", "huge"]
)
@pytest.mark.parametrize("timeouts", [embedded.Timeouts(connect_s=1)])
def test_connection_without_a_proper_connect_is_ended(broker, opening):
    address, tls = broker
    with tls.wrap_socket(socket.create_connection(address, timeout=30)) as connection:
        connection.sendall(opening)
        with suppress(ConnectionResetError, ssl.SSLEOFError):
            assert connection.recv(1) == b""


@pytest.mark.parametrize("timeouts", [embedded.Timeouts(silence_s=0.2)])
def test_silent_client_is_ended(broker):
    address, tls = broker
    events, ended = [], threading.Event()
    client = Client(CallbackAPIVersion.VERSION2, "d1", reconnect_on_failure=False)
    client.username_pw_set("d1", "secret")
    client.tls_set_context(tls)
    client.on_connect = lambda *event: events.append(str(event[3]))
    client.on_disconnect = lambda *_: ended.set()
    client.connect(*address, keepalive=600)
    client.loop_start()
    assert ended.wait(30)
    client.loop_stop()
    assert events == ["Success"]


@pytest.mark.parametrize("timeouts", [embedded.Timeouts(connect_s=600)])
def test_tls_connection_takes_far_less_memory_than_asyncio_would_give_it(broker):
    """The size of its buffer is no official setting, so a new Python may ignore ours."""
    address, tls = broker
    with ExitStack() as opened:
        tracemalloc.start()
        opened.callback(tracemalloc.stop)
        for _ in range(20):
            opened.enter_context(tls.wrap_socket(socket.create_connection(address, timeout=30)))
        assert tracemalloc.get_traced_memory()[0] / 20 < 128 * 1024

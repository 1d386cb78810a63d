"""Each limit of size, nesting and connections, against real processes whose peak memory is watched."""

import json
import re
import select
import socket
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from sixc_core.runtime import http_server
from sixc_core.runtime.connection_limit import allow_many_files
from sixc_core.trust.identity import IdentityFile
from sixc_core.trust.tls import unverified_context
from sixc_gateway import brokers
from sixc_gateway.brokers import embedded
from sixc_gateway.http import enrolment

from support.site import BROKERS, Site
from support.waiting import wait_for

FLOOD_MB = 300
SYSTEM = '[sensors.system]\ndriver = "system"'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("floods")) as site:
        site.start_cloud()
        site.gateways = {broker: site.start_gateway(broker, broker) for broker in BROKERS}
        site.enroll("device", "pump", gateway="embedded")
        yield site


@contextmanager
def growing_by_less_than(megabytes, process):
    parent = psutil.Process(process.popen.pid)
    folders = [Path(f"/proc/{each.pid}") for each in (parent, *parent.children())]

    def peak_mb():
        return (
            sum(int(re.search(r"VmHWM:\s+(\d+)", (each / "status").read_text())[1]) for each in folders)
            / 1000
        )

    for folder in folders:
        (folder / "clear_refs").write_text("5")  # resets the peak
    before = peak_mb()
    yield
    assert peak_mb() - before < megabytes


def endless():
    """With no announced length, so that the limit has to count."""
    for _ in range(FLOOD_MB):
        yield bytes(1_000_000)


@pytest.mark.parametrize(
    "path", ["/api/devices", "/api/devices/pump/import", "/api/models", "/join/gateway", "/login"]
)
def test_endless_body_is_refused(site, path):
    with growing_by_less_than(80, site.cloud):
        assert site.api.post(path, content=endless(), params={"name": "x"}).status_code in (403, 413)


def test_endless_join_at_a_gateway_is_refused(site):
    gateway = site.gateways["embedded"]
    url = f"https://127.0.0.1:{gateway.https_port}/join/device"
    with growing_by_less_than(20, gateway):
        assert (
            httpx2.post(url, content=endless(), verify=unverified_context(), trust_env=False).status_code
            == 403
        )


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/api/devices", "[" * 400_000),
        ("PUT", "/api/devices/pump/config", json.dumps({"toml": "a = " + "[" * 40_000})),
        ("PUT", "/api/devices/pump/config", json.dumps({"toml": "a" + ".a" * 20_000 + " = 1"})),
        ("POST", "/api/rules", json.dumps({"name": "deep", "device": "pump", "when": "(" * 1000})),
        ("POST", "/api/devices", json.dumps({"name": "x" * 900_000, "gateway": "embedded"})),
        ("GET", "/api/devices/pump/series?channel=x&points=1000000000", None),
    ],
    ids=["json", "toml arrays", "toml tables", "expression", "name", "points"],
)
def test_deep_or_large_request_gets_a_short_refusal(site, method, path, body):
    with growing_by_less_than(40, site.cloud):
        reply = site.api.request(method, path, content=body, headers={"Content-Type": "application/json"})
    assert reply.is_client_error
    assert len(reply.json()["detail"]) < 400


def test_message_that_inflates_beyond_the_limit_ends_the_uplink(site):
    gateway = site.start_gateway("spare")
    gateway.stop()
    identity = IdentityFile(gateway.folder).load()
    bearer = {"Authorization": f"Bearer {identity.admission.key}.{identity.secret}"}
    with (
        growing_by_less_than(20, site.cloud),
        connect(f"ws://127.0.0.1:{site.port}/uplink", additional_headers=bearer, proxy=None) as uplink,
    ):
        with suppress(ConnectionClosed):
            uplink.send(bytes(100_000_000))
        with pytest.raises(ConnectionClosed, match="too big"):
            uplink.recv(60)


def is_kept(address):
    """Whether a new connection that says nothing is left open."""
    with socket.create_connection(address, 60) as connection:
        return not has_ended(connection, within_ms=500)


def has_ended(connection, within_ms=0):
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(within_ms))


@pytest.mark.parametrize(
    ("tier", "port", "limit"),
    [
        ("embedded", "mqtt_port", embedded.SPARE_CONNECTIONS + 1),
        ("mosquitto", "mqtt_port", brokers.MAX_CONNECTIONS),
        ("mosquitto", "https_port", enrolment.MAX_CONNECTIONS),
        ("cloud", None, http_server.MAX_CONNECTIONS),
    ],
)
def test_idle_crowd_takes_bounded_memory_and_keeps_no_device_from_joining(site, tier, port, limit):
    process, gateway = site.gateways.get(tier, site.cloud), tier if port else "embedded"
    address = "127.0.0.1", getattr(process, port) if port else site.port
    allow_many_files()
    with growing_by_less_than(100, process), ExitStack() as opened:
        crowd = []
        for _ in range(limit + 50):
            crowd.append(opened.enter_context(socket.create_connection(address, 60)))
            time.sleep(0.001)  # a full backlog would cost a second
        # Shorter than any deadline for a silent connection.
        wait_for(lambda: sum(map(has_ended, crowd)) >= 45, "the limit", timeout=5)
        # Mosquitto itself displaces nobody. The join makes it reload, or else restart.
        assert is_kept(address) == ((tier, port) != ("mosquitto", "mqtt_port"))
        device = site.start_device(name := f"{tier}-{port}", SYSTEM, gateway=gateway)
        wait_for(lambda: site.device(name)["online"], "the device")
        device.stop()
    assert is_kept(address)
    assert site.gateways[gateway].log.count("connected to the cloud") == 1

"""Real processes, and an uplink that is cut while a model crosses it."""

import pytest
from websockets.sync.client import connect

from sixc_core.blobs.store import BlobStore
from sixc_core.protocol import wire
from sixc_core.runtime.clock import UTC, Anchor
from sixc_core.trust.identity import IdentityFile

from support.deploying import detector, digest_of, padded
from support.proxy import Proxy
from support.site import Site
from support.waiting import wait_for

PUMP = '[sensors.pump]\ndriver = "simulated_pump"\nevery = "1s"\n'
INPUTS = {"draught": "pump.pressure"}


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        site.uplink = Proxy(site.port)
        site.start_cloud("--public-url", f"http://127.0.0.1:{site.uplink.port}")
        yield site
        site.uplink.close()


def upload(site, content):
    return site.api.post("/api/models", content=content).json()["id"]


def test_model_crosses_the_uplink_once_for_two_devices_through_a_cut_and_two_crashes(site):
    gateway = site.start_gateway()
    devices = {name: site.start_device(name, PUMP) for name in ("one", "two")}
    content, other = padded(detector(threshold=1e9), 1_500_000), detector(2)
    digest, version = digest_of(content), upload(site, content)
    upload(site, other)
    wait_for(lambda: all(site.value(name, "pump.flow") for name in devices), "readings")
    before = site.uplink.returned_bytes

    def carry_until(process, size_bytes):
        site.uplink.heal()
        site.uplink.bytes_per_s = 300_000
        wait_for(lambda: BlobStore(process.folder / "models").read(digest, size_bytes, 1), "part of the file")
        site.uplink.cut()

    site.uplink.bytes_per_s = 300_000
    for name in devices:  # or the second would wait for the first one's trial
        site.post("/api/rollouts", {"model": version, "name": "health", "devices": [name], "inputs": INPUTS})
    carry_until(gateway, 250_000)
    for process, size_bytes in ((gateway, 500_000), (devices["one"], 750_000)):
        carry_until(process, size_bytes)
        process.kill()
        process.start()
    site.uplink.heal()
    wait_for(lambda: all(site.value(name, "health.score") for name in devices), "scores")
    for device in devices.values():
        assert (device.folder / "models" / digest).read_bytes() == content
    assert len(content) < site.uplink.returned_bytes - before < len(content) + 4 * wire.MAX_PIECE_BYTES

    gateway.stop()
    assert served_to(site, gateway, [digest_of(other), digest]) == digest


def served_to(site, gateway, digests):
    """The first of these files that the cloud gives to that gateway."""
    identity = IdentityFile(gateway.folder).load()
    headers = {"Authorization": f"Bearer {identity.admission.key}.{identity.secret}"}
    with connect(f"ws://127.0.0.1:{site.port}/uplink", additional_headers=headers, proxy=None) as socket:
        opening = wire.Site(wire.Entrance(("127.0.0.1",), 1, 2), keepalive_s=60)
        socket.send(wire.encode(wire.Hello(1, Anchor(5, 0, UTC), wire.Health(5, "1", 0, True), opening)))
        for digest in digests:
            socket.send(wire.encode(wire.Fetch(digest, 0, 100)))
        while not isinstance(message := wire.read_downward(socket.recv(60)), wire.Piece):
            pass
        return message.digest

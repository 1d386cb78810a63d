"""Closed by default: who gets nowhere, on both brokers."""

import queue
import socket
import ssl
import stat
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec.structs import replace
from paho.mqtt.client import CallbackAPIVersion, Client
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from sixc_core.data.batch import Channel, Layout
from sixc_core.data.encoding import encode_rows
from sixc_core.errors import RefusedError
from sixc_core.forwarding.mqtt import down_topic, up_topic
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel
from sixc_core.runtime.clock import UTC as EXACT
from sixc_core.runtime.clock import Anchor
from sixc_core.trust.identity import IdentityFile
from sixc_core.trust.tls import gateway_context
from sixc_core.trust.tokens import JoinToken

from support.site import BROKERS, Site
from support.waiting import wait_for

LAYOUT = Layout((Channel("level"),))


def join(site, name, gateway="plant", token=None):
    folder = site.folder / f"identity-{name}"
    folder.mkdir(exist_ok=True)
    return IdentityFile(folder).join(
        JoinToken.parse(token or site.enroll("device", name, gateway=gateway), "device")
    )


def frame(value, device=""):
    body = encode_rows(np.array([10**18]), np.array([[float(value)]]))
    return wire.encode(
        wire.Frame(1, Lane.URGENT, [Parcel(device, value, LAYOUT.id, 0, 1, EXACT, 0, body)], [LAYOUT])
    )


def hello(ticks):
    return wire.encode(wire.Hello(ticks, Anchor(7, 0, EXACT), wire.Health(7, "1", 0, True)))


class Guest:
    """An MQTT client that does what it likes."""

    def __init__(self, identity, *, password=None, client_id=None, clean=True, will=None, anonymous=False):
        self.key = identity.admission.key
        self.inbox, self.events = queue.SimpleQueue(), queue.SimpleQueue()
        client = self.client = Client(
            CallbackAPIVersion.VERSION2,
            client_id or self.key,
            clean_session=clean,
            reconnect_on_failure=False,
        )
        if not anonymous:
            client.username_pw_set(self.key, password or identity.secret)
        if will:
            client.will_set(*will)
        client.tls_set_context(gateway_context(identity.ca, identity.gateway))
        client.on_connect = lambda *event: self.events.put("refused" if event[3].is_failure else "in")
        client.on_subscribe = lambda *_: self.events.put("subscribed")
        client.on_disconnect = lambda *_: self.events.put("out")
        client.on_message = lambda *event: self.inbox.put(event[2])
        client.connect("127.0.0.1", identity.admission.mqtt_port)
        client.loop_start()
        self.admitted = self.events.get(timeout=30) == "in"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError, AttributeError, TypeError):
            socket.socket.shutdown(self.client.socket(), socket.SHUT_RDWR)  # abruptly, so that a will is due
        self.client.loop_stop()

    def listen(self, *topics):
        for topic in (down_topic(self.key), *topics):
            self.client.subscribe(topic, qos=1)
            assert self.events.get(timeout=30) == "subscribed"
        return self

    def round_trip(self):
        """The topics and messages that reach it before the answer to a hello."""
        ticks, heard = np.random.default_rng().integers(2**60).item(), []
        self.client.publish(up_topic(self.key), hello(ticks))
        while True:
            message = self.inbox.get(timeout=30)
            content = wire.read_downward(message.payload) if message.topic == down_topic(self.key) else None
            if isinstance(content, wire.Welcome) and content.asked == ticks:
                return heard
            if not isinstance(content, wire.Welcome | wire.Desired):
                heard.append((message.topic, content))


def admitted(identity):
    """Mosquitto takes a moment to read a new password."""

    def attempt():
        guest = Guest(identity)
        return guest if guest.admitted else guest.__exit__()

    return wait_for(attempt, "the broker to admit a device")


@pytest.fixture(scope="module", params=BROKERS)
def plant(request, tmp_path_factory):
    with Site(tmp_path_factory.mktemp(request.param)) as site:
        site.start_cloud()
        gateway = site.start_gateway(broker=request.param)
        victim, intruder = join(site, "victim"), join(site, "intruder")
        admitted(intruder).__exit__()
        yield SimpleNamespace(site=site, gateway=gateway, victim=victim, intruder=intruder)


@pytest.fixture
def victim(plant):
    with admitted(plant.victim).listen() as guest:
        guest.round_trip()
        yield guest


def test_client_without_the_right_password_gets_nowhere_and_disturbs_nobody(plant, victim):
    for options in ({"anonymous": True}, {"password": "guess"}, {"password": plant.intruder.secret}):
        with Guest(plant.victim, **options) as guest:
            assert not guest.admitted
    assert victim.round_trip() == []


def test_broker_speaks_no_plain_mqtt(plant):
    with socket.create_connection(("127.0.0.1", plant.gateway.mqtt_port), timeout=30) as plain:
        plain.sendall(b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01x")
        with suppress(ConnectionResetError):
            assert not plain.recv(4).startswith(b"\x20")


def test_device_cannot_read_anothers_topics(plant, victim):
    with admitted(plant.intruder).listen("#", "sixc/+/up", down_topic(victim.key), "$SYS/#") as intruder:
        victim.client.publish(up_topic(victim.key), hello(1), retain=True)
        victim.round_trip()
        assert intruder.round_trip() == []
    with admitted(plant.intruder).listen("#") as late:  # nor what was retained
        assert late.round_trip() == []


def test_device_cannot_write_as_another_or_command_it(plant, victim):
    command = wire.encode(wire.Command(victim.key, 1, 2**62, "set", "siren", 1))
    with admitted(plant.intruder).listen() as intruder:
        intruder.client.publish(up_topic(victim.key), frame(11))
        intruder.client.publish(down_topic(victim.key), command)
        intruder.client.publish(up_topic(intruder.key), frame(12, device=victim.key))
        wait_for(lambda: plant.site.value("intruder", "level") == 12)
    assert victim.round_trip() == []
    assert plant.site.value("victim", "level") is None


def test_will_does_not_pass_the_access_rules(plant, victim):
    command = wire.encode(wire.Command(victim.key, 1, 2**62, "set", "siren", 1))
    with Guest(plant.intruder, will=(down_topic(victim.key), command)):
        pass
    with admitted(plant.intruder).listen() as intruder:
        intruder.round_trip()
    assert victim.round_trip() == []


@pytest.mark.parametrize("clean", [True, False])
def test_anothers_client_id_neither_evicts_it_nor_inherits_its_session(plant, victim, clean):
    with Guest(plant.intruder, client_id=victim.key, clean=clean) as intruder:
        assert victim.round_trip() == []
        assert intruder.inbox.empty()


def test_oversized_packet_ends_the_connection(plant, victim):
    with admitted(plant.intruder) as intruder:
        intruder.client.publish(up_topic(intruder.key), bytes(3 * wire.MAX_MESSAGE_BYTES))
        assert intruder.events.get(timeout=30) == "out"
    assert victim.round_trip() == []


def test_garbage_from_a_device_costs_nobody_else(plant, victim):
    with admitted(plant.intruder).listen() as intruder:
        for garbage in (b"\x01\xc1", b"\x63new", b"\x01" + b"\x91" * 50_000, frame(13)[:-9]):
            intruder.client.publish(up_topic(intruder.key), garbage)
        intruder.round_trip()
    assert victim.round_trip() == []


def test_token_works_once_but_its_own_joiner_may_ask_again(plant):
    token = plant.site.enroll("device", "once", gateway="plant")
    first = join(plant.site, "once", token=token)
    assert join(plant.site, "once", token=token) == first
    with pytest.raises(RefusedError, match="has been used"):
        join(plant.site, "thief", token=token)


def test_expired_replaced_and_forged_tokens_are_refused(plant):
    site = plant.site
    replaced = site.enroll("device", "late", gateway="plant")
    expired = site.enroll("device", "late", gateway="plant", valid_s=0.001)
    forged = replace(JoinToken.parse(expired, "device"), secret=b"x" * 18).text()
    for token, cause in ((expired, "has expired"), (replaced, "replaced"), (forged, "unknown")):
        with pytest.raises(RefusedError, match=cause):
            join(site, "late", token=token)


@pytest.fixture(scope="module")
def two_sites(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("sites")) as site:
        site.start_cloud()
        site.gateways = {name: site.start_gateway(name) for name in ("north", "south")}
        site.pump = join(site, "pump", "north")
        yield site


@pytest.mark.parametrize("kind", ["device", "gateway"])
@pytest.mark.parametrize(("flaw", "cause"), [("ca_fingerprint", "fingerprint"), ("secret", "join token")])
def test_wrong_fingerprint_or_refused_token_ends_the_command_with_one_message(two_sites, kind, flaw, cause):
    token = JoinToken.parse(
        two_sites.enroll(kind, "stray", **{"gateway": "north"} if kind == "device" else {}), kind
    )
    (file := two_sites.folder / "empty.toml").write_text("")
    ports = ["--mqtt", "127.0.0.1:0", "--http", "127.0.0.1:0"] if kind == "gateway" else []
    wrong = replace(token, **{flaw: b"x" * 32}).text()
    done = two_sites.sixc(
        kind, "run", file, "--data", two_sites.folder / f"stray-{kind}", "--join", wrong, *ports, check=False
    )
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]


def test_device_trusts_its_own_gateway_and_no_other_of_the_fleet(two_sites):
    elsewhere = replace(
        two_sites.pump,
        admission=replace(two_sites.pump.admission, mqtt_port=two_sites.gateways["south"].mqtt_port),
    )
    with pytest.raises(ssl.SSLCertVerificationError):
        Guest(elsewhere)


def test_device_token_is_good_only_at_its_own_site(two_sites):
    south = JoinToken.parse(two_sites.enroll("device", "other", gateway="south"), "device")
    north = JoinToken.parse(two_sites.enroll("device", "mixed", gateway="north"), "device")
    with pytest.raises(RefusedError, match="unknown"):
        join(two_sites, "mixed", token=replace(south, secret=north.secret).text())


def uplink(site, bearer):
    return connect(
        f"ws://127.0.0.1:{site.port}/uplink", additional_headers={"Authorization": bearer}, proxy=None
    )


def test_uplink_needs_a_gateways_secret(two_sites):
    key = IdentityFile(two_sites.gateways["south"].folder).load().admission.key
    device = f"{two_sites.pump.admission.key}.{two_sites.pump.secret}"
    for bearer in (
        "",
        f"Bearer {key}.guess",
        f"Bearer {key}.",
        f"Bearer {device}",
        f"Bearer {two_sites.token}",
    ):
        with pytest.raises(InvalidStatus, match="403"):
            uplink(two_sites, bearer)


def test_gateway_cannot_speak_for_another_site_or_learn_of_it(two_sites):
    (folder := two_sites.folder / "rogue").mkdir()
    public_key = x509.load_pem_x509_certificate(two_sites.pump.ca.encode()).public_key()
    pem = public_key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
    rogue = IdentityFile(folder).join(JoinToken.parse(two_sites.enroll("gateway", "rogue"), "gateway"), pem)
    pump, health = two_sites.pump.admission.key, wire.Health(7, "forged", 0, True)
    site = wire.Site(wire.Entrance(("127.0.0.1",), 1, 1), {pump: wire.Presence(True, health)}, 30)

    with uplink(two_sites, f"Bearer {rogue.admission.key}.{rogue.secret}") as link:
        link.send(wire.encode(wire.Hello(1, Anchor(7, 0, EXACT), health, site)))
        link.send(frame(14, device=pump))
        heard = {}
        while not {wire.Ack, wire.Roster} <= set(heard):
            raw = link.recv(30)
            message = wire.read_downward(raw)
            assert pump.encode() not in raw or isinstance(message, wire.Ack)
            heard[type(message)] = message

    # It repeats the key that it was sent, with the answer that a made-up one gets.
    assert heard[wire.Ack] == wire.Ack(1, [0], {pump: "it knows no such device at this site"})
    status = two_sites.device("pump")
    assert (status["channels"], status["online"], status["version"]) == ({}, False, "")


def test_certificates_hold_from_1970_and_secrets_are_private(two_sites):
    north, cloud = two_sites.gateways["north"].folder, two_sites.cloud.folder
    for file in (cloud / "ca.pem", north / "certificate.pem"):
        assert x509.load_pem_x509_certificate(file.read_bytes()).not_valid_before_utc == datetime(
            1970, 1, 1, tzinfo=UTC
        )
    for file in (
        cloud / "admin-token",
        cloud / "ca-key.pem",
        north / "key.pem",
        north / "identity.json",
        north / "seed",
    ):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    secrets = [two_sites.token, two_sites.pump.secret, IdentityFile(north).load().secret]
    assert not any(secret in process.log for secret in secrets for process in two_sites.processes)

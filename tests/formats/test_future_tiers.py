"""A tier passes on what only a later sixc knows. These tests play that later sixc, on either side."""

from typing import Any, get_args

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict
from websockets.sync.client import connect

from sixc_cloud.features.alerts.incidents import list_alerts
from sixc_cloud.readings.streams import load_streams
from sixc_core.data import encoding
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert, CommandResult, Event, Notice
from sixc_core.errors import DamagedError
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import Candidate, ModelOrder, mark_of
from sixc_core.protocol.parcel import EVENTS, Lane
from sixc_core.trust.identity import IdentityFile

from support.chain import KEY, Chain

ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.integers(0, 9), inner),
    max_leaves=6,
)


class FutureChannel(Channel):
    label: Any = ""
    limits: Any = ()


class FutureControl(wire.Control):
    controller: Any = ""


class FutureHealth(wire.Health):
    battery: Any = None


class FutureCandidate(Candidate):
    camera: Any = ""


class FutureDesired(wire.Desired, tag=5):
    timezone: Any = ""


class FutureCommand(wire.Command, tag=6):
    author: Any = ""


class FutureMessage(wire.Message, tag=99):
    device: str
    content: Any = None


class Picture(Notice, tag="picture"):
    pass


@pytest.fixture
def chain(tmp_path):
    chain = Chain(tmp_path)
    chain.connect_gateway()
    chain.flow(0.5)
    chain.connect_device()
    chain.flow(0.5)
    yield chain
    chain.close()


def overhear(link):
    """All that is sent on it from now on."""
    heard, send = [], link.send
    link.send = lambda payload: (heard.append(payload), send(payload))
    return heard


def read_as(kind, payloads):
    tag = kind.__struct_config__.tag
    chosen = (each[1:] for each in payloads if msgspec.msgpack.decode(each[1:])[0] == tag)
    return [msgspec.msgpack.decode(each, type=kind) for each in chosen]


def from_cloud(chain, message):
    chain.deliver(chain.from_cloud, wire.encode(message))


def future_orders(camera):
    return {"people": ModelOrder(FutureCandidate("0" * 64, 1, 1, camera=camera))}


@given(ANYTHING, ANYTHING)
def test_any_new_fields_encode_again_as_they_came(first, second):
    layout = Layout((Channel("a"), FutureChannel("b", kind="setpoint", label=first, limits=second)))
    control = FutureControl("fan", decided_by="controller", controller=first)
    health = FutureHealth(1, "9", 1, True, controls=(control,), sensors={"cam": "asleep"}, battery=second)
    frame, hello = wire.Frame(1, Lane.LIVE, [], [layout]), wire.Hello(1, wire.Anchor(1, 1, 1), health)
    for message in frame, hello:
        assert wire.encode(wire.read_upward(wire.encode(message))) == wire.encode(message)
    assert {each: each.id for each in wire.read_upward(wire.encode(frame)).layouts}.popitem()[1] == layout.id
    for message in (
        FutureDesired(KEY, models=future_orders(first), timezone=second),
        FutureCommand(KEY, 1, 1, "calibrate", "air", author=first),
        FutureMessage(KEY, second),
    ):
        assert wire.encode(wire.read_downward(wire.encode(message))) == wire.encode(message)


@pytest.mark.parametrize(
    "fields",
    [
        b"\x81\xa1x" + b"\x91" * 200 + b"\x00",
        b"\x81\xa1x\x81\x80\x00",
        b"\x81\xa1x\xa1\xff",
        msgspec.msgpack.encode({f"x{n}": 0 for n in range(65)}),
    ],
    ids=["too deep", "a map as a key", "no UTF-8", "too many"],
)
def test_unknown_fields_that_the_next_tier_could_fail_on_are_damage(fields):
    channel = msgspec.msgpack.decode(fields, type=dict[str, msgspec.Raw]) | {"name": "a"}
    with pytest.raises(DamagedError):
        wire.read_upward(wire.encode(wire.Frame(1, Lane.LIVE, [], [[[channel]]])))


def test_a_frame_keeps_nothing_that_would_escape_the_limits_on_its_size():
    frame = wire.Frame(1, Lane.LIVE, [["", 1, 0, 0, 1, 0, 0, b"", "more"]], anchors=[[1, 1, 1, "more"]])
    assert b"more" not in wire.encode(wire.read_upward(wire.encode(frame)))


def test_channels_with_new_fields_are_stored_and_an_upgraded_cloud_reads_those_too(chain):
    layout = Layout((FutureChannel("target", kind="setpoint", label="Fridge", limits=[0, 10]),))
    for value in 4, 5:
        chain.buffer.add(Batch.row(layout, chain.device_system.now, [value]))
        chain.flow(2, uplink=False)
        chain.crash_gateway()
        chain.connect_gateway()
        chain.flow(3)
    assert (chain.gateway.health().faults, chain.losses().missing) == ({}, 0)
    with chain.database.read() as connection:
        (stream,) = load_streams(connection)
    assert (stream.layout.id, stream.latest_values.tolist()) == (layout.id, [5])
    assert msgspec.msgpack.encode(stream.layout) == msgspec.msgpack.encode(layout)


def test_an_unknown_event_costs_its_neighbours_nothing_and_waits_for_the_clouds_upgrade(chain, monkeypatch):
    now = chain.device_system.now
    for event in Picture(now, "cam"), Alert(now, 1, "hot", "critical", True), Notice(now, "known"):
        chain.buffer.add_event(event)
    chain.flow(5)
    with chain.database.read() as connection:
        assert [each.rule for each in list_alerts(connection)] == ["hot"]
    assert "of the kind 'picture': upgrade the cloud" in chain.gateway.health().faults["set aside"]
    assert (chain.losses().missing, chain.losses().shed) == (1, 0)

    def upgraded(content):
        event = msgspec.msgpack.decode(content, type=Event | Picture)
        return Notice(event.time, event.message) if isinstance(event, Picture) else event

    monkeypatch.setattr(encoding, "_decode_event", upgraded)
    chain.connect_gateway()
    chain.flow(10)
    with chain.database.read() as connection:
        assert sorted(connection.exec_driver_sql("SELECT message FROM notices").scalars()) == ["cam", "known"]
    assert (chain.gateway.health().faults, chain.losses().missing) == ({}, 0)


def test_a_newer_encoding_crosses_the_gateway_and_old_chunks_outlive_the_clouds_upgrade(chain, monkeypatch):
    chain.measure(20)
    chain.flow(2)
    chain.measure(20)
    chain.buffer.add_event(Notice(chain.device_system.now, "newer"))
    with monkeypatch.context() as newer_device:
        newer_device.setattr(encoding, "VERSION", 2)
        chain.wait(1)
    chain.flow(5)
    assert (chain.device.health().faults, chain.device.outbox.queue()) == ({}, wire.Queue())
    assert "has format 2" in chain.gateway.health().faults["set aside"]
    assert "its rules cannot see" in chain.gateway.health().faults["version"]
    assert len(chain.stored()) == 20

    monkeypatch.setattr(encoding, "VERSION", 2)
    chain.connect_gateway()
    chain.flow(10)
    assert [value for value, _ in chain.stored()] == list(chain.taken)


def test_news_in_an_unknown_field_of_the_health_reaches_the_cloud(chain):
    heard, clock = overhear(chain.to_cloud), chain.device.clock
    for battery in 80, 79:
        health = FutureHealth(**asdict(chain.device.health()), battery=battery)
        chain.deliver(chain.to_gateway, wire.encode(wire.Hello(clock.ticks(), clock.anchor, health)))
        chain.flow(1)
        site = msgspec.msgpack.decode([each for each in heard if b"battery" in each][-1][1:])[4]
        assert site["devices"][KEY]["health"]["battery"] == battery


def test_desired_state_keeps_its_new_fields_through_a_restart_of_the_gateway(chain):
    desired = FutureDesired(KEY, models=future_orders("cam"), timezone="Europe/Berlin")
    chain.flow(1, site=False)
    from_cloud(chain, desired)
    chain.crash_gateway()
    chain.to_device.take_all()
    heard = overhear(chain.to_device)
    chain.connect_device()
    chain.flow(1)
    assert wire.encode(desired) in heard

    chain.device.show_models({}, mark_of(desired.models))
    chain.flow(1)
    heard.clear()
    chain.flow(25)
    assert not read_as(FutureDesired, heard)


def test_a_new_command_crosses_the_gateway_and_an_older_device_refuses_it(chain):
    down, up = overhear(chain.to_device), overhear(chain.to_gateway)
    from_cloud(
        chain, FutureCommand(KEY, 7, chain.cloud_time() + 60 * SECOND, "calibrate", "air", author="ann")
    )
    chain.flow(1)
    assert {(each.action, each.author) for each in read_as(FutureCommand, down)} == {("calibrate", "ann")}
    parcels = [each for frame in read_as(wire.Frame, up) for each in frame.parcels if each.layout == EVENTS]
    (result,) = [event for each in parcels for event in encoding.decode_events(each.body, each.rows)]
    assert result == CommandResult(
        result.time, 7, "refused", "this sixc cannot 'calibrate': upgrade the device"
    )


def test_a_new_kind_of_message_goes_to_the_device_that_it_names_and_upsets_nobody(chain, caplog):
    heard = overhear(chain.to_device)
    for device in KEY, "", "stranger", ["no key"]:
        from_cloud(chain, FutureMessage(device, [1]))
    assert read_as(FutureMessage, heard) == [FutureMessage(KEY, [1])]
    chain.deliver(chain.to_gateway, wire.encode(FutureMessage("")))
    chain.measure()
    chain.flow(2)
    assert (len(chain.stored()), caplog.text) == (1, "")


def test_the_cloud_keeps_a_link_on_which_a_new_kind_of_message_comes(site):
    gateway = site.start_gateway()
    gateway.stop()
    identity = IdentityFile(gateway.folder).load()
    headers = {"Authorization": f"Bearer {identity.admission.key}.{identity.secret}"}
    with connect(f"ws://127.0.0.1:{site.port}/uplink", additional_headers=headers, proxy=None) as link:
        for message in FutureMessage(""), wire.Frame(7, Lane.LIVE, []):
            link.send(wire.encode(message))
        assert wire.read_downward(link.recv(60)) == wire.Ack(7)


def test_a_broken_message_of_a_known_kind_is_not_taken_for_a_new_one():
    assert max(each.__struct_config__.tag for each in get_args(wire.Upward | wire.Downward)) == wire.LAST_TAG
    with pytest.raises(DamagedError):
        wire.read_downward(b"\x01" + msgspec.msgpack.encode([6, KEY]))


def test_new_fields_come_after_the_released_ones():
    """A layout's id and the mark of a device's models are hashes of the fields in their order."""
    released = "name unit kind period_ns stale_ns threshold labels simulated forecasts ahead_ns"
    assert " ".join(Channel.__struct_fields__).startswith(released)
    assert " ".join(Candidate.__struct_fields__).startswith("digest size_bytes attempt inputs trial_windows")

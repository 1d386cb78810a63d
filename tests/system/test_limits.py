"""A device that misbehaves is refused quickly, and costs only itself."""

import tracemalloc

import numpy as np
import pytest

from sixc_cloud.readings import streams
from sixc_core.data.batch import Channel, Layout
from sixc_core.data.encoding import encode_rows
from sixc_core.errors import DamagedError
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel, max_rows
from sixc_core.runtime.clock import UTC, Anchor
from sixc_gateway.devices import quotas

from support.chain import GATEWAY_ID, KEY, LAYOUT, Chain

OTHER = "d2"
NOISE = Layout((Channel("noise"),))


@pytest.fixture
def chain(tmp_path):
    chain = Chain(tmp_path, gateway_limit=2_000_000)
    chain.add_device(OTHER)
    chain.connect_gateway()
    chain.connect_device()
    chain.flow(1)
    yield chain
    chain.close()


def parcel(first=0, layout=NOISE, rows=1, values=None):
    values = np.zeros((len(layout.channels), rows)) if values is None else values
    return Parcel("", 9, layout.id, first, rows, UTC, 0, encode_rows(np.zeros(rows, np.int64), values))


def send(chain, *parcels, layouts=(NOISE,), lane=Lane.URGENT):
    chain.gateway.from_device(OTHER, wire.encode(wire.Frame(1, lane, list(parcels), list(layouts))))
    chain.step()


def assert_good_device_gets_through(chain):
    chain.measure()
    chain.flow(4)
    assert [value for value, _ in chain.stored()] == list(chain.taken)


def flood(chain, megabytes):
    noise, rows = np.random.default_rng(0), max_rows(NOISE)
    for number in range(megabytes * 32):
        send(chain, parcel(number * rows, rows=rows, values=noise.normal(size=(1, rows))))
        chain.wait(0.05)


def test_oversized_batch_layout_and_hello_cannot_wedge_the_uplink(chain):
    wordy = Layout(tuple(Channel(f"c{n}", labels=("x" * 60,) * 16) for n in range(1000)))
    huge = parcel()
    huge.body += bytes(wire.MAX_MESSAGE_BYTES - 200)
    health = wire.Health(9, "1", 0, True, faults={f"s{n}": "x" * 2000 for n in range(500)})
    send(chain, huge)
    send(chain, parcel(layout=wordy), layouts=[wordy])
    chain.gateway.from_device(OTHER, wire.encode(wire.Hello(1, Anchor(9, 0, UTC), health)))
    assert_good_device_gets_through(chain)
    assert wordy.id not in chain.gateway.outbox.layouts
    assert chain.gateway.outbox.queue() == wire.Queue()


def test_batches_that_unpack_to_far_more_than_they_weigh_are_taken_in_bounded_memory(chain):
    rows = max_rows(NOISE)
    bombs = [parcel(number * rows, rows=rows) for number in range(1000)]
    tracemalloc.start()
    try:
        send(chain, *bombs)
        assert_good_device_gets_through(chain)
        assert tracemalloc.get_traced_memory()[1] < 30e6  # they unpack to 65 MB
    finally:
        tracemalloc.stop()
    assert chain.gateway.outbox.queue() == wire.Queue()
    with pytest.raises(DamagedError, match="unpack to at most"):
        chain.writer.submit(GATEWAY_ID, wire.Frame(1, Lane.LIVE, bombs), {NOISE.id: NOISE})


def test_flood_of_urgent_data_does_not_stay_ahead_of_anothers_live_data(chain):
    flood(chain, 2)
    lanes = [
        entry.id >> 56
        for lane in Lane
        for entry in chain.gateway.outbox.entries(lane, lane << 56, (lane + 1 << 56) - 1)
        if entry.parcel.body
    ]
    assert lanes.count(Lane.URGENT) <= 10
    assert Lane.BULK in lanes


def test_flood_in_an_outage_sheds_its_own_readings_and_not_anothers(chain):
    for _ in range(20):
        chain.measure(5, Lane.BULK)
        chain.flow(1, uplink=False)
    flood(chain, 5)
    chain.connect_gateway()
    assert_good_device_gets_through(chain)


def test_messages_beyond_a_devices_share_of_the_inbox_are_turned_away(chain):
    message, ask = bytes(1_000_000), quotas.Quotas(lambda: 0)
    assert sum(ask.may_wait(OTHER, message) for _ in range(100)) == 9
    assert ask.may_wait(KEY, message)
    ask.has_waited(OTHER, message)
    assert ask.may_wait(OTHER, message)


def test_endless_new_channels_stay_queued_and_block_nothing(chain, monkeypatch):
    monkeypatch.setattr(streams, "MAX_CHANNELS_EVER", 5)
    monkeypatch.setattr(quotas, "MAX_NEW_LAYOUTS", 8)
    layouts = [Layout((Channel(f"c{n}"),)) for n in range(20)]
    send(chain, *(parcel(layout=layout) for layout in layouts), layouts=layouts)
    assert_good_device_gets_through(chain)
    assert sum(layout.id in chain.gateway.outbox.layouts for layout in layouts) == 8
    with chain.database.read() as connection:
        assert len([each for each in streams.load_streams(connection) if each.layout != LAYOUT]) == 5

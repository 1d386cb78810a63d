"""Outboxes whose disk stops taking writes while they run, on a clock that the test turns."""

import pytest

from sixc_core.data.durations import Duration
from sixc_core.protocol import wire

from support.chain import Chain


@pytest.fixture
def chain(tmp_path):
    chain = Chain(tmp_path, flush=Duration(60))
    chain.connect_gateway()
    chain.connect_device()
    chain.flow(1)
    yield chain
    chain.close()


def measure_for(chain, seconds, **links):
    for _ in range(seconds * 4):
        chain.measure()
        chain.flow(0.25, **links)


def set_read_only(forwarder, read_only):
    forwarder.outbox._file._db.execute(f"PRAGMA query_only = {read_only}")


def test_device_delivers_its_backlog_from_a_read_only_card_and_catches_up_when_it_recovers(chain):
    measure_for(chain, 10, site=False)
    set_read_only(chain.device, True)
    chain.connect_device()
    measure_for(chain, 5)
    chain.flow(65)
    health = chain.device.health()
    assert (len(chain.stored()), health.queue, list(health.faults)) == (60, wire.Queue(), ["outbox"])
    set_read_only(chain.device, False)
    chain.flow(2)
    assert not chain.device.health().faults
    chain.crash_device()
    assert not chain.device.outbox._file._db.execute("SELECT * FROM records WHERE id > 1 << 56").fetchall()


def test_gateway_that_cannot_write_acknowledges_what_the_cloud_has_taken(chain):
    set_read_only(chain.gateway, True)
    for _ in range(30):
        measure_for(chain, 1)
        assert chain.device.outbox.queue().age_s < 5
    assert len(chain.stored()) > 100

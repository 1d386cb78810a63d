"""Batches that the cloud does not take: they are kept and shown, cost little, and hold up nothing."""

import csv
import subprocess

import pytest

from sixc_cloud.ingest import parcels as ingest
from sixc_cloud.machines.records import machines
from sixc_cloud.readings.streams import MAX_CHANNELS_EVER
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.events import Notice
from sixc_core.data.instants import iso
from sixc_core.protocol import wire

from support.chain import DEVICE_ID, GATEWAY_ID, KEY, Chain
from support.site import SIXC


@pytest.fixture
def chain(tmp_path):
    chain = Chain(tmp_path)
    chain.gateway.link_message("", wire.encode(wire.Names({KEY: "pump"})))
    chain.connect_gateway()
    chain.flow(0.5)
    chain.connect_device()
    chain.flow(0.5)
    yield chain
    chain.close()


def let_cloud_know_the_device(chain, known):
    """As if it had joined after the backup that the cloud was restored from."""
    with chain.database.write() as connection:
        site = GATEWAY_ID if known else None
        connection.execute(machines.update().where(machines.c.id == DEVICE_ID).values(gateway_id=site))


def measure_for(chain, seconds, rows=1):
    for _ in range(seconds):
        chain.measure(rows)
        chain.flow(1)


def test_what_is_refused_is_no_backlog_and_is_shown_through_a_restart(chain):
    let_cloud_know_the_device(chain, False)
    measure_for(chain, 5)
    chain.flow(5)
    chain.crash_gateway()
    health = chain.gateway.health()
    assert (health.queue, health.withheld) == (wire.Queue(), (KEY,))
    assert "readings of pump: it knows no such device" in health.faults["set aside"]


def test_all_of_it_follows_the_first_batch_that_is_taken(chain):
    let_cloud_know_the_device(chain, False)
    measure_for(chain, 150)
    let_cloud_know_the_device(chain, True)
    measure_for(chain, 3)
    chain.flow(2)
    assert [value for value, _ in chain.stored()] == list(chain.taken)
    assert (chain.gateway.health().faults, chain.gateway.health().withheld) == ({}, ())


def test_offering_it_again_costs_a_small_share_of_its_size(chain):
    let_cloud_know_the_device(chain, False)
    sizes, reach_cloud = [], chain._reach_cloud

    def count(message):
        sizes.extend(len(each.body) for each in getattr(message, "parcels", ()))
        reach_cloud(message)

    for _ in range(400):
        chain.measure(10)
        chain.flow(1)
    chain._reach_cloud = count
    chain.flow(1200)
    assert 0 < sum(sizes) < 2000 < chain.gateway.outbox.size_bytes() / 20


def test_batch_that_fails_the_database_costs_only_itself(chain, monkeypatch):
    def fail_on_notices(body, rows, decode=ingest.decode_events):
        if any(isinstance(event, Notice) for event in decode(body, rows)):
            raise OverflowError("too large")
        return decode(body, rows)

    monkeypatch.setattr(ingest, "decode_events", fail_on_notices)
    chain.flow(1, uplink=False)
    chain.buffer.add_event(Notice(chain.device_system.now, "poison"))
    measure_for(chain, 40)
    chain.flow(2)
    assert [value for value, _ in chain.stored()] == list(chain.taken)
    assert "storing them fails with: too large" in chain.gateway.health().faults["set aside"]


def test_limit_that_is_reached_is_named_and_known_channels_go_on(chain):
    chain.measure()
    for group in range(MAX_CHANNELS_EVER // 1024):
        layout = Layout(tuple(Channel(f"g{group}.c{n}") for n in range(1024)))
        chain.buffer.add(Batch.row(layout, chain.device_system.now, [0] * 1024))
        measure_for(chain, 2)
    chain.flow(2)
    assert "4,096 channels" in chain.gateway.health().faults["set aside"]
    assert [value for value, _ in chain.stored()] == list(chain.taken)


def test_command_lists_exports_and_discards(chain, tmp_path):
    let_cloud_know_the_device(chain, False)
    measure_for(chain, 3)
    chain.flow(3)
    chain.gateway.outbox.close()
    (folder := tmp_path / "data").mkdir()
    (tmp_path / "gateway.sqlite").rename(folder / "outbox.sqlite")

    def run(*options, answer=""):
        command = [*SIXC, "set-aside", folder, *options]
        return subprocess.run(command, input=answer, capture_output=True, text=True, check=False).stdout

    assert "knows no such device" in run("--export", tmp_path / "out", "--discard", answer="n\n")
    with (tmp_path / "out/pump-1.csv").open() as file:
        rows = [(float(row["serial"]), row["time"][:21]) for row in csv.DictReader(file)]
    assert rows == [(value, iso(time)[:21]) for value, time in chain.taken.items()]
    assert "Deleted" in run("--discard", answer="y\n")
    assert run() == "Nothing is set aside.\n"


def test_nobody_is_advised_to_discard_what_only_waits_for_room(chain):
    chain.writer._disk_is_full = lambda: True
    measure_for(chain, 3)
    fault = chain.gateway.health().faults["set aside"]
    assert fault.endswith("its disk is full. They are kept, and follow by themselves once it has room")

"""Single faults of link, disk and clock, from send buffer to store, on a clock that the test moves."""

import sqlite3

import pytest
from msgspec.structs import replace

from sixc_core.data import encoding
from sixc_core.data.durations import MILLISECOND, SECOND
from sixc_core.data.events import Alert
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane

from support.chain import Chain


@pytest.fixture
def chain(tmp_path):
    chain = Chain(tmp_path)
    yield chain
    chain.close()


def connected(chain):
    chain.connect_gateway()
    chain.flow(0.5)
    chain.connect_device()
    chain.flow(0.5)


def measure_for(chain, seconds, **links):
    for _ in range(seconds):
        chain.measure()
        chain.flow(1, **links)


def assert_all_stored_at_their_true_times(chain):
    stored = chain.stored()
    assert [value for value, _ in stored] == list(chain.taken)
    assert all(abs(time - chain.taken[value]) <= 5 * MILLISECOND for value, time in stored)
    assert chain.estimated_rows() == 0


def frames(link):
    return [message for message in map(wire.read_upward, link.messages) if isinstance(message, wire.Frame)]


def test_readings_from_before_the_time_was_known_get_their_true_times(chain):
    measure_for(chain, 5, site=False, uplink=False)
    connected(chain)
    measure_for(chain, 3)
    chain.flow(3)
    assert_all_stored_at_their_true_times(chain)


def test_jump_of_the_system_clock_moves_no_reading(chain):
    measure_for(chain, 3, site=False, uplink=False)
    chain.device_system.is_synchronised = True  # NTP arrives: from 1970 to today
    measure_for(chain, 3, site=False, uplink=False)
    connected(chain)
    chain.flow(3)
    assert_all_stored_at_their_true_times(chain)


def test_restarted_agent_places_the_earlier_run_of_the_same_boot(chain):
    measure_for(chain, 3, site=False, uplink=False)
    chain.wait(2)
    chain.crash_device()
    connected(chain)
    chain.flow(3)
    assert_all_stored_at_their_true_times(chain)


def test_gateway_without_time_repairs_its_queue_even_after_the_device_has_rebooted(chain):
    chain.connect_device()
    measure_for(chain, 5, uplink=False)
    chain.flow(2, uplink=False)
    assert not chain.device.clock.exact
    assert chain.device.outbox.queue() == wire.Queue()
    chain.crash_device(reboot_s=600)
    chain.connect_gateway()
    chain.flow(3, site=False)
    assert_all_stored_at_their_true_times(chain)


def test_device_gives_the_time_to_a_gateway_that_rebooted_without_ever_knowing_it(chain):
    chain.connect_device()
    measure_for(chain, 5, uplink=False)
    chain.flow(2, uplink=False)
    chain.crash_gateway(reboot=True)
    chain.connect_device()
    chain.flow(1, uplink=False)
    chain.connect_gateway()
    chain.flow(3)
    assert_all_stored_at_their_true_times(chain)


def test_boot_that_never_learned_the_time_is_placed_after_the_last_known_one_and_marked(chain):
    connected(chain)
    last_known = chain.device_system.true_time()
    chain.crash_device(reboot_s=3600)
    measure_for(chain, 4, site=False)
    chain.wait(2)
    chain.crash_device(reboot_s=3600)
    connected(chain)
    chain.flow(3)

    times = [time for _, time in chain.stored()]
    assert chain.estimated_rows() == len(times) == 4
    assert last_known - SECOND <= times[0] <= chain.taken[0]
    assert times[3] - times[0] == 3 * SECOND


def test_offset_follows_a_drifting_crystal(chain):
    connected(chain)
    chain.device_system.booted += 300 * MILLISECOND
    chain.gateway_system.advance(0.3)
    chain.flow(12)
    measure_for(chain, 1)
    chain.flow(3)
    assert_all_stored_at_their_true_times(chain)


def test_rows_with_one_time_are_all_kept_in_order(chain):
    connected(chain)
    chain.measure(10_000)
    chain.flow(4)
    assert_all_stored_at_their_true_times(chain)


def test_healthy_link_writes_nothing_to_the_devices_disk(chain):
    connected(chain)
    chain.flow(2)
    files = sorted(chain.folder.glob("device.sqlite*"))
    before = [file.read_bytes() for file in files]
    measure_for(chain, 130)
    assert [file.read_bytes() for file in files] == before
    assert len(chain.stored()) >= 128


def test_power_cut_in_an_outage_costs_at_most_flush_plus_one_second(chain):
    connected(chain)
    for _ in range(100):
        chain.measure()
        chain.flow(0.25, site=False)
    cut, run = chain.device_system.true_time(), chain.device.outbox.run
    chain.crash_device(reboot_s=30)
    chain.connect_device()
    chain.flow(3)

    lost = set(chain.taken) - {value for value, _ in chain.stored()}
    assert all(cut - chain.taken[value] <= 2 * SECOND for value in lost)
    assert run in chain.losses().unended


def test_only_a_window_is_handed_to_a_link_that_does_not_answer(chain):
    connected(chain)
    for _ in range(1000):
        chain.measure(8, Lane.BULK)
        chain.buffer.urgent = True
        chain.step()
    assert 0 < sum(map(len, chain.to_gateway.messages)) < 20_000
    assert chain.device.outbox.queue().size_bytes > 150_000


def test_stalled_link_is_dropped_and_the_backlog_shows_its_age(chain):
    connected(chain)
    measure_for(chain, 25, site=False)
    assert chain.to_gateway.dropped
    assert 23 <= chain.device.health().queue.age_s <= 25
    chain.flow(3)
    assert_all_stored_at_their_true_times(chain)
    assert chain.device.health().queue == wire.Queue()


def test_nothing_is_deleted_while_the_database_cannot_commit(chain):
    connected(chain)
    with chain.database.write() as connection:
        connection.exec_driver_sql(
            "CREATE TRIGGER full BEFORE INSERT ON chunks BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
    measure_for(chain, 5)
    assert chain.stored() == []
    with chain.database.write() as connection:
        connection.exec_driver_sql("DROP TRIGGER full")
    chain.flow(45)
    assert_all_stored_at_their_true_times(chain)


def test_gateway_does_not_acknowledge_what_its_full_disk_cannot_hold(chain):
    connected(chain)
    disk = chain.gateway.outbox._file._db
    disk.execute("PRAGMA query_only = ON")
    measure_for(chain, 5, uplink=False)
    assert chain.device.outbox.queue().age_s >= 3
    assert "outbox" in chain.gateway.health().faults
    chain.crash_gateway()
    connected(chain)
    chain.flow(3)
    assert_all_stored_at_their_true_times(chain)


def test_acknowledgement_from_an_earlier_connection_deletes_nothing(chain):
    connected(chain)
    chain.measure()
    chain.wait(1)
    (old,) = frames(chain.to_gateway)
    chain.crash_device()
    connected(chain)
    chain.measure()
    chain.wait(1)
    chain.deliver(chain.to_device, wire.encode(wire.Ack(old.number)))
    assert chain.device.outbox.queue().size_bytes


def test_alert_and_live_readings_overtake_a_backlog_which_never_becomes_the_latest(chain):
    connected(chain)
    for _ in range(300):
        chain.measure(200)
        chain.flow(1, uplink=False)
    chain.flow(2, uplink=False)
    chain.connect_gateway()
    chain.deliver(chain.to_cloud, chain.to_cloud.messages.pop(0))
    chain.deliver(chain.from_cloud, chain.from_cloud.messages.pop(0))
    (newest,) = chain.measure()
    chain.buffer.add_event(Alert(chain.device_system.now, 1, "hot", "critical", True))
    chain.step()
    for payload in chain.to_gateway.take_all():
        chain.deliver(chain.to_gateway, payload)

    lanes = [frame.lane for frame in frames(chain.to_cloud)]
    assert lanes[-2:] == [Lane.URGENT, Lane.LIVE]
    for payload in chain.to_cloud.take_all():
        chain.deliver(chain.to_cloud, payload)
    assert len(chain.stored()) < len(chain.taken)
    assert chain.latest() == newest
    chain.flow(5)
    assert chain.latest() == newest
    assert len(chain.stored()) == len(chain.taken)


def test_backlog_is_merged_into_long_columns(chain):
    connected(chain)
    measure_for(chain, 100, uplink=False)
    chain.connect_gateway()
    chain.deliver(chain.to_cloud, chain.to_cloud.messages.pop(0))
    chain.deliver(chain.from_cloud, chain.from_cloud.messages.pop(0))
    assert max(parcel.rows for frame in frames(chain.to_cloud) for parcel in frame.parcels) >= 95


def test_full_outbox_sheds_old_readings_before_alerts_and_counts_them(tmp_path):
    chain = Chain(tmp_path, device_limit=100_000)
    chain.buffer.add_event(Alert(chain.device_system.now, 1, "hot", "critical", True))
    for _ in range(1500):
        chain.measure(8)
        chain.wait(1)
    assert (tmp_path / "device.sqlite").stat().st_size < 150_000
    connected(chain)
    chain.flow(3)

    stored = [value for value, _ in chain.stored()]
    assert 0 < len(stored) < len(chain.taken)
    assert stored == list(chain.taken)[-len(stored) :]
    vitals_shed = chain.losses().shed - (len(chain.taken) - len(stored))
    assert 0 <= vitals_shed <= 3 * 25
    with chain.database.read() as connection:
        assert connection.exec_driver_sql("SELECT rule FROM alerts").scalars().all() == ["hot"]
    chain.close()


@pytest.mark.parametrize("hop", ["to_gateway", "to_cloud"])
@pytest.mark.parametrize("flaw", ["newer format", "unknown layout"])
def test_batch_that_cannot_be_read_yet_is_kept_and_offered_again(chain, hop, flaw, monkeypatch):
    connected(chain)
    chain.measure()
    chain.wait(1)
    link, sender = getattr(chain, hop), chain.device if hop == "to_gateway" else chain.gateway
    if hop == "to_cloud":
        chain.deliver(chain.to_gateway, chain.to_gateway.messages.pop())
    (frame,) = frames(link)
    link.take_all()
    if flaw == "newer format":
        frame.parcels[0].body = b"\x63" + frame.parcels[0].body[1:]
        sender = chain.gateway  # it passes on what it cannot read
    chain.deliver(
        link, wire.encode(replace(frame, layouts=[] if flaw == "unknown layout" else frame.layouts))
    )
    chain.flow(1)

    assert chain.stored() == []
    assert sender.outbox.has_set_aside
    monkeypatch.setattr(encoding, "VERSION", 0x63)
    chain.flow(5)
    assert not sender.outbox.has_set_aside
    assert_all_stored_at_their_true_times(chain)


def test_damaged_batch_costs_only_itself_and_is_counted(chain):
    connected(chain)
    chain.measure(3)
    chain.wait(1)
    (frame,) = frames(chain.to_gateway)
    chain.to_gateway.take_all()
    frame.parcels[0].body = frame.parcels[0].body[:-1] + b"?"
    chain.deliver(chain.to_gateway, wire.encode(frame))
    measure_for(chain, 1)
    chain.flow(3)
    assert [value for value, _ in chain.stored()] == [3]
    assert chain.losses().shed == 3


def test_damaged_record_on_disk_is_dropped_and_counted(chain):
    measure_for(chain, 3, site=False)
    chain.wait(2)
    chain.device.outbox.close()
    with sqlite3.connect(chain.folder / "device.sqlite") as disk:
        disk.execute("UPDATE records SET content = x'00112233445566' WHERE id = 1 + (1 << 56)")
    disk.close()
    chain.start_device()
    connected(chain)
    chain.flow(3)
    assert [value for value, _ in chain.stored()] == [1, 2]
    assert chain.losses().missing == 1


def test_corrupt_outbox_is_set_aside_and_reported(chain):
    chain.device.outbox.close()
    (chain.folder / "device.sqlite").write_bytes(b"not a database" * 500)
    chain.start_device()
    connected(chain)
    measure_for(chain, 1)
    chain.flow(3)
    assert "damaged" in chain.device.health().faults["outbox"]
    assert (chain.folder / "device.damaged").read_bytes().startswith(b"not a database")
    assert len(chain.stored()) == 1


def test_run_of_which_nothing_arrives_still_shows_as_a_gap(chain):
    lost_run = chain.device.outbox.run
    chain.connect_device()
    measure_for(chain, 3, uplink=False)
    chain.flow(3, uplink=False)
    chain.crash_device()
    chain.gateway.outbox.close()
    (chain.folder / "gateway.sqlite").unlink()  # the gateway dies for good, with all of that run
    chain.start_gateway()
    connected(chain)
    chain.flow(2)
    assert chain.stored() == []
    assert lost_run in chain.losses().unended

"""A file's way from the cloud to a device's blob store, over links that the test controls."""

import errno
import os
import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from sixc_core.blobs.store import BlobStore
from sixc_core.data.sizes import Size
from sixc_core.protocol import wire
from sixc_core.protocol.deployment import ModelOrder, ModelState, mark_of

from support.chain import KEY, Chain
from support.deploying import candidate, digest_of

FILE = random.Random(0).randbytes(300_000)
DIGEST = digest_of(FILE)
ORDERS = {"health": ModelOrder(candidate(FILE, 1))}


class Supply(Chain):
    def __init__(self, folder, **settings):
        self.content, self.served_bytes, self.failures = FILE, 0, []
        super().__init__(folder, **settings)
        self.connect_device()
        self.connect_gateway()
        self.order(ORDERS)

    def start_device(self):
        super().start_device()
        self.fetch()

    def fetch(self):
        listener = SimpleNamespace(
            fetch_progressed=lambda _: None, fetch_failed=lambda _, problem: self.failures.append(problem)
        )
        self.device.fetcher.want({DIGEST: len(FILE)}, listener)

    def order(self, models, key=KEY):
        self.deliver(self.from_cloud, wire.encode(wire.Desired(key, models=models)))

    def arrived(self):
        blobs = self.device.fetcher.blobs
        return blobs.has(DIGEST) and blobs.path(DIGEST).read_bytes() == FILE

    def links(self):
        return [self.to_gateway, self.to_device, self.to_cloud, self.from_cloud]

    def _reach_cloud(self, message):
        if not isinstance(message, wire.Fetch):
            return super()._reach_cloud(message)
        content = self.content[message.offset : message.offset + message.size_bytes]
        self.served_bytes += len(content)
        return self.from_cloud.send(wire.encode(wire.Piece(message.digest, message.offset, content)))


@pytest.fixture
def supply(tmp_path):
    with closing(Supply(tmp_path)) as supply:
        yield supply


def test_file_crosses_the_uplink_once_and_leaves_with_its_order(supply):
    supply.flow(1)
    assert supply.arrived()
    supply.device.fetcher.blobs.keep_only(())
    supply.fetch()
    supply.flow(1, uplink=False)
    assert supply.arrived()
    assert supply.served_bytes == len(FILE)
    supply.order({})
    assert not list((supply.folder / "gateway-models").iterdir())


@pytest.mark.parametrize("seed", range(12))
def test_file_arrives_whatever_is_lost_repeated_overtaken_or_restarted(supply, seed):
    chance, progress = random.Random(seed), {}
    for _ in range(150):
        event, busy = chance.random(), [link for link in supply.links() if link.messages]
        if event < 0.02:
            supply.crash_device()
            supply.connect_device()
        elif event < 0.04:
            supply.crash_gateway()
            supply.connect_gateway()
        elif event < 0.08:
            chance.choice([supply.connect_device, supply.connect_gateway])()
        elif not busy:
            supply.wait(5)
        else:
            link = chance.choice(busy)
            payload = link.messages.pop(chance.randrange(len(link.messages)))
            if event < 0.3:
                link.messages.append(payload)
            if event < 0.9:
                supply.deliver(link, payload)
        for hop in ("device", "gateway"):
            blobs = getattr(supply, hop).fetcher.blobs
            held = blobs.read(DIGEST, 0, len(FILE))
            assert FILE.startswith(held)
            assert len(held) >= progress.get(hop, 0)
            progress[hop] = len(held)
    supply.connect_device()
    supply.connect_gateway()
    supply.flow(7)
    assert supply.arrived()
    assert not supply.failures


def test_device_gets_only_what_it_is_ordered_to_have(supply):
    supply.flow(1)
    supply.add_device("d2")
    supply.order(ORDERS, "d2")
    supply.order({})
    supply.device.fetcher.blobs.keep_only(())
    supply.fetch()
    supply.flow(6)
    assert supply.gateway.fetcher.blobs.has(DIGEST)
    assert not supply.device.fetcher.blobs.read(DIGEST, 0, 1)


@pytest.mark.parametrize("damage", [bytes(len(FILE)), FILE[:1000]], ids=["changed", "shortened"])
def test_gateways_damaged_copy_is_replaced(supply, damage):
    (folder := supply.folder / "gateway-models").mkdir()
    (folder / DIGEST).write_bytes(damage)
    supply.flow(1)
    assert supply.arrived()


def test_part_that_a_power_cut_has_spoilt_is_fetched_again(supply):
    supply.device.fetcher.blobs.append(DIGEST, bytes(5000))
    supply.flow(1)
    assert supply.arrived()
    assert supply.served_bytes == len(FILE)


@pytest.mark.parametrize(
    ("content", "problem"),
    [(FILE[::-1], "3 damaged copies"), (FILE[:1000], "shorter")],
    ids=["changed", "short"],
)
def test_wrong_file_in_the_cloud_is_given_up(supply, content, problem):
    supply.content = content
    supply.flow(40)
    assert [problem in each for each in supply.failures] == [True]
    assert supply.served_bytes <= 3 * len(FILE)
    assert not supply.device.fetcher.blobs.has(DIGEST)


def test_gateways_full_disk_reaches_the_device_as_a_reason(supply, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(BlobStore, "append", full)
    supply.flow(1)
    assert supply.failures == ["the gateway cannot store the file: No space left on device"]


def test_spent_budget_holds_a_file_until_the_next_day(tmp_path):
    with closing(Supply(tmp_path, daily_budget=Size(1_000_000))) as supply:
        supply.order({})
        supply.flow(1)
        supply.meter.totals = lambda: (800_000, 0)
        supply.order(ORDERS)
        supply.flow(6)
        assert not supply.served_bytes
        supply.gateway_system.advance(86_400)
        supply.flow(6)
        assert supply.arrived()


def test_pieces_stay_small_on_a_slow_link(supply):
    bytes_per_s, longest_s = 8000, 0
    while not supply.arrived():
        link = next(link for link in supply.links() if link.messages)
        payload = link.messages.pop(0)
        if link is supply.from_cloud:
            longest_s = max(longest_s, len(payload) / bytes_per_s)
            supply.wait(len(payload) / bytes_per_s)
        supply.deliver(link, payload)
    assert longest_s < 1.1
    assert supply.served_bytes == len(FILE)


def test_orders_are_repeated_until_the_device_has_them(supply):
    heard = supply.desired_by_device = []
    supply.flow(12)
    assert len(heard) > 1
    supply.device.show_models({}, mark_of(ORDERS))
    supply.flow(1)
    heard.clear()
    supply.flow(12)
    assert not heard


def test_last_of_many_quick_changes_does_not_wait_for_the_heartbeat(supply):
    supply.flow(1)
    hellos = []
    for percent in range(60):
        supply.device.show_models({"health": ModelState(fetched_percent=percent)}, 0)
        supply.step()
        while supply.to_gateway.messages:
            supply.deliver(supply.to_gateway, supply.to_gateway.messages.pop(0))
    supply.to_cloud.send = lambda payload: hellos.append(wire.read_upward(payload))
    supply.wait(6)
    (hello,) = [each for each in hellos if isinstance(each, wire.Hello) and each.site]
    assert hello.site.devices[KEY].health.models["health"].fetched_percent == 59


def test_gateway_restored_from_a_copy_does_not_take_a_device_back_to_old_orders(supply):
    supply.device.show_models({}, mark_of(ORDERS))
    supply.flow(1)
    supply.crash_gateway()  # its folder is the copy, and the device has had newer orders since
    supply.device.show_models({}, mark_of({"health": ModelOrder(candidate(FILE, 2))}))
    heard = supply.desired_by_device = []
    supply.connect_device()
    supply.flow(12, uplink=False)
    assert not heard
    supply.connect_gateway()
    supply.order(ORDERS)
    supply.flow(1)
    assert heard[0].models == ORDERS


def test_roll_back_reaches_a_returning_device_through_a_restart_with_no_cloud(supply):
    supply.device.show_models({}, mark_of(ORDERS))
    supply.flow(1)
    supply.order({})
    supply.flow(1, site=False)
    supply.crash_gateway()
    heard = supply.desired_by_device = []
    supply.connect_device()
    supply.flow(1, uplink=False)
    assert heard[0].models == {}

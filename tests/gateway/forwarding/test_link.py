"""The metered link."""

import socket

import numpy as np
import pytest

from sixc_core.data.batch import Batch
from sixc_core.data.durations import DAY, Duration
from sixc_core.data.events import Alert
from sixc_core.data.sizes import Size
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane
from sixc_gateway.forwarding.metering import Meter

from support.backlog import alerts_behind_a_backlog
from support.chain import LAYOUT, Chain
from support.neighbours import metric
from support.site import Site
from support.waiting import wait_for
from support.wide_area import CLOUD_NAME, HttpProxy, start_cloud_behind_tls


@pytest.fixture
def chain_with(tmp_path):
    chains = []

    def start(**settings):
        chains.append(chain := Chain(tmp_path, **settings))
        chain.connect_gateway()
        chain.connect_device()
        chain.flow(3)
        return chain

    yield start
    chains[0].close()


def spend(chain, share):
    chain.meter.totals = lambda: (int(share * chain.settings.daily_budget), 0)


def sent_up(chain, seconds):
    """What the gateway sends while a reading is taken each second."""
    messages, send = [], chain.to_cloud.send
    chain.to_cloud.send = lambda payload: (messages.append(wire.read_upward(payload)), send(payload))
    for _ in range(seconds):
        chain.measure()
        chain.flow(1)
    chain.to_cloud.send = send
    return messages


def test_meter_counts_payload_and_headers_even_after_the_socket_is_closed():
    meter = Meter()
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as near, server.accept()[0] as far:
            meter.attach(near)
            near.sendall(bytes(1000))
            far.recv(1000, socket.MSG_WAITALL)
            far.sendall(bytes(300))
            near.recv(300, socket.MSG_WAITALL)
        meter.detach()
    sent, received = meter.totals()
    packets = divmod(sent - 1000, 52), divmod(received - 300, 52)
    assert all(2 <= count <= 8 and rest <= 1 for count, rest in packets)  # a FIN counts as a byte


def test_flush_merges_readings_and_keepalive_spaces_the_signs_of_life(chain_with):
    chain = chain_with(flush=Duration(60), keepalive=Duration(120))
    sent_up(chain, 10)
    messages = sent_up(chain, 120)
    frames = [each for each in messages if isinstance(each, wire.Frame)]
    assert [max(parcel.rows for parcel in frame.parcels) for frame in frames] == [
        pytest.approx(60, abs=1)
    ] * 2
    assert len(messages) - len(frames) == 1


def test_budget_holds_bulk_then_live_but_never_alerts_or_signs_of_life(chain_with):
    chain = chain_with(daily_budget=Size(1_000_000))
    spend(chain, 0.8)
    bulk, live = chain.measure(5, Lane.BULK), chain.measure()
    chain.flow(5)
    assert [value for value, _ in chain.stored()] == live

    spend(chain, 1)
    chain.flow(2)
    chain.buffer.add_event(Alert(chain.device_system.now, 1, "hot", "critical", True))
    messages = sent_up(chain, 65)
    assert [each.lane for each in messages if isinstance(each, wire.Frame)] == [Lane.URGENT]
    hellos = [each for each in messages if isinstance(each, wire.Hello)]
    assert len(hellos) == 2  # a backlog that is held does not hurry them
    assert "budget of 1.0 MB is spent" in hellos[-1].health.faults["budget"]

    chain.gateway.save()
    chain.crash_gateway()
    assert chain.gateway.budget.holding == "live"
    for system in (chain.gateway_system, chain.device_system):
        system.now += DAY
    chain.connect_gateway()
    chain.connect_device()
    chain.flow(5)
    assert sorted(value for value, _ in chain.stored()) == sorted(chain.taken)
    assert len(chain.taken) == len(bulk + live) + 65


def test_backlog_leaves_in_frames_that_an_alert_waits_for_under_a_second_at_20_kb_a_second(chain_with):
    chain, noise = chain_with(), np.random.default_rng(1).normal(size=(1, 40_000))
    chain.gateway.link_down()
    chain.buffer.add(Batch(LAYOUT, chain.device_system.now + np.arange(noise.size), noise), Lane.BULK)
    chain.flow(3, uplink=False)
    chain.connect_gateway()
    chain.deliver(chain.to_cloud, chain.to_cloud.messages.pop())
    chain.deliver(chain.from_cloud, chain.from_cloud.messages.pop())
    assert 5000 < sum(map(len, chain.to_cloud.messages)) < 20_000
    chain.deliver(chain.to_cloud, chain.to_cloud.messages.pop(0))
    chain.flow(1, uplink=False)
    chain.connect_gateway()  # with one piece of a parcel stored, and the others lost
    chain.flow(3)
    assert [value for value, _ in chain.stored()] == noise[0].tolist()
    assert chain.gateway.outbox.queue() == wire.Queue()


def test_alert_overtakes_an_hours_backlog_on_a_slow_link(tmp_path):
    with Site(tmp_path) as site:
        ((_, queued_bytes),) = alerts_behind_a_backlog(site, alerts=1)
    assert queued_bytes > 20 * 20_000


def test_site_behind_an_http_proxy_shows_its_bytes_and_hurries_for_an_open_page(tmp_path):
    with Site(tmp_path) as site:
        link = start_cloud_behind_tls(site, CLOUD_NAME)
        proxy = HttpProxy(link.port)
        site.environment = {k: v for k, v in site.environment.items() if not k.lower().endswith("_proxy")}
        site.environment["https_proxy"] = f"http://meter:s3cret@127.0.0.1:{proxy.port}"
        gateway = site.start_gateway(settings='flush = "1h"')
        assert {request.split()[1] for request in proxy.requests} == {f"{CLOUD_NAME}:{link.port}"}
        assert all("bWV0ZXI6czNjcmV0" in request for request in proxy.requests)

        (today, *_) = site.get("/api/gateways/plant/site")["days"]
        assert 1000 < today["sent_bytes"] + today["received_bytes"] < link.bytes_on_the_wire()
        assert " today</span>" not in site.api.get("/").text  # a site shows once it has a device
        site.start_device("pi", 'flush = "100ms"\n[sensors.system]\ndriver = "system"\nevery = "100ms"')
        wait_for(lambda: site.export("pi"), "the first flush")
        assert " today</span>" in site.api.get("/").text
        rows = len(site.export("pi"))
        with site.api.stream("GET", "/api/live", params={"device": "pi"}) as live:
            assert any(line == "event: readings" for line in live.iter_lines())
            wait_for(lambda: len(site.export("pi")) > rows + 10, "readings before the hour is over")
        assert metric(gateway, "link_today_bytes", direction="sent") > today["sent_bytes"]
        proxy.close()
        link.close()


@pytest.mark.parametrize("error_days", [365, -365])
def test_wrong_date_does_not_renew_the_budget(chain_with, error_days):
    chain = chain_with(daily_budget=Size(1_000_000))
    spend(chain, 1)
    for error in (0, error_days * DAY, 0):
        chain.cloud_error = error
        chain.connect_gateway()
        chain.flow(1)
        assert chain.gateway.clock.utc() // DAY == (chain.gateway_system.true_time() + error) // DAY
        assert chain.gateway.budget.holding == "live"
    assert chain.gateway.budget.days[-1].sent == 1_000_000

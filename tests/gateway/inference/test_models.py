"""A model on the gateway, for an enrolled device."""

import threading

import numpy as np
import pytest

from sixc_cloud.features.fleet.status import list_devices
from sixc_core.protocol import wire
from sixc_gateway.inference.drift import DriftReporter
from sixc_gateway.inference.models import SiteModel
from sixc_gateway.settings import SiteModelSettings
from sixc_models.runtime.detector import Detector
from sixc_models.runtime.host import Host
from sixc_models.training import Recording, train_anomaly

from support.chain import KEY, Chain
from support.waiting import wait_for


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    times, values = np.arange(600) * 10**9, np.random.default_rng(1).normal(10, 1, (1, 600))
    train_anomaly([Recording(("serial",), times, values)]).save(
        file := tmp_path_factory.mktemp("m") / "m.tflite"
    )
    return file


@pytest.fixture
def chain(tmp_path, file):
    chain = Chain(tmp_path)
    gateway = chain.gateway
    settings = SiteModelSettings(file=file, device="pump")
    drift = DriftReporter({"health": settings}, chain.gateway.outbox, gateway.writer)
    chain.model = SiteModel(
        "health", settings, gateway.devices.directory, gateway.writer, chain.faults, gateway.post, drift
    )
    gateway.dispatcher.add_consumer(chain.model)
    chain.gateway.link_message("", wire.encode(wire.Names({KEY: "pump"})))
    chain.connect_device()
    yield chain
    chain.model.close()
    chain.close()


def run(chain, seconds, *, wait=True, **links):
    for _ in range(seconds):
        chain.measure()
        chain.flow(1, **links)
        if wait:
            chain.model.wait()


def status(chain):
    with chain.database.read() as connection:
        return list_devices(connection, chain.gateway_system.true_time())[0]


def fault(chain):
    return chain.gateway.health().faults.get("model health", "")


def test_model_for_an_enrolled_device_adds_its_channels_and_leaves_no_gap(chain):
    run(chain, 120, uplink=False)  # with no cloud, nobody knows the time
    chain.connect_gateway()
    chain.flow(3)
    channels = status(chain).channels
    assert channels["health.anomaly"].value == 1
    assert abs(channels["health.score"].time - chain.gateway_system.true_time()) < 15 * 10**9
    assert chain.losses().unended.keys() == {chain.device.outbox.run}

    assert status(chain).drifting == {"health": ["serial"]}
    DriftReporter({}, chain.gateway.outbox, chain.gateway.writer)  # as after a restart without the model
    chain.flow(3)
    assert status(chain).drifting == {}


def test_model_that_raises_is_a_fault_and_is_tried_again(chain, monkeypatch):
    chain.connect_gateway()
    with monkeypatch.context() as patch:
        patch.setattr(Detector, "feed", lambda *_: 1 / 0)
        run(chain, 10)
    assert fault(chain) == "it failed while running: ZeroDivisionError: division by zero"
    run(chain, 60)
    assert fault(chain)
    run(chain, 40)
    assert not fault(chain)
    assert status(chain).channels["health.anomaly"].value == 1


def test_model_that_falls_behind_and_hangs_holds_up_no_reading(chain, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(Detector, "feed", lambda *_: over.wait() and None)
    monkeypatch.setattr(Host, "most_waiting_values", 1000)
    chain.connect_gateway()
    run(chain, 20, wait=False)
    chain.flow(10)
    assert len(chain.stored()) == 20
    assert "cannot keep up" in fault(chain)
    monkeypatch.setattr(Host, "watch_every_s", 0.01)
    wait_for(lambda: chain.flow(1) or "it hangs" in fault(chain))
    over.set()

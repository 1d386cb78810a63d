"""What this version has stored must open whole in every later one. The samples hold simulated data."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from sixc_cloud.features.alerts.incidents import list_alerts
from sixc_core.errors import NewerFormatError
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol import wire
from sixc_core.runtime.clock import SystemTime
from sixc_core.trust.identity import IdentityFile
from sixc_models import Model

from support.chain import LAYOUT, Chain

SAMPLES = Path(__file__).parent


def restore(sample, file):
    with closing(sqlite3.connect(file)) as database:
        database.executescript((SAMPLES / sample).read_text())


def test_store_and_both_outboxes_open_and_deliver_the_rest(tmp_path):
    restore("cloud-0011.sql", tmp_path / "cloud.sqlite")
    restore("outbox-1-gateway.sql", tmp_path / "gateway.sqlite")
    restore("outbox-1-device.sql", tmp_path / "device.sqlite")
    with closing(Chain(tmp_path)) as chain:
        assert [value for value, _ in chain.stored()] == list(range(16))
        with chain.database.read() as connection:
            assert [(alert.rule, alert.state) for alert in list_alerts(connection)] == [("hot", "firing")]
        chain.connect_gateway()
        chain.connect_device()
        chain.flow(8)
        assert [value for value, _ in chain.stored()] == list(range(38))


def test_wire_messages_decode():
    hello, frame = (
        wire.read_upward(bytes.fromhex(line)) for line in (SAMPLES / "wire-1.hex").read_text().split()
    )
    assert hello.health.clock_exact
    assert frame.layouts == [LAYOUT]
    assert frame.parcels[0].unpack(LAYOUT).values.tolist() == [[36, 37]]


def test_model_passes_its_self_test_and_tells_odd_from_usual():
    model = Model.load(SAMPLES / "model-1.tflite")
    model.self_test()
    times, noise = np.arange(100) * model.period_ns, np.random.default_rng(1).normal(size=(2, 100))
    assert [model.stream().push(times, noise + level)[1][1, -1] for level in (0.0, 9.0)] == [0, 1]


def test_newer_outbox_is_refused_and_left_untouched(tmp_path):
    restore("outbox-1-device.sql", file := tmp_path / "outbox.sqlite")
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(NewerFormatError, match="has format 99"):
        Outbox(file, 10**9, SystemTime())
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_newer_identity_is_refused(tmp_path):
    (tmp_path / "identity.json").write_text('{"version": 99}')
    with pytest.raises(NewerFormatError, match="upgrade"):
        IdentityFile(tmp_path).load()

"""A model that is slow, hangs or has nothing to read costs only the rules that read it."""

import threading
import time

import numpy as np
import pytest

from sixc_core.data.batch import Batch
from sixc_core.data.durations import SECOND
from sixc_core.protocol.parcel import Lane
from sixc_device import diagnostics
from sixc_device.drivers.pins import pin_factory
from sixc_models import Model
from sixc_models.runtime import detector as detectors
from sixc_models.runtime.detector import Detector
from sixc_models.runtime.host import Host

from support.deploying import detector
from support.rig import Rig
from support.signals import START_NS, machine
from support.waiting import wait_for

PUMP = """
sensors.pump = { driver = "own.py:Pump", every = "1s" }
models.health = { file = "health.tflite", sensor = "pump" }
outputs.valve.pin = 17
rules.worn = { when = "health.anomaly", alert = "critical" }
rules.flood = { when = "pump.flow > 1000", set = { valve = true } }
"""
DRIVER = """
from contextlib import contextmanager
from sixc_device.drivers import Channel, PolledSensor

class Pump(PolledSensor, frozen=True, kw_only=True):
    def channels(self):
        return [Channel(name) for name in ("current", "flow", "draught")]

    @contextmanager
    def open(self):
        yield lambda: [1, 2, 3]
"""
ROWS = machine(seed=1).values


class Pump:
    """Its readings come a second apart on the pipeline's clock, and as fast as the test gives them."""

    def __init__(self, rig):
        self.rig, self.rows, self.now = rig, 0, 0
        rig.pipeline.ticks = lambda: self.now

    def read(self, count=1, times=1.0, *, wait=True):
        sensor = self.rig.plan.sensors["pump"]
        for _ in range(count):
            self.rows, self.now = self.rows + 1, self.now + SECOND
            self.rig.pipeline.take(
                sensor, Batch.row(sensor.layout, self.now, ROWS[:, self.rows % 3000] * times)
            )
            if wait:
                self.rig.pipeline.models.wait()

    def pause(self, seconds):
        self.now += seconds * SECOND
        self.rig.pipeline.tick()


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    (tmp_path / "own.py").write_text(DRIVER)
    (tmp_path / "health.tflite").write_bytes(detector())
    with Rig(tmp_path) as rig:
        yield rig


@pytest.fixture
def pump(rig):
    pump = Pump(rig)
    rig.apply(PUMP)
    pump.read(30)
    return pump


@pytest.fixture
def gate(rig, monkeypatch):
    """While it is clear, every model stands still."""
    gate, feed = threading.Event(), Detector.feed
    monkeypatch.setattr(Detector, "feed", lambda self, batch: gate.wait() and feed(self, batch))
    gate.set()
    yield gate
    gate.set()


def test_rule_acts_on_a_reading_that_a_model_is_still_busy_with(rig, gate, pump):
    decided = len(rig.sent("health.score"))
    gate.clear()
    pump.read(3, times=1e6, wait=False)
    assert pin_factory().pin(17).state == 1
    assert len(rig.sent("health.score")) == decided
    gate.set()
    assert len(rig.wait("health.score", decided + 3)) == decided + 3
    assert not rig.pipeline.faults


def test_rule_judges_a_reading_together_with_the_decision_on_it_and_misses_none(rig, gate, pump):
    rig.apply(PUMP + 'rules.both = { when = "pump.flow > 1000 and health.score < 100", alert = "info" }')
    pump.read(30)
    gate.clear()
    pump.read(times=1e6, wait=False)
    assert not rig.alerts()
    gate.set()
    assert wait_for(rig.alerts) == [("both", True)]
    pump.read()
    gate.clear()
    pump.read(times=1e6, wait=False)
    pump.read(wait=False)
    assert rig.alerts() == [("both", True), ("both", False), ("both", True)]


def test_interlock_that_reads_a_model_does_not_wait_for_it(rig, gate, pump):
    when = "pump.flow > 1000 or health.anomaly"
    rig.apply(PUMP + f'rules.stop = {{ when = "{when}", interlock = true, alert = "critical" }}')
    pump.read(30)
    gate.clear()
    pump.read(times=1e6, wait=False)
    assert rig.alerts() == [("stop", True)]


def test_model_that_falls_behind_skips_readings_and_says_so_once(rig, gate, pump, monkeypatch):
    monkeypatch.setattr(Host, "most_waiting_values", 10_000)
    decided = len(rig.sent("health.score"))
    for _ in range(2):
        gate.clear()
        pump.read(1000, wait=False)
        gate.set()
        pump.read(30)
        assert "cannot keep up with a decision every 1 s" in rig.pipeline.faults["health"]
    assert decided < len(rig.sent("health.score")) < decided + 150
    assert len(rig.sent("pump.flow")) == pump.rows
    assert rig.alerts() == [("sensor:health", True)]

    later = time.monotonic_ns() + 3600 * SECOND
    monkeypatch.setattr("sixc_models.runtime.host.monotonic_ns", lambda: later)
    pump.read()
    assert rig.alerts() == [("sensor:health", True), ("sensor:health", False)]


def test_model_that_hangs_is_taken_out(rig, gate, monkeypatch):
    monkeypatch.setattr(Host, "watch_every_s", 0.05)
    pump = Pump(rig)
    rig.apply(PUMP)
    gate.clear()
    pump.read()
    assert "it hangs" in rig.fault("health")
    pump.read(times=1e6)
    assert pin_factory().pin(17).state == 1


@pytest.mark.parametrize("timestamps", ["file", "now"])
def test_replay_loses_no_decision_to_a_slow_model(rig, gate, tmp_path, monkeypatch, timestamps):
    monkeypatch.setattr(Host, "most_waiting_values", 1000)
    times = START_NS + np.arange(ROWS.shape[1]) * SECOND
    table = np.column_stack([times // SECOND, *ROWS])
    np.savetxt(tmp_path / "pump.csv", table, "%.17g", ",", header="time,current,flow,draught", comments="")
    replay = f'"replay", file = "pump.csv", speed = "max", timestamps = "{timestamps}"'
    gate.clear()
    rig.start(PUMP.replace('"own.py:Pump", every = "1s"', replay))
    wait_for(lambda: rig.pipeline.models.congested or timestamps == "file")
    gate.set()
    wait_for(lambda: rig.sent("pump.flow") is not None and rig.sensors.finite_ones_ended)
    _, (expected, _) = Model(detector()).stream().push(times, ROWS)
    np.testing.assert_allclose(rig.sent("health.score"), expected)
    assert not rig.alerts()


def test_slow_model_in_the_config_is_not_run_and_the_check_says_so(rig, monkeypatch):
    monkeypatch.setattr(detectors, "time_decisions", lambda *_: 600_000_000)
    problem = "it is too slow for this device: a decision takes 600 ms, and one is due every 1 s"
    assert diagnostics.Finding("health", problem, fine=False) in diagnostics.check(rig.load(PUMP))
    pump = Pump(rig)
    rig.apply(PUMP)
    assert rig.fault("health") == problem
    pump.read(30, times=1e6)
    assert (pin_factory().pin(17).state, rig.sent("health.score")) == (1, [])


@pytest.mark.parametrize("pause", ["silence", "fault", "missing values", "one missing input"])
def test_pause_is_one_notice_about_the_sensor_and_resolves_no_alarm(rig, pump, pause):
    pump.read(30, times=3)
    if pause == "fault":
        rig.pipeline.fail(rig.plan.sensors["pump"], "no answer")
    if pause in ("silence", "fault"):
        pump.pause(60)
    else:
        pump.read(60, times=np.array([3, 3, np.nan]) if pause == "one missing input" else np.nan)
    pump.read(10, times=3)
    assert rig.alerts() == [("worn", True), ("sensor:pump", True)]
    pump.read(20, times=3)
    assert rig.alerts() == [("worn", True), ("sensor:pump", True), ("sensor:pump", False)]


def test_notice_about_a_pause_ends_if_the_model_fails_meanwhile(rig, pump, monkeypatch):
    pump.pause(60)
    monkeypatch.setattr(Detector, "feed", lambda *_: 1 / 0)
    pump.read(2)
    assert rig.alerts() == [("sensor:pump", True), ("sensor:health", True), ("sensor:pump", False)]


def test_first_reading_after_a_fault_travels_with_the_news_that_it_has_ended(rig, pump):
    rig.sent("pump.flow")
    rig.batches.clear()
    rig.pipeline.fail(rig.plan.sensors["pump"], "no answer")
    pump.read(3)
    rig.sent("pump.flow")
    assert [(len(batch), lane) for batch, lane in rig.batches if "pump.flow" in batch.layout.names] == [
        (1, Lane.URGENT),
        (2, Lane.LIVE),
    ]


def test_notice_names_the_sensor_that_has_paused_among_those_that_a_model_reads(rig):
    inputs = 'inputs = { current = "pump.current", flow = "pump.flow", draught = "fan.draught" }'
    pump = Pump(rig)
    rig.apply(
        PUMP.replace('sensor = "pump"', inputs) + 'sensors.fan = { driver = "own.py:Pump", every = "1s" }'
    )
    for _ in range(30):
        rig.give("fan", [pump.now], *ROWS[:, pump.rows + 1, None])
        pump.read()
    assert rig.sent("health.score")
    pump.read(30)
    assert rig.alerts() == [("sensor:fan", True)]

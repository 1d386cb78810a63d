"""Scheduling, poll groups, and drivers of the user's own that throw, dawdle and hang."""

import logging
import random
import sys
import threading
import time
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import msgspec
import pytest

from sixc_core.data.durations import DAY
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import ConfigLayer
from sixc_core.runtime.workers import Workers
from sixc_device.sensors import poll_groups, threads
from sixc_device.uplink.vitals import NoticeHandler

from support.waiting import wait_for

DRIVER = """
from contextlib import contextmanager

import puppets
from sixc_device.drivers import Channel, PolledSensor

class Puppet(PolledSensor, frozen=True, kw_only=True):
    role: str

    def channels(self):
        return [Channel("")]

    @contextmanager
    def open(self):
        puppets.opened.append(self.role)
        count = iter(range(10**9))
        try:
            yield lambda: puppets.acts.get(self.role, list)() or [next(count)]
        finally:
            puppets.closed.append(self.role)
"""
STREAMING = """
from sixc_device.drivers import Channel, Sensor

class Own(Sensor, frozen=True, kw_only=True):
    def channels(self):
        return [{channel}]

    def run(self, feed):
        {run}
"""
PERIOD_NS = 30_000_000
SETTLING_NS = threads.Timing().first_settling_ns


@pytest.fixture
def puppets(rig, tmp_path, monkeypatch):
    (tmp_path / "puppet.py").write_text(DRIVER)
    strings = SimpleNamespace(acts={}, opened=[], closed=[], free=threading.Event())
    monkeypatch.setitem(sys.modules, "puppets", strings)
    # Wide enough for a busy test machine.
    monkeypatch.setattr(poll_groups.Schedule, "quick_ns", 20_000_000)
    rig.sensors.timing.quick_reads_to_rejoin = 3
    rig.sensors.timing.first_settling_ns = PERIOD_NS
    yield strings
    strings.free.set()


def config(names, extra=""):
    settings = f'driver = "puppet.py:Puppet", every = "30ms"{extra}'
    return "\n".join(f'sensors.{name} = {{ {settings}, role = "{name}" }}' for name in names)


class UnspeakableError(Exception):
    def __str__(self):
        raise RuntimeError


def raising(error):
    def act():
        raise error

    return act


def wait_for_batch_of(rig, *names):
    rig.batches.clear()
    wait_for(lambda: rig.sent(names[0]) and any(batch.layout.names == names for batch, _ in rig.batches))


def assert_unbroken(rig, *names):
    for name in names:
        counts = rig.sent(name)
        assert counts == sorted(set(counts))
        assert name not in rig.pipeline.faults


def test_quick_sensors_come_to_share_a_batch_with_their_own_calibration(rig, puppets):
    rig.start(config("ab") + "\n" + config("c", ", offset = 0.5"))
    wait_for_batch_of(rig, "a", "b", "c")
    assert_unbroken(rig, *"abc")
    assert {value % 1 for value in rig.sent("c")} == {0.5}
    assert {value % 1 for value in rig.sent("a")} == {0}


def test_sampling_does_not_drift_however_long_a_reading_takes():
    schedule, due = poll_groups.Schedule(7, PERIOD_NS), 7
    for step in range(1, 100_000):
        due = schedule.after(due + step * 7919 % PERIOD_NS)
    assert due == 7 + step * PERIOD_NS
    assert schedule.stamp(due, due + 1_000_000) == due
    assert schedule.stamp(0, 29_000_000) == 29_000_000


def test_readings_lie_on_one_grid(rig, puppets):
    puppets.acts["slow"] = lambda: time.sleep(0.021)
    rig.start(config(["slow", "quick"]))

    def steps(name):
        return [b - a for (a, _), (b, _) in pairwise(rig.rows(name))]

    wait_for(lambda: steps("slow").count(PERIOD_NS) > 3 and steps("quick").count(PERIOD_NS) > 3)
    wait_for(lambda: {time for time, _ in rig.rows("slow")} & {time for time, _ in rig.rows("quick")})


@pytest.mark.parametrize(
    ("act", "fault"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: [1, 2], "gave 2 values for 1"),
        (lambda: ["x"], "ValueError"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (raising(KeyboardInterrupt()), "KeyboardInterrupt"),
        (raising(ValueError("bad line \udcff\0")), r"bad line \udcff\x00"),
        (raising(OSError("x" * 10**6)), "xxx..."),
        (raising(UnspeakableError()), "UnspeakableError: (its message cannot be read)"),
    ],
)
def test_sensor_that_fails_in_a_group_is_reported_and_retried_alone(rig, puppets, act, fault):
    rig.start(config("abc"))
    wait_for_batch_of(rig, "a", "b", "c")
    puppets.acts["b"] = act
    assert fault in rig.fault("b")
    assert len(rig.fault("b").encode()) < 2000
    wait_for_batch_of(rig, "a", "c")
    del puppets.acts["b"]
    wait_for_batch_of(rig, "a", "b", "c")
    assert rig.alerts() == [("sensor:b", True), ("sensor:b", False)]
    assert_unbroken(rig, "a", "c")
    assert puppets.opened.count("a") == 1


def test_sensor_that_turns_slow_leaves_the_group_without_a_fault(rig, puppets):
    rig.start(config("abc"))
    wait_for_batch_of(rig, "a", "b", "c")
    puppets.acts["a"] = lambda: time.sleep(0.022)
    wait_for_batch_of(rig, "b", "c")
    wait_for_batch_of(rig, "a")
    assert not rig.alerts()


def test_sensor_that_hangs_is_a_fault_and_costs_a_bounded_number_of_threads(rig, puppets):
    rig.start(config("ac") + "\n" + config("b", ', stale_after = "150ms"'))
    wait_for_batch_of(rig, "a", "b", "c")
    puppets.acts["b"] = lambda: puppets.free.wait() and None
    assert "its driver hangs" in rig.fault("b")
    wait_for(lambda: puppets.opened.count("b") - puppets.closed.count("b") == 4)
    wait_for_batch_of(rig, "a", "c")
    rig.wait("c", len(rig.sent("c")) + 20)
    assert puppets.opened.count("b") - puppets.closed.count("b") == 4
    puppets.free.set()
    wait_for(lambda: not rig.pipeline.faults and puppets.opened.count("b") - puppets.closed.count("b") == 1)
    assert_unbroken(rig, "a", "c")


def test_sensor_that_has_hung_many_times_is_still_tried_and_comes_back(rig, puppets):
    rig.sensors.timing.first_wait_after_hangs_ns = 20_000_000
    puppets.acts["b"] = lambda: puppets.free.wait() and None
    rig.start(config("b", ', stale_after = "50ms"'))
    wait_for(lambda: puppets.opened.count("b") >= 7)
    del puppets.acts["b"]
    rig.wait("b")
    wait_for(lambda: not rig.pipeline.faults)
    assert not puppets.free.is_set()


def test_sensors_that_fail_now_and_then_make_no_new_layouts(rig, puppets):
    rig.sensors.timing.first_settling_ns = SETTLING_NS
    chance, names = random.Random(1), "abcdefgh"

    def flaky():
        if chance.random() < 0.2:
            raise OSError(121, "Remote I/O error")

    rig.start(config(names))
    wait_for(lambda: rig.sent("a") and any(batch.layout.names == tuple(names) for batch, _ in rig.batches))
    puppets.acts |= dict.fromkeys(names, flaky)
    rig.wait("a", len(rig.sent("a")) + 40)
    assert {batch.layout.names for batch, _ in rig.batches} == {tuple(names), *((name,) for name in names)}


def test_sensors_that_come_and_go_for_a_year_make_few_layouts(rig, puppets):
    sensors, groups, chance = (
        list(rig.load(config("abcdefgh")).sensors.values()),
        poll_groups.SharedBatches(SETTLING_NS),
        random.Random(1),
    )
    layouts, now = set(), 0
    groups.expect(sensors)
    while now < 365 * DAY:
        present = [each for each in sensors if chance.random() < 0.7]
        for _ in range(2):
            split = groups.split(present, now := now + chance.choice([10**9, DAY // 24, DAY]))
            assert sorted(each for _, positions in split for each in positions) == list(range(len(present)))
            for sensor, positions in split:
                assert sensor.layout.names == tuple(present[each].name for each in positions)
                layouts.add(sensor.layout.id)
    assert len(sensors) + 1 < len(layouts) <= len(sensors) + 1 + 17


THREADED = """
import threading, puppets
from contextlib import contextmanager
from sixc_device.drivers import Channel, PolledSensor

class Threaded(PolledSensor, frozen=True, kw_only=True):
    def channels(self):
        return [Channel("")]

    @contextmanager
    def open(self):
        threading.Thread(target=lambda: puppets.acts.pop("listener", list)()).start()
        yield lambda: [1]
"""


def test_thread_of_a_driver_that_dies_restarts_only_that_sensor(rig, puppets, tmp_path, monkeypatch):
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    (workers := Workers()).handle_elsewhere = rig.sensors.restart_owners
    (tmp_path / "threaded.py").write_text(THREADED)
    puppets.acts["listener"] = lambda: puppets.free.wait() and 1 / 0
    rig.start(config("a") + '\nsensors.b = { driver = "threaded.py:Threaded", every = "30ms" }')
    rig.wait("b")
    puppets.free.set()
    wait_for(lambda: rig.alerts() == [("sensor:b", True), ("sensor:b", False)])
    assert puppets.opened == ["a"]
    assert not workers.stopping.is_set()

    workers.start("forwarder", partial(rig.pipeline.execute, None)).join()
    assert workers.stopping.is_set()


@pytest.mark.parametrize(
    ("emit", "fault"),
    [
        ("[1], [['x']]", "ValueError"),
        ("[[1]], [[1.0]]", "flat array of times"),
        ("[1], [[1.0]], 'here'", "bookmark of bytes"),
        ("[feed.now() + 60 * 10**9], [[1.0]]", "ahead of `feed.now()`"),
    ],
)
def test_wrong_arrays_from_a_streaming_driver_are_its_own_fault(rig, tmp_path, emit, fault):
    (tmp_path / "own.py").write_text(STREAMING.format(channel='Channel("")', run=f"feed.emit({emit})"))
    rig.start('sensors.a.driver = "own.py:Own"')
    assert fault in rig.fault("a")


@pytest.mark.parametrize("arguments", [("bad line %s", "\udcff"), ("%d", "no number")])
def test_any_warning_in_a_drivers_log_can_be_sent(rig, arguments):
    message, *values = arguments
    record = logging.LogRecord("driver", logging.WARNING, "", 1, message, tuple(values), None)
    NoticeHandler(rig.pipeline.buffer, rig.pipeline.ticks).handle(record)
    (notice,) = rig.pipeline.buffer.empty().events[False]
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(notice), type=type(notice)) == notice


def test_retries_back_off(rig, puppets, monkeypatch):
    waits, sleep = [], threads.SensorThread.sleep
    rig.sensors.timing.first_retry_s = 1
    monkeypatch.setattr(threads.SensorThread, "sleep", lambda it, s: waits.append(s) or sleep(it, 0.001))
    puppets.acts["a"] = lambda: 1 / 0
    rig.start(config("a"))
    wait_for(lambda: [wait for wait in waits if wait >= 1][:7] == [1, 2, 4, 8, 16, 30, 30])


def test_one_disturbed_transfer_raises_no_alert(rig, puppets):
    errors = [OSError(121, "Remote I/O error")]

    def glitch():
        if errors:
            raise errors.pop()

    puppets.acts["a"] = glitch
    rig.start(config("a"))
    rig.wait("a")
    assert not rig.alerts()


def test_new_config_stops_only_what_changed_and_leaves_no_thread(rig, puppets):
    before = set(threading.enumerate())
    rig.start(config("abc"))
    wait_for_batch_of(rig, "a", "b", "c")
    rig.start(config("ab") + "\n" + config("c", ", offset = -1000"))
    wait_for_batch_of(rig, "a", "b", "c")
    wait_for(lambda: rig.sent("c")[-1] < 0)
    assert puppets.closed == ["c"]
    rig.sensors.keep_only({})
    wait_for(lambda: set(threading.enumerate()) <= before)


def test_cloud_cannot_name_code_but_may_tune_a_local_driver(rig, puppets, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/puppet.py").write_text("raise SystemExit")
    assert (
        rig.load(config("a"), [ConfigLayer("site", 'sensors.a.every = "1s"')]).sensors["a"].driver.every == 1
    )
    with pytest.raises(ConfigError, match="cannot name code to load"):
        rig.load("", [ConfigLayer("site", config("a"))])
    with pytest.raises(ConfigError, match="unknown driver"):
        rig.load("", [ConfigLayer("site", 'sensors.a.driver = "os:system"')])


def test_installed_package_offers_a_driver(rig, puppets, tmp_path, monkeypatch):
    (info := tmp_path / "puppet-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: puppet\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sixc.drivers]\npuppet = puppet:Puppet\n")
    monkeypatch.syspath_prepend(tmp_path)
    rig.start('sensors.a = { driver = "puppet", role = "a" }')
    assert rig.wait("a") == [0]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\nimport nothing_like_it", r"own.py, line 2, does not load: ModuleNotFoundError"),
        ("class Own(", "does not load: SyntaxError"),
        ("class Own: pass", "not a class that derives from Sensor"),
        (
            "from sixc_device.drivers import Sensor\nclass Own(Sensor, frozen=True): pass",
            "NotImplementedError",
        ),
        ("raise SystemExit(2)", "does not load: SystemExit: 2"),
        (STREAMING.format(channel="exit(2)", run="pass"), r"channels\(\) fails: SystemExit"),
        (STREAMING.format(channel=r'Channel("", "\udcff")', run="pass"), "describes a wrongly"),
        (STREAMING.format(channel='Channel("", "m" * 999)', run="pass"), "describes a wrongly"),
        (STREAMING.format(channel='Channel("", kind="stat")', run="pass"), "`kind` must be one of value"),
        (None, "No such file"),
    ],
)
def test_broken_driver_file_is_explained(rig, tmp_path, code, message):
    if code:
        (tmp_path / "own.py").write_text(code)
    with pytest.raises(ConfigError, match=message):
        rig.load('sensors.a.driver = "own.py:Own"')

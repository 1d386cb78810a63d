"""Whatever is wrong with a model, the device goes on with the best that it has, and says why."""

import errno
import os
import subprocess
import sys
import threading

import pytest
from msgspec.structs import replace

from sixc_core.blobs.store import BlobStore
from sixc_core.data.durations import SECOND
from sixc_core.errors import DataError, NewerFormatError
from sixc_core.protocol.wire import Desired
from sixc_device.inference import slots
from sixc_device.inference.library import Library
from sixc_models import Model
from sixc_models.runtime import detector as detectors
from sixc_models.runtime import probe
from sixc_models.runtime.detector import Detector
from sixc_models.runtime.host import Host
from sixc_models.runtime.metadata import Windowing
from sixc_models.training import train_cluster

from support.deploying import PUMP, detector, digest_of, variant
from support.signals import machine
from support.waiting import wait_for

SIREN = '[outputs.siren]\npin = 17\n[rules.odd]\nwhen = "health.anomaly"\nset = { siren = true }\n'
INTERLOCK = SIREN + "interlock = true\n"


def changed(field, **changes):
    return variant(detector(), **{field: replace(getattr(Model(detector()).metadata, field), **changes)})


def reading(name):
    first, *others = Model(detector()).metadata.inputs
    return variant(detector(), inputs=(replace(first, name=name, heading=""), *others))


BAD = {
    "cut short or damaged": lambda: detector()[:-300],
    "it reads 'voltage', and the device has no such channel": lambda: reading("voltage"),
    "trained on a reading every 60 s": lambda: variant(
        detector(),
        windowing=replace(Model(detector()).metadata.windowing, period_ns=60 * 10**9),
        self_test=None,
    ),
    "self-test failed": lambda: changed("self_test", outputs=(1e3,)),
    "rules.odd.when: no channel 'health.anomaly'": lambda: train_cluster([machine(900)]).content,
}


@pytest.mark.parametrize("reason", BAD)
def test_bad_model_leaves_the_old_one_in_charge_and_every_pin_untouched(start, reason):
    device = start(PUMP + INTERLOCK, detector())
    device.feed(30)
    levels, before = device.values("siren"), device.state().active
    for attempt, role in enumerate(["shadow", "active"], 1):
        state = device.order(**{role: device.offer(BAD[reason](), attempt)})
        assert (state.active, state.shadow, state.refused) == (before, None, attempt)
        assert reason in state.reason
    device.feed(5)
    assert device.values("siren") == levels
    assert device.seconds("health.score")[-10:] == list(range(25, 35))
    assert not device.stored_files()
    device.restart()
    assert device.state() == state


def test_input_that_two_sensors_have_must_be_chosen(start):
    device = start(PUMP + PUMP.replace("pump", "fan") + 'columns = ["flow"]\n')
    assert "'flow' could be pump.flow or fan.flow" in device.deploy(detector(), 1).reason
    state = device.deploy(detector(), 2, inputs={"flow": "fan.flow"})
    assert (state.active.inputs[1], state.reason) == ("fan.flow", "")
    assert device.deploy(detector(2), 3).active.inputs[1] == "fan.flow"


@pytest.mark.parametrize(("name", "reason"), [("pump", "is taken"), ("Health!", "cannot be a name")])
def test_name_must_be_free_and_valid(start, name, reason):
    assert reason in start().deploy(detector(), 1, name=name).reason


def test_model_that_cannot_keep_up_is_refused(start):
    fast = variant(detector(), windowing=Windowing(1000, 5000, Model(detector()).window), self_test=None)
    assert "too slow for this device" in start(PUMP + "period_s = 1e-6\nsummary = 0\n").deploy(fast, 1).reason


def test_model_that_could_not_be_told_from_a_hung_one_is_refused_however_seldom_it_decides(
    start, monkeypatch
):
    monkeypatch.setattr(probe, "examine", lambda _: 45 * SECOND)
    reason = start().deploy(changed("windowing", hop=600), 1).reason
    assert "a decision takes 45 s, and 30 s is the limit" in reason


def test_child_has_a_memory_limit():
    script = (
        "from sixc_models.runtime import probe; import numpy; probe._confine(); numpy.ones(300 * 2**20, 'u1')"
    )
    assert b"MemoryError" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr


def test_child_has_a_time_limit():
    with pytest.raises(DataError, match="takes more than"):
        probe.examine(detector(99), 0.001)


@pytest.mark.parametrize("where", [(BlobStore, "append"), (slots.Stored, "write")])
def test_full_disk_is_a_reason(start, monkeypatch, where):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    device = start(configured=detector())
    with monkeypatch.context() as patch:
        patch.setattr(*where, full)
        state = device.deploy(detector(2), 1)
    assert (state.active.attempt, state.refused) == (0, 1)
    assert "No space left on device" in state.reason
    assert device.deploy(detector(2), 2).active.attempt == 2


@pytest.fixture
def break_model(monkeypatch):
    broken, feed = set(), Detector.feed

    def failing(self, batch):
        if self.digest in broken:
            raise ZeroDivisionError("in a kernel")
        return feed(self, batch)

    monkeypatch.setattr(Detector, "feed", failing)
    return lambda content: broken.add(digest_of(content))


def test_shadow_that_raises_is_dropped(start, break_model):
    device = start(PUMP + INTERLOCK, detector())
    device.order(shadow=device.offer(detector(2), 2))
    device.feed(30)
    break_model(detector(2))
    device.feed(10)
    wait_for(lambda: device.state().refused == 2)
    assert device.state().reason == "it failed while running: ZeroDivisionError: in a kernel"
    assert not device.state().shadow
    assert device.seconds("health.score")[-12:] == list(range(28, 40))
    assert not device.health().faults


def test_model_that_raises_on_recent_readings_never_takes_over(start, break_model):
    device = start(configured=detector())
    device.feed(10)
    break_model(detector(2))
    state = device.deploy(detector(2), 2)
    assert (state.active.attempt, state.refused) == (0, 2)


def test_model_that_hangs_on_recent_readings_is_refused_and_holds_up_nothing(start, monkeypatch):
    device, feed = start(PUMP + INTERLOCK, detector()), Detector.feed
    device.feed(30)
    hung, over = threading.Event(), threading.Event()

    def hanging(self, batch):
        if self.digest == digest_of(detector(2)):
            hung.set()
            over.wait()
        return feed(self, batch)

    monkeypatch.setattr(Detector, "feed", hanging)
    monkeypatch.setattr(Host, "watch_every_s", 0.1)
    device.tell(device.offer(detector(2), 2))
    wait_for(lambda: device.agent.forwarder.post(device._supply) or hung.is_set())
    device.feed(5)
    assert device.seconds("health.score")[-1] == 34
    state = device.settle()
    assert (state.active.attempt, state.reason) == (0, "it hangs: a decision has taken more than 10 s")
    assert not device.configure('flush = "2s"').reason
    over.set()


@pytest.fixture
def hang(monkeypatch):
    """Makes a function hang for one file, which is not noticed until the test speeds up the watch."""
    over = threading.Event()
    monkeypatch.setattr(Host, "watch_every_s", 3600)

    def hang(owner, name, applies):
        calls, function = [], getattr(owner, name)

        def hanging(first, *others, **options):
            if applies(first):
                calls.append(first)
                over.wait()
            return function(first, *others, **options)

        monkeypatch.setattr(owner, name, hanging)
        return calls

    yield hang
    over.set()


def test_config_and_other_models_pass_one_that_hangs_while_it_is_primed(start, hang):
    device = start(configured=detector())
    device.feed(30)
    calls = hang(Detector, "feed", lambda self: self.digest == digest_of(detector(2)))
    device.tell(device.offer(detector(2), 2))
    wait_for(lambda: device.agent.forwarder.post(device._supply) or calls)
    assert not device.configure('flush = "2s"').reason
    device.tell(device.offer(detector(3), 3), name="other")
    wait_for(lambda: device.agent.forwarder.post(device._supply) or device.state("other").active)
    assert (device.state().active.attempt, device.state().fetched_percent, len(calls)) == (0, 100, 1)
    assert device.deploy(detector(4), 4).active.attempt == 4


def test_config_passes_a_model_that_hangs_while_it_is_examined(start, hang):
    device, calls = start(), hang(probe, "examine", lambda _: True)
    device.tell(device.offer(detector(), 1))
    wait_for(lambda: device.agent.forwarder.post(device._supply) or calls)
    assert not device.configure('flush = "2s"').reason
    assert (device.state().fetched_percent, len(calls)) == (100, 1)


@pytest.mark.parametrize("where", [(Model, "load"), (detectors, "time_decisions")])
def test_pushed_config_whose_model_hangs_is_refused(start, hang, monkeypatch, where):
    device = start(configured=detector())
    with monkeypatch.context() as patch:
        calls = hang(*where, lambda _: not calls)
        patch.setattr(Host, "watch_every_s", 0.03)
        assert "models.health: it hangs" in device.configure('sensors.pump.stale_after = "2h"').reason
    assert not device.configure('sensors.pump.stale_after = "3h"').reason


def test_installed_model_that_hangs_while_it_is_loaded_is_tried_once(start, hang, monkeypatch):
    device = start()
    for attempt in (1, 2):
        device.deploy(detector(attempt), attempt)
    calls = hang(Model, "self_test", lambda self: self.content == detector(2))
    monkeypatch.setattr(Host, "watch_every_s", 0.03)
    device.restart()
    assert not device.configure('flush = "2s"').reason
    assert (device.state().active.attempt, len(calls)) == (1, 1)
    assert "it hangs" in device.state().reason


def test_pushed_config_that_brings_a_slow_model_is_refused(start, monkeypatch):
    device = start(configured=detector())
    monkeypatch.setattr(detectors, "time_decisions", lambda *_: SECOND)
    assert not device.configure('flush = "2s"').reason
    reason = device.configure('sensors.pump.stale_after = "2h"').reason
    assert "models.health: it is too slow for this device" in reason


def test_model_in_charge_that_raises_makes_way_for_those_before_it(start, break_model):
    device = start(PUMP + INTERLOCK, detector())
    device.deploy(detector(2), 2)
    device.deploy(detector(3), 3)
    device.feed(30)
    levels = device.values("siren")
    for failing, successor in ((3, 2), (2, 0)):
        break_model(detector(failing))
        device.feed(1)
        wait_for(lambda: device.state().active.attempt == successor)  # noqa: B023
        device.feed(1)
        assert device.seconds("health.score")[-1] == device.fed - 1
        assert device.state().refused == 3
    assert device.values("siren") == levels
    assert not device.health().faults


@pytest.mark.parametrize("deployed", [True, False])
def test_last_model_that_raises_leaves_its_channels_unknown(start, break_model, deployed):
    device = start(configured=None if deployed else detector())
    if deployed:
        device.deploy(detector(), 1)
    device.configure(INTERLOCK)
    device.feed(30)
    assert device.values("siren")[-1] == 0
    break_model(detector())
    device.feed(5)
    assert device.values("siren")[-1] == 1
    assert "ZeroDivisionError" in device.health().faults["health"]
    assert device.seconds("pump.flow")[-1] == 34
    device.deploy(detector(2), 2)
    device.feed(1)
    assert (device.values("siren")[-1], device.health().faults) == (0, {})


@pytest.mark.parametrize("has_previous", [True, False])
def test_file_that_is_damaged_on_disk_is_fetched_again(start, has_previous):
    device = start()
    if has_previous:
        device.deploy(detector(), 1)
    digest = device.deploy(detector(2), 2).active.digest
    (device.folder / "models" / digest).write_bytes(bytes(len(detector(2))))
    device.restart()
    if has_previous:
        assert device.state().active.attempt == 1
    else:
        assert "being fetched again" in device.health().faults["health"]
    assert device.settle().active.attempt == 2
    device.feed(30)
    assert not device.health().faults


def test_damaged_record_is_replaced_and_a_newer_one_is_left_alone(start):
    device = start(configured=detector())
    device.deploy(detector(2), 2)
    (record := device.folder / "models.json").write_bytes(b"\0" * 100)
    device.restart()
    assert device.state().active.attempt == 2
    device.stop()
    record.unlink()
    device.start()
    assert device.state().active.attempt == 2
    device.stop()
    for file in device.folder.glob("models.json*"):
        file.write_bytes(b"\0" * 100)
    device.start()
    assert (device.state().active.attempt, device.health().model_orders) == (0, 0)
    assert device.deploy(detector(2), 2).active.attempt == 2
    record.write_text('{"version": 2, "slots": []}')
    with pytest.raises(NewerFormatError):
        slots.Stored.read(record)


def test_power_cut_at_any_step_leaves_a_working_model_and_the_update_goes_on(start, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    device, cuts = start(folder=home), {}
    device.deploy(detector(), 1)

    def cutting(step):
        def cut_after(*arguments):
            step(*arguments)
            files = [home / "models.json", *home.glob("models.json.new"), *home.glob("models/*")]
            cuts.setdefault(
                tuple((file.relative_to(home), file.read_bytes()) for file in files if file.exists())
            )

        return cut_after

    old, new = device.orders["health"].active, device.offer(detector(2), 2)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", cutting(os.fsync))
        patch.setattr(BlobStore, "append", cutting(BlobStore.append))
        device.order(old, new)
        device.order(new)
    device.stop()
    assert len(cuts) > 10
    for number, files in enumerate(cuts):
        (folder := tmp_path / str(number) / "models").mkdir(parents=True)
        for name, content in files:
            (folder.parent / name).write_bytes(content)
        revived = start(folder=folder.parent)
        revived.feed(30)
        assert revived.seconds("health.score")[-1] == 29
        revived.files = device.files
        assert revived.order(new).active.attempt == 2
        revived.stop()


def test_device_without_models_does_without_the_interpreter(tmp_path):
    (tmp_path / "device.toml").write_text('[sensors.pump]\ndriver = "simulated_pump"\n')
    script = """
import sys
from pathlib import Path
from sixc_core.runtime.workers import Workers
from sixc_device.agent import Agent
workers = Workers()
agent = Agent(Path("device.toml"), Path(), None, workers)
take = agent.pipeline.take
agent.pipeline.take = lambda *reading: (take(*reading), workers.stop())
agent.run()
assert "sixc_models" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)


def test_tidying_up_cannot_take_a_file_from_under_the_forwarder(start, monkeypatch):
    """The order is taken back and given again while the last piece is being stored."""
    device, fsync, tidied = start(), os.fsync, threading.Event()
    tidy_files = Library.tidy_files

    def tidy_and_tell(self, wanted, working):
        tidy_files(self, wanted, working)
        if not wanted:
            tidied.set()

    def withdraw_meanwhile(descriptor):
        if threading.current_thread().name == "forwarder":
            monkeypatch.setattr(os, "fsync", fsync)
            monkeypatch.setattr(Library, "tidy_files", tidy_and_tell)
            device.agent.take_desired(Desired("d1"))
            assert tidied.wait(60)
            device.agent.take_desired(Desired("d1", models=device.orders))
            wait_for(lambda: "health" in slots.Stored.read(device.folder / "models.json").orders)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", withdraw_meanwhile)
    state = device.deploy(detector(), 1)
    assert (state.reason, state.active.attempt) == ("", 1)

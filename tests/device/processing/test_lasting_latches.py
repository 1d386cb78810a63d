"""The whole agent in this process, restarted on a data folder that something has happened to."""

import errno
import sqlite3
import threading
from contextlib import closing

import msgspec
import pytest

from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import Command, ConfigLayer, Desired
from sixc_core.runtime.workers import Workers
from sixc_device.agent import Agent
from sixc_device.drivers.pins import pin_factory
from sixc_device.processing import latch_store

from support.clocks import FakeSystem
from support.waiting import wait_for

LOCAL = """
sensors.hot = { driver = "gpio", pin = 27 }
sensors.spare = { driver = "gpio", pin = 22 }
outputs = { heater.pin = 17, lamp.pin = 18 }
rules.run = { when = "hot or not hot", set = { heater = true, lamp = true } }
"""
CUTOUT = """rules.cutout.when = "hot"
rules.cutout.set.heater = false
rules.cutout.interlock = true
rules.cutout.latch = true
rules.cutout.alert = "critical"
"""
NEEDS_SPARE = 'rules.note = { when = "spare", alert = "info" }\n'


class Pi:
    def __init__(self, folder):
        self.folder, self.thread, self.boots = folder, None, 0

    def start(self, toml=LOCAL + CUTOUT, *, reboot=False):
        self.stop()
        self.boots += reboot
        pin_factory().reset()
        (self.folder / "device.toml").write_text(toml)
        self.workers = Workers()
        system = FakeSystem(kernel_boot=f"boot {self.boots}")
        self.agent = Agent(self.folder / "device.toml", self.folder, None, self.workers, system)
        self.pipeline = self.agent.pipeline
        self.thread = threading.Thread(target=self.agent.run, daemon=True)
        self.thread.start()
        wait_for(lambda: self.deciders.get("lamp") in ("run", "agent:config"), "the rules")

    def stop(self):
        if self.thread:
            self.workers.stop()
            self.thread.join(60)

    def trip(self):
        pin_factory().pin(27).drive_low()
        wait_for(lambda: "cutout" in self.pipeline.latched(), "the latch")

    def push(self, toml, version="1"):
        self.agent.take_desired(Desired("pi", version, (ConfigLayer("layer", toml),)))
        config = lambda: self.agent.forwarder.config  # noqa: E731
        wait_for(lambda: version in (config().running, config().refused), "the config")

    def reset(self, name):
        self.pipeline.execute(Command("", 1, 0, "reset", name))

    def damage(self, *names):
        self.stop()
        for name in names:
            (self.folder / name).write_bytes(b"x" * (self.folder / name).stat().st_size)

    def as_released(self):
        """As the last release left its folder: one note, with no more than the names of the rules."""
        self.stop()
        (self.folder / "latches.bin").unlink()
        with closing(sqlite3.connect(self.folder / "outbox.sqlite")) as outbox, outbox:
            for (note,) in outbox.execute("SELECT content FROM notes WHERE key = 'pipeline'").fetchall():
                old = msgspec.msgpack.encode({"active": msgspec.msgpack.decode(note)["active"]})
                outbox.execute("UPDATE notes SET content = ? WHERE key = 'pipeline'", [old])

    @property
    def deciders(self):
        with self.pipeline.buffer.lock:
            return {each.name: each.rule for each in self.pipeline.controls()}

    @property
    def alerts(self):
        with self.pipeline.buffer.lock:
            return {name: each.severity for name, each in self.pipeline.state.incidents.items()}

    @property
    def has_heated(self):
        return any(each.state for each in pin_factory().pin(17).states)


@pytest.fixture
def pi(tmp_path, monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path))
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    (folder := tmp_path / "data").mkdir()
    yield (pi := Pi(folder))
    pi.stop()
    pin_factory().reset()


@pytest.fixture
def refuse_writes(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    return lambda: monkeypatch.setattr(latch_store, "write_record", refuse)


@pytest.mark.parametrize("then", [CUTOUT, ""], ids=["with its rule", "without"])
@pytest.mark.parametrize("file", ["outbox.sqlite", "latches.bin"])
def test_latch_and_its_alert_outlive_damage_to_one_file(pi, file, then):
    pi.start()
    pi.trip()
    pi.damage(file)
    pi.start(LOCAL + then)
    assert (pi.has_heated, pi.pipeline.latched(), pi.alerts) == (False, ("cutout",), {"cutout": "critical"})


def test_outputs_of_a_latch_stay_safe_until_a_reset_when_every_copy_is_damaged(pi):
    pi.start()
    pi.damage("outbox.sqlite", "latches.bin")
    for _ in range(2):
        pi.start()
        wait_for(lambda: pi.deciders == {"heater": "agent:latches", "lamp": "run"}, "the lockout")
        assert (pi.has_heated, pi.alerts) == (False, {"agent:latches": "critical"})
    with pytest.raises(ConfigError, match="agent:latches holds heater"):
        pi.pipeline.execute(Command("", 1, 0, "set", "heater", 1))
    pi.reset(*pi.pipeline.latched())
    assert (pi.has_heated, pi.alerts) == (True, {})
    pi.start()
    wait_for(lambda: pi.has_heated, "the heater")


def test_damage_raises_no_alert_where_there_is_no_latch(pi):
    pi.start(LOCAL)
    pi.damage("outbox.sqlite", "latches.bin")
    pi.start(LOCAL)
    assert (pi.has_heated, pi.alerts) == (True, {})


@pytest.mark.parametrize(
    ("tripped", "damaged", "latched"),
    [(False, (), ()), (True, (), ("cutout",)), (True, ("outbox.sqlite",), ("agent:latches",))],
)
def test_folder_of_the_last_release_opens(pi, tripped, damaged, latched):
    pi.start()
    if tripped:
        pi.trip()
    pi.as_released()
    pi.damage(*damaged)
    pi.start()
    assert pi.pipeline.latched() == latched


@pytest.mark.parametrize(("reboot", "latched"), [(False, ()), (True, ("agent:latches",))])
def test_card_that_takes_no_writes_can_be_trusted_only_within_one_boot(pi, refuse_writes, reboot, latched):
    pi.start()
    refuse_writes()
    pi.start(reboot=reboot)
    assert pi.pipeline.latched() == latched


def test_refused_push_leaves_a_latch_in_force_throughout(pi):
    pi.start()
    pi.trip()
    pi.start()
    pi.push('rules.cutout.enabled = false\nsensors.air.driver = "bme280"')
    assert (pi.agent.forwarder.config.refused, pi.has_heated, pi.pipeline.latched()) == (
        "1",
        False,
        ("cutout",),
    )
    pi.push("rules.cutout.enabled = false", "2")
    assert not pi.has_heated
    pi.reset("cutout")
    assert (pi.has_heated, pi.alerts) == (True, {})


@pytest.mark.parametrize("tripped", [False, True])
def test_outputs_stay_safe_while_the_layer_with_their_interlock_does_not_load(pi, tripped):
    pi.start(LOCAL)
    pi.push(CUTOUT + NEEDS_SPARE)
    if tripped:
        pi.trip()
    for _ in range(2):
        pi.start(LOCAL.replace("spare", "extra"))
        assert (pi.has_heated, pi.deciders["lamp"]) == (False, "run")
        assert pi.alerts == {"agent:config": "critical"} | ({"cutout": "critical"} if tripped else {})
    with pytest.raises(ConfigError, match="Push a config that loads"):
        pi.reset("agent:config")
    pi.push(CUTOUT + 'sensors.air.driver = "bme280"', "2")
    assert (pi.has_heated, "agent:config" in pi.alerts) == (False, True)
    pi.push(CUTOUT, "3")
    assert (pi.has_heated, list(pi.alerts)) == (not tripped, ["cutout"] * tripped)


def test_every_output_stays_safe_as_last_wired_until_a_damaged_config_has_come_again(pi):
    layer = "outputs.heater.active_low = true"
    pi.start(LOCAL)
    pi.push(layer)
    pi.damage("config.json")
    pi.start(LOCAL)
    assert pi.deciders == {"heater": "agent:config", "lamp": "agent:config"}
    assert (pin_factory().pin(17).state, pi.alerts) == (1, {"agent:config": "critical"})
    pi.push(layer)
    wait_for(lambda: pi.deciders == {"heater": "run", "lamp": "run"}, "the rules")
    assert (pin_factory().pin(17).state, pi.alerts) == (0, {})


def test_deleted_config_counts_as_damaged(pi):
    pi.start(LOCAL)
    pi.push(CUTOUT)
    pi.stop()
    (pi.folder / "config.json").unlink()
    for _ in range(2):
        pi.start(LOCAL)
        assert (pi.has_heated, pi.alerts) == (False, {"agent:config": "critical"})
    pi.push(CUTOUT)
    wait_for(lambda: pi.has_heated, "the heater")

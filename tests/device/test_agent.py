"""The whole agent in this process, on simulated pins."""

import threading
import time

import pytest

from sixc_core.data.durations import DAY
from sixc_core.forwarding.outbox_file import OutboxFile
from sixc_core.runtime.workers import Workers
from sixc_device.agent import Agent
from sixc_device.drivers.pins import pin_factory

from support.waiting import wait_for

DOOR = """
[sensors.door]
driver = "gpio"
pin = 27
[outputs.lamp]
pin = 17
[rules.light]
when = "door"
set = { lamp = true }
alert = "info"
"""


class Running:
    def __init__(self, folder):
        (folder / "device.toml").write_text(DOOR)
        self.workers = Workers()
        self.agent = Agent(folder / "device.toml", folder, None, self.workers)
        self.errors = []
        self.door, self.lamp = pin_factory().pin(27), pin_factory().pin(17)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()
        wait_for(lambda: self.errors or self.door.when_changed, "the door to be watched")

    def _run(self):
        try:
            self.agent.run()
        except RuntimeError as error:
            self.errors.append(error)

    def open_door(self):
        self.door.drive_low()
        wait_for(lambda: self.lamp.state, "the lamp")


@pytest.fixture
def running(tmp_path, monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    running = Running(tmp_path)
    yield running
    running.workers.stop()
    running.thread.join(60)
    assert not running.thread.is_alive()


def test_hung_disk_delays_no_rule(running, monkeypatch):
    hanging, released, commit = threading.Event(), threading.Event(), OutboxFile.commit

    def hang(*arguments):
        hanging.set()
        released.wait()
        commit(*arguments)

    monkeypatch.setattr(OutboxFile, "commit", hang)
    try:
        running.open_door()
        assert hanging.wait(60)
        running.door.drive_high()
        wait_for(lambda: not running.lamp.state, "the lamp to go out")
        running.open_door()
    finally:
        released.set()


def test_thread_that_dies_takes_the_agent_down_with_its_outputs_safe(running):
    running.open_door()

    def die():
        raise RuntimeError("in a library's thread")

    threading.Thread(target=die).start()
    running.thread.join(60)
    assert [str(error) for error in running.errors] == ["in a library's thread"]
    assert not running.lamp.states[-1].state


def test_alert_is_dated_by_the_agents_clock_and_not_the_systems(running):
    clock = running.agent.outbox.clock
    clock.learn(clock.ticks(), clock.utc() + 1000 * DAY, True, True)
    before = clock.utc()
    running.open_door()
    assert wait_for(lambda: running.agent.pipeline.state.incidents.get("light")).since >= before
    assert before > time.time_ns() + 999 * DAY

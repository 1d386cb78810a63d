"""A device's pipeline on simulated pins and a clock that the test moves."""

import msgspec

from sixc_core.data.batch import Batch
from sixc_core.data.events import Alert
from sixc_core.protocol.wire import Command
from sixc_device.config.plan import load_plan
from sixc_device.drivers.pins import pin_factory
from sixc_device.processing.pipeline import Pipeline
from sixc_device.processing.send_buffer import SendBuffer
from sixc_device.processing.state import STATE_NOTE, PipelineState

from support.clocks import FakeSystem

ROOM = """
[sensors.air]
driver = "simulated_cold_room"
every = "1s"
[outputs.heater]
pin = 17
"""
DOOR = '[sensors.door]\ndriver = "gpio"\npin = 27\n'
THERMOSTAT = """
[rules.cold]
when = "air.temperature < 5"
set = { heater = true }
"""
GUARD = """
[rules.damp]
when = "air.humidity > 95"
interlock = true
set = { heater = false }
"""


class Device:
    def __init__(self, folder):
        self.file = folder / "device.toml"
        self.system = FakeSystem()
        self.pipeline = None
        self.state = PipelineState()
        self.alerts = []

    def start(self, toml):
        """A start after a kill: only what was noted is remembered."""
        if self.pipeline:
            self.pipeline.close()
        self.file.write_text(toml)
        self.plan = load_plan(self.file)
        self.pipeline = Pipeline(
            SendBuffer(),
            self.system.ticks,
            self.system.now,
            msgspec.convert(msgspec.to_builtins(self.state), PipelineState),
        )
        self.pipeline.apply(self.plan)
        self.wait(0)

    def push(self, toml, *, on_trial=False):
        self.file.write_text(toml)
        self.plan = load_plan(self.file)
        self.pipeline.apply(self.plan, on_trial=on_trial)
        self.wait(0)

    @property
    def moves(self):
        """Every level that the pin has had."""
        return [float(each.state) for each in pin_factory().pin(17).states]

    def read(self, *values, sensor="air"):
        sensor = self.plan.sensors[sensor]
        self.pipeline.take(sensor, Batch.row(sensor.layout, self.system.now, values))
        self.pipeline.models.wait()
        self.wait(1)

    def wait(self, seconds):
        self.system.advance(seconds)
        if self.pipeline.due < self.system.now:
            self.pipeline.tick()
        load = self.pipeline.buffer.empty()
        self.alerts += [event for event in load.events[False] if isinstance(event, Alert)]
        if STATE_NOTE in load.notes:
            self.state = msgspec.msgpack.decode(load.notes[STATE_NOTE], type=PipelineState)

    def command(self, action, target, level=0, hold_s=None):
        self.pipeline.execute(Command("", 1, 0, action, target, level, hold_s))
        self.wait(0)

    @property
    def pin(self):
        return pin_factory().pin(17).state

    @property
    def story(self):
        return [(alert.rule, alert.firing) for alert in self.alerts]

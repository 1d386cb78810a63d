import os
import tty
from contextlib import suppress

import pytest

from sixc_device.drivers import pins
from sixc_device.sensors.threads import Timing

from support.buses import Buses
from support.rig import Rig


@pytest.fixture
def buses(tmp_path, monkeypatch):
    return Buses(tmp_path, monkeypatch)


@pytest.fixture
def mock_pins(monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    pins.pin_factory.cache_clear()
    pins.pin_factory().reset()
    yield pins.pin_factory()
    pins.pin_factory.cache_clear()


@pytest.fixture
def rig(tmp_path, buses, mock_pins):
    with Rig(tmp_path, Timing(first_retry_s=0.02, watch_every_s=0.02)) as rig:
        yield rig


class Terminal:
    """A pseudo-terminal behind a stable name, as in /dev/serial/by-id."""

    def __init__(self, path):
        self.path = path
        self.plug()

    def plug(self):
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.path.symlink_to(os.ttyname(self.slave))

    def unplug(self):
        self.path.unlink()
        os.close(self.master)
        os.close(self.slave)

    def send(self, content):
        os.write(self.master, content)


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path / "usb-adapter")
    yield terminal
    with suppress(FileNotFoundError):
        terminal.unplug()

import threading

import pytest

from sixc_models.runtime import probe

from support.deploying import PUMP, Device


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    devices = []

    def start(toml=PUMP, configured=None, folder=tmp_path):
        if configured:
            (folder / "own.tflite").write_bytes(configured)
            toml += '[models.health]\nfile = "own.tflite"\nsensor = "pump"\n'
        devices.append(Device(folder, toml))
        return devices[-1]

    yield start
    for device in devices:
        device.stop()


@pytest.fixture(autouse=True)
def _examine_each_file_once(monkeypatch, examine=probe.examine, passed={}):  # noqa: B006
    """A child process takes longer than the rest of most tests."""

    def remembering(content, *patience_s):
        if content not in passed:
            passed[content] = examine(content, *patience_s)
        return passed[content]

    monkeypatch.setattr(probe, "examine", remembering)

import pytest

from sixc_device.drivers.pins import pin_factory

from support.stepped_device import Device


@pytest.fixture
def device(tmp_path, monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    pin_factory().reset()
    device = Device(tmp_path)
    yield device
    if device.pipeline:
        device.pipeline.close()

"""Each TOML block loads as the tier that it is for would load it."""

import shutil
import tomllib
from importlib.metadata import EntryPoint, EntryPoints

import pytest

from sixc_device import drivers
from sixc_device.config.plan import load_plan
from sixc_gateway.services import load_settings
from sixc_gateway.settings import GatewaySettings
from sixc_models.training import train_anomaly, train_forecast

from docs.manual import ROOT, all_blocks
from docs.scenes import pump_recording
from support.signals import recording, tank, write_csv

PUMP = '[sensors.pump]\ndriver = "simulated_pump"\nevery = "100ms"\n'
# The rest of the file, for an excerpt that holds this text.
AROUND = {
    'sensor = "pump"': PUMP,
    "health.score <= ": PUMP + '[models.health]\nfile = "pump.tflite"\nsensor = "pump"\n',
    '"air - coil"': '[sensors.air]\ndriver = "ds18b20"\nid = "28-01"\n[sensors.coil]\ndriver = "bh1750"\n',
    '"outlook.': """
        [sensors.room]
        driver = "simulated_cold_room"
        every = "1m"
        [models.outlook]
        file = "outlook.tflite"
        inputs = { level = "room.temperature" }
    """,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the files that the configs name."""
    folder = tmp_path_factory.mktemp("configs")
    write_csv(folder / "pump.csv", pump_recording(1))
    for name in ("pump.tflite", "freezer.tflite"):
        train_anomaly([pump_recording(1)]).save(folder / name)
    level = recording(60, level=tank(300).values[1])
    train_forecast([level], target="level", horizon=2).save(folder / "outlook.tflite")
    shutil.copy(ROOT / "device/examples/free_space.py", folder)
    return folder


@pytest.mark.parametrize("block", all_blocks("toml"), ids=str)
def test_the_config_loads(block, folder, monkeypatch):
    text, file = block.text.replace(".NAME]", ".name]"), folder / "config.toml"
    table = tomllib.loads(text)
    if "project" in table:
        offered = [
            EntryPoint(name, value, group)
            for group, entries in table["project"]["entry-points"].items()
            for name, value in entries.items()
        ]
        monkeypatch.setattr("importlib.metadata.entry_points", EntryPoints(offered).select)
        assert list(drivers.installed_drivers().values()) == offered
    elif block.page == "gateway":
        file.write_text(text)
        assert load_settings(file) != GatewaySettings()
    else:
        around = [] if "sensors" in table else [rest for mark, rest in AROUND.items() if mark in text]
        file.write_text("\n".join([text, *around]))
        load_plan(file)

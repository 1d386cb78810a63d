"""The demo's devices: a config for each, and the model that it needs."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import numpy as np

from sixc.demo.show import Scene
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_device.drivers.simulated import ColdRoom, Pump
from sixc_models.training import ReadOptions, Recording, read_recording, train_anomaly, train_forecast

_PUMPS = ("pump", "pump-2", "pump-3")
_PUMP_PERIOD_S = 0.125
_PUMP_PAST_ROWS = 1440  # three minutes, so that the charts open on a range in which seconds show
_ROOM_TRAINING_ROWS = 1200
_PUMP_TRAINING_ROWS = 4000
_REPLAY_TRAINING_ROWS = 400

_GUIDE = """\
The pumps, their three minutes of history and the cold room are simulated; this-computer is real.

Two minutes of continuous learning:
  1. On the page of pump, press "Label or learn", then "Learn what normal looks like".
  2. When it is trained, press "Deploy to other devices", and start the roll-out.
     It runs in shadow, takes charge on one canary, and then on the rest.
  3. On the page of pump, switch inject_fault on. When the alert has come, switch it off.
  4. Switch move_sensor on and leave it on. Within half a minute, drift names the channel.
  5. Press "Learn normal again", and confirm. The alert ends when the new model is in charge.
  6. Press "Roll back", and the model from before is in charge again."""


def simulated_scene(folder: Path) -> Scene:
    configs = simulated_site(folder)
    past = {name: _pump_past(seed) for seed, name in enumerate(_PUMPS, 100)}
    return Scene(configs, _GUIDE, tags={name: ["pumps"] for name in _PUMPS}, past=past)


def simulated_site(folder: Path) -> dict[str, Path]:
    """Each device's config file, by its name."""
    configs = {name: folder / f"{name}.toml" for name in ("pump", "cold-room", "this-computer")}
    for file in configs.values():
        file.write_bytes((files(__package__) / file.name).read_bytes())
    for seed, name in enumerate(_PUMPS[1:], 2):
        configs[name] = folder / f"{name}.toml"
        configs[name].write_text(configs["pump"].read_text().replace("seed = 0", f"seed = {seed}"))
    train_anomaly([_healthy_pump(1, _PUMP_TRAINING_ROWS)]).save(folder / "pump.tflite")
    outlook = train_forecast([_cold_room()], target="temperature", horizon=15, window=4)
    outlook.save(folder / "cold-room.tflite")
    return configs


def replayed_scene(folder: Path, file: Path, options: ReadOptions, speed: float) -> Scene:
    recording = read_recording(file, options)
    learned = min(len(recording) // 2, max(_REPLAY_TRAINING_ROWS, len(recording) // 5))
    train_anomaly([recording[:learned]]).save(folder / "replay.tflite")
    reading = asdict(options)
    reading["rate"] = reading.pop("rate_hz")
    sensor = {
        "driver": "replay",
        "file": str(file.resolve()),
        "skip": learned,
        "speed": speed,
        "timestamps": "now",
    }
    row_s = recording.period_ns / SECOND / speed
    config = folder / "replay.toml"
    config.write_text(_REPLAY.format(sensor=_toml(sensor | reading), hold_s=3 * row_s, clear_s=10 * row_s))
    shutil.rmtree(folder / "replay", ignore_errors=True)  # or it would go on where the last demo stopped
    story = f"A model has learned the first {learned:,} rows of {file.name}, and the rest is playing."
    return Scene({"replay": config}, story)


def _pump_past(seed: int) -> Batch:
    healthy, period_ns = _healthy_pump(seed, _PUMP_PAST_ROWS), round(_PUMP_PERIOD_S * SECOND)
    channels = (
        Channel(f"pump.{name}", unit, period_ns=period_ns, simulated=True) for name, unit in Pump.CHANNELS
    )
    return Batch(Layout(tuple(channels)), healthy.times - healthy.times[-1], healthy.values)


def _healthy_pump(seed: int, count: int) -> Recording:
    """Those that play have other seeds."""
    pump = Pump(seed)
    rows = [pump.step(_PUMP_PERIOD_S, faulty=False) for _ in range(count)]
    return _recording(Pump.CHANNELS, rows, _PUMP_PERIOD_S)


def _cold_room() -> Recording:
    """Under the thermostat of cold-room.toml."""
    room, rows, cooling = ColdRoom(seed=1), [], False
    for _ in range(_ROOM_TRAINING_ROWS):
        rows.append(room.step(1, cooling, door_open=False))
        cooling = rows[-1][0] > (3 if cooling else 4.5)
    return _recording(ColdRoom.CHANNELS, rows, 1)


def _recording(channels: Sequence[tuple[str, str]], rows: list[list[float]], period_s: float) -> Recording:
    names, units = zip(*channels, strict=True)
    times = np.arange(len(rows), dtype=np.int64) * round(period_s * SECOND)
    return Recording(names, times, np.array(rows).T, units)


def _toml(settings: dict[str, object]) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    return "\n".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items() if value
    )


_REPLAY = """\
flush = "250ms"

[sensors.machine]
{sensor}

[outputs.siren]
pin = 17

[models.health]
file = "replay.tflite"
sensor = "machine"

[rules.fault]
when = "health.anomaly"
for = {hold_s:.6f}
clear_for = {clear_s:.6f}
set = {{ siren = true }}
alert = "critical"
"""

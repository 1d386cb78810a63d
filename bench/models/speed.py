"""How long training, `predict` and a device's stream take. The data is simulated."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from bench.models.simulated import weeks
from sixc_core.data.batch import Batch, Layout
from sixc_core.data.durations import SECOND
from sixc_core.rules.engine import Engine
from sixc_core.rules.site_rule import SiteRule
from sixc_models import Model
from sixc_models.runtime.network import runtime
from sixc_models.training import Recording, train_anomaly

TASKS = {
    "anomaly": ["--ignore", "state"],
    "classify": ["--label", "state"],
    "forecast": ["--target", "bearing", "--horizon", "30", "--ignore", "state"],
    "cluster": ["--ignore", "state"],
}


def write_recording(path: Path, rows: int) -> None:
    """Six sensors, and a label that one row in twenty contradicts, so that no candidate wins early."""
    pump = weeks("pump", 1002, rows * 5 // 86_400 + 1, 0).training[:rows]
    frame = pd.DataFrame(dict(zip(pump.names, pump.values.round(4), strict=True)))
    states = np.digitize(pump.values[0], (1, 6)) + (np.random.default_rng(0).random(rows) < 0.05)
    frame["state"] = np.array(["off", "slow", "fast"])[states % 3]
    frame.set_index(pd.to_datetime(pump.times).rename("time")).to_csv(path)


# A child inherits its parent's peak memory, so a small process stands in between.
_MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def run(*arguments: object) -> tuple[float, float]:
    """A command's processor seconds, start-up included, and its peak megabytes."""
    seconds, megabytes = subprocess.check_output(
        [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    ).split()
    return float(seconds), float(megabytes)


def commands(folder: Path, rows: int) -> None:
    recording, model = folder / "pump.csv", folder / "pump.tflite"
    write_recording(recording, rows)
    reading, _ = run("-c", f"import pandas; pandas.read_csv({str(recording)!r}, parse_dates=['time'])")
    for task, options in TASKS.items():
        training, megabytes = run("-m", "sixc", "model", "train", task, recording, "-o", model, *options)
        predicting, _ = run("-m", "sixc", "model", "predict", model, recording)
        print(
            f"{rows:>9,} rows, {task:8}: train {training:5.1f} s, {megabytes:4.0f} MB, "
            f"{model.stat().st_size / 1000:4.1f} kB; predict {predicting:4.1f} s = "
            f"{rows / predicting:7,.0f} rows/s, {predicting / reading:.1f} x pandas.read_csv",
            flush=True,
        )


def bare_decision(model: Model) -> Callable[[np.ndarray], float]:
    """The arithmetic of a slow anomaly model on a ready window, with no checks, gaps or state."""
    head, inputs = model.metadata.head, model.metadata.inputs
    kernels = runtime().OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = runtime().Interpreter(model_content=model.content, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    (scale, zero), (out_scale, out_zero) = source["quantization"], result["quantization"]
    centres, spreads = np.array([m.centre for m in head.modes]), np.array([m.spread for m in head.modes])
    widths, floor = 2 * np.log(spreads).sum(axis=1), np.array([each.resolution for each in inputs]) ** 2
    ramp = np.arange(model.window) - (model.window - 1) / 2

    def decide(window: np.ndarray) -> float:
        mean = window.sum(axis=1) / model.window
        centred = window - mean[:, None]
        spread = np.log((centred * centred).sum(axis=1) / model.window + floor) / 2
        offsets = (np.concatenate([mean, centred @ ramp, spread]) - centres) / spreads
        mode = ((offsets * offsets).sum(axis=1) + widths).argmin()
        levels = np.rint(offsets[mode] / scale + zero).clip(-128, 127).astype(np.int8)
        interpreter.set_tensor(source["index"], levels[None])
        interpreter.invoke()
        whitened = interpreter.get_tensor(result["index"]).reshape(len(centres), -1)[mode]
        return float((((whitened.astype(float) - out_zero) * out_scale) ** 4).sum() ** 0.25)

    return decide


def our_decision(model: Model) -> Callable[[np.ndarray, np.ndarray], None]:
    """As on a device: the window's upkeep, features, network, the score's steadying, and the rule engine."""
    stream, layout = model.stream(), Layout(tuple(channel.under("health") for channel in model.outputs))
    engine = Engine(SimpleNamespace(rule_changed=lambda *_: None, input_changed=lambda *_: None))
    engine.install([SiteRule("worn", (), "health.anomaly", "warning").compile(lambda _: ())], 2**62)

    def decide(times: np.ndarray, values: np.ndarray) -> None:
        engine.feed([Batch(layout, *stream.push(times, values))])

    return decide


def seconds_each(call: Callable[..., object], arguments: list[tuple]) -> float:
    start = time.process_time()
    for each in arguments:
        call(*each)
    return (time.process_time() - start) / len(arguments)


def window_to_decision() -> tuple[float, float]:
    """Seconds from a new row to a rule's verdict on the model's result: ours, and the bare calls'."""
    pump = weeks("pump", 1000, 2, 0).training
    model, rows = train_anomaly([pump]).model, range(10, 4000)
    pushes = [(pump.times[n : n + 1], pump.values[:, n : n + 1].copy()) for n in rows]
    windows = [(pump.values[:, n - model.window : n].copy(),) for n in rows]
    rounds = [
        (seconds_each(our_decision(model), pushes), seconds_each(bare_decision(model), windows))
        for _ in range(9)
    ]
    return tuple(np.min(rounds, axis=0))


def streams() -> None:
    ours, bare = window_to_decision()
    print(f"one row to a decision: {ours * 1e6:.1f} µs, {ours / bare:.2f} x bare NumPy and interpreter")
    for rate_hz in (800, 3200):
        times = np.arange(60 * rate_hz) * (SECOND // rate_hz)
        axes = np.sin(np.outer([29, 58, 87], times * 2e-9 * np.pi)) + np.random.default_rng(0).normal(
            0, 0.1, (3, len(times))
        )
        stream = train_anomaly([Recording(("x", "y", "z"), times, axes)]).model.stream()
        each = seconds_each(
            stream.push, [(times[n : n + 32], axes[:, n : n + 32]) for n in range(0, len(times), 32)]
        )
        print(f"{rate_hz} Hz on three axes, 32 rows a call: {each * rate_hz / 32:.2%} of one core")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for rows in (10_000, 1_000_000):
            commands(Path(folder), rows)
    streams()

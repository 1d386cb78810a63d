"""A simulated pump for the vibration suite, and what the host computes from the same samples."""

import shutil
import sys
from datetime import datetime
from pathlib import Path
from secrets import token_hex

import msgspec
import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import Values
from sixc_core.data.durations import SECOND
from sixc_models import Model
from sixc_models.runtime.container import attach_metadata
from sixc_renode.host import RENODE_FOLDER, run
from sixc_renode.site import Reading

__all__ = [
    "capture_should_hold_the_onset",
    "every_window_should_have_a_score",
    "get_first_second",
    "get_score_error",
    "prepare_pump",
    "prepare_successor",
]  # the keywords

RATE_HZ = 800
COUNTS_PER_G = 256
_SHAFT_HZ, _VANES, _BEARING_HZ, _RINGING_HZ = 29, 5, 104, 310


def _vibration(seconds: int, seed: int, *, worn: bool = False) -> Values:
    """In whole counts of the chip. Every tone fits a second, so a recording repeats without a step."""
    time = np.arange(seconds * RATE_HZ) / RATE_HZ
    turn = 2 * np.pi * _SHAFT_HZ * time
    g = np.array([0.20 * np.sin(turn), 0.15 * np.cos(turn), 1 + 0.05 * np.sin(_VANES * turn)])
    g += np.random.default_rng(seed).normal(0, 0.02, g.shape)
    if worn:  # each ball that passes the flaw makes the housing ring
        since_knock = time % (1 / _BEARING_HZ)
        g[:2] += 0.4 * np.exp(-300 * since_knock) * np.sin(2 * np.pi * _RINGING_HZ * since_knock)
    return np.asarray(np.round(g * COUNTS_PER_G).astype(int) / COUNTS_PER_G)  # a chip has no -0.0


_RECORDINGS = {
    "training": _vibration(120, seed=1),
    "healthy": _vibration(30, seed=2),
    "worn": _vibration(10, seed=3, worn=True),
}


def prepare_pump(folder: Path) -> None:
    """Writes the recordings, the model that `sixc` trains on the first of them, and the device's config."""
    folder.mkdir(exist_ok=True)
    for name, g in _RECORDINGS.items():
        table = np.vstack([np.arange(g.shape[1]) / RATE_HZ, g]).T
        np.savetxt(folder / f"{name}.csv", table, "%.10g", ",", header="time,x,y,z", comments="")
    run(
        sys.executable,
        "-m",
        "sixc",
        "model",
        "train",
        "anomaly",
        "training.csv",
        "-o",
        "pump.tflite",
        cwd=folder,
    )
    shutil.copy(RENODE_FOLDER / "suites/pump.toml", folder)


def prepare_successor(folder: Path, size_bytes: int) -> None:
    """A model to which the worn bearing is normal too, padded so that its download takes many pieces."""
    from sixc_models.training import read_recording, train_anomaly

    trained = train_anomaly([read_recording(folder / f"{name}.csv") for name in ("healthy", "worn")])
    metadata = trained.model.metadata
    padded = replace(metadata, training=replace(metadata.training, files=(token_hex(size_bytes // 2),)))
    (folder / "successor.tflite").write_bytes(attach_metadata(trained.content, msgspec.json.encode(padded)))


def get_first_second(recording: str) -> dict[str, float]:
    """The summary of the x axis."""
    x = _RECORDINGS[recording][0, :RATE_HZ]
    return {"rms": float(x.std()), "peak": float(np.abs(x - x.mean()).max())}


def capture_should_hold_the_onset(x: list[Reading]) -> None:
    """The first samples of the worn bearing, bit for bit."""
    if _RECORDINGS["worn"][0, :200].tobytes() not in np.array([reading.value for reading in x]).tobytes():
        raise AssertionError(f"The {len(x)} raw samples at the cloud do not hold those that were fed")


def get_score_error(folder: Path, scores: list[Reading], healthy_samples: int) -> float:
    """The largest relative difference between the board's scores and the host's for the same samples."""
    samples = np.hstack([_repeated("healthy", healthy_samples), _repeated("worn", 600 * RATE_HZ)])
    expected = _scores(folder, samples)[: len(scores)]
    # Sorted, because the cloud orders by time, and the agent may step an emulated clock back.
    return float(np.abs(np.sort([score.value for score in scores]) / np.sort(expected) - 1).max())


def every_window_should_have_a_score(folder: Path, scores: list[Reading], cut: str, samples: int) -> None:
    """For the samples since the power was cut. A new model's windows may begin at other samples."""
    windows = len(_scores(folder, _repeated("worn", samples)))  # the first few are too early for a decision
    scored = sum(score.time_s > datetime.fromisoformat(cut).timestamp() for score in scores)
    if abs(scored - windows) > 1:
        raise AssertionError(f"{samples} samples make {windows} windows, and the cloud has {scored} scores")


def _scores(folder: Path, samples: Values) -> Values:
    times = np.arange(samples.shape[1]) * (SECOND // RATE_HZ)
    return np.asarray(Model.load(folder / "pump.tflite").stream().push(times, samples)[1][0])


def _repeated(recording: str, samples: int) -> Values:
    return _RECORDINGS[recording].take(np.arange(samples), axis=1, mode="wrap")

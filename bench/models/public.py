"""The public data sets, split as their protocols say. SIXC_TEST_DATA names their folder."""

import os
import sys
from pathlib import Path

import numpy as np

from sixc_core.data.durations import SECOND
from sixc_models.training import Recording

HAPT_TEST_USERS = (2, 4, 9, 10, 12, 13, 18, 20, 24)
HAPT_WINDOW = 128


def folder() -> Path:
    return Path(
        os.environ.get("SIXC_TEST_DATA") or sys.exit("set SIXC_TEST_DATA to the folder of public data sets")
    )


def skab_files(*, held_out: bool) -> list[Path]:
    """The defaults were developed on the files with even numbers."""
    return [path for path in sorted(folder().glob("skab/[ov]*/*.csv")) if int(path.stem) % 2 == held_out]


def hapt(*, test: bool) -> list[Recording]:
    """A recording for each labelled stretch of the six basic activities."""
    raw, found = dict(np.load(folder() / "hapt/raw.npz")), []
    scales = np.repeat([1 / 720, 0.0175], 3)[:, None]
    for experiment, user, activity, first, last in np.loadtxt(folder() / "hapt/labels.txt", dtype=int):
        if activity <= 6 and (user in HAPT_TEST_USERS) == test:
            values = raw[f"exp{experiment:02}_user{user:02}"][:, first - 1 : last] * scales
            values = np.vstack([values, np.full(values.shape[1], activity)])
            names = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z", "activity")
            found.append(Recording(names, np.arange(values.shape[1]) * (SECOND // 50), values))
    return found


def cwru(loads: tuple[int, ...]) -> list[Recording]:
    """Nine bearing faults at these motor loads."""
    found = []
    for name, signal in np.load(folder() / "cwru/drive_end.npz").items():
        fault, load = name.split("_")
        if fault != "Normal" and int(load) in loads:
            times = np.arange(len(signal)) * SECOND // 12_000
            found.append(
                Recording(("x",), times, signal[None], texts={"fault": np.full(len(signal), fault, object)})
            )
    return found

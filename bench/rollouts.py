"""How often the alarm gate errs on real recordings, and what a roll-out to a large fleet costs the cloud."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench.measuring import report
from bench.models import public
from sixc_cloud.features.registry.summary import summarise
from sixc_cloud.features.rollouts.gates import objection, trial_windows
from sixc_core.protocol.deployment import Trial
from sixc_models import Model
from sixc_models.training import ReadOptions, Recording, read_recording, train_anomaly

from support.cloud_app import CloudApp
from support.model_fleet import ModelFleet

_TRAINING_ROWS = 400
_SHIFT_DEVIATIONS = 10


def main() -> None:
    _gate()
    for size in (100, 1000):
        with tempfile.TemporaryDirectory() as folder, CloudApp(Path(folder)) as cloud_app:
            _fleet(cloud_app, size)


def _gate() -> None:
    """SKAB, from the end of training to the first fault. The model in charge never alarms: the worst case."""
    healthy, shifted = [], []
    for path in public.skab_files(held_out=True):
        whole = read_recording(path, ReadOptions(ignore=("changepoint",)))
        first_fault = int(whole.values[whole.find("anomaly")].argmax())
        if first_fault <= _TRAINING_ROWS:
            continue
        model = train_anomaly([whole[:_TRAINING_ROWS]], label="anomaly").model
        later = whole[_TRAINING_ROWS:first_fault]
        healthy += _refusals(model, later, 0)
        shifted += _refusals(model, later, _SHIFT_DEVIATIONS)
    report("trials of a sound model that the gate refuses", f"{np.mean(healthy):.1%} of {len(healthy):,}")
    report(
        "the same with one channel shifted by 10 deviations", f"{np.mean(shifted):.1%} of {len(shifted):,}"
    )


def _refusals(model: Model, recording: Recording, shift: float) -> Iterator[bool]:
    """For a trial from each window on."""
    summary = summarise(model.metadata)
    values = recording.values[[recording.find(name) for name in model.inputs]]
    values[0] += shift * model.metadata.inputs[0].deviation
    decisions = model.predict(recording.times, values)["anomaly"]
    alarms, windows = decisions[~np.isnan(decisions)][summary.patience - 1 :], trial_windows(summary)
    for first in range(len(alarms) - windows + 1):
        count = int(alarms[first : first + windows].sum())
        yield bool(objection(Trial(windows, count, compared=windows), summary))


def _fleet(cloud_app: CloudApp, size: int) -> None:
    fleet = ModelFleet(cloud_app)
    fleet.add(*(f"pump-{number}" for number in range(size)))
    figures = {"start": _cpu_ms(lambda: fleet.deploy(1))}
    fleet.play(1)
    figures["a round in shadow"] = _cpu_ms(cloud_app.move_on)
    figures["its status"] = _cpu_ms(lambda: fleet.status(1))
    fleet.play(3)
    figures["promoting all"] = _cpu_ms(cloud_app.move_on)
    fleet.play(3)
    assert fleet.status(1)["state"] == "done"
    figures["an idle round"] = _cpu_ms(cloud_app.move_on)
    figures["rolling back"] = _cpu_ms(lambda: cloud_app.call("POST", "rollouts/1/rollback"))
    for what, spent_ms in figures.items():
        report(f"{size:,} devices, {what}", f"{spent_ms:.1f} ms")


def _cpu_ms(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


if __name__ == "__main__":
    main()

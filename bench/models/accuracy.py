"""Accuracy on the public data sets, from the int8 file with default settings, next to float and to a peer."""

import json
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture

from bench.models import public
from sixc_models import Model, Stream
from sixc_models.runtime.head import make_head
from sixc_models.training import (
    ReadOptions,
    Recording,
    Trained,
    predict,
    read_recording,
    train_anomaly,
    train_classify,
    train_forecast,
)

SKAB_TRAINING_ROWS = 400


class FloatModel(Model):
    """The same features and decisions around the network as it was before quantisation."""

    def __init__(self, trained: Trained) -> None:
        self._original = trained.original
        super().__init__(trained.content)

    def stream(self, max_gap_ns: int | None = None, *, bulk: bool = False) -> Stream:
        stream = super().stream(max_gap_ns, bulk=bulk)
        stream.head = make_head(self.metadata, self._original)
        return stream


def both(trained: Trained) -> dict[str, Model]:
    return {"int8": Model(trained.content), "float": FloatModel(trained)}


def window_statistics(values: np.ndarray, window: int) -> np.ndarray:
    """The peers' features. The first row is repeated so that every row ends a window."""
    padded = np.pad(values, ((0, 0), (window - 1, 0)), "edge")
    windows = sliding_window_view(padded, window, axis=1)
    return np.vstack([f(windows, axis=2) for f in (np.mean, np.min, np.max, np.std)]).T


def peer_alarms(training: Recording, watched: Recording) -> np.ndarray:
    """Three Gaussians on statistics of 10 rows, alarming beyond anything in training."""
    known, new = window_statistics(training.values, 10), window_statistics(watched.values, 10)
    centre, spread = known.mean(axis=0), known.std(axis=0) + 1e-9
    mixture = GaussianMixture(3, reg_covar=1e-3, random_state=0).fit((known - centre) / spread)
    return (
        mixture.score_samples((new - centre) / spread)
        < mixture.score_samples((known - centre) / spread).min()
    )


def skab_counts(*, held_out: bool) -> dict[str, np.ndarray]:
    """Per method: quiet healthy rows, false alarms, missed rows, caught rows. No decision is no alarm."""
    counts = {name: np.zeros(4, int) for name in ("int8", "float", "peer")}
    for path in public.skab_files(held_out=held_out):
        recording = read_recording(path, ReadOptions(ignore=["anomaly", "changepoint"]))
        faulty, start = read_recording(path).select(["anomaly"])[0] > 0, recording[:SKAB_TRAINING_ROWS]
        alarms = {
            name: predict(m, recording)["anomaly"] > 0 for name, m in both(train_anomaly([start])).items()
        }
        for name, raised in (alarms | {"peer": peer_alarms(start, recording)}).items():
            counts[name] += np.bincount((2 * faulty + raised)[SKAB_TRAINING_ROWS:], minlength=4)
    return counts


def f1_and_false_alarms(counts: np.ndarray) -> tuple[float, float]:
    quiet, false, missed, caught = counts.tolist()
    return 2 * caught / (2 * caught + false + missed), false / (quiet + false)


def skab() -> None:
    development, held_out = skab_counts(held_out=False), skab_counts(held_out=True)
    every = {name: development[name] + held_out[name] for name in held_out}
    for part, counts in (
        ("development files", development),
        ("held-out files", held_out),
        ("all files", every),
    ):
        figures = {
            name: "{:.3f} / {:.1%}".format(*f1_and_false_alarms(each)) for name, each in counts.items()
        }
        _print(f"SKAB, {part}, F1 / false alarms", figures)


def skab_healthy() -> None:
    """A healthy pump that warms up for hours. This file was used in development."""
    recording = read_recording(public.folder() / "skab/anomaly-free/anomaly-free.csv")
    for rows in (SKAB_TRAINING_ROWS, 2000):
        start, rest = recording[:rows], recording[rows:]
        shares = {
            "int8": predict(train_anomaly([start]).model, rest)["anomaly"] > 0,
            "peer": peer_alarms(start, rest),
        }
        _print(
            f"SKAB healthy file after {rows} rows, false alarms",
            {k: f"{v.mean():.1%}" for k, v in shares.items()},
        )


def nab() -> None:
    """Trained once on the first 750 rows. Neither file was used in development."""
    for name, spans in json.loads((public.folder() / "nab/windows.json").read_text()).items():
        recording = read_recording(public.folder() / "nab" / name)
        edges = np.array(spans, "M8[ns]").astype(np.int64)
        inside = (recording.times >= edges[:, :1]) & (recording.times <= edges[:, 1:])
        ours = predict(train_anomaly([recording[:750]]).model, recording)["anomaly"] > 0
        figures = {}
        for method, alarms in (("int8", ours), ("peer", peer_alarms(recording[:750], recording))):
            false = np.count_nonzero(np.diff((alarms & ~inside.any(axis=0)).astype(int)) == 1)
            figures[method] = f"{(inside & alarms).any(axis=1).sum()} of {len(spans)} / {false}"
        _print(f"NAB {name.partition('_')[0]}, windows hit / false episodes", figures)


def accuracy(model: Model, recordings: Sequence[Recording], label: str, rows: slice) -> float:
    """At these rows of each recording. No decision is a wrong one."""
    names, right = np.array([*model.outputs[0].labels, ""]), []
    for recording in recordings:
        answers = names[np.nan_to_num(predict(model, recording)["label"], nan=-1).astype(int)]
        right.append((answers == _truth(recording, label))[rows])
    return float(np.concatenate(right).mean())


def _truth(recording: Recording, label: str) -> np.ndarray:
    words = recording.texts.get(label)
    return (recording.select([label])[0].astype(int) if words is None else words).astype(str)


def _classify(
    name: str, training: list[Recording], tests: list[list[Recording]], label: str, window: int | None
) -> None:
    rows = slice(window - 1, None, window // 2) if window else slice(None)
    models = both(train_classify(training, label=label, window=window))
    scores = {key: [accuracy(model, test, label, rows) for test in tests] for key, model in models.items()}

    def examples(recordings: list[Recording]) -> tuple[np.ndarray, np.ndarray]:
        inputs = models["int8"].inputs
        features = [window_statistics(each.select(inputs), window or 10)[rows] for each in recordings]
        return np.vstack(features), np.concatenate([_truth(each, label)[rows] for each in recordings])

    forest = RandomForestClassifier(random_state=0).fit(*examples(training))
    scores["peer"] = [forest.score(*examples(test)) for test in tests]
    _print(f"{name}, accuracy", {key: " / ".join(f"{s:.2%}" for s in each) for key, each in scores.items()})


def occupancy() -> None:
    training, *tests = (
        [read_recording(public.folder() / f"occupancy/{name}.txt")]
        for name in ("datatraining", "datatest", "datatest2")
    )
    _classify("Occupancy, two tests", training, tests, "occupancy", None)


def hapt() -> None:
    _classify("HAPT", public.hapt(test=False), [public.hapt(test=True)], "activity", public.HAPT_WINDOW)


def cwru() -> None:
    _classify("CWRU, other motor loads", public.cwru((0,)), [public.cwru((1, 2, 3))], "fault", 1024)


def ett_errors(name: str, known_rows: int) -> dict[str, float]:
    """Mean squared error over 96 steps, in the variance of the protocol's training part."""
    recording = read_recording(public.folder() / f"ett/{name}.csv")[:14_400]
    oil = recording.select(["ot"])[0]
    future, variance = sliding_window_view(oil[11_520:], 96), oil[:8640].var()
    trained = train_forecast([recording[:known_rows]], target="ot", horizon=96, window=336)
    forecasts = {key: predict(model, recording).values.T[11_519:-96] for key, model in both(trained).items()}
    forecasts["persistence"] = oil[11_519:-96, None]
    return {key: float(((each - future) ** 2).mean() / variance) for key, each in forecasts.items()}


def ett() -> None:
    for name in ("ETTh1", "ETTh2"):
        for part, rows in (("training and validation parts", 11_520), ("training part only", 8640)):
            _print(
                f"{name}, MSE, from the {part}", {k: f"{v:.4f}" for k, v in ett_errors(name, rows).items()}
            )


def _print(what: str, figures: dict[str, str]) -> None:
    print(f"{what:52}", *(f"{name} {figure}  " for name, figure in figures.items()), flush=True)


def main() -> None:
    parts: list[Callable[[], None]] = [skab, skab_healthy, nab, occupancy, hapt, cwru, ett]
    for part in parts:
        part()

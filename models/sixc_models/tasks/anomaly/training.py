"""Learns what healthy looks like: a machine's operating modes, and how far from them is still normal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from sixc_core.data.batch import Values
from sixc_core.data.durations import DAY, SECOND, spell
from sixc_core.errors import ConfigError, DataError
from sixc_models.catalogue import PATIENCE
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.head import Run
from sixc_models.runtime.metadata import Features, Scaling, Windowing
from sixc_models.runtime.model import Model
from sixc_models.runtime.network import Network
from sixc_models.runtime.windows import Matrix, Rows
from sixc_models.tasks.anomaly.comparison import compare_alarms
from sixc_models.tasks.anomaly.evaluation import assess_alarms, evaluate_alarms, sensitivity
from sixc_models.tasks.anomaly.head import AnomalyHead, AnomalySpec, AutoencoderSpec, distance, ranked
from sixc_models.tasks.anomaly.modes import Mode, find_modes, held_out_modes
from sixc_models.training.dataset import Dataset, frequency_bands, prepare
from sixc_models.training.export import Dense, Layer, rounded, seal
from sixc_models.training.labels import fault_flags
from sixc_models.training.learners import standardising
from sixc_models.training.procedure import Procedure
from sixc_models.training.quality import complete
from sixc_models.training.report import Figure, Report, Table
from sixc_models.training.trained import Progress, Trained, quietly

_RANGE = (-32.0, 32.0)
"""In standard deviations. A range fitted to healthy data would clip every fault."""
_LIMITS = (1.0, 24.0)
"""Below the range, so that a clipped input always alarms."""
_MARGIN = 1.4
"""The threshold, against the highest distance in healthy stretches that were held out."""
_MINUTE_NS, _WEEK_NS = 60 * SECOND, 7 * DAY
_FEWEST_WINDOWS = 20
_STABILITY = 0.002
_STRIDE = 12
_MOST_VALUES = 16_000_000
_MOST_WEIGHTS, _MOST_CENTRES = 30_000, 1200
"""These keep the file under 100 kB."""
_WAVEFORM_FLOORS = {"spread": 0.05, "kurtosis": 0.05, "correlation": 0.05, "bands": 0.1}


def train_anomaly(
    recordings: Sequence[Recording],
    *,
    window: int | None = None,
    patience: int | None = None,
    label: str | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Trained:
    """`patience` windows must look odd for an alarm. Rows that `label` marks as faulty are left out."""
    PATIENCE.check(patience)
    if label is not None:
        recordings = [each[fault_flags([each], label) != 1] for each in recordings]
    data = prepare(recordings, without=label)
    usual = (
        data.waveform_window()
        if data.vibrates
        else int(np.clip(30 * _MINUTE_NS // data.timing.period_ns, 3, 6))
    )
    windowing = data.windowing(usual if window is None else window)
    fit = _fit(data, windowing, patience, seed, progress)
    return Trained(
        fit.content, fit.original, partial(_assess, fit=fit, data=data, patience=patience, seed=seed)
    )


@dataclass(frozen=True)
class _Normal:
    modes: list[Mode]
    shares: Values
    rarity: Values
    held_out: Values
    """Each window's distance from its mode as other stretches of time show it."""
    wandering: list[str]


@dataclass(frozen=True)
class _Fit:
    content: bytes
    original: Dense
    modes: Table
    wandering: list[str]
    quantisation_error: float


def _fit(data: Dataset, windowing: Windowing, patience: int | None, seed: int, progress: Progress) -> _Fit:
    progress("Computing features", 0)
    extractor = data.extractor(_features(data, windowing.window), windowing)
    ends = _stretches(data.ends(windowing, _FEWEST_WINDOWS), _MOST_VALUES // len(extractor.features))
    features = data.extract(extractor, ends)
    progress("Finding operating modes", 0.3)
    normal = _learn_normal(data, extractor, ends, features, seed)
    progress("Setting the threshold", 0.6)
    # A machine that reports in short bursts has to be judged within one.
    in_half_a_stretch = (int(data.ages.max()) + 1 - windowing.window) // windowing.hop // 2 + 1
    usual = min(_patience(windowing), in_half_a_stretch)
    needed = min(patience or usual, len(ends) // (2 if patience else 8))
    scalings = tuple(standardising(mode.centre, mode.spread) for mode in normal.modes)
    spec = AnomalySpec(scalings, rounded(normal.rarity, 3), patience=needed, memory=round(1.35 * needed))
    modes = "1 operating mode" if len(scalings) == 1 else f"{len(scalings)} operating modes"
    metadata = data.metadata(extractor, spec, f"distance from {modes}", seed)
    weights = np.hstack([mode.whitener for mode in normal.modes])
    whitener = Dense([Layer(weights, np.zeros(weights.shape[1]))])
    network = whitener.quantise([_RANGE, _RANGE])
    runs: tuple[Run, Run] = whitener, Network(network, metadata.execution, bulk=True).run
    exact, int8 = (_distances(AnomalyHead(spec, metadata, run), features) for run in runs)
    spec = _calibrate(
        spec, normal.held_out * np.quantile(int8, 0.99) / max(np.quantile(exact, 0.99), 1e-9), int8
    )
    error = float(np.abs(int8 - exact).mean() / spec.limit)
    content = seal(network, replace(metadata, head=spec))
    return _Fit(content, whitener, _describe(data, normal), normal.wandering, error)


def _learn_normal(data: Dataset, extractor: Extractor, ends: Rows, features: Matrix, seed: int) -> _Normal:
    size, overlap = features.shape[1], extractor.windowing.window / extractor.windowing.hop
    floor = _floor(data, extractor, features)
    members = find_modes(features, floor, overlap, min(_MOST_CENTRES // size, _MOST_WEIGHTS // size**2), seed)
    groups = [np.flatnonzero(members == mode) for mode in range(members.max() + 1)]
    widenings = np.array([_widening(data, extractor, ends[rows], features, rows) for rows in groups])
    modes = [
        Mode.fit(features[rows], floor, overlap, each) for rows, each in zip(groups, widenings, strict=True)
    ]
    rarity, held_out = _rarity(modes, widenings, members), np.empty(len(features))
    for rows, mode in held_out_modes(features, members, floor, overlap, widenings):
        held_out[rows] = distance(mode.whiten(features[rows]), rarity[members[rows[0]]])
    wandering = [each.name for n, each in enumerate(data.inputs) if np.median(widenings[members, n]) > 9]
    return _Normal(modes, np.bincount(members) / len(members), rarity, held_out, wandering)


def _features(data: Dataset, window: int) -> Features:
    """The inputs' means always come first."""
    if window < 3:
        return Features(("mean",))
    if not data.vibrates or window < 16:
        return Features(("mean", "trend", "spread") if len(data.inputs) <= 64 else ("mean",))
    if len(data.inputs) > 6:
        return Features(("mean", "spread", "bands"), frequency_bands(window, max(1, 64 // len(data.inputs))))
    kinds = ("mean", "spread", "kurtosis", "correlation", "bands")
    return Features(kinds, frequency_bands(window, 8 if len(data.inputs) > 3 else 12))


def _stretches(ends: Rows, most: int) -> Rows:
    """All of them, or whole stretches spread over a recording that is too long for memory."""
    share = most / len(ends)
    return ends if share >= 1 else ends[np.arange(len(ends)) % 1000 < 1000 * share]


def _floor(data: Dataset, extractor: Extractor, features: Matrix) -> Values:
    """For each feature, the variation that never matters, however steady it was in training."""
    waveform = "bands" in extractor.spec.kinds
    levels = np.array([each.resolution / 2 for each in data.inputs])
    if waveform:  # a sensor's offset drifts, and that is nothing against the vibration on top of it
        levels = np.maximum(levels, np.exp(np.median(features[:, len(levels) : 2 * len(levels)], axis=0)) / 4)
    floors = []
    for kind, inputs in extractor.features:
        if kind in ("mean", "trend"):
            floors.append(levels[inputs[0]])
        else:
            floors.append(_WAVEFORM_FLOORS[kind] if waveform else 0.25)
    spreads = np.array([column.std() for column in features.T])
    # No sensor holds its level better than this. The cap is for scales with a far-off zero, such as hPa.
    levels = np.minimum(
        _STABILITY * np.abs(features[:, : len(levels)].mean(axis=0)), 3 * spreads[: len(levels)]
    )
    steady = np.pad(levels, (0, len(spreads) - len(levels)))
    return np.asarray(np.max([np.array(floors), 0.003 * spreads, steady], axis=0))


def _widening(data: Dataset, extractor: Extractor, ends: Rows, features: Matrix, rows: Rows) -> Values:
    """A smooth input that never came back to where it was, such as a temperature in a short recording,
    has not shown its range. It gets the variance that a random walk would reach in a week, within reason."""
    count, readings = len(data.inputs), data.values[:, ends]
    noise = ((readings - data.values[:, np.maximum(ends - 1, 0)]) ** 2).mean(axis=1) / 2
    smoothness = readings.var(axis=1) / (noise + 1e-30)
    levels = features[rows, :count]
    quarters = np.array([part.mean(axis=0) for part in np.array_split(levels, min(4, len(levels)))])
    slowness = quarters.var(axis=0) / (levels.var(axis=0) + 1e-30)
    wander = np.interp(smoothness, (2.5, 7), (0, 1)) * np.interp(slowness, (0.05, 0.25), (0, 1))
    widening = np.ones(len(extractor.features))
    unseen = min(_WEEK_NS / (len(data.times) * data.timing.period_ns), 250)
    # Under noise, a drift is believable only over many windows.
    creep = slowness**2 * np.interp(len(features), (500, 2000), (0, 10)) * min(1, unseen / 28)
    widening[:count] += wander**2 * unseen + creep
    return widening


def _rarity(modes: Sequence[Mode], widenings: Matrix, members: Rows) -> Values:
    """How much less likely than usual a window is, for lying in each mode."""
    volumes = np.array([mode.log_volume for mode in modes]) - np.log(widenings).sum(axis=1) / 2
    surprise = volumes - np.log(np.bincount(members))
    return np.asarray(np.maximum(surprise - np.median(surprise[members]), 0))


def _patience(windowing: Windowing) -> int:
    """More windows than one stray reading appears in; twice as many unless that takes over 20 minutes."""
    overlap = -(-windowing.window // windowing.hop)
    in_time = 20 * _MINUTE_NS // (windowing.period_ns * windowing.hop)
    return max(overlap + 1, min(2 * overlap + 2, overlap + 8, in_time))


def _distances(head: AnomalyHead, features: Matrix) -> Values:
    return np.concatenate([head.measure(features[n : n + 2048]) for n in range(0, len(features), 2048)])


def _calibrate(spec: AnomalySpec, held_out: Values, seen: Values) -> AnomalySpec:
    """Both are windows' distances on the int8 network's scale. A long recording also shows how far normal
    strays for a long time, which is less: so a slight fault alarms too, once it has lasted."""

    def limit(rank: int, stride: int) -> float:
        unseen, known = (ranked(each, spec.memory, rank, stride) for each in (held_out, seen))
        peaks = sorted(part.max() for part in np.array_split(unseen, min(8, len(unseen))))
        peak = min(peaks[-1], 1.25 * peaks[-2])  # one odd event must not blind the model
        return round(float(np.clip(max(_MARGIN * peak, 1.1 * known.max()), *_LIMITS)), 3)

    soon = limit(spec.memory - spec.patience, 1)
    spec = replace(spec, limit=soon, usual=round(float(np.median(seen)) / soon, 3))
    if len(seen) < 10 * _STRIDE * spec.memory or spec.memory < 3:
        return spec
    gain = round(soon / limit(spec.memory // 2, _STRIDE) / 1.05, 3)
    return replace(spec, stride=_STRIDE, gain=gain) if gain > 1.05 else spec


def _describe(data: Dataset, normal: _Normal) -> Table:
    modes, shares, shown = normal.modes, normal.shares, data.inputs[:6]
    rows = [
        [f"{100 * shares[n]:.1f} %", *(f"{level:.4g}" for level in modes[n].centre[: len(shown)])]
        for n in np.argsort(-shares)[:6]
    ]
    note = f"The commonest of {len(modes)}." if len(modes) > len(rows) else ""
    return Table("Operating modes", ["Time in it", *(each.name for each in shown)], rows, note)


def _assess(model: Model, fit: _Fit, data: Dataset, patience: int | None, seed: int) -> Report:
    """False alarms are counted by training again without the last quarter, and watching that."""
    cut, recorded_ns = 3 * len(data.times) // 4, len(data.times) * data.timing.period_ns
    try:
        earlier = Model(_fit(data.part(0, cut), model.metadata.windowing, patience, seed, quietly).content)
        later = data.part(cut, len(data.times))
        report = assess_alarms(earlier, later, np.zeros(len(later.times)))
        report.basis = "the last quarter of the data, watched by a model trained on the rest"
        report.verdict = report.verdict.replace(
            "The model raised", "On healthy data that it had not seen, it raised"
        )
        if report["false_incidents"]:
            report.verdict += (
                " The saved model has learned that data too, but record more if such states are normal."
            )
    except DataError:
        report = Report("anomaly", "There is too little data to test for false alarms.", useful=False)
    report.verdict += " Healthy data cannot show which faults it catches: try it on readings of a fault."
    report.figures.append(
        Figure("quantisation_error", "Int8 against float: mean change of the score", fit.quantisation_error)
    )
    report.tables += [sensitivity(model, data), fit.modes]
    if recorded_ns < _WEEK_NS / 3 and not data.vibrates:
        report.warnings.append(
            f"This is only {spell(recorded_ns / SECOND)} of data. Whatever it does not show, such as "
            "a cold night, a restart or a weekend, will raise an alarm. A week is a good length."
        )
    if fit.wandering:
        report.warnings.append(
            f"{', '.join(fit.wandering)} drifted throughout, so the model accepts a wide range there. "
            "A longer recording makes it stricter."
        )
    return complete(report, model, data)


def _retraining(model: Model) -> dict[str, Any] | None:
    """It keeps its window and patience, or it could win by being slower to alarm."""
    spec = model.metadata.head
    return {"window": model.window, "patience": spec.patience} if isinstance(spec, AnomalySpec) else None


def wrap_head(network: Network, scaling: Scaling, threshold: float) -> AutoencoderSpec:
    if network.output_size != network.input_size or not np.isfinite(threshold):
        raise ConfigError(
            "--threshold takes a number, for an autoencoder, whose output is as large as its input. "
            "For a model that gives a score itself, say --outputs score and compare that in a rule"
        )
    return AutoencoderSpec(scaling, threshold)


PROCEDURE = Procedure(
    train=train_anomaly,
    evaluate=evaluate_alarms,
    compare=compare_alarms,
    compared_column=1,
    retraining=_retraining,
)

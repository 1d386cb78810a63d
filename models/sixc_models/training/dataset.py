"""Recordings as a model will see them: its inputs, their timing, and the stretches without a gap."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import msgspec
import numpy as np
from numpy.typing import NDArray

from sixc_core.data.batch import Times, Values
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.names import channel_name, owner_of
from sixc_core.errors import ConfigError, DataError
from sixc_core.version import VERSION
from sixc_models.catalogue import TASKS
from sixc_models.recordings.recording import Recording, usual_period_ns
from sixc_models.runtime.drift import baselines
from sixc_models.runtime.features import Extractor
from sixc_models.runtime.metadata import (
    MAX_WINDOW,
    Features,
    HeadSpec,
    Input,
    Metadata,
    Provenance,
    Windowing,
)
from sixc_models.runtime.model import Model
from sixc_models.runtime.windows import LARGEST_READING, ForwardFill, Matrix, Rows, cut, runs
from sixc_models.training.export import rounded

MAX_INPUTS = 128
_GAP_PERIODS = 5
_VIBRATION_HZ = 10
_MAX_BANDS = 16
_MOST_ROWS = 0.9
_MODEL_OUTPUTS = [set(task.outputs) for task in TASKS.values() if len(task.outputs) > 1]
"""A single name could be any sensor's."""


@dataclass(frozen=True)
class Dataset:
    """The usable rows of all recordings, end to end."""

    recordings: Sequence[Recording]
    inputs: tuple[Input, ...]
    timing: Windowing
    times: Times
    values: Values
    rows: Rows
    """Where each row is among the recordings' rows, end to end."""
    ages: Rows
    """How many rows before each one belong to the same file and follow without a gap."""
    dropped: tuple[str, ...] = ()
    """Columns that carry no information, or a model's results."""

    @classmethod
    def of(cls, recordings: Sequence[Recording], inputs: tuple[Input, ...], timing: Windowing) -> "Dataset":
        times, values, rows, ages, offset = [], [], [], [], 0
        for recording in filter(len, recordings):
            given = select_inputs(recording, inputs)
            complete, filled = ForwardFill(inputs, timing).push(recording.times, given)
            kept = np.arange(len(recording)) if complete is None else complete
            times.append(recording.times[kept])
            values.append(filled)
            rows.append(kept + offset)
            ages += [np.arange(run.stop - run.start) for run in runs(times[-1], timing.max_gap_ns)]
            offset += len(recording)
        if not ages:
            raise DataError("no row has a value for every input: train without the sparse ones")
        joined = values[0] if len(values) == 1 else np.hstack(values)
        return cls(
            recordings,
            inputs,
            timing,
            np.concatenate(times),
            joined,
            np.concatenate(rows),
            np.concatenate(ages),
        )

    def part(self, start: int, stop: int) -> "Dataset":
        ages = np.minimum(self.ages[start:stop], np.arange(stop - start))
        times, rows = self.times[start:stop], self.rows[start:stop]
        return replace(self, times=times, values=self.values[:, start:stop], rows=rows, ages=ages)

    def predict(self, model: Model) -> Values:
        """A line for each of the model's columns. Time is made to jump wherever a window must restart."""
        steps = np.where(self.ages == 0, 2 * self.timing.max_gap_ns, self.timing.period_ns)
        return model.predict(np.cumsum(steps), self.values).values

    @property
    def vibrates(self) -> bool:
        """Whether the rows come fast enough to be a waveform."""
        return self.timing.period_ns * _VIBRATION_HZ <= SECOND

    def longest_window(self, share: float = 0.5) -> int:
        """The longest window that this share of the rows can end."""
        return int(np.quantile(self.ages, 1 - share)) + 1

    def windowing(self, window: int) -> Windowing:
        if not 1 <= window <= MAX_WINDOW:
            raise ConfigError(f"--window {window} is out of range: it counts rows, from 1 to {MAX_WINDOW:,}")
        # Spectra are costly and change slowly: at most about eight a second, and at least two per window.
        eighth_second = SECOND // 8 // self.timing.period_ns
        hop = (
            max(1, window // 8, min(window // 2, 1 << int(eighth_second).bit_length()))
            if self.vibrates
            else 1
        )
        return Windowing(self.timing.period_ns, self.timing.max_gap_ns, window, hop, self.timing.paced)

    def waveform_window(self) -> int:
        """A power of two: 128 rows at 50 Hz, 256 at 800 Hz, 1,024 at 12 kHz."""
        rate_hz = SECOND / self.timing.period_ns
        wanted = min(2.56 * rate_hz, max(128, 9 * rate_hz**0.5), 2048)
        return 1 << max(2, round(np.log2(min(wanted, self.longest_window(), len(self.times) / 16 + 1))))

    def ends(self, windowing: Windowing, needed: int = 1) -> Rows:
        """The rows at which a device would decide."""
        waited = self.ages - (windowing.window - 1)
        ends = np.flatnonzero((waited >= 0) & (waited % windowing.hop == 0))
        if len(ends) < needed:
            raise DataError(
                f"too little data: {len(ends)} windows of {windowing.window} rows, and at least {needed} are "
                f"needed. The longest stretch with no gap over {spell(windowing.max_gap_ns / SECOND)} has "
                f"{self.ages.max() + 1} rows. Record for longer, or give a shorter --window"
            )
        return ends

    def extractor(self, features: Features, windowing: Windowing) -> Extractor:
        return Extractor(features, self.inputs, windowing)

    def extract(self, extractor: Extractor, ends: Rows) -> Matrix:
        found, filled = np.empty((len(ends), len(extractor.features))), 0
        for windows in cut(self.values, ends, extractor.windowing.window):
            found[filled : filled + len(windows)] = extractor(windows)
            filled += len(windows)
        return found

    def metadata(
        self, extractor: Extractor, head: HeadSpec, method: str, seed: int, **figures: float
    ) -> Metadata:
        """For a model that was trained on this. `figures` are its results on held-out data."""
        files = tuple(PurePath(recording.source).name for recording in self.recordings[:20])
        finite = {name: value for name, value in figures.items() if np.isfinite(value)}
        span = int(self.times.min()), int(self.times.max())
        training = Provenance(VERSION, method, files, len(self.times), *span, seed, finite)
        return Metadata(
            inputs=self.inputs,
            windowing=extractor.windowing,
            features=extractor.spec,
            head=head,
            training=training,
        )


def prepare(
    recordings: Sequence[Recording], *, first: str | None = None, without: str | None = None
) -> Dataset:
    """Every channel that varies becomes an input, led by `first`."""
    if not (recordings := [recording for recording in recordings if len(recording)]):
        raise DataError("there are no rows to train on")
    leading = recordings[0]
    lines = list(range(len(leading.names)))
    if without is not None and channel_name(without) not in set(leading.texts) - set(leading.names):
        lines.remove(leading.find(without))
    if first is not None:
        lines.insert(0, lines.pop(leading.find(first)))
    columns = {n: _joined(recordings, leading.names[n]) for n in lines}
    dropped = _useless(leading, columns, has_target=first is not None)
    if first is not None and lines[0] in dropped:
        raise DataError(f"the column {first!r} never changes, so there is nothing to forecast")
    if not (lines := [n for n in lines if n not in dropped]):
        raise DataError("every column is constant or empty, so there is nothing to learn")
    if len(lines) > MAX_INPUTS:
        raise DataError(f"{len(lines)} columns are too many: choose up to {MAX_INPUTS} with --columns")
    if first is None:
        lines = _fastest_first(lines, columns)
    timing = _timing(recordings, np.array([np.abs(columns[n]) < LARGEST_READING for n in lines]))
    holds_ns = [leading.holds_ns.get(leading.names[n], 0) for n in lines]
    timing = msgspec.structs.replace(timing, paced=timing.paced or any(holds_ns))
    times = np.concatenate([recording.times for recording in recordings])
    names = _without_sensor([leading.names[n] for n in lines], [leading.headings[n] for n in lines])
    inputs = tuple(
        _describe(Input(name, leading.units[n], leading.headings[n], hold_ns), columns[n], times, timing)
        for n, name, hold_ns in zip(lines, names, holds_ns, strict=True)
    )
    worded = [name for name in leading.texts if name not in (*leading.names, channel_name(without or ""))]
    return replace(
        Dataset.of(recordings, inputs, timing), dropped=(*(leading.names[n] for n in dropped), *worded)
    )


def model_results(recording: Recording) -> set[int]:
    """The lines that an export has from the device's models. A successor could not read its own results."""
    outputs: dict[str, set[str]] = defaultdict(set)
    for heading in recording.headings:
        owner, _, output = heading.partition(".")
        outputs[owner].add(output)
    return {n for n, heading in enumerate(recording.headings) if outputs[owner_of(heading)] in _MODEL_OUTPUTS}


def _useless(recording: Recording, columns: dict[int, Values], *, has_target: bool) -> list[int]:
    """A forecast's target, which comes first, or a lone column only has to change."""
    results = model_results(recording)
    indispensable = next(iter(columns), None) if has_target or len(columns) == 1 else None
    return [
        n
        for n, column in columns.items()
        if not varies(column, may_count=n == indispensable) or (n in results and n != indispensable)
    ]


def _joined(recordings: Sequence[Recording], name: str) -> Values:
    parts = [recording.values[recording.find(name)] for recording in recordings]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def varies(column: Values, *, may_count: bool) -> bool:
    """A counter or a meter reading never returns to a value that a model has seen."""
    steps = np.diff(column[np.abs(column) < LARGEST_READING])
    return bool(steps.any() and (may_count or (steps > 0).sum() <= max(50, 1000 * (steps < 0).sum())))


def column_of(recording: Recording, wanted: Input) -> str:
    """The heading that the model was trained on, or else the input's name."""
    return wanted.heading if wanted.heading in recording.headings else wanted.name


def select_inputs(recording: Recording, inputs: Sequence[Input]) -> Values:
    return recording.select([column_of(recording, each) for each in inputs])


def frequency_bands(window: int, count: int = _MAX_BANDS) -> tuple[int, ...]:
    """Bands that widen with frequency: rotation shows in narrow low lines, wear in broad high ones."""
    edges = 1 + (window // 2) * np.linspace(0, 1, count, endpoint=False) ** 1.7
    return tuple(sorted({int(edge) for edge in edges}))


def thin(rows: Rows, most: int) -> Rows:
    """At most this many, evenly spread."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]


def _without_sensor(names: list[str], headings: list[str]) -> list[str]:
    """`pump.current` in an export is the channel `current` of the sensor that the model is attached to."""
    parts = [heading.partition(".") for heading in headings]
    if len({sensor for sensor, _, _ in parts}) == 1 and all(
        s.isidentifier() and c.isidentifier() for s, _, c in parts
    ):
        return [channel_name(channel) for _, _, channel in parts]
    return names


def _fastest_first(lines: list[int], columns: dict[int, Values]) -> list[int]:
    """Where sensors report at different moments, the first input sets the pace, here and on the device."""
    counts = {n: np.count_nonzero(np.abs(columns[n]) < LARGEST_READING) for n in lines}
    pace = next(n for n in lines if counts[n] >= _MOST_ROWS * max(counts.values()))
    return [pace, *(n for n in lines if n != pace)]


def _timing(recordings: Sequence[Recording], present: NDArray[np.bool_]) -> Windowing:
    counts = present.any(axis=0)
    interleaved = bool(present[0].sum() < _MOST_ROWS * counts.sum())
    by_file = np.split(present[0] if interleaved else counts, np.cumsum([len(r) for r in recordings])[:-1])
    steps = [np.diff(recording.times[kept]) for recording, kept in zip(recordings, by_file, strict=True)]
    every = np.concatenate(steps)
    if not (period_ns := usual_period_ns(every)):
        raise DataError("all rows have the same time: name the time column with --time-column")
    for recording, own in zip(recordings, steps, strict=True):
        check_period(recording.source, usual_period_ns(own) if len(own) > 10 else 0, period_ns, "the others")
    max_gap_ns = max(_GAP_PERIODS * period_ns, 2 * int(np.median(every[every > 0])))
    return Windowing(period_ns, max_gap_ns, paced=interleaved)


def check_period(source: str, found_ns: int, expected_ns: int, whose: str) -> None:
    if found_ns and not 2 / 3 <= found_ns / expected_ns <= 3 / 2:
        raise DataError(
            f"{source} has a row every {spell(found_ns / SECOND)}, and {whose} every "
            f"{spell(expected_ns / SECOND)}: a model works at one rate, so resample or train again"
        )


def _describe(named: Input, column: Values, times: Times, timing: Windowing) -> Input:
    present = np.abs(column) < LARGEST_READING
    values, pauses = np.sort(column[present]), np.diff(times[present])
    slower = np.median(pauses) > 1.5 * timing.period_ns
    hold_ns = int(max(_GAP_PERIODS * np.median(pauses), 2 * np.quantile(pauses, 0.99)))
    mean, deviation, resolution = rounded([values.mean(), values.std(), _resolution(values)], 9)
    level, spread = baselines(column[present], int(np.median(pauses)), timing.period_ns, resolution)
    return msgspec.structs.replace(
        named,
        level=level,
        spread=spread,
        hold_ns=hold_ns if slower else named.hold_ns,
        resolution=resolution,
        mean=mean,
        deviation=deviation,
        quantiles=rounded(values[np.linspace(0, len(values) - 1, 21).astype(int)], 7),
    )


def _resolution(ordered: Values) -> float:
    """Half of a sensor's step. The step of a switch is no rounding."""
    if np.isin(ordered, (0, 1)).all():
        return 0.02
    steps = np.diff(ordered)
    return max(float(np.median(steps[steps > 0])) / 2, float(ordered.std()) * 1e-5)

"""A model's decisions on a recording, as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike

import msgspec
import numpy as np

from sixc_core.data.batch import Times, Values
from sixc_core.data.durations import SECOND
from sixc_models.recordings.recording import (
    ReadOptions,
    Recording,
    UnknownColumnError,
    UntimedError,
    read_recording,
    usual_period_ns,
)
from sixc_models.runtime.head import Columns, Head
from sixc_models.runtime.model import Model, Prediction
from sixc_models.runtime.windows import LARGEST_READING
from sixc_models.training.dataset import check_period, select_inputs

_UNITS_NS = {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}


def read_for(
    model: Model, path: str | PathLike[str], options: ReadOptions, label: str | None = None
) -> Recording:
    """Only the columns that the model reads, at its own rate if the file has no times."""
    inputs, more = model.metadata.inputs, [label] if label else []
    try:
        try:
            return read_recording(
                path, replace(options, columns=[i.heading or i.name for i in inputs] + more)
            )
        except UnknownColumnError:  # another sensor's export, or a plain file
            return read_recording(path, replace(options, columns=[*model.inputs, *more]))
    except UntimedError:
        return read_for(model, path, replace(options, rate_hz=SECOND / model.period_ns), label)


def inputs_for(model: Model, recording: Recording) -> Values:
    """The recording's values in the model's order, provided that they come at the model's rate."""
    values = select_inputs(recording, model.metadata.inputs)
    present, paced = np.abs(values) < LARGEST_READING, model.metadata.windowing.paced
    steps = np.diff(recording.times[present[0] if paced else present.any(axis=0)])
    if model.window > 1 and len(steps) > 10:
        check_period(recording.source, usual_period_ns(steps), model.period_ns, "the model expects one")
    return values


def predict(model: Model, recording: Recording) -> Prediction:
    """The decision that stood at each of the recording's rows."""
    return model.predict(recording.times, inputs_for(model, recording))


def predictions_csv(model: Model, recording: Recording, *, detail: bool = False) -> Iterator[bytes]:
    """`detail` adds each class's probability, or a forecast's error band."""
    parts = [(recording.times, inputs_for(model, recording))]
    return parts_csv(model, parts, time_unit(recording.times), detail=detail)


def time_unit(times: Times, coarsest: str = "s") -> str:
    """The largest that drops no digit."""
    sizes = {unit: size for unit, size in _UNITS_NS.items() if size <= _UNITS_NS[coarsest]}
    return next(unit for unit, size in sizes.items() if not (times % size).any())


def parts_csv(
    model: Model, parts: Iterable[tuple[Times, Values]], unit: str, *, detail: bool
) -> Iterator[bytes]:
    """Times are written in `unit`, or finer from the first that needs it."""
    head = model.head(Head)
    groups = head.tabulate(np.empty((len(model.columns), 0)), detail=detail)
    yield b",".join([b"time", *(_text_cell(name) for group in groups for name in group.names)]) + b"\n"
    for part in model.predict_in_parts(parts):
        unit = time_unit(part.times, unit)
        cells = [_times(part.times, unit), *map(_cells, head.tabulate(part.values, detail=detail))]
        yield b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n"


def _times(times: Times, unit: str) -> list[bytes]:
    return [text + b"Z" for text in times.astype("M8[ns]").astype(f"M8[{unit}]").astype("S").tolist()]


def _cells(group: Columns) -> list[bytes]:
    """Finished text for each row."""
    return _words(group.lines[0], group.labels) if group.labels else _numbers(group.lines, group.decimals)


def _numbers(lines: Values, decimals: int | None) -> list[bytes]:
    if decimals is None:
        return _printed(lines.T)
    levels = np.rint(lines.T * 10.0**decimals)
    lowest, highest = np.fmin.reduce(levels, axis=None), np.fmax.reduce(levels, axis=None)
    if not highest - lowest < levels.size / 4:
        return _printed(levels / 10.0**decimals)
    # A forecast has many columns and few different numbers, so each is printed once and then looked up.
    every = np.append(np.arange(lowest, highest + 1), np.nan) / 10.0**decimals
    printed = np.array([b"," + cell for cell in _printed(every[:, None])])
    rows = printed[np.fmin(levels - lowest, len(every) - 1).astype(np.intp)]
    return [row.tobytes()[1:].translate(None, b"\0") for row in rows]


def _printed(rows: Values) -> list[bytes]:
    """The JSON encoder prints floats several times faster than NumPy or pandas do."""
    return msgspec.json.encode((rows + 0.0).tolist())[2:-2].replace(b"null", b"").split(b"],[")


def _words(line: Values, labels: tuple[str, ...]) -> list[bytes]:
    cells = np.array([*map(_text_cell, labels), b""], object)
    return list(cells[np.nan_to_num(line, nan=len(labels)).astype(int)])


def _text_cell(label: str) -> bytes:
    """Quoted if need be, and never something that a spreadsheet would run."""
    formula = label.startswith(("=", "+", "-", "@")) and not label[1:].replace(".", "", 1).isdigit()
    csv.writer(cell := io.StringIO()).writerow(["'" + label if formula else label])
    return cell.getvalue().removesuffix("\r\n").encode()

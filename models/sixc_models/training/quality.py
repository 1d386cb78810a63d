"""The part of every report that is about the data and the file, whatever the task."""

import re
import time
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from sixc_core.data.batch import Values
from sixc_core.data.durations import SECOND, spell
from sixc_models.catalogue import TASKS
from sixc_models.recordings.recording import Recording
from sixc_models.runtime.model import Model
from sixc_models.runtime.windows import LARGEST_READING, cut
from sixc_models.training.dataset import Dataset, column_of, model_results, thin
from sixc_models.training.report import Figure, Report, Table, written

_LISTED_FILES = 12
LABEL_NAME = re.compile(r"(is_)?(anomal\w*|labels?|class|target|fault\w*|change_?point)")
_SATURATED = 0.01


def complete(report: Report, model: Model, data: Dataset, *tables: Table) -> Report:
    """Add these tables, data quality, size, latency and saturation."""
    latency_us, saturation = _try_out(model, data)
    report.figures += [
        Figure("saturation", "Network inputs clipped", saturation, "share"),
        Figure("size_bytes", "Size, bytes", len(model.content), "count"),
        Figure("latency_us", "Window to decision on this computer, µs", latency_us, "count"),
    ]
    if saturation > _SATURATED and TASKS[model.task].learns_from != "healthy":
        report.warnings.append(
            f"{written(saturation, 'share')} of the network's inputs lay outside its int8 range and "
            "were clipped. This data is unlike the training data: check the units, or train again with it."
        )
    report.tables += [*tables, _files(data, report.warnings), _columns(data, report.warnings)]
    return report


def _try_out(model: Model, data: Dataset) -> tuple[float, float]:
    stream, windowing = model.stream(), model.metadata.windowing
    durations, clipped = [], []
    for windows in cut(data.values, thin(data.ends(windowing), 200), windowing.window):
        for window in windows:
            start = time.perf_counter()
            stream.head.decide(window[None])
            durations.append(time.perf_counter() - start)
            clipped.append(stream.network.clipped / stream.network.input_size)
    return float(np.median(durations)) * 1e6, float(np.mean(clipped))


def _files(data: Dataset, warnings: list[str]) -> Table:
    rows, totals = [], np.zeros(3, int)
    for recording in data.recordings:
        steps = np.diff(recording.times)
        counts = np.array([(steps > data.timing.max_gap_ns).sum(), (steps == 0).sum(), recording.unsorted])
        span = spell(float(steps.sum()) / SECOND)
        rows.append(
            [PurePath(recording.source).name, f"{len(recording):,}", span, *(f"{n:,}" for n in counts)]
        )
        totals += counts
    if unused := sum(map(len, data.recordings)) - len(data.times):
        warnings.append(
            f"{unused:,} rows were not used as rows of their own, since an input had no value there."
        )
    note = (
        f"A row every {spell(data.timing.period_ns / SECOND)}. No window spans a gap of over "
        f"{spell(data.timing.max_gap_ns / SECOND)}. Rows are sorted by time, and duplicates are kept."
    )
    if len(rows) > _LISTED_FILES:
        rows[_LISTED_FILES:] = [
            [f"all {len(rows)} files", f"{unused + len(data.times):,}", "", *map(str, totals)]
        ]
    return Table("Files", ["File", "Rows", "Span", "Gaps", "Duplicate times", "Out of order"], rows, note)


def _columns(data: Dataset, warnings: list[str]) -> Table:
    leading, rows = data.recordings[0], []
    used = {leading.find(column_of(leading, each)) for each in data.inputs}
    results = model_results(leading) - used
    for line, name in enumerate(leading.names):
        column = _column(data.recordings, name)
        present = column[np.abs(column) < LARGEST_READING]
        finding = _finding(name, present, data.timing.period_ns, used=line in used)
        if line in results:
            finding = "is a model's result, so it was left out"
        if finding and (line in used or name in data.dropped):
            warnings.append(f"The column {name} {finding}.")
        span = [f"{edge:.5g}" for edge in (present.min(), present.max())] if len(present) else ["", ""]
        missing = written(1 - len(present) / len(column), "share")
        rows.append([name, "input" if line in used else "-", *span, missing])
    for name in (name for name in data.dropped if name not in leading.names):
        example = next((str(cell) for cell in leading.texts[name] if cell), "")
        warnings.append(f"The column {name} holds words such as {example[:30]!r}, so it was left out.")
    return Table("Columns", ["Column", "Use", "Lowest", "Highest", "Missing"], rows)


def _column(recordings: Sequence[Recording], name: str) -> Values:
    return np.concatenate([each.values[each.names.index(name)] for each in recordings if name in each.names])


def _finding(name: str, values: Values, period_ns: int, *, used: bool) -> str:
    if not len(values):
        return "is empty" + ("" if used else ", so it was left out")
    if np.ptp(values) == 0:
        return f"is constant at {values[0]:g}" + (
            "" if used else ", so it was left out: watch it with a rule"
        )
    if not used:
        return "only ever rises, like a counter, so it was left out"
    if LABEL_NAME.fullmatch(name):
        return "looks like a label, which a device will not have: leave it out with --ignore"
    starts = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan) != 0)
    lengths = np.diff(starts)
    longest = int(lengths.argmax())
    # A rest at zero is a machine that is off, and a setting always rests.
    if values[starts[longest]] != 0 and lengths[longest] > max(30, 25 * np.quantile(lengths, 0.95)):
        stuck_for = spell(int(lengths[longest]) * period_ns / SECOND)
        return f"was stuck at {values[starts[longest]]:g} for {stuck_for}: check that sensor"
    return ""

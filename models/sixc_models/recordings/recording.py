"""A recording in memory, and the one reader behind training, `replay` and `import`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sixc_core.data.batch import Times, Values
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import CLOCK_SLACK_NS, iso
from sixc_core.data.names import MAX_NAME_LENGTH, channel_name, suggest
from sixc_core.errors import ConfigError, DataError
from sixc_models.recordings.cells import as_text, is_switch, parse_numbers
from sixc_models.recordings.read_options import ReadOptions
from sixc_models.recordings.table import Table, read_table
from sixc_models.recordings.timestamps import Timing, find_time_columns, read_times

__all__ = ["ReadOptions", "Recording", "read_recording"]


class UntimedError(DataError):
    """The file has no times, and no rate was given."""


class UnknownColumnError(DataError):
    """The file lacks a column that was asked for."""


@dataclass(frozen=True, eq=False)
class Recording:
    names: tuple[str, ...]
    times: Times
    """Nanoseconds since 1970, UTC, in order."""
    values: Values
    """One line per name. NaN is a missing value."""
    units: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()
    """The columns as the file spells them."""
    texts: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    """Columns of words, such as labels, with "" for an empty cell. Only on/off, yes/no
    and true/false are also among `names`, as 1 and 0."""
    source: str = "the recording"
    dated: bool = True
    """False if the file gave no dates, so that its times count from 0 or from some start."""
    unsorted: int = 0
    """How many rows of the file were out of order."""
    holds_ns: Mapping[str, int] = field(default_factory=dict)
    """For a channel that has its latest value filled in between its own readings: how long that is valid."""

    def __post_init__(self) -> None:
        names = tuple(self.names)
        given = {
            "names": names,
            "times": np.asarray(self.times, np.int64),
            "values": np.asarray(self.values, np.float64),
            "units": tuple(self.units) or ("",) * len(names),
            "headings": tuple(self.headings) or names,
        }
        for name, value in given.items():
            object.__setattr__(self, name, value)
        if self.values.shape != (len(names), len(self.times)):
            raise DataError(
                f"values has the shape {self.values.shape}, but needs a line for each of the "
                f"{len(names)} names and a column for each of the {len(self.times)} times"
            )

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Recording":
        texts = {name: cells[rows] for name, cells in self.texts.items()}
        return replace(self, times=self.times[rows], values=self.values[:, rows], texts=texts)

    @cached_property
    def period_ns(self) -> int:
        """The usual time from row to row; 0 if there is only one moment."""
        return usual_period_ns(np.diff(self.times))

    def find(self, name: str) -> int:
        """The line of `values` for a channel name or a heading. `current` also finds `pump.current`."""
        if (found := _find(name, self.names, self.headings)) is not None:
            return found
        if channel_name(name) in self.texts:
            raise DataError(f"{self.source}: the column {name!r} holds words, not numbers")
        raise DataError(f"{self.source} has no column {name!r}: {suggest(name, [*self.names, *self.texts])}")

    def select(self, names: Sequence[str]) -> Values:
        """These channels' values, as `Model.predict` takes them."""
        lines = [self.find(name) for name in names]
        return self.values if lines == list(range(len(self.names))) else self.values[lines]


def usual_period_ns(steps: Times) -> int:
    if not (steps > 0).any():
        return 0
    step = int(np.median(steps[steps > 0]))
    # A logger that stamps whole seconds may write many rows in each.
    return step if np.median(steps) > 0 else max(1, round(float(steps[steps <= 5 * step].mean())))


def read_recording(
    path: str | PathLike[str], options: ReadOptions | None = None, *, now: int | None = None
) -> Recording:
    """Read a CSV or other text table, an xlsx workbook or a Parquet file. No row may be later than `now`."""
    options = options or ReadOptions()
    if options.rate_hz is not None and not 1e-7 <= options.rate_hz <= 1e7:
        raise ConfigError(f"--rate {options.rate_hz:g} is out of range: give the rows per second, such as 50")
    try:
        return _assemble(read_table(Path(path), options), options, str(path), now)
    except DataError as error:
        raise type(error)(f"{path}: {error}") from None


def _find(name: str, names: Sequence[str], headings: Sequence[str]) -> int | None:
    wanted = channel_name(name)
    for spellings in (names, [channel_name(heading.partition(".")[2]) for heading in headings]):
        for matches in (
            [n for n, each in enumerate(spellings) if each == wanted],
            [n for n, each in enumerate(spellings) if each and each.strip("_") == wanted.strip("_")],
        ):
            if len(matches) == 1:
                return matches[0]
    return None


def _assemble(table: Table, options: ReadOptions, source: str, now: int | None) -> Recording:
    if not len(table.cells):
        raise DataError("there are no rows in it")
    names = [
        name if (name := channel_name(heading)).strip("_") else f"column_{n + 1}"
        for n, heading in enumerate(table.headings)
    ]
    timing = _timing(table, names, options)
    if now is not None and timing.dated:
        _check_past(timing, now)
    chosen = _choose(table, names, timing.columns, options)
    numbers, texts = _read_columns(table, chosen, options)
    timed = table.cells.index.isin(timing.times.index)
    _check_untimed(table, numbers, np.flatnonzero(~timed))
    times = np.asarray(timing.times, np.int64)
    order = np.argsort(times, kind="stable")
    rows = np.flatnonzero(timed)[order]
    values = np.empty((len(numbers), len(rows)))
    for line, column in zip(values, numbers.values(), strict=True):
        line[:] = column[rows]
    return Recording(
        tuple(names[n] for n in numbers),
        times[order],
        values,
        tuple(table.units[n][:MAX_NAME_LENGTH] for n in numbers),
        tuple(table.headings[n] or names[n] for n in numbers),
        {names[n]: cells[rows] for n, cells in texts.items()},
        source,
        timing.dated,
        int(np.count_nonzero(np.diff(times) < 0)),
    )


def _read_columns(
    table: Table, chosen: list[int], options: ReadOptions
) -> tuple[dict[int, Values], dict[int, NDArray[np.object_]]]:
    numbers, texts = {}, {}
    for n in chosen:
        cells = table.cells[n]
        if (column := parse_numbers(cells, table.headings[n], table.decimal, options.missing)) is not None:
            numbers[n] = column
        if cells.dtype.kind not in "fiub":
            text = as_text(cells, options.missing)
            if column is None or is_switch(text):
                codes, words = pd.factorize(text.reindex(cells.index, fill_value=""))
                texts[n] = np.array(list(words), object)[codes]
    if not numbers:
        raise DataError("it has no column of numbers besides the time")
    return numbers, texts


def _check_untimed(table: Table, numbers: Mapping[int, Values], rows: NDArray[np.intp]) -> None:
    if len(lost := rows[~np.isnan([column[rows] for column in numbers.values()]).all(axis=0)]):
        raise DataError(
            f"line {table.cells.index[lost[0]]} has values but no time: fill it in or delete that line"
        )


def _check_past(timing: Timing, now: int) -> None:
    if len(future := timing.times[timing.times > now + CLOCK_SLACK_NS]):
        others = f", like {len(future) - 1:,} more" if len(future) > 1 else ""
        raise DataError(
            f"line {future.index[0]} is dated {iso(int(future.iloc[0]))[:19]}Z, in the future{others}: "
            f"this computer's clock says {iso(now)[:19]}Z. Correct the time, or give its zone with --timezone"
        )


def _timing(table: Table, names: list[str], options: ReadOptions) -> Timing:
    named = None if options.time_column is None else _column(options.time_column, names, table)
    ignored = {_column(name, names, table) for name in options.ignore}
    columns = [n for n in find_time_columns(table, named) if n not in ignored or options.rate_hz is None]
    if columns and ((timing := read_times(table, columns, options)).dated or options.rate_hz is None):
        return timing
    if options.rate_hz is None:
        raise UntimedError(
            "no column holds times: give the rows per second with --rate, or name one with --time-column"
        )
    times = np.rint(np.arange(len(table.cells)) * (SECOND / options.rate_hz)).astype(np.int64)
    return Timing(columns, pd.Series(times, table.cells.index), dated=False)


def _column(name: str, names: list[str], table: Table) -> int:
    if (found := _find(name, names, table.headings)) is None:
        raise UnknownColumnError(f"there is no column {name!r}: {suggest(name, names)}")
    return found


def _choose(table: Table, names: list[str], time_columns: list[int], options: ReadOptions) -> list[int]:
    left_out = {*time_columns, *(_column(name, names, table) for name in options.ignore)}
    if options.columns:
        chosen = list(dict.fromkeys(_column(name, names, table) for name in options.columns))
    else:
        chosen = [n for n in range(len(names)) if not _is_filler(table, n)]
    chosen = [n for n in chosen if n not in left_out]
    if twice := [name for name, count in Counter(names[n] for n in chosen).items() if count > 1]:
        places = " and ".join(f"{n + 1} ({table.headings[n]!r})" for n in chosen if names[n] == twice[0])
        raise DataError(f"the columns {places} would both be the channel {twice[0]!r}: rename one")
    return chosen


def _is_filler(table: Table, n: int) -> bool:
    """Row numbers, or the nothing after a trailing separator."""
    heading, cells = table.headings[n].lower(), table.cells[n]
    if heading not in ("", "#", "index", "unnamed: 0", "no", "no.", "row", "id"):
        return False
    numbers = pd.to_numeric(cells, errors="coerce")
    counts = n == 0 and bool((numbers % 1 == 0).all()) and (not heading or numbers.is_unique)
    return counts or (not heading and not len(as_text(cells)))

"""A text, xlsx or Parquet file as cells under headings."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile, ZipFile

import pandas as pd

from sixc_core.data.names import suggest
from sixc_core.errors import DataError
from sixc_models.recordings.cells import MISSING, decimal_mark, is_number, is_value
from sixc_models.recordings.read_options import DecimalMark, ReadOptions
from sixc_models.recordings.table_bounds import Bounds, find_bounds, find_separator, is_data, split, unit_in

_HEAD_LINES, _LONGEST_LINE = 300, 2**16
_LARGEST_WORKBOOK = 2**30
_FOOTER_LINES = 6
_LONG_INTEGER = re.compile(r"\d{16,}")
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}
"""Older pandas is off in the last bit by default; newer is exact, and deprecates the choice."""


@dataclass
class Table:
    headings: list[str]
    units: list[str]
    cells: pd.DataFrame
    """Indexed by line number, with columns numbered like `headings`."""
    decimal: DecimalMark | None
    """None while nothing in the file has settled it."""


def read_table(path: Path, options: ReadOptions) -> Table:
    try:
        with path.open("rb") as file:
            if not file.seekable():
                raise DataError("it is a pipe, and has to be read twice: save it to a file first")
            magic = file.read(4)
        if magic == b"PAR1":
            return _read_parquet(path)
        if magic == b"PK\x03\x04":
            return _tidy(_read_workbook(path, options))
        with path.open(encoding="utf-8-sig", errors="replace") as text:
            return _tidy(_read_text(text, options))
    except OSError as error:
        raise DataError(f"cannot read it: {error.strerror or error}") from None


def _read_parquet(path: Path) -> Table:
    try:
        frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=frame.index.name is None and frame.index.dtype.kind != "M")
    except ValueError as error:
        raise DataError(f"this Parquet file cannot be read ({error}): write it again") from None
    headings = [str(heading) for heading in frame.columns]
    frame.columns, frame.index = pd.RangeIndex(len(headings)), pd.RangeIndex(1, len(frame) + 1)
    return Table(headings, [unit_in(heading) for heading in headings], frame, "point")


def _read_sheets(path: Path) -> dict[str, pd.DataFrame]:
    try:
        with ZipFile(path) as archive:
            unpacked_bytes = sum(member.file_size for member in archive.infolist())
        if unpacked_bytes <= _LARGEST_WORKBOOK:
            with path.open("rb") as file:
                as_written: dict[str, Any] = {"dtype": str, "keep_default_na": False, "na_values": [""]}
                return dict(pd.read_excel(file, None, header=None, engine="openpyxl", **as_written))
    except (BadZipFile, KeyError, ValueError, SyntaxError):
        raise DataError(
            "this is a ZIP archive but no readable xlsx workbook: unpack it or save it again"
        ) from None
    raise DataError(f"this workbook unpacks to over {_LARGEST_WORKBOOK >> 30} GB: save it as CSV")


def _read_workbook(path: Path, options: ReadOptions) -> Table:
    if not (sheets := _read_sheets(path)):
        raise DataError("this workbook has no sheets")
    if options.sheet is not None and options.sheet not in sheets:
        raise DataError(f"there is no sheet {options.sheet!r}: {suggest(options.sheet, sheets)}")
    heads = {
        name: [
            [cell.strip() for cell in row] for row in sheet.head(_HEAD_LINES).fillna("").to_numpy().tolist()
        ]
        for name, sheet in sheets.items()
    }
    filled = [name for name, head in heads.items() if sum(map(is_data, head)) > 2] or list(sheets)[:1]
    if options.sheet is None and len(filled) > 1:
        raise DataError(f"the sheets {', '.join(map(repr, filled))} all hold data: choose one with --sheet")
    name = options.sheet or filled[0]
    bounds = find_bounds(heads[name])
    cells = sheets[name].iloc[bounds.first :]
    cells.index += 1
    return Table(
        bounds.headings, bounds.units, cells, options.decimal or decimal_mark(heads[name][bounds.first :])
    )


def _read_text(file: TextIO, options: ReadOptions) -> Table:
    lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _HEAD_LINES))
    if any("\0" in line for line in lines[:3]):
        raise DataError("this is not UTF-8 text, xlsx or Parquet: save it as CSV in UTF-8")
    if any(len(line) == _LONGEST_LINE for line in lines):
        raise DataError(f"a line is longer than {_LONGEST_LINE:,} characters: put one moment in each line")
    separator = find_separator(lines)
    rows = split(lines, separator)
    bounds = find_bounds(rows, spaced=separator == " ")
    sample, width = [row for row in rows[bounds.first :] if is_data(row)], len(bounds.headings)
    decimal = options.decimal or decimal_mark(sample)
    settings: dict[str, Any] = {
        "sep": r"\s+" if separator == " " else separator,
        "decimal": "," if decimal == "comma" and separator != "," else ".",
        "na_values": list(MISSING),
    }
    # The parser converts plain numbers itself. Long integers stay text: a float would round nanoseconds.
    columns = ([row[n] for row in sample if n < len(row) and row[n] not in MISSING] for n in range(width))
    plain = [
        all(is_number(cell) and not _LONG_INTEGER.fullmatch(cell) for cell in cells) for cells in columns
    ]
    quick = decimal != "comma" or separator != ","
    try:
        cells = _parse(file, bounds, [float if quick and each else str for each in plain], settings)
    except DataError:
        raise
    except ValueError:  # some cell needs a closer look
        cells = _parse(file, bounds, [str] * width, settings)
    return Table(bounds.headings, bounds.units, cells, decimal)


def _parse(file: TextIO, bounds: Bounds, types: list[type], settings: dict[str, Any]) -> pd.DataFrame:
    file.seek(0)
    for _ in range(bounds.first):
        file.readline()
    try:
        cells: pd.DataFrame = pd.read_csv(
            file,
            names=range(len(types) + 1),  # one more, to notice cells that have no heading
            dtype=dict(enumerate([*types, str])),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            **_EXACT_FLOATS,
            **settings,
        )
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(int(line[1]) + bounds.first) from None
        raise DataError("a quotation mark is opened and never closed: repair that line") from None
    cells.index += bounds.first + 1
    if len(extra := cells.iloc[:, -1].dropna()):
        raise _too_many_cells(int(extra.index[0]))
    return cells.iloc[:, :-1]


def _too_many_cells(line: int) -> DataError:
    return DataError(f"line {line} has more cells than the table has columns: repair or delete that line")


def _tidy(table: Table) -> Table:
    """Without empty rows, comments, a footer, and the headings that a restarted logger writes again."""
    cells = table.cells
    keep = cells.notna().any(axis=1)
    worded = [n for n, kind in enumerate(cells.dtypes) if pd.api.types.is_string_dtype(kind)]
    if named := [n for n in worded if table.headings[n]][:2]:
        keep &= ~(cells[named] == [table.headings[n] for n in named]).all(axis=1)
    if 0 in worded and is_value(str(cells.iloc[0, 0]).strip()):
        keep &= ~cells[0].str.startswith("#", na=False)
        for line, cell in cells[0][keep].tail(_FOOTER_LINES).iloc[::-1].fillna("").items():
            if not cell[:1].isalpha() or is_value(cell):
                break
            keep &= keep.index != line
    return table if keep.all() else replace(table, cells=cells[keep])

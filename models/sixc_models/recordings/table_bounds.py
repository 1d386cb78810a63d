"""Works out from a file's first lines where its table is: separator, headings, units, first row of data."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sixc_core.data.batch import MAX_CHANNELS
from sixc_core.errors import DataError
from sixc_models.recordings.cells import CLOCK, MISSING, is_moment, is_value

Cells = list[str]

_BRACKETED = re.compile(r".*[(\[]([^()\[\]]{1,24})[)\]]\s*")
_UNIT = re.compile(r"|[(\[].*[)\]]|.{1,4}|.*[°%/²³µ].*|(?i:deg.*|yyyy.*|dd\W.*|hh:.*|[a-z]+s|percent|units?)")
_RULER = re.compile(r"[-=+: ]*")


@dataclass
class Bounds:
    headings: Cells
    units: Cells
    first: int
    """The first row of data, from 0."""


def split(lines: Sequence[str], separator: str) -> list[Cells]:
    texts = (line.strip().replace("\t", " ") if separator == " " else line.rstrip("\n") for line in lines)
    rows = (next(csv.reader([text], delimiter=separator, skipinitialspace=True)) for text in texts)
    return [[cell.strip() for cell in row] for row in rows]


def is_data(row: Cells) -> bool:
    return any(map(is_value, row)) and not row[0].startswith("#")


def find_separator(lines: Sequence[str]) -> str:
    """A comma and a space also occur inside cells, so they have to prove themselves."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    later = filled[len(filled) // 2 :][:50]
    for separator in "\t;|":
        if 2 * sum(len(row) > 1 and is_data(row) for row in split(later, separator)) > len(later):
            return separator
    whole, commas, spaces = (_share_of_values(split(later, separator)) for separator in "\t, ")
    if not filled or (whole == 1 and "," not in filled[0]):
        return "\t"  # one column, perhaps with decimal commas
    return " " if spaces > commas else ","


def _share_of_values(rows: list[Cells]) -> float:
    cells = [cell for row in rows for cell in row if cell not in MISSING]
    return sum(map(is_value, cells)) / max(1, len(cells))


def find_bounds(rows: list[Cells], *, spaced: bool = False) -> Bounds:
    if len(rows[0] if rows else ()) > 2 * MAX_CHANNELS or not (data := [row for row in rows if is_data(row)]):
        raise DataError("there is no table of numbers in it, with one moment in each row")
    later = data[len(data) // 2 :]
    width = Counter(map(len, later)).most_common(1)[0][0]
    if width > MAX_CHANNELS + 2:
        raise DataError(
            f"it has {width:,} columns and the limit is {MAX_CHANNELS:,}: put one moment in each row"
        )
    first = _first_data_row(rows, [row for row in later if len(row) == width])
    headings, units = _name_columns(
        rows[:first], width, next(r for r in data if len(r) == width), spaced=spaced
    )
    width = max(width, len(headings), len(rows[first]))
    headings, units = (cells + [""] * (width - len(cells)) for cells in (headings, units))
    return Bounds(
        headings, [u.strip("()[]") or unit_in(h) for h, u in zip(headings, units, strict=True)], first
    )


def unit_in(heading: str) -> str:
    return found[1].strip() if (found := _BRACKETED.fullmatch(heading)) else ""


def _first_data_row(rows: list[Cells], typical: list[Cells]) -> int:
    """The first row that is like the later ones. Titles and lines such as `Interval,60` are not."""
    columns = list(zip(*typical, strict=True))
    valued = [n for n, cells in enumerate(columns) if any(map(is_value, cells))]
    timed = [n for n, cells in enumerate(columns) if 2 * sum(map(is_moment, cells)) > len(cells)][:1]

    def fits(row: Cells) -> bool:
        cells = [row[n] for n in valued if n < len(row) and row[n] not in MISSING]
        values = sum(map(is_value, cells))
        if timed and not (timed[0] < len(row) and (is_moment(row[timed[0]]) or not row[timed[0]])):
            return False
        return is_data(row) and values >= min(2, len(valued)) and 2 * values > len(cells)

    first = next((n for n, row in enumerate(rows) if fits(row)), rows.index(typical[0]))
    # The first readings may be missing or bad.
    while first > 1 and is_data(rows[first - 1]) and is_value("".join(rows[first - 1][valued[0] :][:1])):
        first -= 1
    return first


def _name_columns(above: list[Cells], width: int, typical: Cells, *, spaced: bool) -> tuple[Cells, Cells]:
    """Headings and units, from the rows above the data."""
    above = [[row[0].lstrip("# "), *row[1:]] for row in above if not all(map(_RULER.fullmatch, row))]
    above = [row[1:] if spaced and not row[0] else row for row in above]
    needed = min(2, sum(map(bool, typical)) - 1)
    wide = [row for row in above if len(row) >= width - 1 and sum(map(bool, row)) >= max(needed, width // 3)]
    if above and len(above[-1]) > 1 and not wide and not spaced and all(above[-1]):
        raise DataError(
            f"it has {len(above[-1])} headings but rows of {width} cells. If numbers have decimal commas, "
            "save it with semicolons between the columns"
        )
    if not wide:
        return [f"column_{n + 1}" for n in range(width)], []
    headings, units = wide[-1], []
    if above[-1] is not headings:
        units = above[-1] if len(above[-1]) == len(headings) else []
    elif len(wide) > 1 and _are_units(headings, wide[-2], spaced=spaced):
        headings, units = wide[-2], headings if len(headings) == len(wide[-2]) else []
    if spaced and len(headings) > width:
        raise DataError("its headings contain spaces, and so do not match its columns: put them in quotes")
    if len(headings) == width - 1 and typical[-1]:
        # A date and its time under one heading, or R's row numbers under none.
        clock = next((n for n, cell in enumerate(typical) if n and spaced and CLOCK.fullmatch(cell)), 0)
        headings, units = ([*cells[:clock], "", *cells[clock:]] for cells in (headings, units))
    return headings, units


def _are_units(row: Cells, above: Cells, *, spaced: bool) -> bool:
    same_shape = len(row) == len(above) or (spaced and all(cell[0] in "([" for cell in row))
    if not same_shape or sum(map(bool, above)) < sum(map(bool, row)) - 1 or is_data(above):
        return False
    # Titles over groups of columns leave some blank. A unit always has a heading, except over an index.
    if len(row) == len(above) and any(
        cell and not title for cell, title in zip(row[1:], above[1:], strict=True)
    ):
        return False
    return 3 * sum(_UNIT.fullmatch(cell) is not None for cell in row) >= 2 * len(row)

"""Numbers and times as people and spreadsheets write them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from sixc_core.data.batch import Values
from sixc_core.errors import DataError
from sixc_models.recordings.read_options import DecimalMark

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "null", "NULL"}
    | {"nan", "NaN", "NAN", "-nan", "#VALUE!", "#DIV/0!", "#NUM!"}
)
ZONE = r" ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
CLOCK = re.compile(rf"\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s?[AaPp][Mm])?({ZONE})?")
DATE = re.compile(
    r"([A-Za-z]{3,9},? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?\.?[- ][A-Za-z]{3,9}[- ,]+(\d{4}|\d\d)|[A-Za-z]{3,9}\.? \d\d?,? \d{4})"
)
_MOMENT = re.compile(
    rf"{DATE.pattern}((,? +|T|_){CLOCK.pattern})?( [A-Z]{{3,4}})?|{CLOCK.pattern}"
    rf"|\d{{8}}T[\d.]{{4,}}({ZONE})?"
)

_SWITCH = {"true": "1", "on": "1", "yes": "1", "false": "0", "off": "0", "no": "0"}
_SPACERS = "' \u00a0\u202f’"
_WRITTEN = {
    mark: re.compile(
        rf"[-+−]?(([1-9][0-9]{{0,2}}([{group}{_SPACERS}][0-9]{{3}})+|[0-9]+)([{point}][0-9]*)?|[{point}][0-9]+)"
        r"([eE][-+]?[0-9]+)?|[-+]?(inf|Inf|infinity|Infinity)"
    )
    for mark, point, group in (("point", ".", ","), ("comma", ",", "."))
}
_WITH_UNIT = re.compile(r"[-+−]?[\d.,]+ ?([^\d\s.,][^\s]{0,7})")


def is_number(cell: str) -> bool:
    return bool(_WRITTEN["point"].fullmatch(cell) or _WRITTEN["comma"].fullmatch(cell))


def is_moment(cell: str) -> bool:
    return _MOMENT.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    return is_number(cell) or is_moment(cell)


def decimal_mark(rows: Iterable[Sequence[str]]) -> DecimalMark | None:
    """The mark that most of these cells can only be read with. 1,234 could have either."""
    point, comma = _WRITTEN["point"].fullmatch, _WRITTEN["comma"].fullmatch
    votes = sum(bool(point(cell)) - bool(comma(cell)) for row in rows for cell in row)
    return None if votes == 0 else "point" if votes > 0 else "comma"


def as_text(cells: "pd.Series[str]", missing: Sequence[str] = ()) -> "pd.Series[str]":
    """Trimmed cells, without the empty ones."""
    text = cells.dropna().astype(str).str.strip()
    return text[~text.isin(MISSING.union(missing))]


def is_switch(text: "pd.Series[str]") -> bool:
    return bool(len(text) and text.iloc[0].lower() in _SWITCH and text.str.lower().isin(_SWITCH).all())


def parse_numbers(
    cells: "pd.Series[str]", heading: str, decimal: DecimalMark | None, missing: Sequence[str]
) -> Values | None:
    """A column's numbers, exactly as `float` reads them; None for a column of words."""
    if cells.dtype.kind in "fiub":
        numbers = cells.to_numpy(np.float64, na_value=np.nan, copy=True)
    else:
        text = _without_unit(as_text(cells, [*missing, "None", "none"]))
        if is_switch(text):
            text = text.str.lower().map(_SWITCH).astype(str)
        sample = text.iloc[:: len(text) // 200 + 1]
        if 2 * sum(map(is_number, sample)) < len(sample):
            return None
        numbers = _convert(text, heading, decimal).reindex(cells.index).to_numpy(np.float64, copy=True)
    codes = [float(code) for code in missing if re.fullmatch(r"-?\d+(\.\d+)?", code)]
    numbers[np.isin(numbers, codes)] = np.nan
    return np.asarray(numbers)


def _without_unit(text: "pd.Series[str]") -> "pd.Series[str]":
    """`21.5 °C`, if every cell has that same unit."""
    found = _WITH_UNIT.fullmatch(text.iloc[0]) if len(text) and not is_value(text.iloc[0]) else None
    return (
        text.str.removesuffix(found[1]).str.strip() if found and text.str.endswith(found[1]).all() else text
    )


def _convert(text: "pd.Series[str]", heading: str, decimal: DecimalMark | None) -> "pd.Series[float]":
    commas = text[text.str.contains(",", regex=False)]
    decimal = decimal or decimal_mark([commas.drop_duplicates().head(10_000).tolist()])
    if decimal is None and len(commas) and is_number(commas.iloc[0]):
        raise DataError(
            f"{where(commas, heading)} can be read in two ways: say --decimal comma or --decimal point"
        )
    if len(odd := text[~text.str.fullmatch(_WRITTEN[decimal or "point"].pattern)]):
        fix = f"if it stands for a missing value, say --missing {odd.iloc[0][:40]!r}; or --ignore the column"
        if is_number(odd.iloc[0]):
            fix = f"they have a decimal {decimal or 'point'}, so repair it or say --decimal"
        raise DataError(f"{where(odd, heading)} is not a number like the others: {fix}")
    text = text.str.replace(f"[{'.' if decimal == 'comma' else ','}{_SPACERS}]", "", regex=True)
    text = text.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
    return pd.Series(text.to_numpy(object).astype(np.float64), index=text.index)


def where(cells: "pd.Series[str]", heading: str) -> str:
    """The start of a message about the first of these cells."""
    return f"line {cells.index[0]}, column {heading!r}: {str(cells.iloc[0])[:40]!r}"

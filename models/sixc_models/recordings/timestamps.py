"""Finds a table's time column and reads it as nanoseconds since 1970, UTC."""

import re
from dataclasses import dataclass
from itertools import product
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from sixc_core.data.durations import SECOND
from sixc_core.data.names import channel_name
from sixc_core.errors import ConfigError, DataError
from sixc_models.recordings.cells import CLOCK, ZONE, as_text, is_moment, is_number, parse_numbers, where
from sixc_models.recordings.read_options import ReadOptions
from sixc_models.recordings.table import Table

_DAY = 86_400 * SECOND
_UNIT_NS = {
    "ns": 1,
    "us": 1000,
    "ms": 10**6,
    "s": SECOND,
    "min": 60 * SECOND,
    "h": 3600 * SECOND,
    "excel": _DAY,
}
_UNIT_WORDS = {
    "millis": "ms",
    "micros": "us",
    "µs": "us",
    "sec": "s",
    "seconds": "s",
    "minutes": "min",
    "hours": "h",
}
_EXCEL_DAYS_TO_1970 = 25_569
_TIME_NAME = re.compile(
    r"_?((unix|epoch|elapsed|utc)_?)?(t|ts|time|time_?stamp|date|date_?time|epoch|unix|elapsed|millis|micros|seconds|zeit)"
    r"(_(utc|unix|epoch|ns|us|ms|s|sec|seconds|min|minutes|h|hours))?_?"
)
_YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?[-/.](\d{4}|\d\d)(?!\d)")
_ZONED = rf":\d\d(?:\.\d+)?(?:\s?[AP]M)?{ZONE}$|T\d{{4,}}(?:\.\d+)?{ZONE}$"
_CLOCK_FORMS = (" %I:%M:%S %p", " %I:%M %p", " %I:%M:%S.%f %p", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", "")
_DATE_FORMS = ("%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y")
_HAS_CLOCK = re.compile(r"\d:\d\d|T\d")


@dataclass
class Timing:
    columns: list[int]
    times: "pd.Series[int]"
    """By line number. A line without a time is left out."""
    dated: bool
    """False if the times only count from some start."""


def find_time_columns(table: Table, named: int | None) -> list[int]:
    """One column, or a date and a time of day; none if the table has no times."""
    firsts = {n: _first_cell(table.cells[n]) for n in range(len(table.headings))}
    dates = [n for n, cell in firsts.items() if is_moment(cell) and not CLOCK.fullmatch(cell)]
    clocks = [n for n, cell in firsts.items() if CLOCK.fullmatch(cell)]
    if named is not None:
        dates = [named] if named not in clocks else dates
    if dates:
        day_only = not _HAS_CLOCK.search(firsts[dates[0]].removesuffix(" 00:00:00"))  # a workbook adds that
        return [dates[0], clocks[0]] if clocks and day_only and not is_number(firsts[dates[0]]) else dates[:1]
    counted = [
        n for n in firsts if _TIME_NAME.fullmatch(channel_name(table.headings[n])) and is_number(firsts[n])
    ]
    # `T` is as often a temperature, so it has to keep rising.
    counted = [
        n for n in counted if table.headings[n].lower()[:2].strip(" _") != "t" or _rises(table.cells[n])
    ]
    unnamed = [n for n in list(firsts)[:1] if re.fullmatch(r"1\d{9}(\d{3}){0,3}(\.\d+)?", firsts[n])]
    return (clocks or counted or [n for n in unnamed if _rises(table.cells[n])])[:1]


def read_times(table: Table, columns: list[int], options: ReadOptions) -> Timing:
    cells, heading = table.cells[columns[0]], table.headings[columns[0]]
    if not _first_cell(cells):
        raise DataError(f"the column {heading!r} is empty: name the one with the times with --time-column")
    if cells.dtype.kind == "M" and len(columns) == 1:
        return Timing(columns, _to_utc(cells.dropna(), heading, options), dated=True)
    if is_number(_first_cell(cells)):
        return _read_counts(table, columns, options)
    text = as_text(cells)
    if len(columns) == 2:
        text = (text.str.removesuffix(" 00:00:00") + " " + as_text(table.cells[columns[1]])).dropna()
    elif CLOCK.fullmatch(_first_cell(cells)):
        times = _nanoseconds(_parse("1970-01-01 " + text, heading, options))
        return Timing(columns, times + _DAY * (times.diff() < -_DAY / 2).cumsum(), dated=False)
    return Timing(columns, _to_utc(_parse(text, heading, options), heading, options), dated=True)


def _first_cell(cells: "pd.Series[str]") -> str:
    text = as_text(cells.dropna().head(50))
    return text.iloc[0] if len(text) else ""


def _rises(cells: "pd.Series[str]") -> bool:
    steps = pd.to_numeric(cells.head(1000), errors="coerce").diff().dropna()
    return bool(len(steps) and (steps > 0).mean() > 0.95)


def _read_counts(table: Table, columns: list[int], options: ReadOptions) -> Timing:
    """Numbers: since 1970 if they are large enough for that, and else since some start."""
    cells, heading = table.cells[columns[0]], table.headings[columns[0]]
    numbers = pd.Series(parse_numbers(cells, heading, table.decimal, ()), cells.index, float).dropna()
    typical = float(numbers.abs().median())
    words = [table.units[columns[0]].lower(), channel_name(heading).strip("_").rpartition("_")[2]]
    stated = next((unit for word in words if (unit := _UNIT_WORDS.get(word, word)) in _UNIT_NS), None)
    by_size = next(
        (unit for unit in ("s", "ms", "us", "ns") if 0.6e18 < typical * _UNIT_NS[unit] < 4e18), None
    )
    unit = options.time_unit or stated or by_size or ""
    if not unit and (numbers.min() > 20_000 or numbers.diff().median() > 1):
        raise DataError(
            f"{where(numbers.astype(str), heading)} could count seconds, milliseconds or spreadsheet days: "
            "say which with --time-unit s, ms or excel"
        )
    size = _UNIT_NS[unit or "s"]
    if len(beyond := numbers[~(numbers.abs() * size < 9e18)]):
        raise DataError(f"{where(beyond.astype(str), heading)} is out of range as a time: check --time-unit")
    if unit == "excel":
        moments = pd.to_datetime(((numbers - _EXCEL_DAYS_TO_1970) * 86_400_000).round(), unit="ms")
        return Timing(columns, _to_utc(moments, heading, options), dated=True)
    dated = typical * size > 1e17
    if cells.dtype.kind != "f" and (text := as_text(cells)).str.isdigit().all():
        return Timing(columns, text.astype(np.int64) * size, dated)
    whole = numbers // 1
    fraction = ((numbers - whole) * size).round(-3 if dated else 0)  # a float has no more digits than that
    return Timing(columns, whole.astype(np.int64) * size + fraction.astype(np.int64), dated)


def _parse(text: "pd.Series[str]", heading: str, options: ReadOptions) -> "pd.Series[pd.Timestamp]":
    if re.search(r"[,_\u202f]|  |UTC|GMT", text.iloc[0]):
        text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True).str.replace(
            " ?(UTC|GMT)$", "Z", regex=True
        )
        text = text.str.replace("[,_ \u202f]+", " ", regex=True)
    utc = options.timezone == "UTC"
    if not utc and (zoned := text.str.contains(_ZONED)).any():
        if not zoned.all():
            raise DataError(
                f"{where(text[~zoned], heading)} has no zone while other times do: drop --timezone"
            )
        utc = True
    if year_last := _YEAR_LAST.match(text.iloc[0]):
        orders = (
            [options.date_order] if options.date_order else ["dmy"] if year_last[1] == "." else ["dmy", "mdy"]
        )
        readings = [_parse_iso(_year_first(text, order), utc=utc) for order in orders]
        moments = _choose_order(readings, text, heading)
    else:
        moments = _parse_iso(text, utc=utc)
    if moments.isna().all():
        raise DataError(
            f"{where(text, heading)} is no time that sixc reads: write it like 2024-03-13 22:30:00"
        )
    if len(odd := text[moments.isna()]):
        raise DataError(
            f"{where(odd, heading)} is not a time like the others: repair or delete that line, "
            "or name another column with --time-column"
        )
    return moments


def _year_first(text: "pd.Series[str]", order: str) -> "pd.Series[str]":
    day_and_month, month_and_day = r"^(\d\d?)[-/.](\d\d?)[-/.]", r"\2-\1" if order == "dmy" else r"\1-\2"
    text = text.str.replace(day_and_month + r"(\d{4})", r"\3-" + month_and_day, regex=True)
    return text.str.replace(day_and_month + r"(\d\d)\b", r"20\3-" + month_and_day, regex=True)


def _parse_iso(text: "pd.Series[str]", *, utc: bool) -> "pd.Series[pd.Timestamp]":
    """ISO 8601 at speed; then what is left, such as `PM` or a month's name, in the form of its first cell."""
    moments = pd.to_datetime(text, format="ISO8601", utc=utc, errors="coerce")
    while len(left := text[moments.isna()]) and (form := _form_of(left.head(1), utc=utc)):
        moments = pd.concat([moments.dropna(), pd.to_datetime(left, format=form, utc=utc, errors="coerce")])
        moments = moments.reindex(text.index)
    return moments.where(moments.dt.year.between(1900, 2200))


def _form_of(cell: "pd.Series[str]", *, utc: bool) -> str | None:
    zones = ("", "%z", " %z") if utc else ("",)
    forms = map("".join, product(("", "%a ", "%A "), _DATE_FORMS, _CLOCK_FORMS, zones))
    return next(
        (f for f in forms if pd.to_datetime(cell, format=f, utc=utc, errors="coerce").notna().all()), None
    )


def _choose_order(
    readings: "list[pd.Series[pd.Timestamp]]", text: "pd.Series[str]", heading: str
) -> "pd.Series[pd.Timestamp]":
    readings.sort(key=lambda moments: (moments.isna().sum(), moments.max() - moments.min()))
    best, other = readings[0], readings[-1]
    if other.isna().any() or best.equals(other):
        return best
    # Rows that run on through midnight in one order jump by a month in the other.
    ours, theirs = (moments.sort_values().diff().max() for moments in (best, other))
    if ours < pd.Timedelta(hours=12) and theirs > pd.Timedelta(days=26):
        return best
    raise DataError(
        f"{where(text[best != other], heading)} could have the day or the month first: "
        "say --date-order dmy or --date-order mdy"
    )


def _to_utc(moments: "pd.Series[pd.Timestamp]", heading: str, options: ReadOptions) -> "pd.Series[int]":
    try:
        zone = ZoneInfo(options.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ConfigError(
            f"--timezone {options.timezone!r} is unknown: write it like Europe/Berlin"
        ) from None
    if moments.dt.tz is not None or options.timezone == "UTC":
        return _nanoseconds(moments)
    placed = moments.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if placed.isna().any():
        try:
            placed = moments.dt.tz_localize(zone, ambiguous="infer")
        except Exception:  # noqa: BLE001 (pandas 2 raises pytz's errors, pandas 3 ValueError)
            raise DataError(
                f"{where(moments[placed.isna()].astype(str), heading)} falls in a clock change of {zone}: "
                "if the logger ignores summer time, give its fixed zone, such as --timezone Etc/GMT-1"
            ) from None
    return _nanoseconds(placed)


def _nanoseconds(moments: "pd.Series[pd.Timestamp]") -> "pd.Series[int]":
    return moments.dt.as_unit("ns").astype(np.int64)

import contextlib
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sixc_core.errors import DataError, SixcError
from sixc_models.training import ReadOptions, Recording, read_recording

TIMES = ["2024-03-13T23:59:00", "2024-03-14T00:00:00", "2024-03-14T00:01:00"]
VALUES = [[21.5, -0.25, 22.0], [1200.5, 1300.0, 1400.0]]
CLEAN = (
    "time,a,b\n2024-03-13 23:59:00,21.5,1200.5\n2024-03-14 00:00:00,-0.25,1300\n2024-03-14 00:01:00,22,1400\n"
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_times(*times, heading="time"):
    rows = [line.partition(",")[2] for line in CLEAN.splitlines()]
    return "".join(f"{time},{row}\n" for time, row in zip([heading, *times], rows, strict=True))


def ns(*times):
    return np.array(times, "M8[ns]").astype(np.int64).tolist()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_recording(tmp_path / "log.csv", ReadOptions(**options))

    return read


FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1200", "1.200").replace("1300", "1.300").replace("1400", "1.400"),
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": CLEAN.replace("0\n", "0,\n").replace("5\n", "5,\n"),
    "title": 'Cold room "2\nExported 2024-03-15\nInterval,60\n\n' + CLEAN,
    "padded title": "Cold room,,\nSerial,1234,\n,,\n" + CLEAN,
    "comments": "# logger 2\n# " + CLEAN.replace("1300\n", "1300\n# restarted\n"),
    "units": CLEAN.replace("b\n", "b\n,°C,rpm\n"),
    "titles over groups of columns": "Details,Values,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "repeated headings": CLEAN.replace("1300\n", "1300\ntime,a,b\n"),
    "footer": CLEAN + "\nAverage,14.4,1300.2\n",
    "unit in each cell": CLEAN.replace("21.5", "21.5 °C")
    .replace("-0.25", "-0.25 °C")
    .replace(",22,", ",22 °C,"),
    "unsorted": "".join(CLEAN.splitlines(True)[n] for n in (0, 3, 1, 2)),
    "pandas index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "R index": pd.read_csv(io.StringIO(CLEAN)).to_csv(index_label=False),
    "offsets": with_times("2024-03-14T00:59:00+01:00", "2024-03-14T02:00:00+02:00", "2024-03-14T00:01:00Z"),
    "day first": with_times("13/03/2024 23:59", "14/03/2024 00:00", "14/03/2024 00:01"),
    "dots": with_times("13.03.24 23:59:00", "14.03.24 00:00:00", "14.03.24 00:01:00"),
    "american": with_times("3/13/2024 11:59:00 PM", "3/14/2024 12:00:00 AM", "3/14/2024 12:01:00 AM"),
    "month names": with_times("13 Mar 2024 23:59", "14 Mar 2024 00:00", "14 Mar 2024 00:01"),
    "date and time": with_times(
        "13/03/2024,23:59", "14/03/2024,00:00", "14/03/2024,00:01", heading="Date,Time"
    ),
    **{
        f"epoch {unit}": with_times(*(time // size for time in ns(*TIMES)), heading="timestamp")
        for unit, size in (("s", 10**9), ("ms", 10**6), ("us", 10**3), ("ns", 1))
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_have_it_gives_the_clean_result(read, form):
    recording = read(FORMS[form])
    assert recording.names == ("a", "b")
    assert recording.times.tolist() == ns(*TIMES)
    assert recording.values.tolist() == VALUES
    assert recording.period_ns == 60 * 10**9


@pytest.mark.parametrize(
    "kind", ["xlsx", "xlsx with title and separate date", "parquet", "parquet with index"]
)
def test_workbooks_and_parquet(read, kind):
    frame, file = pd.read_csv(io.StringIO(CLEAN), parse_dates=["time"]), io.BytesIO()
    if kind == "xlsx":
        frame.to_excel(file, index=False)
    elif kind.startswith("xlsx"):
        frame.insert(0, "date", frame.time.dt.date)
        with pd.ExcelWriter(file) as book:
            pd.DataFrame([["About this file"]]).to_excel(book, sheet_name="Notes")
            frame.assign(time=frame.time.dt.time).to_excel(book, sheet_name="Data", index=False, startrow=2)
            book.sheets["Data"]["A1"] = "Cold room"
    else:
        (frame if kind == "parquet" else frame.set_index("time")).to_parquet(file)
    recording = read(file.getvalue())
    assert (recording.names, recording.times.tolist(), recording.values.tolist()) == (
        ("a", "b"),
        ns(*TIMES),
        VALUES,
    )


def test_every_number_is_what_float_makes_of_it(read):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=20_000) * 10.0 ** rng.integers(-30, 30, 20_000)
    cells = [*map(repr, numbers.tolist()), *(f"{n:.25f}" for n in rng.random(2000)), "-0", "9007199254740993"]
    expected = np.array([float(cell) for cell in cells]).tobytes()
    for mark, junk in ((".", ""), (",", ""), (".", "0;ERR\n")):
        content = "n;a\n" + "".join(f"0;{cell.replace('.', mark)}\n" for cell in cells) + junk
        assert read(content, rate_hz=1, missing=["ERR"]).values[1, : len(cells)].tobytes() == expected


def test_several_sheets_need_a_choice(read):
    frame, file = pd.read_csv(io.StringIO(CLEAN)), io.BytesIO()
    with pd.ExcelWriter(file) as book:
        frame.to_excel(book, sheet_name="March", index=False)
        frame.assign(a=7).to_excel(book, sheet_name="April", index=False)
    with pytest.raises(DataError, match=r"'March', 'April'.*--sheet"):
        read(file.getvalue())
    assert read(file.getvalue(), sheet="April").values[0].tolist() == [7, 7, 7]


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.integers(0, 4 * 10**18), st.floats(), st.floats(allow_nan=False)),
        min_size=1,
        max_size=20,
    )
)
def test_an_export_comes_back_bit_for_bit(tmp_path_factory, rows):
    rows.sort(key=lambda row: row[0])
    lines = [f"{np.datetime64(time, 'ns')}Z,{a!r},{b!r}".replace("nan", "") for time, a, b in rows]
    path = tmp_path_factory.mktemp("export") / "pump.csv"
    path.write_text("\n".join(["time,pump.current,pump.flow", *lines]))
    recording = read_recording(path)
    assert recording.names == ("pump_current", "pump_flow")
    assert list(map(repr, zip(recording.times.tolist(), *recording.values.tolist(), strict=True))) == list(
        map(repr, rows)
    )


@settings(max_examples=150)
@given(
    st.sampled_from(list(FORMS.values())),
    st.integers(0, 160),
    st.integers(0, 9),
    st.text('\n\t ",;:.-#09eZ', max_size=4),
)
def test_a_mangled_file_is_read_or_refused(tmp_path_factory, content, place, removed, inserted):
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_text(content[:place] + inserted + content[place + removed :])
    with contextlib.suppress(DataError):
        recording = read_recording(path)
        assert recording.values.shape == (len(recording.names), len(recording))
        assert (np.diff(recording.times) >= 0).all()


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        (
            with_times("01/02/2024 10:00", "01/02/2024 10:01", "01/02/2024 10:02"),
            r"line 2, column 'time': '01/02/2024 10:00'.*--date-order",
            {"date_order": "mdy"},
            ("2024-01-02T10:00", 21.5),
        ),
        (
            "time;a\n2024-01-01;1,234\n2024-01-02;2,500\n",
            r"line 2, column 'a'.*--decimal",
            {"decimal": "comma"},
            ("2024-01-01", 1.234),
        ),
        (
            CLEAN.replace("-0.25", "ERR"),
            r"line 3, column 'a': 'ERR'.*--missing",
            {"missing": ["ERR"]},
            (TIMES[0], 21.5),
        ),
        (
            with_times(45364.5, 45364.75, 45365),
            r"line 2, column 'time'.*--time-unit",
            {"time_unit": "excel"},
            ("2024-03-13T12:00", 21.5),
        ),
        ("a,b\n1.5,2\n3,4\n", "--rate", {"rate_hz": 50}, ("1970-01-01", 1.5)),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, content, message, options, first):
    with pytest.raises(DataError, match=f"log.csv: .*{message}"):
        read(content)
    recording = read(content, **options)
    assert (recording.times[0], recording.values[0, 0]) == (*ns(first[0]), first[1])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "no table"),
        ("time,a\n", {}, "no table"),
        (CLEAN.encode("utf-16"), {}, "UTF-8"),
        (b"PK\x03\x04 not a workbook", {}, "xlsx"),
        (b"PAR1 not parquet", {}, "Parquet"),
        ("1," * 100_000, {}, "longer than"),
        (CLEAN + "2024-03-14 00:02:00,1,2,3,4\n", {}, "line 5 has more cells"),
        (CLEAN.replace("2024-03-14 00:00:00", "2024-13-45 00:00:00"), {}, "line 3, column 'time'"),
        (CLEAN.replace("2024-03-14 00:00:00", ""), {}, "line 3 has values but no time"),
        (CLEAN.replace("a,b", "Flow,flow"), {}, "both be the channel 'flow'"),
        (CLEAN.replace("a,b", "pressure,b"), {"ignore": ["presure"]}, "did you mean 'pressure'"),
        (CLEAN, {"timezone": "Mars/Olympus"}, "--timezone"),
        (with_times(*["2024-03-31 02:30"] * 3), {"timezone": "Europe/Berlin"}, "line 2.*clock change"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, options, message):
    with pytest.raises(SixcError, match=message):
        read(content, **options)


def test_rows_that_run_through_midnight_settle_the_order_of_day_and_month(read):
    recording = read(with_times("01/02/2024 23:59", "02/02/2024 00:00", "02/02/2024 00:01"))
    assert recording.times[0] == ns("2024-02-01T23:59")[0]


def test_the_repeated_hour_of_autumn_is_placed_by_the_order_of_the_rows(read):
    content = with_times("2024-10-27 02:30", "2024-10-27 02:00", "2024-10-27 02:30")
    assert read(content, timezone="Europe/Berlin").times.tolist() == ns(
        "2024-10-27T00:30", "2024-10-27T01:00", "2024-10-27T01:30"
    )


def test_missing_cells_are_nan_and_duplicate_times_keep_their_order(read):
    recording = read(
        "time,a\n2024-01-02,\n2024-01-01,3\n2024-01-01,n/a\n2024-01-01,1\n2024-01-03,-999.0\n",
        missing=["-999"],
    )
    np.testing.assert_array_equal(recording.values, [[3, np.nan, 1, np.nan, np.nan]])
    assert recording.unsorted == 1


def test_names_units_words_and_switches(read):
    recording = read("Time,Air Temp (°C),Door,State\n2024-01-01,4,on,run\n2024-01-02,5,OFF,\n")
    assert (recording.names, recording.units) == (("air_temp_c_", "door"), ("°C", ""))
    assert recording.select(["Door"]).tolist() == [[1, 0]]
    assert recording[1:].texts["state"].tolist() == [""]


@pytest.mark.parametrize(
    ("content", "period_ns"),
    [
        ("t,a\n0,5\n0.02,6\n0.04,5\n", 20 * 10**6),
        ("millis,a\n100000,5\n100020,6\n100040,5\n", 20 * 10**6),
        ("time,a\n23:59:59,5\n00:00:00,6\n00:00:01,5\n", 10**9),
    ],
)
def test_times_without_a_date(read, content, period_ns):
    recording = read(content)
    assert (recording.dated, recording.period_ns, recording.values.tolist()) == (
        False,
        period_ns,
        [[5, 6, 5]],
    )


def test_one_column_with_decimal_commas_is_not_split(read):
    assert read("air temp\n1,5\n2,25\n3,0\n", rate_hz=1).values.tolist() == [[1.5, 2.25, 3]]


def test_a_file_without_headings_keeps_its_first_row(read):
    recording = read(CLEAN.partition("\n")[2])
    assert (recording.names, recording.values.tolist()) == (("column_2", "column_3"), VALUES)


def test_a_logger_that_stamps_whole_seconds_has_a_finer_period():
    recording = Recording(("a",), np.arange(1000) // 10 * 10**9, np.zeros((1, 1000)))
    assert recording.period_ns == pytest.approx(10**8, rel=0.02)


def test_reading_and_anomaly_training_do_without_scikit_learn(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n" + "".join(f"{n % 7},{n % 5}\n" for n in range(200)))
    script = (
        "import sys; from sixc_models.training import *; "
        "train_anomaly([read_recording('log.csv', ReadOptions(rate_hz=1))]); "
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

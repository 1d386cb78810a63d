"""The store against a plain NumPy recomputation, under late, repeated and out-of-order parcels."""

import csv
import io
from itertools import pairwise

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import sixc_cloud.app  # noqa: F401 (it imports every module that has tables)
from sixc_cloud.ingest.ledger import Losses, load_losses
from sixc_cloud.ingest.parcels import Ingest
from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.readings import export
from sixc_cloud.readings.chunks import chunks
from sixc_cloud.readings.compaction import compact
from sixc_cloud.readings.imports import Imported, import_batch
from sixc_cloud.readings.retention import Retention, prune, save_retention
from sixc_cloud.readings.rollups import channels, rollups
from sixc_cloud.readings.series import History
from sixc_cloud.readings.spans import finest_span_s
from sixc_cloud.readings.streams import latest_readings, load_streams
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import encode_events, encode_rows
from sixc_core.data.events import RunEnd
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.errors import ConfigError, DataError, NewerFormatError
from sixc_core.protocol.parcel import EVENTS, Parcel, max_rows
from sixc_core.runtime.clock import ESTIMATED, UTC

from support.chain import DEVICE_ID, new_database
from support.postgres import chosen_database

START = 1_700_000_000 * SECOND
DAY = 86_400 * SECOND
PAIR = Layout((Channel("a", period_ns=SECOND), Channel("b", period_ns=SECOND)))


@pytest.fixture
def database(tmp_path):
    database = new_database(chosen_database(tmp_path))
    yield database
    database.close()


def store(database, batch, first=0, run=1, clock=UTC, offset=0):
    body = encode_rows(batch.times - offset, batch.values)
    parcel = Parcel("", run, batch.layout.id, first, len(batch), clock, offset, body)
    with database.write() as connection:
        ingest = Ingest(connection, [(DEVICE_ID, run)])
        assert ingest.add(DEVICE_ID, parcel, batch.layout)
        ingest.finish()


def stock(database, batch):
    for first in range(0, len(batch), max_rows(batch.layout)):
        store(database, batch[first : first + max_rows(batch.layout)], first)
    tidy(database)
    return batch


def noise(period_ns, times):
    """Of one channel, which declares this period."""
    layout = Layout((Channel("a", period_ns=period_ns),))
    return Batch(layout, times, np.random.default_rng(len(times)).normal(size=(1, len(times))))


def tidy(database):
    list(compact(database, everything=True))


def streams(database):
    with database.read() as connection:
        return load_streams(connection)


def table(database, *names, start=EARLIEST, end=LATEST):
    parts = list(export.read_table(database, streams(database), names, start, end))
    return np.concatenate([part.times for part in parts]), np.hstack([part.values for part in parts])


def series(database, name, start=EARLIEST, end=LATEST, points=100):
    with database.read() as connection:
        return History(connection, load_streams(connection), name).series(start, end, points)


def scramble(database, seed, rows=12_000):
    """Deliver a history in overlapping pieces and any order, merging chunks now and then."""
    random = np.random.default_rng(seed)
    steps = random.choice([0, 1, 7, 40, 9000], rows, p=[0.1, 0.5, 0.3, 0.098, 0.002]) * SECOND
    values = random.normal(size=(2, rows))
    values[random.random((2, rows)) < 0.05] = np.nan
    history = Batch(PAIR, START + np.cumsum(steps), values)
    cuts = np.unique([0, rows, *random.integers(0, rows, 60)]).tolist()
    pieces = [
        *pairwise(cuts),
        *((first, first + 300) for first in random.integers(0, rows - 300, 20).tolist()),
    ]
    for index in random.permutation(len(pieces)):
        first, end = pieces[index]
        store(database, history[first:end], first, offset=int(random.choice([0, START])))
        if random.random() < 0.3:
            tidy(database)
    return history


def assert_rollups_equal_a_recomputation(database, history, spans_s):
    with database.read() as connection:
        stored = connection.execute(sa.select(channels.c.name, rollups).join(channels)).all()

    expected = {}
    for name, line in zip(history.layout.names, history.values, strict=True):
        seconds, values = history.times[~np.isnan(line)] // SECOND, line[~np.isnan(line)]
        for span in spans_s:
            starts, firsts = np.unique(seconds // span * span, return_index=True)
            for start, group in zip(starts.tolist(), np.split(values, firsts[1:]), strict=True):
                expected[name, span, start] = (
                    len(group),
                    group.min(),
                    pytest.approx(group.sum()),
                    group.max(),
                )
    assert {(row.name, row.span_s, row.start_s): tuple(row[-4:]) for row in stored} == expected


def assert_series_equals(found, times, values):
    groups = np.split(values, np.searchsorted(times, found.time[1:]))
    assert found.count.tolist() == [len(group) for group in groups]
    assert found.min.tolist() == [group.min() for group in groups]
    assert found.max.tolist() == [group.max() for group in groups]
    assert found.mean.tolist() == pytest.approx([group.mean() for group in groups])


@pytest.mark.parametrize("seed", range(3))
def test_rollups_equal_a_recomputation(database, seed):
    history = scramble(database, seed)
    tidy(database)
    assert_rollups_equal_a_recomputation(database, history, (900, 3600, 21_600, 86_400))


@pytest.mark.parametrize(
    ("period_s", "width", "span_s"),
    [(0.001, 3, 3), (0.02, 6, 15), (0.1, 1, 60), (0.5, 1, 300), (1, 16, 900), (1, 100, 60), (0, 1, 900),
     (5, 1, 3600), (60, 1, 3600), (300, 1, 21_600), (3600, 1, 86_400), (10**6, 1, 86_400)],
)  # fmt: skip
def test_finest_rollup_follows_the_rate(period_s, width, span_s):
    layout = Layout(tuple(Channel(f"c{n}", period_ns=round(period_s * SECOND)) for n in range(width)))
    assert finest_span_s(layout) == span_s


def test_stream_that_is_faster_than_it_declares_gets_finer_rollups_from_its_start(database):
    history = noise(600 * SECOND, START + np.arange(12_000) * SECOND // 10)
    for first in range(0, 12_000, 1500):
        store(database, history[first : first + 1500], first)
        tidy(database)
    assert_rollups_equal_a_recomputation(database, history, (60, 300, 900, 3600, 21_600, 86_400))


@pytest.mark.parametrize("points", [2, 30, 400, 5000])
def test_series_spans_a_change_of_rate(database, points):
    slow = stock(database, noise(3600 * SECOND, START + np.arange(60) * 3600 * SECOND))
    fast = stock(database, noise(SECOND // 10, slow.times[-1] + np.arange(1, 30_000) * SECOND // 10))
    times, values = np.concatenate([slow.times, fast.times]), np.hstack([slow.values, fast.values])[0]
    found = series(database, "a", int(times[5]), int(times[-7]), points)
    assert found.width_ns < 2 * (times[-7] - times[5]) / points
    assert_series_equals(found, times[5:-6], values[5:-6])


@pytest.mark.parametrize("seed", range(3))
def test_history_comes_back_in_order_once_and_bit_for_bit(database, seed):
    history = scramble(database, seed)
    times, values = table(database, "a", "b")
    assert (times.tobytes(), values.tobytes()) == (history.times.tobytes(), history.values.tobytes())
    last = np.flatnonzero(~np.isnan(history.values[0]))[-1]
    assert latest_readings(streams(database))["a"].time == history.times[last]


@pytest.mark.parametrize("points", [1, 3, 10, 100, 1000, 100_000])
def test_series_equals_a_recomputation_with_and_without_rollups(database, points):
    history = scramble(database, points)
    start, end = int(history.times[700]) + 1, int(history.times[-900])
    known = history[~np.isnan(history.values[0]) & (history.times >= start) & (history.times <= end)]

    found = series(database, "a", start, end, points)

    assert len(found.time) <= points
    if not found.width_ns:
        assert (found.time.tolist(), found.mean.tolist()) == (known.times.tolist(), known.values[0].tolist())
        return
    assert_series_equals(found, known.times, known.values[0])


def test_store_filled_minute_by_minute_is_as_dense_as_one_filled_at_once(database):
    def chunks_and_bytes(stream):
        query = sa.select(sa.func.count(), sa.func.sum(sa.func.length(chunks.c.body)))
        with database.read() as connection:
            return connection.execute(query.where(chunks.c.stream_id == stream.id)).one()

    walk = np.random.default_rng(0).normal(size=(2, 18_000)).cumsum(axis=1).round(2)
    history = Batch(PAIR, START + np.arange(18_000) * SECOND, walk)
    for first in range(0, 18_000, 120):
        store(database, history[first : first + 120], first)
        list(compact(database))
    stock(database, Batch(Layout((Channel("c"), Channel("d"))), history.times, walk))
    (count, live), (_, at_once) = map(chunks_and_bytes, streams(database))
    assert count <= 5
    assert live < 1.05 * at_once < 1.3 * walk.size


def test_export_puts_streams_side_by_side_and_keeps_names_as_text(database):
    def rows(name, seconds, values, kind="value"):
        return Batch(
            Layout((Channel(name, kind=kind),)), np.array(seconds) * SECOND, np.array([values], float)
        )

    store(database, rows("=cmd()", [1, 2, 2], [0.1, np.inf, -0.0]))
    store(database, rows('do"or', [2, 3], [1, 0], "state"))
    known = [latest.channel for latest in latest_readings(streams(database)).values()]
    text = "".join(
        export.as_csv(
            known,
            export.read_table(database, streams(database), ["=cmd()", 'do"or'], 0, LATEST, window_cells=3000),
        )
    )
    assert list(csv.reader(io.StringIO(text))) == [
        ["time", "'=cmd()", 'do"or'],
        ["1970-01-01T00:00:01.000000Z", "0.1", ""],
        ["1970-01-01T00:00:02.000000Z", "inf", "1"],
        ["1970-01-01T00:00:02.000000Z", "-0.0", ""],
        ["1970-01-01T00:00:03.000000Z", "", "0"],
    ]


def test_extreme_values_and_times_block_nothing(database):
    times = np.array([EARLIEST, 0, 1, 2, LATEST] * 20)
    store(
        database, Batch(PAIR, times, np.array([[1e308, 1e308, 1e308, -np.inf, np.nan] * 20, [np.nan] * 100]))
    )
    tidy(database)
    assert len(table(database, "a")[0]) == 100
    assert set(series(database, "a", 0, 5, points=3).max.tolist()) == {1e308}
    assert len(series(database, "b").time) == 0
    store(database, Batch(PAIR, np.array([LATEST + 1]), np.ones((2, 1))), first=100)
    with database.read() as connection:
        assert load_losses(connection)[DEVICE_ID].shed == 2


def imported(database, batch, now=START):
    with database.write() as connection:
        return import_batch(connection, DEVICE_ID, batch, now)


def test_import_adds_only_what_is_not_stored(database):
    log = Batch(PAIR, START + np.array([0, 0, 0, 1, 2]), np.array([[1, 1, 2, 3, 4], [5, np.nan, 6, 7, 8.0]]))
    assert imported(database, log[:4]) == Imported(added=7)
    tidy(database)
    assert imported(database, log) == Imported(added=2, known=7)
    assert imported(database, log) == Imported(known=9)
    assert table(database, "a", "b")[1].tobytes() == log.values.tobytes()
    assert imported(database, Batch(PAIR, log.times[4:], np.array([[4.5], [8.0]]))) == Imported(
        1, 1, beside=1
    )


def ten_days(database):
    times = START + np.arange(14_400) * 60 * SECOND
    return stock(database, Batch(PAIR, times, np.random.default_rng(0).normal(size=(2, len(times)))))


def keep(database, now, **days):
    with database.write() as connection:
        save_retention(connection, Retention(**days))
    list(prune(database, now))


def test_nothing_is_deleted_until_a_limit_is_set_and_charts_outlive_the_raw_readings(database):
    history, now = ten_days(database), START + 10 * DAY
    keep(database, now + 10_000 * DAY)
    assert len(table(database, "a")[0]) == len(history)

    keep(database, now, raw_days=3)
    assert table(database, "a")[1].tolist() == history.values[:1, 7 * 1440 :].tolist()
    assert series(database, "a", START + DAY, now).max.max() == history.values[0, 1440:].max()

    keep(database, now, raw_days=3, rollup_days=6)
    assert now - 7 * DAY < series(database, "a").time[0] <= now - 6 * DAY


def test_deleted_readings_leave_the_finest_rollups_and_no_spike_is_lost_at_an_end(database):
    history = ten_days(database)
    keep(database, START + 100 * DAY, raw_days=1)
    found = series(database, "a", points=100_000)
    assert found.width_ns == 900 * SECOND
    assert_series_equals(found, history.times, history.values[0])
    spike = int(history.times[history.values[0].argmax()])
    assert series(database, "a", spike - 1, spike + 1).max.tolist() == [history.values[0].max()]


def test_fast_channel_keeps_minutes_and_charts_whatever_readings_remain(database):
    history = stock(database, noise(SECOND // 100, START + np.arange(40_000) * SECOND // 100))
    keep(database, START + DAY + 60 * SECOND, raw_days=1)  # within the first chunk
    assert_series_equals(series(database, "a"), history.times, history.values[0])
    keep(database, START + 2 * DAY, raw_days=1)
    found = series(database, "a")
    assert found.width_ns == 60 * SECOND
    assert_series_equals(found, history.times, history.values[0])


def test_estimated_time_is_no_ground_for_deleting(database):
    store(database, Batch(PAIR, np.arange(100), np.ones((2, 100))), clock=ESTIMATED)
    tidy(database)
    keep(database, START, raw_days=1)
    assert len(table(database, "a")[0]) == len(series(database, "a").time) == 100


def test_import_that_retention_would_delete_or_count_twice_is_refused(database):
    history, now = ten_days(database), START + 10 * DAY
    keep(database, now, raw_days=3)
    with pytest.raises(DataError, match="kept for only 3 days"):
        imported(database, history, now)
    keep(database, now)
    with pytest.raises(DataError, match="have been deleted"):
        imported(database, history, now)
    assert imported(database, history[-100:], now).added == 0


def test_rollups_cannot_go_before_the_raw_readings():
    with pytest.raises(ConfigError, match="at least as long"):
        Retention(rollup_days=5).check()


def test_run_stays_ended_whatever_arrives_before_or_after_its_end(database):
    store(database, Batch.row(PAIR, START, [1, 2]))
    end = Parcel("", 1, EVENTS, 0, 1, UTC, 0, encode_events([RunEnd(START, {})]))
    with database.write() as connection:
        assert load_losses(connection)[DEVICE_ID].unended == {1: START}
        ingest = Ingest(connection, [(DEVICE_ID, 1)])
        ingest.add(DEVICE_ID, end, None)
        ingest.finish()
    store(database, noise(SECOND, np.array([START])), first=3)
    with database.read() as connection:
        assert load_losses(connection) == {DEVICE_ID: Losses(missing=3)}


def test_migrations_build_the_schema_that_the_code_uses(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_database_of_a_newer_sixc_is_refused_and_left_alone(database, tmp_path):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(NewerFormatError, match="upgrade"):
        Database(chosen_database(tmp_path))
    with database.read() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").scalar_one() == "9999"

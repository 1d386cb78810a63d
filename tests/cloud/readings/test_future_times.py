"""Times in the future, as a wrong clock or a mistyped year gives them."""

import numpy as np
import pytest

from sixc_cloud.readings.streams import create_stream, latest_readings
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import DAY, SECOND
from sixc_core.data.instants import parse_instant
from sixc_core.errors import DataError
from sixc_models.recordings.recording import read_recording

from support.chain import DEVICE_ID, new_database
from support.cloud_app import CloudApp
from support.postgres import chosen_database

NOW = parse_instant("2026-03-02", 0)
YEAR = 365 * DAY
LAYOUT = Layout((Channel("temp", period_ns=SECOND), Channel("level", period_ns=SECOND)))


@pytest.fixture
def stream(tmp_path):
    database = new_database(chosen_database(tmp_path))
    with database.write() as connection:
        created = create_stream(connection, DEVICE_ID, LAYOUT)
    database.close()
    return created


def observe(stream, time, temp, level=0.0, *, now=NOW, backlog=False):
    stream.observe(Batch.row(LAYOUT, time, [temp, level]), now, backlog=backlog)


def latest(stream, name="temp", now=NOW):
    return latest_readings([stream], now)[name][1:]


def test_live_reading_from_the_future_counts_from_its_arrival_and_gives_way_to_the_next(stream):
    observe(stream, NOW + YEAR, 4)
    assert latest(stream) == (NOW, 4)
    observe(stream, NOW + SECOND, 25, now=NOW + SECOND)
    assert latest(stream) == (NOW + SECOND, 25)
    assert stream.up_to(NOW).last_time == NOW + SECOND < stream.last_time


def test_backlog_from_the_future_replaces_no_reading(stream):
    observe(stream, NOW - DAY, 4)
    observe(stream, NOW + YEAR, 99, backlog=True)
    assert latest(stream) == (NOW - DAY, 4)


def test_reading_stored_while_the_cloud_was_ahead_has_no_time_until_the_next_replaces_it(stream):
    observe(stream, NOW + YEAR, 4, 7, now=NOW + YEAR)
    assert latest(stream) == (None, 4)
    observe(stream, NOW, 25, np.nan)
    assert latest(stream) == (NOW, 25)
    assert latest(stream, "level") == (None, 7)


def test_file_with_a_mistyped_year_is_refused_by_its_line(tmp_path):
    file = tmp_path / "log.csv"
    file.write_text(
        "time,temp\n2026-03-01T10:00:00Z,3.1\n2062-03-01T10:01:00Z,3.2\n2026-03-01T10:02:00Z,3.3\n"
    )
    with pytest.raises(DataError, match=r"log\.csv: line 3 is dated 2062-03-01T10:01:00Z, in the future"):
        read_recording(file, now=NOW)
    assert len(read_recording(file)) == 3  # for training, dates do not matter


def test_import_with_a_future_row_stores_nothing(tmp_path):
    with CloudApp(tmp_path) as cloud_app:
        times = [cloud_app.now - DAY, cloud_app.now + YEAR, cloud_app.now]
        body = {"channels": [{"name": "temp"}], "time_ns": times, "values": [[1, 2, 3]]}
        reply = cloud_app.admin.post("/api/devices/room/import", json=body)
        assert (reply.status_code, reply.json()["detail"][:14]) == (400, "row 2 is dated")
        assert cloud_app.call("GET", "devices") == []

"""The cloud's store: ingest and disk beside SQLite and DuckDB, then charts and export on a large history.

Where more readings are needed than were recorded, SKAB's pump recordings are repeated.
"""

import argparse
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from bench.measuring import percentile, recordings, report, rss_mb, scratch_site, timed
from bench.models import public
from sixc_cloud.app import FEATURES
from sixc_cloud.ingest.writer import Writer
from sixc_cloud.machines.records import by_id, create
from sixc_cloud.platform.db.database import Database, local_url
from sixc_cloud.platform.live.events import Live
from sixc_cloud.readings.compaction import compact
from sixc_core.data.batch import Batch, Channel, Layout
from sixc_core.data.durations import SECOND
from sixc_core.data.encoding import encode_rows
from sixc_core.data.instants import iso
from sixc_core.protocol import wire
from sixc_core.protocol.parcel import Lane, Parcel, max_rows
from sixc_core.runtime.clock import UTC
from sixc_models.training import ReadOptions, Recording, read_recording

from support.site import Site

_RANGES_S = {"10 min": 600, "hour": 3600, "day": 86_400, "4 days": 345_600, "10 days": 864_000, "all": 10**9}
_FILES = {
    "SKAB": "skab/*/*.csv",
    "Occupancy": "occupancy/data*.txt",
    "ETT": "ett/*.csv",
    "NAB": "nab/machine*.csv",
}
_LABELS = {"anomaly", "changepoint", "occupancy", "activity"}
# About what a gateway puts in a frame of backlog. A frame is one commit, for sixc and its peers alike.
_PARCELS_PER_COMMIT = 8
_ROWS_PER_MERGE, _FEWEST_FLUSHES_PER_MERGE = 60, 5
_TIMED_ROWS, _ROUNDS = 500_000, 3

_Frames = Sequence[Sequence[Batch]]


class Figures(NamedTuple):
    acknowledged_per_s: float
    """Readings, until the last of them is committed."""
    settled_per_s: float
    """Until sixc has merged and rolled them up as well, or a peer has made its checkpoint."""
    bytes_per_reading: float
    """The pages in use, less those of the same database when it was empty."""


def beside_databases() -> dict[str, Figures]:
    """Speeds are the medians of a few rounds in turn. Disk is for the recordings as they are."""
    stores = {"sixc": _sixc, "sqlite": _sqlite, "duckdb": _duckdb}
    backlog, recorded = list(_frames(pump_history(_TIMED_ROWS))), list(_frames(_parts(_recorded("SKAB"))))
    rounds = [[_measure(store, backlog) for store in stores.values()] for _ in range(_ROUNDS)]
    return {
        name: Figures(acknowledged, settled, _measure(stores[name], recorded).bytes_per_reading)
        for name, (acknowledged, settled, _) in zip(stores, np.median(rounds, axis=0).tolist(), strict=True)
    }


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--keep", type=Path, help="only build the large store, in this folder")
    if keep := options.parse_args().keep:
        _fill(keep, 12_500_000)
        return
    for name, (acknowledged, settled, size) in beside_databases().items():
        speeds = (
            f"{acknowledged / 1e6:.1f} M readings/s until acknowledged, {settled / 1e6:.1f} until settled"
        )
        report(f"Backlog into {name}", f"{speeds}, {size:.2f} B/reading")
    for name in (*_FILES, "HAPT", "CWRU"):
        _disk(name, _recorded(name))
    # DuckDB grows in blocks of 256 KiB, which weigh on a short recording. Neither gains from repeats.
    _disk("SKAB ten times", Batch.join(list(pump_history(10 * len(_recorded("SKAB"))))))
    for rows in (1_250_000, 12_500_000):
        with scratch_site() as site:
            _fill(site.folder / "cloud", rows)
            site.start_cloud()
            _charts(site, rows)
            _export(site, rows)


@cache
def _recorded(name: str) -> Batch:
    """A data set's recordings end to end, with their own steps in time and without their labels."""
    if name in _FILES:
        parts = [read_recording(file, ReadOptions()) for file in sorted(recordings().glob(_FILES[name]))]
    else:
        parts = public.hapt(test=True) if name == "HAPT" else public.cwru((0, 1, 2, 3))
    return _end_to_end(parts)


def _end_to_end(parts: Sequence[Recording]) -> Batch:
    names, period_ns = [name for name in parts[0].names if name not in _LABELS], parts[0].period_ns
    steps = np.concatenate([np.diff(part.times, prepend=part.times[0] - period_ns) for part in parts])
    layout = Layout(tuple(Channel(name, period_ns=period_ns).under("pump") for name in names))
    values = np.hstack([part.select(names) for part in parts])
    return Batch(layout, 1_600_000_000 * SECOND + np.cumsum(steps), values)


def _parts(batch: Batch, rows: int | None = None) -> Iterator[Batch]:
    """By default those in which a gateway sends a backlog."""
    rows = rows or max_rows(batch.layout)
    return (batch[first : first + rows] for first in range(0, len(batch), rows))


def pump_history(rows: int) -> Iterator[Batch]:
    """At 1 Hz, ending now."""
    skab, start = _recorded("SKAB"), int(time.time()) - rows
    for first in range(0, rows, max_rows(skab.layout)):
        numbers = np.arange(first, min(first + max_rows(skab.layout), rows))
        yield Batch(skab.layout, (start + numbers) * SECOND, skab.values[:, numbers % len(skab)])


def _frames(parts: Iterator[Batch], each: int = _PARCELS_PER_COMMIT) -> Iterator[list[Batch]]:
    while frame := list(islice(parts, each)):
        yield frame


class _Cloud:
    """The real writer, in its thread, with one device."""

    def __init__(self, database: Database, writer: Writer) -> None:
        self.database, self._writer, self._rows = database, writer, 0
        with database.write() as connection:
            self._gateway_id = create(connection, "gateway", "plant")
            self._key = by_id(connection, create(connection, "device", "pump", self._gateway_id)).key

    def message(self, frame: Sequence[Batch]) -> bytes:
        """The gateway's share of the work."""
        parcels = []
        for batch in frame:
            body = encode_rows(batch.times, batch.values)
            parcels.append(Parcel(self._key, 1, batch.layout.id, self._rows, len(batch), UTC, 0, body))
            self._rows += len(batch)
        return wire.encode(wire.Frame(1, Lane.BULK, parcels))

    def receive(self, messages: Iterable[bytes], layout: Layout) -> None:
        """It waits for each acknowledgement, so that frames do not share a commit as they may in use."""
        for message in messages:
            frame = wire.read_upward(message)
            assert isinstance(frame, wire.Frame)
            assert not self._writer.submit(self._gateway_id, frame, {layout.id: layout}).result().held

    def settle(self) -> None:
        list(compact(self.database, everything=True))


@contextmanager
def _cloud(folder: Path) -> Iterator[_Cloud]:
    with closing(Database(local_url(folder))) as database:
        writer = Writer(database, FEATURES, Live())
        (thread := threading.Thread(target=writer.run)).start()
        try:
            yield _Cloud(database, writer)
        finally:
            writer.stop()
            thread.join()


def _fill(folder: Path, rows: int) -> None:
    folder.mkdir(parents=True)
    with _cloud(folder) as cloud:
        cloud.receive(map(cloud.message, _frames(pump_history(rows))), _recorded("SKAB").layout)
        cloud.settle()


def _measure(store: Callable[[Path, _Frames], tuple[float, float, int]], frames: _Frames) -> Figures:
    """A store gives the seconds of its commits, those of settling, and the bytes that it has grown by."""
    readings = sum(batch.values.size for frame in frames for batch in frame)
    with tempfile.TemporaryDirectory() as folder:
        commits_s, settling_s, size = store(Path(folder), frames)
    return Figures(readings / commits_s, readings / (commits_s + settling_s), size / readings)


def _sixc(folder: Path, frames: _Frames) -> tuple[float, float, int]:
    """From the bytes on the wire. The peers are given arrays, and check nothing."""
    with _cloud(folder) as cloud:
        messages, empty = list(map(cloud.message, frames)), cloud.database.size_bytes()
        (commits_s,) = timed(lambda: cloud.receive(messages, frames[0][0].layout))
        return commits_s, timed(cloud.settle)[0], cloud.database.size_bytes() - empty


def _sixc_live(folder: Path, frames: _Frames) -> tuple[float, float, int]:
    """Merging after each frame, as a running cloud does."""
    with _cloud(folder) as cloud:
        empty, commits_s, settling_s = cloud.database.size_bytes(), 0.0, 0.0
        for frame in frames:
            commits_s += timed(partial(cloud.receive, [cloud.message(frame)], frame[0].layout))[0]
            settling_s += timed(cloud.settle)[0]
        return commits_s, settling_s, cloud.database.size_bytes() - empty


def _sqlite(folder: Path, frames: _Frames) -> tuple[float, float, int]:
    """A row per reading."""
    file, batches = folder / "peer.sqlite", list(map(Batch.join, frames))

    def insert() -> None:
        for batch in batches:
            with peer:
                for channel, line in enumerate(batch.values.tolist()):
                    rows = zip(batch.times.tolist(), line, strict=True)
                    peer.executemany(f"INSERT INTO readings VALUES ({channel}, ?, ?)", rows)

    with closing(sqlite3.connect(file)) as peer:
        peer.executescript(
            "CREATE TABLE readings (channel, time, value, PRIMARY KEY (channel, time)) WITHOUT ROWID;"
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"
        )
        empty, (commits_s,) = file.stat().st_size, timed(insert)
        (settling_s,) = timed(lambda: peer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())
    return commits_s, settling_s, file.stat().st_size - empty


def _duckdb(folder: Path, frames: _Frames) -> tuple[float, float, int]:
    """In its best shape for this: Arrow's append, a row per sample, a column per channel."""
    batches = list(map(Batch.join, frames))
    names = [f"c{number}" for number in range(len(batches[0].values))]

    def append() -> None:
        for batch in batches:
            peer.from_arrow(pa.table([batch.times, *batch.values], ["time", *names])).insert_into("samples")

    def size_bytes() -> int:
        return int(peer.sql("SELECT used_blocks * block_size FROM pragma_database_size()").fetchall()[0][0])

    with duckdb.connect(folder / "peer.duckdb") as peer:
        peer.execute(f"CREATE TABLE samples (time BIGINT, {', '.join(f'{name} DOUBLE' for name in names)})")
        peer.execute("CHECKPOINT")
        empty, (commits_s,) = size_bytes(), timed(append)
        return commits_s, timed(lambda: peer.execute("CHECKPOINT"))[0], size_bytes() - empty


def _disk(name: str, batch: Batch) -> None:
    backlog, period_ns = list(_frames(_parts(batch))), batch.layout.channels[0].period_ns
    ours, theirs = (_measure(store, backlog).bytes_per_reading for store in (_sixc, _duckdb))
    rows = min(max(1, SECOND // period_ns), max_rows(batch.layout))  # a parcel a second, or a reading
    frames = list(_frames(_parts(batch, rows), max(_FEWEST_FLUSHES_PER_MERGE, _ROWS_PER_MERGE // rows)))
    live = _measure(_sixc_live, frames).bytes_per_reading
    figure = f"{ours:.2f} (filled live {live:.2f}), DuckDB {theirs:.2f}: {ours / theirs:.2f} of it"
    report(f"Bytes a reading, {name}, {batch.values.size:,} readings", figure, "0.5")


def _charts(site: Site, rows: int) -> None:
    random, now, medians = np.random.default_rng(0), int(time.time()), {}
    for label, length_s in _RANGES_S.items():

        def query(length_s: int = length_s) -> None:
            end = now - int(random.integers(max(1, rows - length_s)))
            range_ = {"from": iso((end - length_s) * SECOND), "to": iso(end * SECOND)}
            site.api.get(
                "/api/devices/pump/series", params={"channel": "pump.current", **range_}
            ).raise_for_status()

        medians[label] = percentile(timed(query, 21), 50) * 1000
    figures = ", ".join(f"{label} {median:.0f}" for label, median in medians.items())
    report(f"Chart of 1,000 points, {8 * rows:,} readings stored, ms", figures, "under 50")


def _export(site: Site, rows: int) -> None:
    exported, pid = rows // 10, site.cloud.popen.pid
    for form in ("csv", "parquet"):
        file = site.folder / f"pump.{form}"
        (seconds,) = timed(
            lambda file=file: site.sixc("export", "pump", "--from", f"{exported}s", "-o", file)
        )
        figure = f"{8 * exported / seconds / 1e6:.2f} M readings/s, cloud RSS {rss_mb(pid):.0f} MB"
        report(f"sixc export of {8 * exported:,} readings as {form}", figure, "0.5 M/s")


if __name__ == "__main__":
    main()

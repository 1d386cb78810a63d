"""Which rows of each run have arrived. It stores a row once, and counts the ones that are lost."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

import msgspec
import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, LargeBinary, Table, text

from sixc_cloud.platform.db.database import upsert, upsert_for
from sixc_cloud.platform.db.tables import Row, metadata
from sixc_core.data.ranges import Ranges
from sixc_core.protocol.parcel import EVENTS

# As text, since SQLite uses a partial index only for a query with the same literals.
UNSETTLED = text("(missing > 0 OR ended = 0)")

tallies = Table(
    "tallies",
    metadata,
    Column("device_id", ForeignKey("machines.id"), primary_key=True),
    Column("run", BigInteger, primary_key=True),
    Column("layout_id", BigInteger, primary_key=True),
    Column("ranges", LargeBinary, nullable=False),
    Column("missing", BigInteger, nullable=False),  # readings, as is `shed`, which is part of it
    Column("shed", BigInteger, nullable=False),
    Column("ended", Integer, nullable=False),  # the same in all of a run's rows
    Column("last_time", BigInteger),
    Index(
        "tallies_unsettled",
        "device_id",
        "run",
        "ended",
        "missing",
        "shed",
        "last_time",
        sqlite_where=UNSETTLED,
        postgresql_where=UNSETTLED,
    ),
    sqlite_with_rowid=False,
)

StreamKey = tuple[int, int, int]
"""Device id, run and layout id."""

_Stored = tuple[list[int], list[int], int, int]
_stored_decoder = msgspec.msgpack.Decoder(_Stored)
# Neither database uses the key for a list of pairs, and two lists would be tried in every combination.
_OF_RUN = sa.select(tallies).where(
    tallies.c.device_id == sa.bindparam("device"), tallies.c.run == sa.bindparam("of_run")
)


@dataclass
class Tally:
    seen: Ranges = field(default_factory=Ranges)
    shed: Ranges = field(default_factory=Ranges)
    """Reported lost. A copy may arrive all the same, and is then welcome."""
    expected: int = 0
    width: int = 1
    """Readings per row, once a layout has said."""
    ended: bool = False
    last_time: int | None = None

    def missing_rows(self) -> int:
        return max(self.expected, self.seen.end, self.shed.end) - len(self.seen)

    def shed_rows(self) -> int:
        return sum(end - start for span in self.shed for start, end in self.seen.missing(*span))


class Ledger:
    """The tallies that one transaction works on."""

    def __init__(self, connection: sa.Connection, runs: Collection[tuple[int, int]]) -> None:
        self._connection = connection
        self._changed: set[StreamKey] = set()
        self._tallies: dict[StreamKey, Tally] = defaultdict(Tally)
        for row in _rows_of(connection, runs):
            seen, shed, expected, width = _stored_decoder.decode(row.ranges)
            tally = Tally(Ranges(seen), Ranges(shed), expected, width, bool(row.ended), row.last_time)
            self._tallies[row.device_id, row.run, row.layout_id] = tally

    def __getitem__(self, key: StreamKey) -> Tally:
        self._changed.add(key)
        return self._tallies[key]

    def vouch_for(self, device_id: int, run: int, before: int) -> None:
        """There was such a run, even if nothing of it ever arrives."""
        record = _record((device_id, run, EVENTS), Tally(last_time=before))
        self._connection.execute(upsert(self._connection, tallies).on_conflict_do_nothing(), record)

    def save(self) -> None:
        ended = {key[:2] for key, tally in self._tallies.items() if tally.ended}
        for key in [key for key, tally in self._tallies.items() if key[:2] in ended and not tally.ended]:
            self[key].ended = True
        if self._changed:
            records = [_record(key, self._tallies[key]) for key in self._changed]
            self._connection.execute(_overwrite(self._connection.dialect.name), records)


@dataclass
class Losses:
    missing: int = 0
    """Readings whose numbers have not arrived. They may still be in a queue."""
    shed: int = 0
    """Those of them that an outbox has reported as lost."""
    unended: dict[int, int] = field(default_factory=dict)
    """The runs without an end record, each with the time of its last reading."""


def load_losses(connection: sa.Connection, device_ids: Collection[int] | None = None) -> dict[int, Losses]:
    query = (
        sa.select(
            tallies.c.device_id,
            tallies.c.run,
            sa.func.sum(tallies.c.missing),
            sa.func.sum(tallies.c.shed),
            sa.func.max(tallies.c.ended),
            sa.func.max(tallies.c.last_time),
        )
        .where(UNSETTLED)
        .group_by(tallies.c.device_id, tallies.c.run)
    )
    if device_ids is not None:
        query = query.where(tallies.c.device_id.in_(device_ids))
    losses: dict[int, Losses] = defaultdict(Losses)
    for device_id, run, run_missing, run_shed, run_ended, last_time in connection.execute(query):
        losses[device_id].missing += int(run_missing)
        losses[device_id].shed += int(run_shed)
        if not run_ended and last_time is not None:
            losses[device_id].unended[run] = last_time
    return losses


def _rows_of(connection: sa.Connection, runs: Collection[tuple[int, int]]) -> list[Row]:
    return [
        row for device, run in runs for row in connection.execute(_OF_RUN, {"device": device, "of_run": run})
    ]


@cache
def _overwrite(dialect: str) -> sa.Insert:
    insert = upsert_for(dialect, tallies)
    fields = {name: insert.excluded[name] for name in ("ranges", "missing", "shed", "ended", "last_time")}
    return insert.on_conflict_do_update(index_elements=list(tallies.primary_key), set_=fields)


def _record(key: StreamKey, tally: Tally) -> dict[str, object]:
    device_id, run, layout_id = key
    return {
        "device_id": device_id,
        "run": run,
        "layout_id": layout_id,
        "ranges": msgspec.msgpack.encode((tally.seen.edges, tally.shed.edges, tally.expected, tally.width)),
        "missing": min(tally.missing_rows() * tally.width, 2**48),
        "shed": min(tally.shed_rows() * tally.width, 2**48),
        "ended": int(tally.ended),
        "last_time": tally.last_time,
    }

"""SQLite under the store: one file, one process, one writer at a time."""

import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

_PRAGMAS = (
    "busy_timeout = 30000",
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = FAST",  # or deleting would need as much room in the log as it frees
    "journal_size_limit = 16777216",
)
_REUSABLE = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
# A quota that is used up shows as a failed write.
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
_INCREMENTAL = 2
_PAGES_PER_STEP = 64
# Rewriting a file holds up the cloud's start.
_MOST_BYTES_TO_REWRITE = 200_000_000


class Sqlite:
    size_query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"

    def __init__(self, url: sa.URL) -> None:
        self._file = Path(url.database or "")
        self.engine = sa.create_engine(url, pool_size=8, max_overflow=56, hide_parameters=True)
        sa.event.listen(self.engine, "connect", _prepare)
        sa.event.listen(self.engine, "begin", _begin)
        self._writer = self.engine.execution_options(writes=True)
        # SQLite would make the waiting writers poll. A lock hands over at once.
        self._turn = threading.Lock()
        self.spares_log = False

    @contextmanager
    def writing(self, scopes: Iterable[str]) -> Iterator[sa.Connection]:
        if self.spares_log:
            self._checkpoint()
        with self._turn, self._writer.begin() as connection:
            yield connection

    def lacks_room(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlite_errorcode", None) in _NO_ROOM

    def disk_folder(self, own: Path) -> Path:
        return self._file.resolve().parent

    def reusable_bytes(self) -> int:
        with self.engine.begin() as connection:
            return int(connection.exec_driver_sql(_REUSABLE).scalar_one())

    def allow_shrinking(self) -> None:
        """That takes one rewrite of the file. One that is too large for it only reuses its free pages."""
        with self._maintenance() as connection:
            used_bytes = _number(connection, self.size_query) - _number(connection, _REUSABLE)
            most_bytes = min(_MOST_BYTES_TO_REWRITE, shutil.disk_usage(self._file).free // 3)
            if not _can_shrink(connection) and used_bytes <= most_bytes:
                connection.executescript(f"PRAGMA auto_vacuum = {_INCREMENTAL}; VACUUM")

    def shrink(self, keep_bytes: int) -> bool:
        if self.spares_log:
            self._checkpoint()
        with self._maintenance() as connection:
            pages = (_number(connection, _REUSABLE) - keep_bytes) // _number(connection, "PRAGMA page_size")
            if pages > 0 and _can_shrink(connection):
                connection.executescript(f"PRAGMA incremental_vacuum({min(pages, _PAGES_PER_STEP)})")
                return True
        self._checkpoint(truncate=not self.spares_log)
        return False

    def preallocate(self, size_bytes: int) -> None:
        """The rows pass through the log, which keeps its length, and leave free pages in the file."""
        with self._maintenance() as connection:
            connection.executescript(f"""
                PRAGMA wal_checkpoint(PASSIVE);
                CREATE TABLE IF NOT EXISTS padding AS SELECT zeroblob({size_bytes}) AS zeros;
                PRAGMA wal_checkpoint(PASSIVE);
                DROP TABLE padding;
            """)

    def _checkpoint(self, *, truncate: bool = False) -> None:
        with self._maintenance() as connection:
            connection.execute("PRAGMA busy_timeout = 0")  # the ingest must not wait for a reader
            connection.execute(f"PRAGMA wal_checkpoint({'TRUNCATE' if truncate else 'PASSIVE'})")

    @contextmanager
    def _maintenance(self) -> Iterator[sqlite3.Connection]:
        """Outside any transaction. The store is whole without this work, so a lack of room only ends it."""
        with (
            self._turn,
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(self._file)) as connection,
        ):
            _prepare(connection, None)
            yield connection


def _can_shrink(connection: sqlite3.Connection) -> bool:
    return _number(connection, "PRAGMA auto_vacuum") == _INCREMENTAL


def _number(connection: sqlite3.Connection, query: str) -> int:
    return int(connection.execute(query).fetchone()[0])


def _prepare(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # the driver would not begin a transaction for a SELECT
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: sa.Connection) -> None:
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )

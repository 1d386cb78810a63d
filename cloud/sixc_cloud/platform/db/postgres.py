"""PostgreSQL under the store. Advisory locks give its writers the turns that SQLite's have by nature."""

import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.abc import Buffer
from psycopg.types.string import StrDumperUnknown

from sixc_core.runtime.addresses import is_loopback

LOCKS = 0x51C
"""The first half of the key of each of our locks; the second is 0 for all writers and 1 for the lease."""

# Each lock takes room in the server's shared memory, so scopes share a fixed number.
_SCOPE_LOCKS = 512
_ALONE = sa.text(f"SELECT pg_advisory_xact_lock({LOCKS}, 0)")
_IN_SCOPES = sa.text(f"""
    SELECT CASE WHEN key = 0 THEN pg_advisory_xact_lock_shared({LOCKS}, 0)
        ELSE pg_advisory_xact_lock({LOCKS}, key) END
    FROM unnest(CAST(:keys AS integer[])) AS key
""")
# A process that hangs or vanishes in a transaction must not hold up the others for long.
_SETTINGS = "SET idle_in_transaction_session_timeout = '30s'; SET synchronous_commit = on"
# Only a superuser's extension could tell exactly. A quarter is allowed for gaps, so this errs low.
_REUSABLE = """
    SELECT greatest(0, pg_table_size('chunks') - 1.25 * coalesce(sum(pg_column_size(body) + 100), 0))
    FROM chunks
"""
_REUSABLE_HOLDS_S = 60
_DATA_DIRECTORY = "SELECT setting FROM pg_settings WHERE name = 'data_directory'"  # no row without the right
_CONNECTION = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}


class Postgres:
    size_query = "SELECT pg_database_size(current_database())"

    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args=_CONNECTION,
            isolation_level="REPEATABLE READ",
            pool_size=8,
            max_overflow=12,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "connect", _prepare)
        # A writer must see what was committed while it waited for its turn.
        self._writer = self.engine.execution_options(isolation_level="READ COMMITTED")
        host = url.host or str(url.query.get("host", "")) or os.environ.get("PGHOST", "/")
        self._is_local = host.startswith("/") or is_loopback(host)
        self._data_directory: str | None = None
        self._reusable_bytes, self._reusable_until = 0, 0.0

    @contextmanager
    def writing(self, scopes: Iterable[str]) -> Iterator[sa.Connection]:
        keys = {2 + zlib.crc32(scope.encode()) % _SCOPE_LOCKS for scope in scopes}
        with self._writer.begin() as connection:
            if keys:
                connection.execute(_IN_SCOPES, {"keys": [0, *sorted(keys)]})  # in order: no deadlock
            else:
                connection.execute(_ALONE)
            yield connection

    def lacks_room(self, error: BaseException | None) -> bool:
        return isinstance(error, psycopg.errors.DiskFull)

    def disk_folder(self, own: Path) -> Path | None:
        """A server on this machine that does not tell its folder is taken to share the cloud's disk."""
        if not self._is_local:
            return None
        if self._data_directory is None:
            with self.engine.begin() as connection:
                self._data_directory = connection.exec_driver_sql(_DATA_DIRECTORY).scalar() or ""
        return Path(self._data_directory) if os.access(self._data_directory, os.F_OK) else own

    def reusable_bytes(self) -> int:
        if time.monotonic() >= self._reusable_until:
            with self.engine.begin() as connection:
                self._reusable_bytes = int(connection.exec_driver_sql(_REUSABLE).scalar_one())
            self._reusable_until = time.monotonic() + _REUSABLE_HOLDS_S
        return self._reusable_bytes

    def shrink(self, keep_bytes: int) -> bool:
        """It blocks no writer, and therefore gives back only the empty end of each file."""
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM (SKIP_LOCKED) chunks, rollups")
        self._reusable_until = 0
        return False


class _TextDumper(StrDumperUnknown):
    """PostgreSQL's text cannot hold NUL, and one in a device's message must not block its queue."""

    def dump(self, text: str) -> Buffer | None:
        return super().dump(text.replace("\0", "\N{REPLACEMENT CHARACTER}"))


def _prepare(connection: psycopg.Connection[Any], _record: object) -> None:
    connection.adapters.register_dumper(str, _TextDumper)
    connection.execute(_SETTINGS)
    connection.commit()

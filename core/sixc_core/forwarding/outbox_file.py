"""The outbox's SQLite file: records by id, and notes by key that commit together with them.

On a disk that takes no writes it still opens, gives what it has, and catches up once the disk recovers.
"""

import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sixc_core.data.ranges import Ranges
from sixc_core.errors import NewerFormatError, StorageError
from sixc_core.runtime.folders import disk_problem

log = logging.getLogger(__name__)

VERSION = 1

Record = tuple[int, int, int, bytes]
"""Id, the boot and tick at which it was queued, and content."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE records (
    id INTEGER PRIMARY KEY, boot INTEGER NOT NULL, ticks INTEGER NOT NULL, content BLOB NOT NULL
);
CREATE TABLE notes (key TEXT PRIMARY KEY, content BLOB NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class OutboxFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_copy: Path | None = None
        """Where a damaged file was moved to."""
        self.notes: dict[str, bytes] = {}
        self._deleted = Ranges()
        """The ids whose deletion has not been committed. A commit that fails must not bring them back."""
        self._undeleted_bytes = 0
        """Of those among them that the database still has."""
        self._pending_bytes = 0
        self._writable = False
        self._unreadable = ""
        """Why a file that may hold records was left closed. Writing to it now would reuse their ids."""
        self._db = _empty_database()
        with suppress(StorageError):  # the first commit reports it
            self._open_for_writing()

    def close(self) -> None:
        self._db.close()

    @property
    def has_deletions(self) -> bool:
        """Deletions wait for the next commit. Losing them only causes a resend."""
        return bool(self._deleted.edges)

    def size_bytes(self) -> int:
        with self._guarded():
            pages, free, size = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return max(0, int((pages - free) * size) - self._undeleted_bytes)

    def last_id(self, low: int, high: int) -> int:
        with self._guarded():
            query = "SELECT id FROM records WHERE id > ? AND id <= ? ORDER BY id DESC LIMIT 1"
            row = self._db.execute(query, (low, high)).fetchone()
        return int(row[0]) if row else low

    def read(self, after: int, last: int) -> Iterator[Record]:
        query = "SELECT * FROM records WHERE id >= ? AND id < ? ORDER BY id"
        for span in self._deleted.missing(after + 1, last + 1):
            with self._guarded(), closing(self._db.execute(query, span)) as rows:
                yield from rows

    def delete(self, ids: Iterable[int]) -> None:
        """It cannot fail, so a disk that takes no writes does not hold up delivery."""
        rows = [(each,) for each in ids if self._deleted.missing(each, each + 1)]
        for (each,) in rows:
            self._deleted.add(each, each + 1)
        with suppress(StorageError), self._guarded():
            query = "SELECT length(content) FROM records WHERE id = ?"
            size_bytes = sum(length or 0 for row in rows for (length,) in self._db.execute(query, row))
            self._pending_bytes += size_bytes
            if self._writable and not self._undeleted_bytes:
                self._db.executemany("DELETE FROM records WHERE id = ?", rows)
            else:
                self._undeleted_bytes += size_bytes

    def commit(self, records: Sequence[Record], notes: Mapping[str, bytes]) -> None:
        if not self._writable:
            self._open_for_writing()
        with self._guarded():
            self._db.executemany("DELETE FROM records WHERE id >= ? AND id < ?", self._deleted)
            self._db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", records)
            self._db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", notes.items())
            self._db.commit()
        self._deleted, self._pending_bytes, self._undeleted_bytes = Ranges(), 0, 0
        self.notes.update(notes)

    def _open_for_writing(self) -> None:
        """If that fails, the file is left open for reading."""
        if self._unreadable:
            raise StorageError(self._unreadable)
        if self.notes and not os.access(self.path.parent, os.W_OK):
            raise self._failure("no permission to write")
        try:
            try:
                self._connect("", "journal_mode = WAL", "synchronous = FULL")
            except sqlite3.Error as error:
                if not _is_damage(error):
                    raise
                self._replace_damaged(error)
        except (sqlite3.Error, OSError) as error:
            self._open_for_reading()
            raise self._failure(error) from None
        self._writable = True

    def _open_for_reading(self) -> None:
        """Without locks, which need a writable file. An `immutable` database would ignore its log."""
        try:
            self._connect("?mode=ro&vfs=unix-none" if Path(f"{self.path}-wal").exists() else "?immutable=1")
        except sqlite3.Error as error:
            self._db = _empty_database()
            if not _is_damage(error) and self.path.exists():
                self._unreadable = f"{self.path} cannot be read ({error}): mend that, and start sixc again"

    def _connect(self, options: str, *pragmas: str) -> None:
        self._db.close()
        # The thread that opens the file hands it over to the one that uses it.
        self._db = sqlite3.connect(self.path.absolute().as_uri() + options, uri=True, check_same_thread=False)
        # Exclusive locking does without the shared-memory file, which a full disk could not provide.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            self._db.close()
            raise NewerFormatError(
                f"{self.path} has format {version}, and this sixc reads up to {VERSION}: upgrade it"
            )
        for pragma in pragmas:
            self._db.execute(f"PRAGMA {pragma}")
        if version == 0 and options:
            self._db.close()
            self._db = _empty_database()
        elif version == 0:
            self._db.executescript(_SCHEMA)
        self.notes.update(self._db.execute("SELECT * FROM notes"))
        self._db.execute("SELECT max(id) FROM records").fetchone()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Start a clean file if this one is damaged; any other failure may pass, and leaves it alone."""
        try:
            yield
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                self._db.rollback()
            self._undeleted_bytes = self._pending_bytes
            if not _is_damage(error):
                raise self._failure(error) from None
            try:
                self._replace_damaged(error)
            except (sqlite3.Error, OSError) as failure:
                self._db, self._writable = _empty_database(), False
                raise self._failure(failure) from None
            raise StorageError(f"{self.path} was damaged and has been replaced") from None

    def _replace_damaged(self, error: sqlite3.Error) -> None:
        self._db.close()
        aside = self.path.with_suffix(".damaged")
        for ending in ("", "-wal"):
            if (part := Path(f"{self.path}{ending}")).exists():
                part.replace(f"{aside}{ending}")
        self.damaged_copy, self._pending_bytes, self._undeleted_bytes = aside, 0, 0
        log.error("%s is damaged (%s); moved to %s, its readings are lost", self.path, error, aside)
        self._connect("", "journal_mode = WAL", "synchronous = FULL")
        with self._db:
            self._db.executemany("INSERT INTO notes VALUES (?, ?)", self.notes.items())

    def _failure(self, cause: object) -> StorageError:
        problem = disk_problem(self.path.parent) or f"{self.path}: {cause}"
        return StorageError(f"{problem}. Meanwhile, undelivered readings wait in memory only")


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def _empty_database() -> sqlite3.Connection:
    """Stands in for a file that cannot be opened. Nothing is ever committed to it."""
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript(_SCHEMA)
    return database

"""Taking a whole cloud elsewhere. A backup is a tar file of an SQLite snapshot, the CA and the token."""

import shutil
import sqlite3
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sixc_cloud.features.recovery.report import RestoreReport, restore_report
from sixc_cloud.features.recovery.restores import begin_restore
from sixc_cloud.platform.auth.vault import FILES, open_vault
from sixc_cloud.platform.db.database import Database, local_url
from sixc_cloud.platform.db.transfer import copy_store
from sixc_cloud.platform.feature import Feature
from sixc_core.errors import DataError, StorageError
from sixc_core.runtime.folders import claimed

DATABASE = "cloud.sqlite"
_BLOCK_BYTES = 1024 * 1024


def take_backup(folder: Path, database: Database) -> Iterator[bytes]:
    """The snapshot is made before this returns, while readings keep arriving; the blocks follow."""
    scratch = tempfile.TemporaryDirectory(prefix="backup-", dir=folder)
    snapshot = Path(scratch.name) / DATABASE
    try:
        _snapshot(database, snapshot)
    except (sqlite3.Error, StorageError) as error:
        scratch.cleanup()
        raise StorageError(
            f"cannot make a snapshot in {folder}, which needs room for a copy: {error}"
        ) from None
    return _archive([*(folder / name for name in FILES), snapshot], scratch)


def restore_backup(
    features: Sequence[Feature], file: Path, folder: Path, now: Callable[[], int] = time.time_ns
) -> RestoreReport:
    """Into a folder that has no cloud yet. Nothing appears there unless the backup is whole."""
    with claimed(folder), tempfile.TemporaryDirectory(prefix="restore-", dir=folder) as name:
        if taken := [each for each in (DATABASE, *FILES) if (folder / each).exists()]:
            raise StorageError(
                f"{folder} already has {taken[0]}: move that folder away, or choose another --data"
            )
        scratch, owner = Path(name), folder.stat()
        _unpack(file, scratch)
        with closing(Database(local_url(scratch))) as database, database.write() as connection:
            begin_restore(connection, now())
            report = restore_report(connection, features, now())
        assert report
        for each in (*FILES, DATABASE):
            (scratch / each).chmod(0o600)
            shutil.chown(scratch / each, owner.st_uid, owner.st_gid)  # root restores for the service's user
            (scratch / each).replace(folder / each)
    return report


def move_store(folder: Path, url: str) -> int:
    """Copy a stopped cloud's SQLite store, which stays as it is. Gives the number of rows."""
    if not (folder / DATABASE).exists():
        raise StorageError(f"{folder} has no {DATABASE}: name the cloud's folder with --data")
    with claimed(folder), closing(Database(local_url(folder))) as source, closing(Database(url)) as target:
        rows = copy_store(source, target)
        open_vault(folder, target)
    return rows


def _snapshot(database: Database, file: Path) -> None:
    if database.is_shared:
        with closing(Database(local_url(file.parent))) as copy:
            copy_store(database, copy)
    else:
        with closing(sqlite3.connect(database.engine.url.database or "")) as source:
            source.execute("VACUUM INTO ?", (str(file),))


def _archive(files: list[Path], scratch: tempfile.TemporaryDirectory[str]) -> Iterator[bytes]:
    """`tarfile` can only push a whole file, and a response must be pulled a block at a time."""
    with scratch:
        for file in files:
            entry, status = tarfile.TarInfo(file.name), file.stat()
            entry.size, entry.mtime, entry.mode = status.st_size, int(status.st_mtime), 0o600
            yield entry.tobuf()
            with file.open("rb") as stream:
                while block := stream.read(_BLOCK_BYTES):
                    yield block
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)


def _unpack(file: Path, into: Path) -> None:
    """Only the names that a backup has, so that no entry can choose where it lands."""
    try:
        with tarfile.open(file) as archive:
            for name in (*FILES, DATABASE):
                if not (content := archive.extractfile(name)):
                    raise KeyError(name)
                with (into / name).open("wb") as copy:
                    shutil.copyfileobj(content, copy)
        with closing(sqlite3.connect(into / DATABASE)) as copy_of_database:
            if copy_of_database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError
    except OSError as error:
        raise DataError(f"{file}: {error.strerror}") from None
    except (tarfile.TarError, KeyError, EOFError, sqlite3.DatabaseError):
        raise DataError(f"{file} is not a whole backup from `sixc backup`") from None

"""Data folders: private to their user, used by one process, written so that a power cut tears nothing."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sixc_core.errors import StorageError

_DISK_ERRORS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT)


def default_folder(tier: str) -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "sixc" / tier


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Make the folder if need be, and keep other sixc processes out of it, also on a read-only disk."""
    with ExitStack() as locks:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for lock in _open_locks(folder):
                locks.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageError(f"another sixc is using {folder}: stop it, or choose another --data") from None
        except OSError as error:
            raise StorageError(
                f"cannot use {folder} for data: {error.strerror}. Choose another --data"
            ) from None
        yield folder


def _open_locks(folder: Path) -> Iterator[int]:
    """The folder itself can be locked on any disk. Earlier releases look only at the file."""
    yield os.open(folder, os.O_RDONLY)
    try:
        yield os.open(folder / "lock", os.O_WRONLY | os.O_CREAT, 0o666)
    except OSError as error:
        if error.errno not in _DISK_ERRORS:
            raise


def disk_problem(folder: Path) -> str:
    """Why nothing can be stored there, with the way out; empty if nothing is known against it."""
    try:
        disk = os.statvfs(folder)
    except OSError as error:
        return f"{folder} cannot be reached: {error.strerror}"
    if disk.f_flag & os.ST_RDONLY:
        return f"the disk of {folder} is read-only, as a worn-out SD card becomes: check or replace it"
    if (disk.f_blocks and not disk.f_bavail) or (disk.f_files and not disk.f_favail):
        return f"the disk of {folder} is full: free some space"
    return ""


def write_private(file: Path, content: bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    with replacing(file, 0o600) as stream:
        stream.write(content)


@contextmanager
def replacing(file: Path, mode: int) -> Iterator[BinaryIO]:
    """Write a file that takes its place, durably and in one step, only if the block succeeds."""
    draft = file.with_name(f"{file.name}.new")
    try:
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        with suppress(OSError):  # on a read-only disk it fails even though there is no draft
            draft.unlink()
    sync_folder(file.parent)


def sync_folder(folder: Path) -> None:
    """Make a renaming in it durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

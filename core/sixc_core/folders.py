"""Data folders: private to their user, used by one process, written so that a power cut tears nothing."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sixc_core.errors import StorageError


def default_folder(tier: str) -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "sixc" / tier


@contextmanager
def claimed(folder: Path) -> Iterator[Path]:
    """Make the folder if need be, and keep other sixc processes out of it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise StorageError(f"cannot use {folder} for data: {error.strerror}. Choose another --data") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageError(f"another sixc is using {folder}: stop it, or choose another --data") from None
        yield folder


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
        draft.unlink(missing_ok=True)
    sync_folder(file.parent)


def sync_folder(folder: Path) -> None:
    """Make a renaming in it durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

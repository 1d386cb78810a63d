"""Files that a full or read-only disk cannot take. A copy in RAM stands in until the machine restarts."""

import hashlib
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from sixc_core.errors import StorageError
from sixc_core.runtime.folders import write_private

_SHARED_MEMORY = Path("/dev/shm")


def ram_root() -> Path:
    if of_service := os.environ.get("RUNTIME_DIRECTORY"):
        return Path(of_service.partition(":")[0])
    return _SHARED_MEMORY if _SHARED_MEMORY.is_dir() else Path(tempfile.gettempdir())


def ram_folder(folder: Path) -> Path:
    """The stand-in for a data folder, made if need be."""
    path = _location(folder)
    path.mkdir(mode=0o700, exist_ok=True)
    if not _is_private(path):
        raise StorageError(f"{path} is not private to this user: remove it")
    return path


def ram_outlasts_process() -> bool:
    """Not under a unit that has no runtime directory, where systemd clears shared memory at each stop."""
    return "RUNTIME_DIRECTORY" in os.environ or "SIXC_SERVICE" not in os.environ


def ram_copy(file: Path) -> Path | None:
    folder = _location(file.parent)
    return folder / file.name if _is_private(folder) and (folder / file.name).exists() else None


def write_ram_copy(file: Path, content: bytes) -> Path:
    write_private(copy := ram_folder(file.parent) / file.name, content)
    return copy


def drop_ram_copy(file: Path) -> None:
    if copy := ram_copy(file):
        copy.unlink()
        with suppress(OSError):  # it holds other copies
            copy.parent.rmdir()


def write_or_keep_in_ram(file: Path, content: bytes) -> Path:
    """Gives where the content now is. A file that has it already is not written again."""
    try:
        if not _holds(file, content):
            write_private(file, content)
    except OSError:
        return write_ram_copy(file, content)
    drop_ram_copy(file)
    return file


def _holds(file: Path, content: bytes) -> bool:
    with suppress(OSError):
        return file.read_bytes() == content
    return False


def _location(folder: Path) -> Path:
    # With the inode, a folder that is made anew under the same name does not inherit the copies.
    identity = b"%s %d" % (os.fsencode(folder.resolve()), folder.stat().st_ino)
    return ram_root() / f"sixc-{hashlib.sha256(identity).hexdigest()[:16]}"


def _is_private(path: Path) -> bool:
    """Anyone can make a folder in shared memory."""
    with suppress(OSError):
        status = path.lstat()
        return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return False

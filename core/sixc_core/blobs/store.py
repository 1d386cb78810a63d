"""A folder of files that are named by their SHA-256. One gets its name only once it is whole and on disk."""

import hashlib
import logging
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sixc_core.runtime.folders import sync_folder

log = logging.getLogger(__name__)


class BlobStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, digest: str) -> Path:
        return self._folder / digest

    def has(self, digest: str) -> bool:
        return self.path(digest).exists()

    def received(self, digest: str) -> int:
        """How many bytes of an unfinished file are here."""
        try:
            return self._part(digest).stat().st_size
        except OSError:
            return 0

    def read(self, digest: str, offset: int, size_bytes: int) -> bytes:
        """As much of that as has arrived."""
        file = self.path(digest) if self.has(digest) else self._part(digest)
        with suppress(FileNotFoundError), file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(size_bytes)
        return b""

    def append(self, digest: str, content: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with self._part(digest).open("ab") as stream:
            stream.write(content)

    def seal(self, digest: str) -> bool:
        """All of it has been appended. What does not match its hash is thrown away."""
        part = self._part(digest)
        if not _matches(part, digest):
            part.unlink(missing_ok=True)
            return False
        with part.open("rb") as stream:
            os.fsync(stream.fileno())
        part.replace(self.path(digest))
        sync_folder(self._folder)
        return True

    def verify(self, digest: str) -> bool:
        """Whether it is here and intact. A damaged file is thrown away, so that it is fetched again."""
        if not self.has(digest):
            return False
        if not (intact := _matches(self.path(digest), digest)):
            log.warning("%s is damaged, and will be fetched again", self.path(digest))
            _remove(self.path(digest))
        return intact

    def abandon(self, digest: str) -> None:
        _remove(self._part(digest))

    def abandon_all_but(self, digests: Collection[str]) -> None:
        """Of the unfinished files. Only for the thread that appends, which would miss one that it seals."""
        for part in self._folder.glob("*.part"):
            if part.stem not in digests:
                _remove(part)

    def keep_only(self, digests: Collection[str]) -> None:
        """Of the whole files."""
        for file in self._folder.glob("*"):
            if not file.suffix and file.name not in digests:
                _remove(file)

    def _part(self, digest: str) -> Path:
        return self._folder / f"{digest}.part"


def _matches(file: Path, digest: str) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == digest
    return False


def _remove(file: Path) -> None:
    with suppress(OSError):  # a disk that has turned read-only shows as a fault of the outbox
        file.unlink()

"""The small JSON files of a data folder. Each carries the version of its format."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from sixc_core.errors import NewerFormatError
from sixc_core.runtime.folders import write_private

log = logging.getLogger(__name__)

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def spare_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.spare")


def write_with_spare(file: Path, value: object) -> None:
    """For a file that its tier cannot start without."""
    write_private(file, content := msgspec.json.encode(value))
    with suppress(OSError):
        write_private(spare_of(file), content)


def read_stored(file: Path, kind: type[T], newest_version: int) -> T | None:
    """None if there is neither the file nor its spare. Raises `OSError` or `ValueError` if none is intact."""
    try:
        value = _read(file, kind, newest_version)
    except (OSError, ValueError) as error:
        with suppress(OSError, ValueError):
            if spare := _read(spare_of(file), kind, newest_version):
                log.warning("%s is damaged (%s); using its spare", file, error)
                return spare
        raise
    if value is None and (value := _read(spare_of(file), kind, newest_version)):
        log.warning("%s is missing; using its spare", file)
    return value


def _read(file: Path, kind: type[T], newest_version: int) -> T | None:
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        return None
    # The version first: a newer format need not fit `kind`, and must not pass for damage.
    if msgspec.json.decode(content, type=_Versioned).version > newest_version:
        raise NewerFormatError(f"{file} was written by a newer sixc: upgrade this one")
    return msgspec.json.decode(content, type=kind)

"""The small JSON files of a data folder. Each carries the version of its format."""

from pathlib import Path
from typing import TypeVar

import msgspec

from sixc_core.errors import NewerFormatError

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    version: int


def read_stored(file: Path, kind: type[T], newest_version: int) -> T | None:
    """None if there is no such file. Raises `OSError` or `ValueError` if it is damaged."""
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        return None
    # The version first: a newer format need not fit `kind`, and must not pass for damage.
    if msgspec.json.decode(content, type=_Versioned).version > newest_version:
        raise NewerFormatError(f"{file} was written by a newer sixc: upgrade this one")
    return msgspec.json.decode(content, type=kind)

"""What `sixc login` keeps: a cloud's address and a token, readable by their owner alone."""

import os
from pathlib import Path

import msgspec

from sixc_core.errors import NewerFormatError, StorageError
from sixc_core.runtime.folders import write_private

VERSION = 1


class SavedLogin(msgspec.Struct):
    url: str
    token: str
    made_here: bool = False
    """`sixc login` made the token, so `sixc logout` revokes it."""
    version: int = VERSION


def login_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "sixc" / "login.json"


def load_login() -> SavedLogin | None:
    try:
        login = msgspec.json.decode(login_file().read_bytes(), type=SavedLogin)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise StorageError(f"cannot read {login_file()} ({error}): delete it and run `sixc login`") from None
    if login.version > VERSION:
        raise NewerFormatError(f"{login_file()} was written by a newer sixc: upgrade this one")
    return login


def save_login(login: SavedLogin) -> None:
    try:
        login_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(login_file(), msgspec.json.encode(login))
    except OSError as error:
        raise StorageError(f"cannot write {login_file()}: {error.strerror}") from None

"""Passwords: Argon2 hashes, and a limit on how fast anyone can guess."""

import threading
import unicodedata
from collections import OrderedDict
from collections.abc import Callable
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from sixc_cloud.platform.errors import ThrottledError
from sixc_core.data.durations import SECOND
from sixc_core.errors import ConfigError
from sixc_core.runtime.throttle import Throttle

MIN_LENGTH = 10
MAX_LENGTH = 1000

_REMEMBERED = 10_000
_hasher = PasswordHasher()
# Each hash takes 64 MB while it runs.
_hashing = threading.Semaphore(2)


def hash_password(password: str) -> str:
    if len(password) < MIN_LENGTH:
        raise ConfigError(f"a password needs at least {MIN_LENGTH} characters")
    with _hashing:
        return _hasher.hash(_as_bytes(password))


def matches(password: str, stored: str | None) -> bool:
    """It takes as long for a user who does not exist, so that the delay does not tell."""
    try:
        with _hashing:
            return _hasher.verify(stored or _decoy(), _as_bytes(password)) and stored is not None
    except VerificationError:
        return False


class Guesses:
    """The tightest limit is on one name from one address, so one stranger cannot lock its user out."""

    def __init__(self, now: Callable[[], int]) -> None:
        self._lock = threading.Lock()
        self._now_s = lambda: now() / SECOND
        self._limits: OrderedDict[tuple[str | None, str | None], Throttle] = OrderedDict()

    def count(self, name: str, address: str) -> None:
        with self._lock:
            if not (
                self._allows(None, address, burst=30, every_s=2)
                and self._allows(name, address, burst=5, every_s=30)
                and self._allows(name, None, burst=20, every_s=10)
            ):
                raise ThrottledError("too many attempts to sign in: wait half a minute, then try again")

    def forgive(self, name: str, address: str) -> None:
        with self._lock:
            for key in ((name, address), (name, None)):
                self._limits.pop(key, None)

    def _allows(self, name: str | None, address: str | None, *, burst: int, every_s: float) -> bool:
        limit = self._limits.setdefault((name, address), Throttle(burst, every_s, self._now_s))
        self._limits.move_to_end((name, address))
        if len(self._limits) > _REMEMBERED:
            self._limits.popitem(last=False)
        return limit.allows()


def _as_bytes(password: str) -> bytes:
    """Keyboards differ in how they encode a letter such as é."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@cache
def _decoy() -> str:
    return _hasher.hash("")

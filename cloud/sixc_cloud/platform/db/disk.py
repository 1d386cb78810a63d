"""The disk under the store. When it runs short, readings wait at the gateways and all else goes on.

A reserve file makes that possible even if another program takes the last byte.
"""

import logging
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.errors import DiskFullError
from sixc_core.data.durations import SECOND
from sixc_core.data.sizes import spell_bytes

log = logging.getLogger(__name__)

FULL = "the cloud's disk is full, so new readings wait at the gateways"
WAY_OUT = (
    "Free space on that disk or enlarge it, delete readings with `sixc delete`, "
    "or set a limit with `sixc retention`."
)

RESERVE = "reserve"
SAMPLE_EVERY_S = 120
LONGEST_HISTORY_S = 7 * 86_400

_RESERVE_BYTES = 32_000_000
_FIRST_PAUSE_NS, _LONGEST_PAUSE_NS = 2 * SECOND, 30 * SECOND


class Space(NamedTuple):
    total_bytes: int
    free_bytes: int


class Sample(NamedTuple):
    ticks: int
    left_bytes: int


def measure_space(folder: Path) -> Space:
    usage = shutil.disk_usage(folder)
    return Space(usage.total, usage.free)


def release_reserve_to_start(folder: Path) -> None:
    """Opening the store writes, so a cloud that starts on a full disk needs what is left of its reserve."""
    space = measure_space(folder)
    if space.free_bytes < _reserve_bytes(space) // 2:
        (folder / RESERVE).unlink(missing_ok=True)


class Disk:
    def __init__(self, folder: Path, database: Database, ticks: Callable[[], int]) -> None:
        self.measure = measure_space
        self.is_full = False
        """Whether readings must stay at the gateways."""
        self.total_bytes: int | None = None
        self.left_bytes: int | None = None
        """For more readings. None where the database lies on another machine."""
        self.history: deque[Sample] = deque(maxlen=LONGEST_HISTORY_S // SAMPLE_EVERY_S)
        self.refused_at: int | None = None
        """The tick at which the database last found no room, unless the free space explained that."""
        self._folder, self._reserve = folder, folder / RESERVE
        self._database, self._ticks = database, ticks
        self._refusals, self._pause_ns = 0, _FIRST_PAUSE_NS
        self._is_short = self._is_released = False

    def check(self) -> None:
        """Each process of a cloud calls this every second."""
        now, was_full = self._ticks(), self.is_full
        if self._refusals != (refusals := self._database.refusals):
            self._refusals = refusals
            self._note_refusal(now)
        refused = self.refused_at is not None and now - self.refused_at < self._pause_ns
        self.is_full |= refused
        if folder := self._database.disk_folder(self._folder):
            self._judge(self.measure(folder), now, refused)
        self.is_full = self._is_short or refused
        if self.is_full and not was_full:
            log.error("%s. %s", FULL, WAY_OUT)
        elif was_full and not self.is_full:
            log.info("taking readings again")

    def give_back(self) -> Iterator[None]:
        """Return the room that deleting has freed to the disk. Yields after each step."""
        while self._database.shrink(self._claim_bytes() if self._is_released else 0):
            yield

    def check_room(self, size_bytes: int = 0) -> None:
        """For what can wait, and must not take the room that alerts need."""
        if self.is_full:
            raise DiskFullError(f"{FULL}. {WAY_OUT}")
        if size_bytes > (free_bytes := self.measure(self._folder).free_bytes):
            raise DiskFullError(
                f"this needs {spell_bytes(size_bytes)} in the cloud's data folder, "
                f"and its disk has {spell_bytes(free_bytes)} free"
            )

    def _note_refusal(self, now: int) -> None:
        """Only a write can tell whether there is room again, so readings are tried with growing pauses."""
        if self.refused_at is None or now - self.refused_at > 2 * _LONGEST_PAUSE_NS:
            self._pause_ns = _FIRST_PAUSE_NS
        elif not self.is_full:
            self._pause_ns = min(2 * self._pause_ns, _LONGEST_PAUSE_NS)
        self.refused_at = now

    def _judge(self, space: Space, now: int, refused: bool) -> None:
        reserve_bytes, kept_bytes = _reserve_bytes(space), self._kept_bytes()
        self.total_bytes = space.total_bytes
        room_bytes = space.free_bytes + kept_bytes + self._database.reusable_bytes()
        self.left_bytes = max(0, room_bytes - reserve_bytes * 3 // 2)
        self._is_short = self.left_bytes <= (reserve_bytes // 2 if self._is_short else 0)
        if self._is_short:
            self.is_full, self.refused_at = True, None
        if not self.history or now - self.history[-1].ticks >= SAMPLE_EVERY_S * SECOND:
            self.history.append(Sample(now, self.left_bytes))
        if refused or space.free_bytes < reserve_bytes // 2:
            self._release(min(kept_bytes, reserve_bytes // 4))
        elif space.free_bytes + kept_bytes >= 2 * reserve_bytes:
            self._is_released = False
            if kept_bytes < reserve_bytes:
                self._keep(reserve_bytes)
        self._database.spare_log(wanted=self._is_released)

    def _release(self, rest_bytes: int) -> None:
        """Into the database's own files, where whatever filled the disk cannot take it too.

        The rest is for the next start, since a database that is closed gives up its log.
        """
        if not self._is_released:
            self._is_released = True
            with suppress(OSError):
                os.truncate(self._reserve, rest_bytes)
            self._database.preallocate(self._claim_bytes())

    def _claim_bytes(self) -> int:
        """A third for the database, and as much for its write-ahead log."""
        return _reserve_bytes(Space(self.total_bytes or 0, 0)) // 3

    def _kept_bytes(self) -> int:
        return self._reserve.stat().st_size if self._reserve.exists() else 0

    def _keep(self, size_bytes: int) -> None:
        with suppress(OSError), self._reserve.open("ab") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size_bytes)
            else:
                file.write(bytes(size_bytes - file.tell()))


def _reserve_bytes(space: Space) -> int:
    return min(_RESERVE_BYTES, space.total_bytes // 8)

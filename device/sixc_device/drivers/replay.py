"""Plays a recording as if it were a sensor."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from sixc_core.data.batch import Channel, Times
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import check_times
from sixc_core.errors import ConfigError
from sixc_core.releases.source import how_to_add
from sixc_device.drivers.sensor import Feed, Sensor

if TYPE_CHECKING:
    from sixc_models.recordings.recording import Recording

# Short enough that a fast replay never keeps a pin waiting for the pipeline.
_ROWS_PER_STEP = 256
_BOOKMARK = struct.Struct("<QI")


class Replay(Sensor, frozen=True, kw_only=True, dict=True):
    """Plays a recording, with a channel for each column. It needs the `train` extra.

    A restart goes on where it was, also if rows were added since. Another file starts from its top.
    """

    file: Path
    """CSV, Excel or Parquet."""
    speed: float | Literal["max"] = 1.0
    """A factor, or `"max"`."""
    timestamps: Literal["file", "now"] = "file"
    """Keep the file's times, or stamp rows as they play."""
    skip: int = 0
    """How many rows to leave out at the start."""
    columns: tuple[str, ...] = ()
    """Read only these."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out."""
    rate: float | None = None
    """Rows per second, for a file without times."""
    timezone: str = "UTC"
    """The zone of times that name none."""
    time_column: str | None = None
    """Which column holds the times."""
    time_unit: Literal["s", "ms", "us", "ns", "min", "h", "excel"] | None = None
    """What a time column of plain numbers counts."""
    date_order: Literal["dmy", "mdy"] | None = None
    """For dates that could be either."""
    decimal: Literal["point", "comma"] | None = None
    """For numbers that could be either."""
    missing: tuple[str, ...] = ()
    """Further cell contents that mean no value."""
    sheet: str | None = None
    """Of an Excel file."""

    finite: ClassVar[bool] = True
    summarised_when_fast = False

    def __post_init__(self) -> None:
        if self.speed != "max" and not 0.001 <= self.speed <= 1e9:
            raise ConfigError('`speed` must be a factor above 0, or "max"')
        if self.skip < 0:
            raise ConfigError("`skip` cannot be negative")

    @property
    def keeps_own_times(self) -> bool:
        return self.timestamps == "file" and self._recording.dated

    def channels(self) -> Sequence[Channel]:
        recording = self._recording
        period_ns = recording.period_ns
        if not self.keeps_own_times and self.speed != "max":
            period_ns = round(period_ns / self.speed)
        return [
            Channel(name, unit, period_ns=period_ns)
            for name, unit in zip(recording.names, recording.units, strict=True)
        ]

    def run(self, feed: Feed) -> None:
        recording = self._recording
        row, checksum = self._resume(feed.bookmark)
        due = self._schedule(recording.times, row, feed.now())
        while row < len(recording) and feed.sleep((int(due[row]) - feed.now()) / SECOND):
            if feed.congested:
                feed.sleep(0.05)
                continue
            now = feed.now()
            end = min(max(int(np.searchsorted(due, now, "right")), row + 1), row + _ROWS_PER_STEP)
            if self.keeps_own_times:
                times = recording.times[row:end]
            else:
                times = due[row:end] if self.speed != "max" else np.full(end - row, now // 1000 * 1000)
            checksum = self._checksum(row, end, checksum)
            feed.emit(times, recording.values[:, row:end], _BOOKMARK.pack(end, checksum))
            row = end

    @cached_property
    def _recording(self) -> "Recording":
        try:
            from sixc_models.recordings.recording import ReadOptions, read_recording
        except ModuleNotFoundError as error:
            raise ConfigError(f"replay needs {error.name}, which {how_to_add('train')}") from None
        shared = {
            each.name: getattr(self, each.name) for each in fields(ReadOptions) if hasattr(self, each.name)
        }
        options = ReadOptions(**shared, rate_hz=self.rate)
        recording = read_recording(self.file, options)[self.skip :]
        if len(recording) and self.timestamps == "file":
            check_times(int(recording.times.min()), int(recording.times.max()))
        return recording

    def _resume(self, bookmark: bytes) -> tuple[int, int]:
        if len(bookmark) == _BOOKMARK.size:
            row, checksum = _BOOKMARK.unpack(bookmark)
            if row <= len(self._recording) and self._checksum(0, row, 0) == checksum:
                return row, checksum
        return 0, 0

    def _checksum(self, start: int, end: int, so_far: int) -> int:
        """Row by row, so that it does not depend on how the rows were cut into steps."""
        times, values = self._recording.times[start:end], self._recording.values[:, start:end]
        return zlib.crc32(np.column_stack([times, *values.view(np.int64)]).tobytes(), so_far)

    def _schedule(self, times: Times, row: int, now: int) -> Times:
        """The tick at which each row is due, in whole microseconds."""
        if self.speed == "max" or row == len(times):
            return np.full(len(times), now)
        delays: Times = ((times - times[row]) / self.speed).astype(np.int64)
        return (now + delays) // 1000 * 1000

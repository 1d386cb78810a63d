"""The channels that a model or a formula reads, which may come from several sensors at their own times."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from sixc_core.data.batch import Batch, Channel, Layout, Values
from sixc_core.data.config import Settings


class ModelSettings(Settings, frozen=True, kw_only=True):
    file: Path
    sensor: str | None = None
    inputs: dict[str, str] = {}
    """The model's name for an input, and the channel that supplies it."""


class Inputs:
    def __init__(self, channels: Sequence[Channel]) -> None:
        self.channels = list(channels)
        self.heard = np.full(len(channels), -np.inf)
        """The time of each one's held value."""
        self._lines: dict[int, dict[int, int]] = {}
        self._held = np.full(len(channels), np.nan)
        self._lasts_ns = np.array([channel.stale_after_ns or np.inf for channel in channels])

    def lines_in(self, layout: Layout) -> dict[int, int]:
        """For each input that this layout holds, its line there."""
        if (lines := self._lines.get(layout.id)) is None:
            lines = self._lines[layout.id] = {
                position: layout.names.index(channel.name)
                for position, channel in enumerate(self.channels)
                if channel.name in layout.names
            }
        return lines

    def hold(self, batch: Batch, lines: dict[int, int]) -> None:
        for position, line in lines.items():
            self._held[position] = batch.values[line, -1]
            self.heard[position] = batch.times[-1]

    def inherit(self, old: "Inputs") -> None:
        """Take over held values, which a channel that reports only on change would not send again."""
        for position, channel in enumerate(self.channels):
            if channel in old.channels:
                there = old.channels.index(channel)
                self._held[position], self.heard[position] = old._held[there], old.heard[there]

    def drop(self, names: Collection[str]) -> bool:
        """Forget the held values of these channels. Tells whether any of them is an input."""
        among = [channel.name in names for channel in self.channels]
        self._held[among] = np.nan
        return any(among)

    def gather(self, batch: Batch, lines: dict[int, int]) -> Values:
        """A line per input: from the batch, or else its held value for as long as that is fresh."""
        present = batch.values.take(list(lines.values()), axis=0)
        if len(lines) == len(self.channels):
            return present
        fresh = batch.times - self.heard[:, None] <= self._lasts_ns[:, None]
        values = np.where(fresh, self._held[:, None], np.nan)
        values[list(lines)] = present
        return values

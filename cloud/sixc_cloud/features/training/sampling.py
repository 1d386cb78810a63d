"""Reading spans of history in bounded memory and time: if they hold too much, stretches from all over."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sixc_cloud.features.training.channels import at_present_rate
from sixc_cloud.features.training.recordings import stored_recordings
from sixc_cloud.features.training.spans import joined, within
from sixc_cloud.platform.db.database import Database
from sixc_cloud.readings.series import History, Series
from sixc_cloud.readings.streams import Stream
from sixc_core.data.batch import Channel
from sixc_core.data.instants import LATEST
from sixc_core.data.ranges import Span
from sixc_models.recordings.recording import Recording

CLASS_COLUMN = "labelled_as"

_BUCKETS = 4000
_MOST_STRETCHES, _SHORTEST_STRETCH = 200, 5000
_FINEST_NS = 100_000  # a single reading's width, which a float must resolve after years
_GOLDEN = 0.6180339887
# Reading across a hole of fewer rows costs less than starting again behind it.
_HOLE_ROWS = 20_000


class Sampler:
    def __init__(
        self, database: Database, streams: Sequence[Stream], channels: Sequence[Channel], most_values: int
    ) -> None:
        self._database, self._streams = database, at_present_rate(streams, channels[0])
        self._names, self._period_ns = [each.name for each in channels], channels[0].period_ns
        self.most_rows = most_values // (len(channels) + 1)
        self.stored_rows = 0
        """About how many the spans of the last call hold, if it did not read them all."""

    def read(self, groups: Mapping[str, list[Span]], most_rows: int | None = None) -> Recording | None:
        """`CLASS_COLUMN` has each row's group. Small groups are read whole, and the others share the rest."""
        censuses = {name: self._census(spans) for name, spans in groups.items() if spans}
        room, parts, self.stored_rows = most_rows or self.most_rows, [], 0
        for number, (name, census) in enumerate(sorted(censuses.items(), key=lambda each: each[1].rows)):
            share = room // (len(censuses) - number)
            if census.rows > share:
                self.stored_rows = sum(each.rows for each in censuses.values())
            starts = census.starts(share)
            for bounds in zip(starts, [*starts[1:], LATEST], strict=True):
                for part in self._stretch(within(census.spans, bounds), share // len(starts)):
                    parts.append((name, part))
                    room -= len(part)
        return _in_order(parts) if parts else None

    def _census(self, spans: list[Span]) -> "_Census":
        with self._database.read() as connection:
            history = History(connection, self._streams, self._names[0])
            return _Census(history.series(spans[0][0], spans[-1][1] - 1, _BUCKETS), spans)

    def _stretch(self, spans: list[Span], rows: int) -> Iterator[Recording]:
        """The first `rows` of these spans."""
        edges, hole_ns = np.ravel(spans), _HOLE_ROWS * self._period_ns
        for start, beyond in joined((start, end + hole_ns) for start, end in spans):
            for part in stored_recordings(
                self._database, self._streams, self._names, start, beyond - hole_ns - 1
            ):
                inside = np.flatnonzero(np.searchsorted(edges, part.times, "right") % 2)[:rows]
                if len(inside):
                    yield part[inside]
                if not (rows := rows - len(inside)):
                    return


class _Census:
    """Where the rows of some spans lie, as far as a chart's buckets tell."""

    def __init__(self, series: Series, spans: list[Span]) -> None:
        self.spans, self._times = spans, series.time
        edges, opens = np.ravel(spans) - spans[0][0], series.time - spans[0][0]
        closes = np.minimum(opens + max(series.width_ns, _FINEST_NS), edges[-1])
        covered_ns = np.cumsum(np.diff(edges, prepend=0) * (np.arange(len(edges)) % 2))
        inside_ns = np.interp(closes, edges, covered_ns) - np.interp(opens, edges, covered_ns)
        self._before = np.append(0, np.cumsum(series.count * inside_ns / np.maximum(closes - opens, 1)))
        self.rows = round(self._before[-1])

    def starts(self, most_rows: int) -> list[int]:
        """They are uneven, so that they cannot all fall on one hour of the day."""
        if self.rows <= 0.98 * most_rows or not self.rows:
            return [self.spans[0][0]]
        numbers = np.arange(np.clip(most_rows // _SHORTEST_STRETCH, 1, _MOST_STRETCHES))
        slack = max(0, 1 - most_rows / self.rows)
        firsts = (numbers + slack * (numbers * _GOLDEN % 1)) * self.rows / len(numbers)
        return sorted(set(self._times[np.searchsorted(self._before, firsts, "right") - 1].tolist()))


def _in_order(parts: list[tuple[str, Recording]]) -> Recording:
    times = np.concatenate([part.times for _, part in parts])
    values = np.concatenate([part.values for _, part in parts], axis=1)
    classes = np.repeat(np.array([name for name, _ in parts], object), [len(part) for _, part in parts])
    whole = replace(parts[0][1], times=times, values=values, texts={CLASS_COLUMN: classes})
    return whole if (np.diff(times) >= 0).all() else whole[np.argsort(times, kind="stable")]

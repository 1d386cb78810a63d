"""Stored readings as `Recording`s, with the rows that a model on the device would have seen.

This needs the `train` extra, so the cloud's own process does not import it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sixc_cloud.platform.db.database import Database
from sixc_cloud.readings.export import read_table
from sixc_cloud.readings.series import History
from sixc_cloud.readings.streams import Stream, latest_readings
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.data.names import channel_name, suggest
from sixc_core.errors import DataError
from sixc_models.recordings.recording import Recording

_FOR_GOOD_NS = 2**61


def stored_recordings(
    database: Database, of_device: Sequence[Stream], names: Sequence[str], start: int, end: int
) -> Iterator[Recording]:
    """A range in consecutive parts of bounded size, with a line per channel. Both ends count.

    There is a row for each reading of the first channel. Any other has its latest value there, for as long
    as that is fresh. The headings are the channels' names.
    """
    known = latest_readings(of_device)
    for name in names:
        if name not in known:
            raise DataError(f"there is no channel {name[:200]!r}; {suggest(name[:200], known)}")
    channels = [known[name].channel for name in names]
    holds_ns = [min(each.stale_after_ns or _FOR_GOOD_NS, _FOR_GOOD_NS) for each in channels]
    held = [(EARLIEST, np.nan), *_held_before(database, of_device, names[1:], start)]
    columns, units = tuple(map(channel_name, names)), tuple(each.unit for each in channels)
    filled = {
        column: hold_ns
        for column, name, hold_ns in zip(columns, names, holds_ns, strict=True)
        if any(names[0] in each.layout.names and name not in each.layout.names for each in of_device)
    }
    for times, values in read_table(database, of_device, names, max(start, EARLIEST), min(end, LATEST)):
        paced = ~np.isnan(values[0])
        row_times, rows = times[paced], values[:, paced]
        for line in range(1, len(names)):
            present = ~np.isnan(values[line])
            heard, heard_values = (
                np.append(held[line][0], times[present]),
                np.append(held[line][1], values[line, present]),
            )
            held[line] = int(heard[-1]), float(heard_values[-1])
            if len(missing := np.flatnonzero(np.isnan(rows[line]))):
                last = np.searchsorted(heard[1:], row_times[missing], "right")
                fresh = row_times[missing] - heard[last] <= holds_ns[line]
                rows[line, missing] = np.where(fresh, heard_values[last], np.nan)
        if len(row_times):
            yield Recording(
                columns, row_times, rows, units, tuple(names), source="the stored data", holds_ns=filled
            )


def _held_before(
    database: Database, of_device: Sequence[Stream], names: Sequence[str], start: int
) -> list[tuple[int, float]]:
    with database.read() as connection:
        lasts = [History(connection, of_device, name).until(start - 1, 1) for name in names]
    return [
        (int(times[0]), float(values[0, 0])) if len(times) else (EARLIEST, np.nan) for times, values in lasts
    ]

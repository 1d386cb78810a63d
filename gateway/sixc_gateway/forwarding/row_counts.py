"""How many rows each device has numbered in its latest runs, for a restored cloud to count what it lost."""

from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol.parcel import EVENTS, Parcel
from sixc_core.protocol.recall import MAX_COUNTED_RUNS, RowCount, RowCounts

# Of all a device's runs together, so that they fit one message.
_MAX_STREAMS = 4096


class RowCounter:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._counts: dict[str, RowCounts] = {}

    def of(self, device: str) -> RowCounts:
        if device not in self._counts:
            self._counts[device] = self._outbox.recall(f"rows/{device}", RowCounts, {})
        return self._counts[device]

    def count(self, parcel: Parcel) -> None:
        """Each run begins and ends with an event. Only then is it noted: one that goes on is heard again."""
        runs = self.of(parcel.device)
        if parcel.layout == EVENTS:
            self._outbox.note(f"rows/{parcel.device}", runs)
        elif count := runs.get(parcel.run, {}).get(parcel.layout):
            count.rows = max(count.rows, parcel.end)
        else:
            width = len(self._outbox.layouts[parcel.layout].channels)
            runs.setdefault(parcel.run, {})[parcel.layout] = RowCount(parcel.end, width or 1)
            while len(runs) > MAX_COUNTED_RUNS or sum(map(len, runs.values())) > _MAX_STREAMS:
                del runs[next(iter(runs))]

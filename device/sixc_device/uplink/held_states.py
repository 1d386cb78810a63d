"""The last row of each output and input that reports only on change.

After a step of the clock they are sent again, since the time that they had may be wrong for days to come.
"""

from collections.abc import Container, Iterator

from sixc_core.data.batch import Batch


class HeldStates:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, ...], Batch] = {}

    def note(self, batch: Batch) -> None:
        if all(not each.period_ns and each.kind in ("state", "output") for each in batch.layout.channels):
            self._rows[batch.layout.names] = batch[len(batch) - 1 :]

    def repeat(self, now: int, working: Container[str]) -> Iterator[Batch]:
        """Of the sensors and outputs that are `working`."""
        for names, row in self._rows.items():
            if names[0].partition(".")[0] in working:
                yield Batch.row(row.layout, now, row.values[:, 0].tolist())

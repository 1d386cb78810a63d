"""Numbers the rows of one run and packs them into parcels."""

from collections import Counter
from collections.abc import Sequence

from sixc_core.data.batch import Batch
from sixc_core.data.encoding import encode_events, encode_rows
from sixc_core.data.events import Event, RunEnd
from sixc_core.forwarding.outbox import Outbox
from sixc_core.protocol.parcel import EVENTS, Lane, Parcel, max_rows
from sixc_core.runtime.clock import ESTIMATED, UTC


class Packer:
    def __init__(self, outbox: Outbox, device: str = "", run: int | None = None) -> None:
        """Two packers for one device must not have the same run."""
        self._run = outbox.run if run is None else run
        self._outbox = outbox
        self._device = device
        self._rows: Counter[int] = Counter()

    def pack(self, batch: Batch, lane: Lane, *, recorded: bool = False) -> None:
        """Times are this boot's ticks or, if `recorded`, UTC already."""
        self._outbox.learn(batch.layout)
        clock, offset = self._basis(recorded)
        times, step = batch.times + offset, max_rows(batch.layout)
        for start in range(0, len(batch), step):
            part = times[start : start + step]
            body = encode_rows(part, batch.values[:, start : start + step])
            self._add(batch.layout.id, len(part), clock, 0, body, lane)

    def pack_events(self, events: Sequence[Event], *, recorded: bool = False) -> None:
        for event in events:
            self._add(EVENTS, 1, *self._basis(recorded), encode_events([event]), Lane.URGENT)

    def end_run(self) -> None:
        self.pack_events([RunEnd(self._outbox.clock.ticks(), dict(self._rows))])

    def _basis(self, recorded: bool) -> tuple[int, int]:
        """An offset that is right now is applied now: a later one would carry the drift in between."""
        clock = self._outbox.clock
        if recorded:
            return UTC, 0
        # A device's first readings stay in ticks, since its gateway may yet prove its clock wrong.
        if not clock.exact or not (self._device or clock.checked):
            return clock.boot, 0
        return ESTIMATED if clock.doubtful else UTC, clock.anchor.offset

    def _add(self, layout: int, rows: int, clock: int, offset: int, body: bytes, lane: Lane) -> None:
        parcel = Parcel(self._device, self._run, layout, self._rows[layout], rows, clock, offset, body)
        self._rows[layout] += rows
        self._outbox.add(parcel, lane)

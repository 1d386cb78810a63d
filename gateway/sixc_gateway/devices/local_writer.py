"""Packs what the gateway itself has to say about a device: a source's readings, a model's results, alerts."""

from collections.abc import Callable, Sequence

from sixc_core.data.batch import Batch, digest63
from sixc_core.data.events import Event
from sixc_core.data.names import FOUND_KEY_PREFIX
from sixc_core.forwarding.outbox import Outbox
from sixc_core.forwarding.packer import Packer
from sixc_core.protocol.parcel import Lane


class LocalWriter:
    """Times are the gateway's ticks unless they are `recorded`."""

    def __init__(self, outbox: Outbox, save: Callable[[], object]) -> None:
        # Not the outbox's own run, in which the cloud rules number their alerts about the same devices.
        self.run = digest63(b"scribe %d" % outbox.run)
        self.closed = False
        self.outbox = outbox
        self.save = save
        """Commits the outbox now, for what a crash must not undo."""
        self._packers: dict[str, Packer] = {}

    def write(self, device: str, batch: Batch, *, recorded: bool = False) -> None:
        self._packer(device).pack(batch, Lane.LIVE, recorded=recorded)

    def write_events(self, device: str, events: Sequence[Event]) -> None:
        self._packer(device).pack_events(events)

    def share_clock(self, device: str) -> None:
        """Ticks that are filed under the device are then placed as soon as we know the time."""
        if not (clock := self.outbox.clock).exact:
            clock.meet(device, clock.anchor, clock.ticks())

    def close(self) -> None:
        self.closed = True
        for device in self._packers:
            self._packer(device).end_run()

    def _packer(self, device: str) -> Packer:
        self.share_clock(device)
        if device not in self._packers:
            self._packers[device] = Packer(self.outbox, device, self.run)
            if not device.startswith(FOUND_KEY_PREFIX):
                # Its agent has a run of its own, beside which an open one would show as a gap.
                self._packers[device].end_run()
        return self._packers[device]

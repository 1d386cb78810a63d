"""Where readings and events wait for the forwarder, so that deciding never waits for a disk or a link."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from sixc_core.data.batch import Batch
from sixc_core.data.events import Event
from sixc_core.protocol.parcel import Lane

# This much is packed without waiting for the flush.
_HURRY_AT_CELLS = 100_000


@dataclass
class Contents:
    """`recorded` says that times are a recording's own UTC, not ticks."""

    batches: dict[tuple[int, Lane, bool], list[Batch]] = field(default_factory=lambda: defaultdict(list))
    """By layout, lane and `recorded`."""
    events: dict[bool, list[Event]] = field(default_factory=lambda: defaultdict(list))
    notes: dict[str, bytes] = field(default_factory=dict)
    """State that goes with these readings. It is on disk before any of them is sent."""
    cells: int = 0


class SendBuffer:
    def __init__(self, wake: Callable[[], object] = lambda: None) -> None:
        """`wake` is for the forwarder: when there is something to send, and when that turns urgent."""
        self.lock = threading.RLock()
        """The pipeline holds it for a whole step, so that the forwarder never takes half of one."""
        self.loaded = self.urgent = self.congested = self.health_is_new = False
        self._wake = wake
        self._contents = Contents()

    def add(self, batch: Batch, lane: Lane = Lane.LIVE, *, recorded: bool = False) -> None:
        with self.lock:
            self._contents.batches[batch.layout.id, lane, recorded].append(batch)
            self._contents.cells += batch.values.size
            self._announce(urgent=lane is Lane.URGENT or self.full)

    def add_event(self, event: Event, *, recorded: bool = False) -> None:
        with self.lock:
            self._contents.events[recorded].append(event)
            self._announce(urgent=True)

    def note(self, key: str, content: bytes) -> None:
        with self.lock:
            self._contents.notes[key] = content
            self._announce(urgent=False)

    def health_changed(self) -> None:
        self.health_is_new = True
        self._wake()

    @property
    def full(self) -> bool:
        return self._contents.cells >= _HURRY_AT_CELLS

    def empty(self) -> Contents:
        with self.lock:
            contents, self._contents = self._contents, Contents()
            self.loaded = self.urgent = False
        return contents

    def _announce(self, *, urgent: bool) -> None:
        if not self.loaded or (urgent and not self.urgent):
            self.loaded, self.urgent = True, urgent
            self._wake()

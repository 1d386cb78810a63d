"""Where readings and events wait for the forwarder, so that deciding never waits for a disk or a link."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from sixc_core.data.batch import Batch
from sixc_core.data.events import Event
from sixc_core.protocol.parcel import Lane

# A load this large is packed without waiting for the flush.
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
    def __init__(self) -> None:
        self.lock = threading.RLock()
        """The pipeline holds it for a whole step, so that a load never has half of one."""
        self.on_news: Callable[[], object] = lambda: None
        """Called when a load begins, and when it turns urgent."""
        self.loaded = self.urgent = False
        self.congested = False
        self._load = Contents()

    def add(self, batch: Batch, lane: Lane = Lane.LIVE, *, recorded: bool = False) -> None:
        with self.lock:
            self._load.batches[batch.layout.id, lane, recorded].append(batch)
            self._load.cells += batch.values.size
            self._announce(urgent=lane is Lane.URGENT or self.full)

    def add_event(self, event: Event, *, recorded: bool = False) -> None:
        with self.lock:
            self._load.events[recorded].append(event)
            self._announce(urgent=True)

    def note(self, key: str, content: bytes) -> None:
        with self.lock:
            self._load.notes[key] = content
            self._announce(urgent=False)

    @property
    def full(self) -> bool:
        return self._load.cells >= _HURRY_AT_CELLS

    def empty(self) -> Contents:
        with self.lock:
            load, self._load = self._load, Contents()
            self.loaded = self.urgent = False
        return load

    def _announce(self, *, urgent: bool) -> None:
        if not self.loaded or (urgent and not self.urgent):
            self.loaded, self.urgent = True, urgent
            self.on_news()

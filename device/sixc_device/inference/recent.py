"""The latest batches of each layout, with which a new model fills its window before it takes over."""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from operator import itemgetter
from typing import TYPE_CHECKING

from sixc_core.data.batch import Batch, Layout

if TYPE_CHECKING:
    from sixc_models.runtime.detector import Detector

_BATCHES_IF_READ, _BATCHES_OTHERWISE = 1024, 32
_MOST_VALUES = 65_536
_FEW_VALUES = _MOST_VALUES // _BATCHES_IF_READ

_Tail = deque[tuple[int, Batch]]


class Recent:
    def __init__(self) -> None:
        self.serial = 0
        """Of the latest batch."""
        self._tails: dict[int, _Tail] = {}
        self._read: Collection[str] = ()

    def add(self, batches: list[Batch]) -> None:
        for batch in batches:
            if (tail := self._tails.get(batch.layout.id)) is None:
                tail = self._tails[batch.layout.id] = self._tail(batch.layout)
            self.serial += 1
            tail.append((self.serial, batch))
            if (size := batch.values.size) > _FEW_VALUES:
                while (len(tail) - 1) * size > _MOST_VALUES:
                    tail.popleft()

    def favour(self, channels: Collection[str]) -> None:
        """Keep more of these, as a model's successor is likely to read what it reads."""
        self._read = channels
        self._tails = {key: self._tail(tail[0][1].layout, tail) for key, tail in self._tails.items()}

    def forget(self, gone: Callable[[str], bool]) -> None:
        self._tails = {
            key: tail for key, tail in self._tails.items() if not any(map(gone, tail[0][1].layout.names))
        }

    def needed_by(self, detector: "Detector", after: int) -> list[Batch]:
        """Oldest first: those since the serial `after` that its next decision depends on."""
        lines_in = detector.inputs.lines_in
        tails = [tail for tail in self._tails.values() if lines_in(tail[0][1].layout)]
        entries = sorted((each for tail in tails for each in tail if each[0] > after), key=itemgetter(0))
        needed: list[Batch] = []
        rows, held = detector.memory_rows, set()
        for _, batch in reversed(entries):
            leads = 0 in lines_in(batch.layout)
            if rows > 0 and leads:
                needed.append(batch[-rows:])
                rows -= len(batch)
            elif rows > 0:
                needed.append(batch)
            elif not leads and batch.layout.id not in held:  # what another sensor said last before then
                needed.append(batch)
                held.add(batch.layout.id)
        return needed[::-1]

    def _tail(self, layout: Layout, entries: Iterable[tuple[int, Batch]] = ()) -> _Tail:
        read = any(name in self._read for name in layout.names)
        return deque(entries, _BATCHES_IF_READ if read else _BATCHES_OTHERWISE)

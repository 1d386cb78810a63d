"""Sets of row numbers, held as ranges: a run that arrives in order costs two integers."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Span = tuple[int, int]
"""The first number, and the one after the last."""


class Ranges:
    def __init__(self, edges: Iterable[int] = ()) -> None:
        self.edges = list(edges)
        """Ascending; they alternate between a range's start and its end."""

    def __iter__(self) -> Iterator[Span]:
        return zip(self.edges[::2], self.edges[1::2], strict=True)

    def __len__(self) -> int:
        return sum(end - start for start, end in self)

    @property
    def end(self) -> int:
        return self.edges[-1] if self.edges else 0

    def missing(self, start: int, end: int) -> list[Span]:
        """The parts of a span that are not in the set."""
        low, high = bisect_right(self.edges, start), bisect_left(self.edges, end)
        cuts = _if_outside(start, low) + self.edges[low:high] + _if_outside(end, high)
        return list(zip(cuts[::2], cuts[1::2], strict=True)) if start < end else []

    def add(self, start: int, end: int) -> None:
        if start < end:
            low, high = bisect_left(self.edges, start), bisect_right(self.edges, end)
            self.edges[low:high] = _if_outside(start, low) + _if_outside(end, high)


def _if_outside(number: int, edges_before: int) -> list[int]:
    """A number is a new edge unless a range has it, as one does after an odd count of edges."""
    return [] if edges_before % 2 else [number]

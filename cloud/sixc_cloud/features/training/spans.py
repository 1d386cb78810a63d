"""Sums and differences of spans of time."""

from collections.abc import Iterable

from sixc_core.data.ranges import Ranges, Span


def joined(spans: Iterable[Span]) -> list[Span]:
    """In order, and without overlaps."""
    return list(iter(_ranges(spans)))  # its `len` counts nanoseconds, which `list` would make room for


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    taken = _ranges(holes)
    return [part for span in joined(spans) for part in taken.missing(*span)]


def within(spans: Iterable[Span], bounds: Span) -> list[Span]:
    clipped = ((max(start, bounds[0]), min(end, bounds[1])) for start, end in spans)
    return [(start, end) for start, end in clipped if start < end]


def _ranges(spans: Iterable[Span]) -> Ranges:
    ranges = Ranges()
    for span in sorted(spans):
        ranges.add(*span)
    return ranges

"""Tables for the terminal: plain columns, so that `grep` and `awk` work on them."""

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(headings), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def printable(cell: object) -> str:
    """Text from a device must not reach the terminal as control codes."""
    return "".join(character if character.isprintable() else " " for character in str(cell))

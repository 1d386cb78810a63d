"""Numbers and lengths of time as people read them. `static/wording.js` writes them alike in the browser."""

from collections.abc import Sequence
from typing import NamedTuple

from sixc_core.data.durations import spell


class StageCard(NamedTuple):
    """One in a row of stages: of the six Cs, or of a staged change."""

    name: str
    job: str
    tone: str
    state: str


def number(value: float | None) -> str:
    """About four significant digits."""
    if value is None or value != value:
        return "–"
    size = abs(value)
    if size >= 1e9 or 0 < size < 1e-4:
        return f"{value:.2e}"
    return f"{value:,.0f}" if size >= 1000 else f"{value:.4g}"


def duration(seconds: float) -> str:
    return spell(max(0, round(seconds) or seconds))


def state(value: float | None, labels: Sequence[str]) -> str:
    """A label, on or off, or a dimmed output's level."""
    names = dict(enumerate(labels or ("Off", "On")))
    if value is not None and not labels and 0 < value < 1:
        return f"{100 * value:.0f} %"
    return next((name for index, name in names.items() if index == value), number(value))


def sentence(reason: str) -> str:
    """A message on a line of its own. A name at its start must not get a capital."""
    if reason.startswith(
        ("it ", "its ", "the ", "in ", "a ", "no ", "there ", "roll-out ", "rolled ", "too ")
    ):
        reason = reason[0].upper() + reason[1:]
    return reason if not reason or reason.endswith((".", "?")) else f"{reason}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")

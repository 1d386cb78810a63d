"""What is known about a model's quality, apart from how it is shown."""

from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct, field

from sixc_core.data.batch import Values

Style = Literal["share", "number", "count"]
_CHART_POINTS = 400


def written(value: float, style: Style = "number") -> str:
    if not np.isfinite(value):
        return "-"
    if style == "share":
        return f"{100 * value:.1f} %"
    return f"{value:,.0f}" if style == "count" or abs(value) >= 1000 else f"{value:.3g}"


class Figure(Struct):
    key: str
    label: str
    value: float
    style: Style = "number"
    interval: tuple[float, float] | None = None
    """95 %, from a block bootstrap."""
    baseline: float | None = None

    @property
    def cells(self) -> tuple[str, str, str]:
        """The value, the interval and the baseline as text."""
        interval = " to ".join(written(edge, self.style) for edge in self.interval or ())
        return (
            written(self.value, self.style),
            interval,
            "" if self.baseline is None else written(self.baseline, self.style),
        )


class Table(Struct):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    shades: list[list[float]] = []
    """For the cells after a row's first: from 0 to 1."""


class Line(Struct):
    name: str
    x: list[float]
    y: list[float]
    reference: bool = False
    """A threshold or a baseline, not a result."""

    @classmethod
    def of(cls, name: str, x: Values, y: Values, *, reference: bool = False) -> "Line":
        """A long series keeps each stretch's peak."""
        edges = np.unique(np.linspace(0, len(x), _CHART_POINTS, endpoint=False).astype(int))
        return cls(name, x[edges].tolist(), np.fmax.reduceat(y, edges).tolist(), reference)


class Chart(Struct):
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    spans: list[tuple[float, float]] = []
    """Stretches of x to shade."""
    note: str = ""


class Report(Struct):
    task: str
    verdict: str
    useful: bool
    """False if the model is no better than the trivial baseline, or not fit for use."""
    basis: str = ""
    """What the figures were measured on."""
    baseline: str = ""
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __getitem__(self, key: str) -> float:
        """A figure's value."""
        return {figure.key: figure.value for figure in self.figures}[key]

    def to_json(self) -> bytes:
        summary = {
            "task": self.task,
            "verdict": self.verdict,
            "useful": self.useful,
            "basis": self.basis,
            "metrics": {figure.key: figure.value for figure in self.figures},
            "intervals": {figure.key: figure.interval for figure in self.figures if figure.interval},
            "baseline": {f.key: f.baseline for f in self.figures if f.baseline is not None},
            "warnings": self.warnings,
            "tables": {table.title: [table.header, *table.rows] for table in self.tables},
        }
        return msgspec.json.format(msgspec.json.encode(summary))

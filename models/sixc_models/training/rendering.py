"""A report in the terminal, and as one HTML page that needs nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files

import jinja2
import numpy as np
import rich.box
import rich.progress
import rich.table
from rich.console import Console
from rich.text import Text

from sixc_models.training.report import Chart, Report, Table
from sixc_models.training.trained import Progress

_WIDTH, _HEIGHT = 1000, 1000
"""Of a chart's own coordinates; the page stretches them."""


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On stderr, if that is a terminal."""
    console = Console(stderr=True)
    columns = rich.progress.BarColumn(20), rich.progress.TimeElapsedColumn(), "{task.description}"
    with rich.progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda doing, done: bar.update(task, description=doing, completed=done)


def figure_table(report: Report) -> Table:
    header = ["Figure", "Value", "95 % interval", report.baseline[:1].upper() + report.baseline[1:]]
    rows = [[figure.label, *figure.cells] for figure in report.figures]
    used = [n for n in range(len(header)) if any(row[n] for row in rows)]
    note = f"Measured with the model's file on {report.basis}." if report.basis else ""
    return Table("Results", [header[n] for n in used], [[row[n] for n in used] for row in rows], note)


def print_report(report: Report) -> None:
    """The verdict comes last, where a terminal leaves the eye."""
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    for table in (*reversed(report.tables), figure_table(report)):
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for n, heading in enumerate(table.header):
            shown.add_column(
                _plain(heading), justify="left" if _is_words(table, n) else "right", overflow="fold"
            )
        for row in table.rows:
            shown.add_row(*map(_plain, row))
        console.print(Text(table.title, "bold"), shown, sep="\n")
        console.print(Text(f"{table.note}\n" if table.note else "", "dim"))
    for warning in report.warnings:
        console.print(_plain(f"Note: {warning}"), style="yellow")
    console.print(_plain(report.verdict), style="bold green" if report.useful else "bold red")


def html_report(report: Report, title: str) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        title=title, report=report, results=figure_table(report), plot=_plot, is_words=_is_words
    )


def _plain(text: str) -> Text:
    """Labels come from users' files, and must not steer the terminal."""
    return Text("".join(letter if letter.isprintable() else " " for letter in text))


def _is_words(table: Table, column: int) -> bool:
    return column == 0 or any(row[column][:1].isalpha() for row in table.rows)


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    ticks: list[float]

    @classmethod
    def over(cls, values: list[float], *, padded: bool) -> "_Axis":
        finite = [value for value in values if np.isfinite(value)]
        low, high = min([0.0, *finite]), max([0.0, *finite])
        rough = (high - low or 1) / 5
        power = 10.0 ** np.floor(np.log10(rough))
        step = float(next(power * n for n in (1, 2, 5, 10) if power * n >= rough * 0.999))
        if padded or high == low:
            high = max(float(np.ceil(high / step - 1e-6)), 1) * step
        return cls(low, high, (np.arange(np.ceil(low / step), high / step + 1e-6) * step).tolist())

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def _plot(chart: Chart) -> dict[str, object]:
    x = _Axis.over([value for line in chart.lines for value in line.x], padded=False)
    y = _Axis.over([value for line in chart.lines for value in line.y], padded=True)
    paths = []
    for line in chart.lines:
        commands, drawing = [], False
        for across, up in zip(line.x, line.y, strict=True):
            if np.isfinite(up):
                point = f"{x.share(across) * _WIDTH:.1f},{(1 - y.share(up)) * _HEIGHT:.1f}"
                commands.append(f"L{point}" if drawing else f"M{point}h0")
            drawing = bool(np.isfinite(up))
        paths.append("".join(commands))
    return {"x": x, "y": y, "paths": paths}

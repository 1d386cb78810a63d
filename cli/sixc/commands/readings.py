"""`sixc export` and `sixc import`."""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from math import isinf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sixc.client import Client
from sixc.options import Device
from sixc.read_options import reads_recordings
from sixc_core.errors import ConfigError, DataError
from sixc_models.recordings.read_options import ReadOptions

if TYPE_CHECKING:
    from sixc_models.training import Recording

_TIME_HELP = "ISO 8601 (UTC unless it has an offset), or an age such as 2h."
# The cloud's ingest waits while it stores a block.
_CELLS_PER_BLOCK = 100_000
# A heading from `sixc export` or `sixc device record` keeps its dot, and so finds its channel again.
_CHANNEL = re.compile(r"[a-z][a-z0-9_]*\.[a-z0-9_]+")


def export(
    device: Device,
    channel: Annotated[
        list[str] | None,
        typer.Option(metavar="C", help="Repeat it for more. [default: all but the agent's own]"),
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="T", help=_TIME_HELP)] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="T", help="Likewise. Both ends are included.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: stdout]")
    ] = None,
    form: Annotated[
        Literal["csv", "parquet"] | None,
        typer.Option("--format", help="[default: by the file's ending, or csv]"),
    ] = None,
) -> None:
    """Write a device's readings as CSV or Parquet: time, then a column per channel."""
    form = form or ("parquet" if output and output.suffix.lower() == ".parquet" else "csv")
    if form == "parquet" and not output and sys.stdout.isatty():
        raise ConfigError("Parquet is not text: add -o FILE")
    Client.configured().download(
        output, "devices", device, "export", channel=channel, from_=start, to=end, format=form
    )


@reads_recordings
def import_(
    device: Annotated[str, typer.Argument(metavar="DEVICE", help="It is made if it is new.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or other text, xlsx or Parquet.")],
    reading: ReadOptions,
) -> None:
    """Add a file's readings to a device. What is stored already is skipped."""
    from sixc_models.recordings.recording import read_recording

    client, recording = Client.configured(), read_recording(file, reading, now=time.time_ns())
    if not recording.dated:
        raise DataError(
            f"{file} has no dates, so its readings have no place in a history: add a column of times"
        )
    names = [
        heading if _CHANNEL.fullmatch(heading) else name
        for name, heading in zip(recording.names, recording.headings, strict=True)
    ]
    channels = [
        {"name": name, "unit": unit, "period_ns": recording.period_ns}
        for name, unit in zip(names, recording.units, strict=True)
    ]
    counts: Counter[str] = Counter()
    for block in _blocks(recording):
        body = {"channels": channels, "time_ns": block.times.tolist(), "values": _json_values(block)}
        counts.update(client.call("POST", "devices", device, "import", body=body))
    print(f"{device}: added {counts['added']:,} readings of {', '.join(names)}")
    if counts["known"]:
        print(f"{counts['known']:,} were stored already")
    if counts["beside"]:
        print(f"{counts['beside']:,} of those added have the time of a stored reading, but another value")


def _blocks(recording: "Recording") -> Iterator["Recording"]:
    """Never cut between rows with the same time."""
    start, step = 0, max(1, _CELLS_PER_BLOCK // (len(recording.names) + 1))
    while start < len(recording):
        last = recording.times[min(start + step, len(recording)) - 1]
        end = int(recording.times.searchsorted(last, "right"))
        yield recording[start:end]
        start = end


def _json_values(block: "Recording") -> list[list[float | str]]:
    """NaN becomes null by itself. So would infinity, which is a value."""
    lines: list[list[float | str]] = block.values.tolist()
    if (abs(block.values) == float("inf")).any():
        return [[str(value) if isinf(float(value)) else value for value in line] for line in lines]
    return lines

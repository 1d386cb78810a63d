"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Device = Annotated[str, typer.Argument(metavar="DEVICE", help="As `sixc status` lists it.")]
DeviceFile = Annotated[Path, typer.Argument(metavar="device.toml", help="Its sensors, outputs and rules.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")]
DataFolder = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="DIR", help="Where it keeps its state. [default: under ~/.local/share/sixc]"
    ),
]
Join = Annotated[
    str | None,
    typer.Option(
        metavar="TOKEN", envvar="SIXC_JOIN", help="A token from `sixc enroll`, needed only the first time."
    ),
]

"""`sixc device`."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Annotated, TextIO

import typer

from sixc.commands.device_service import device_service
from sixc.data_folders import folder_of
from sixc.logs import start_logging
from sixc.options import DataFolder, DeviceFile, Join
from sixc.tables import print_table
from sixc_core.data.durations import Duration
from sixc_core.errors import ConfigError, SixcError, StorageError
from sixc_core.runtime.workers import Workers

device = typer.Typer()
device.add_typer(device_service)


@device.command()
def run(
    file: DeviceFile,
    data: DataFolder = None,
    join: Join = None,
    until_done: Annotated[
        bool,
        typer.Option("--until-done", help="Exit once every recording has ended and the gateway has it all."),
    ] = False,
) -> None:
    """Run the agent. It reads the sensors, runs the models and rules, and reports to the gateway."""
    from sixc_device.agent import run_agent

    start_logging()
    run_agent(file, folder_of("device", data), join, until_done=until_done)


@device.command()
def scan(
    file: Annotated[
        Path | None, typer.Argument(metavar="[device.toml]", help="Write here instead of to stdout.")
    ] = None,
    bus: Annotated[
        list[int] | None, typer.Option(metavar="N", help="An I2C bus to scan. [default: 1]")
    ] = None,
    serial: Annotated[
        bool, typer.Option("--serial", help="Also listen on the serial ports, which restarts an Arduino.")
    ] = False,
) -> None:
    """Find what is attached, and write a config to start from."""
    from sixc_device.sensors.scan import starter_config

    with _writing(file) as stream:
        stream.write(starter_config(bus or [1], serial))
    if file:
        print(f"wrote {file}; next: sixc device check {file}", file=sys.stderr)


@device.command()
def check(file: DeviceFile) -> None:
    """Validate a config and read each sensor once. No output is switched."""
    from sixc_device import diagnostics
    from sixc_device.config.plan import load_plan

    logging.disable()  # each fault is in the table
    findings = diagnostics.check(load_plan(file))
    print_table(("", "PART", "RESULT"), [("ok" if each.fine else "FAULT", *each[:2]) for each in findings])
    if faults := sum(not each.fine for each in findings):
        raise SixcError(f"{file} is valid, but {faults} of its parts did not work")


@device.command()
def record(
    file: DeviceFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="[default: stdout]")
    ] = None,
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="[default: until Ctrl-C]")
    ] = None,
    channel: Annotated[
        list[str] | None,
        typer.Option(metavar="C", help="A sensor or a channel; repeat it for more. [default: all]"),
    ] = None,
) -> None:
    """Write readings as CSV, to train on. They are calibrated and at their full rate. No rule runs."""
    from sixc_device import diagnostics
    from sixc_device.config.plan import load_plan

    plan, seconds = load_plan(file), Duration.parse(length) if length else inf
    channels = diagnostics.choose_channels(plan, channel or ())
    start_logging()
    sys.setswitchinterval(0.001)  # writing must not keep a fast sensor's FIFO waiting
    workers, end = Workers(), time.monotonic() + seconds
    workers.stop_on_signals()
    with _writing(output) as stream:
        rows = diagnostics.record(
            plan, channels, stream, lambda wait_s: workers.stopping.wait(wait_s) or time.monotonic() >= end
        )
        if not rows:
            raise SixcError(f"nothing was recorded: `sixc device check {file}` tells why")
    workers.raise_failure()
    print(f"recorded {rows} rows", file=sys.stderr)


@device.command()
def drivers(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Show this driver's wiring and settings.")
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="All of them in full, as in the docs.")
    ] = False,
) -> None:
    """List the drivers, or explain one."""
    from sixc_device.config import catalogue
    from sixc_device.drivers import DRIVERS, installed_drivers

    if markdown:
        sys.stdout.write(catalogue.manual())
    elif name:
        entry = catalogue.describe(name)
        channels = entry.channels and f"Channels: {entry.channels}"
        print("\n\n".join(filter(None, [entry.text, entry.example, channels])), end="\n\n")
        print_table(("SETTING", "DEFAULT", "MEANING"), entry.settings)
        common = ", ".join(setting.name for setting in catalogue.common_settings().settings)
        print(f"\nEvery sensor also takes {common}; `--markdown` explains them.")
    else:
        names = [*DRIVERS, *installed_drivers()]
        print_table(("DRIVER", "READS"), [(each, catalogue.describe(each).summary) for each in names])


@contextmanager
def _writing(file: Path | None) -> Iterator[TextIO]:
    """Never over a file that exists."""
    if not file:
        yield sys.stdout
        return
    try:
        with file.open("x", encoding="utf-8") as stream:
            yield stream
    except FileExistsError:
        raise ConfigError(f"{file} exists already: choose another name, or remove it") from None
    except OSError as error:
        raise StorageError(f"cannot write {file}: {error.strerror}") from None
    except SixcError:
        file.unlink()
        raise

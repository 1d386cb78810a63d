"""`sixc device install` and `uninstall`, and the two commands that the installed units call."""

from pathlib import Path
from typing import Annotated

import typer

from sixc.options import DataFolder
from sixc.services.buses import Bus
from sixc.services.options import (
    DryRun,
    JoinOnce,
    Root,
    SourceOption,
    UpgradesFrom,
    secret,
    uninstall_command,
)
from sixc.services.paths import Paths
from sixc_core.errors import ConfigError, SixcError
from sixc_core.runtime.folders import claimed, default_folder

device_service = typer.Typer()


@device_service.command()
def install(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[device.toml]", help="[default: the one it has, or a starter]"),
    ] = None,
    join: JoinOnce = None,
    enable: Annotated[
        list[Bus] | None, typer.Option(help="A bus to switch on; repeat for more. [default: i2c]")
    ] = None,
    source: SourceOption = None,
    upgrades_from: UpgradesFrom = None,
    root: Root = Path("/"),
    dry_run: DryRun = False,
) -> None:
    """Install the agent as a service, and start it. Run it again to change what you name."""
    from sixc.services import installer
    from sixc.services.host import Host

    order = installer.Order(
        "device", source, upgrades_from, file, secret(join, "join token"), buses=enable or ()
    )
    installer.install(Host(root, dry_run=dry_run), order)


device_service.command()(uninstall_command("device"))


@device_service.command()
def safe(data: DataFolder = None) -> None:
    """Set a stopped agent's outputs to their safe levels. The service does this after every stop."""
    from sixc_device.safe_levels import make_safe

    if not (folder := data or default_folder("device")).exists():
        raise ConfigError(
            f"no agent has run in {folder}: give its --data, which for the service is {Paths('device').data}"
        )
    with claimed(folder):
        problems = make_safe(folder)
    if not problems:
        print(f"{folder} has no record of any output")
    for name in (name for name, problem in problems.items() if not problem):
        print(f"{name} is at its safe level")
    if unsafe := [f"{name} may not be at its safe level: {why}" for name, why in problems.items() if why]:
        raise SixcError("; ".join(unsafe))


@device_service.command("boot-levels", hidden=True)
def boot_levels(root: Root = Path("/")) -> None:
    """Pass the outputs' safe levels on to the Pi's firmware."""
    from sixc.services.host import Host
    from sixc.services.raspberry import pass_on_boot_levels

    pass_on_boot_levels(Host(root), Paths("device"))

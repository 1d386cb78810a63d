"""What the three tiers' `install` and `uninstall` commands have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from sixc.prompts import ask_secret

SourceOption = Annotated[
    str | None,
    typer.Option(
        "--source",
        metavar="URL|FILE",
        help="A git+https URL or a wheel. [default: where this sixc came from]",
    ),
]
UpgradesFrom = Annotated[
    str | None,
    typer.Option(
        metavar="URL|DIR",
        help="The git+https URL or folder of wheels for `sixc upgrade`. [default: --source]",
    ),
]
JoinOnce = Annotated[
    str | None,
    typer.Option(
        "--join", metavar="TOKEN|-", help="From `sixc enroll`. `-` reads it from stdin, out of sudo's log."
    ),
]
Root = Annotated[Path, typer.Option(metavar="DIR", help="Work under this folder, such as a mounted SD card.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show each change, and make none.")]


def secret(written: str | None, what: str) -> str | None:
    return ask_secret(what).strip() if written == "-" else written


def uninstall_command(tier: str) -> Callable[..., None]:
    def uninstall(
        purge: Annotated[
            bool, typer.Option("--purge", help="Also delete its data, identity, config and user.")
        ] = False,
        root: Root = Path("/"),
        dry_run: DryRun = False,
    ) -> None:
        """Stop the service and remove it. Its data stays."""
        from sixc.services import installer
        from sixc.services.host import Host

        installer.uninstall(Host(root, dry_run=dry_run), tier, purge=purge)

    return uninstall

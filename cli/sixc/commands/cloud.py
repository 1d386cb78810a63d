"""`sixc cloud`."""

from pathlib import Path
from typing import Annotated

import typer

from sixc.data_folders import folder_of
from sixc.logs import start_logging
from sixc.options import DataFolder
from sixc.services.options import DryRun, Root, SourceOption, secret, uninstall_command
from sixc.tables import printable
from sixc_core.data.instants import iso
from sixc_core.errors import ConfigError
from sixc_core.runtime.addresses import Address, check_url
from sixc_core.runtime.folders import default_folder

cloud = typer.Typer()

_DATABASE_VARIABLE = "SIXC_DATABASE"
_AFTER_RESTORE = (
    "Users and API tokens are suspended until you confirm them. Sign in with the token in {}, "
    "and run `sixc recovery show` or open Settings > Recovery."
)
_LISTEN = typer.Option(metavar="HOST:PORT", help="HTTPS, or plain HTTP on loopback.")
PublicUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Where gateways and people reach it, behind NAT or a proxy.")
]
_CERTIFICATE = typer.Option(metavar="FILE", help="A public certificate, instead of the fleet's own.")
_KEY = typer.Option(metavar="FILE", help="That certificate's private key.")


@cloud.command()
def run(
    data: DataFolder = None,
    listen: Annotated[str, _LISTEN] = "0.0.0.0:8443",
    public_url: PublicUrl = None,
    database: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar=_DATABASE_VARIABLE, help="[default: SQLite in the data folder]"),
    ] = None,
    certificate: Annotated[Path | None, _CERTIFICATE] = None,
    key: Annotated[Path | None, _KEY] = None,
) -> None:
    """Store readings, and serve the API and the dashboard. The first start writes DIR/admin-token."""
    from sixc_cloud.server import CloudOptions, run_cloud

    _check_pair(certificate, key)
    start_logging()
    own = (certificate, key) if certificate and key else None
    run_cloud(CloudOptions(folder_of("cloud", data), Address.parse(listen), public_url, database, own))


@cloud.command()
def install(
    listen: Annotated[str | None, _LISTEN] = None,
    public_url: PublicUrl = None,
    database: Annotated[
        str | None, typer.Option(metavar="URL|-", help="`-` reads it from stdin, out of sudo's log.")
    ] = None,
    certificate: Annotated[str | None, _CERTIFICATE] = None,
    key: Annotated[str | None, _KEY] = None,
    backup: Annotated[
        Path | None, typer.Option("--restore", metavar="FILE", help="Start from this backup, on SQLite.")
    ] = None,
    source: SourceOption = None,
    root: Root = Path("/"),
    dry_run: DryRun = False,
) -> None:
    """Install the cloud as a service, and start it. Run it again to upgrade, or to change what you name."""
    from sixc.services import installer
    from sixc.services.host import Host

    _check_pair(certificate, key)
    if backup and database:
        raise ConfigError(
            "a backup is restored to SQLite: leave out --database, and then use `sixc cloud move`"
        )
    options = {
        "listen": listen and str(Address.parse(listen)),
        "public-url": public_url and check_url(public_url),
        "certificate": certificate and str(Path(certificate).absolute()),
        "key": key and str(Path(key).absolute()),
    }
    url = secret(database, "database URL")
    secrets = {} if url is None else {_DATABASE_VARIABLE: url}
    order = installer.Order("cloud", source, options=options, secrets=secrets, backup=backup)
    installer.install(Host(root, dry_run=dry_run), order)
    if backup and not dry_run:
        print(_AFTER_RESTORE.format("the cloud's admin-token file"))


@cloud.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `sixc backup`.")], data: DataFolder = None
) -> None:
    """Unpack a backup into a new data folder. At the same address, the fleet reconnects."""
    from sixc_cloud.app import FEATURES
    from sixc_cloud.features.storage.backup import restore_backup

    folder = data or default_folder("cloud")
    report = restore_backup(FEATURES, file, folder)
    print(f"Restored to {iso(report.back_to)[:19]}Z." if report.back_to else "Restored.")
    for note in report.notes:
        print(f"  {printable(note)}")
    print("Readings stored since are lost. The sites keep newer config, rules, models and revocations.")
    print(f"Start it with: sixc cloud run --data {folder}")
    print(_AFTER_RESTORE.format(folder / "admin-token"))


@cloud.command()
def move(
    database: Annotated[
        str, typer.Option(metavar="URL", envvar=_DATABASE_VARIABLE, help="An empty PostgreSQL.")
    ],
    data: DataFolder = None,
) -> None:
    """Copy a stopped cloud from SQLite to PostgreSQL. The gateways hold their readings meanwhile."""
    from sixc_cloud.features.storage.backup import move_store

    rows = move_store(data or default_folder("cloud"), database)
    print(f"Copied {rows:,} rows. Start the cloud with this --database now; the SQLite file is untouched.")


cloud.command()(uninstall_command("cloud"))


def _check_pair(certificate: object, key: object) -> None:
    if (certificate is None, not certificate) != (key is None, not key):
        raise ConfigError("--certificate and --key go together")

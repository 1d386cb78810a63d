"""`sixc gateway`."""

from pathlib import Path
from typing import Annotated

import typer

from sixc.data_folders import folder_of
from sixc.logs import start_logging
from sixc.options import DataFolder, Join
from sixc.services.options import (
    DryRun,
    JoinOnce,
    Root,
    SourceOption,
    UpgradesFrom,
    secret,
    uninstall_command,
)
from sixc_core.runtime.addresses import Address

gateway = typer.Typer()

ConfigFile = Annotated[
    Path | None,
    typer.Argument(metavar="[gateway.toml]", help="For sources, rules, a metered link and so on."),
]
_MQTT = typer.Option(metavar="HOST:PORT", help="The site's broker, with TLS.")
_HTTP = typer.Option(metavar="HOST:PORT", help="The HTTPS port where devices join.")


@gateway.command()
def run(
    file: ConfigFile = None,
    data: DataFolder = None,
    join: Join = None,
    mqtt: Annotated[str, _MQTT] = "0.0.0.0:8883",
    http: Annotated[str, _HTTP] = "0.0.0.0:8444",
) -> None:
    """Run the gateway. It holds the site's readings until the cloud has them."""
    from sixc_gateway.app import run_gateway
    from sixc_gateway.services import load_settings
    from sixc_gateway.settings import GatewaySettings

    settings = load_settings(file) if file else GatewaySettings()
    start_logging()
    run_gateway(settings, folder_of("gateway", data), join, Address.parse(mqtt), Address.parse(http))


@gateway.command()
def install(
    file: ConfigFile = None,
    join: JoinOnce = None,
    mqtt: Annotated[str | None, _MQTT] = None,
    http: Annotated[str | None, _HTTP] = None,
    source: SourceOption = None,
    upgrades_from: UpgradesFrom = None,
    root: Root = Path("/"),
    dry_run: DryRun = False,
) -> None:
    """Install the gateway as a service, and start it. Run it again to change what you name."""
    from sixc.services import installer
    from sixc.services.host import Host

    options = {"mqtt": mqtt and str(Address.parse(mqtt)), "http": http and str(Address.parse(http))}
    order = installer.Order("gateway", source, upgrades_from, file, secret(join, "join token"), options)
    installer.install(Host(root, dry_run=dry_run), order)


gateway.command()(uninstall_command("gateway"))

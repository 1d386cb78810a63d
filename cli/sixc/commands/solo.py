"""`sixc solo`."""

import socket
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from sixc.options import DataFolder, DeviceFile
from sixc_core.data import config
from sixc_core.data.names import check_machine_name
from sixc_core.errors import ConfigError
from sixc_core.runtime.addresses import Address
from sixc_core.runtime.folders import default_folder

_GATEWAY = typer.Option(metavar="gateway.toml", help="For sources, Home Assistant and the like.")
_NAME = typer.Option("--name", metavar="NAME", help="Of the device and its site. [default: the host's]")
_LISTEN = typer.Option(metavar="HOST:PORT", help="The dashboard: HTTPS, or plain HTTP on loopback.")
_MQTT = typer.Option(metavar="HOST:PORT", help="The broker. To let more Pis in, give 0.0.0.0:8883.")
_HTTP = typer.Option(metavar="HOST:PORT", help="Where they join. For that, give 0.0.0.0:8444.")


def solo(
    file: DeviceFile,
    gateway: Annotated[Path | None, _GATEWAY] = None,
    name: Annotated[str | None, _NAME] = None,
    data: DataFolder = None,
    listen: Annotated[str, _LISTEN] = "0.0.0.0:8443",
    mqtt: Annotated[str, _MQTT] = "127.0.0.1:8883",
    http: Annotated[str, _HTTP] = "127.0.0.1:8444",
) -> None:
    """Run the cloud, a gateway and the agent on this machine, with its real sensors."""
    from sixc.solo import SoloOptions, run_solo

    # Before any tier starts, and for all three at once.
    for library in ("gpiozero", "amqtt", "sqlalchemy"):
        if not find_spec(library):
            raise ModuleNotFoundError(name=library)
    for each in filter(None, (file, gateway)):
        config.parse_toml(config.read_text(each), config.Place(each))
    addresses = [Address.parse(each) for each in (listen, mqtt, http)]
    if not all(each.port for each in addresses):
        raise ConfigError("the tiers remember each other's ports, so none can be 0")
    name = check_machine_name(name or socket.gethostname().partition(".")[0])
    run_solo(SoloOptions(name, file, gateway, (data or default_folder("solo")).absolute(), *addresses))

"""`sixc config`."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from sixc.client import Client
from sixc.moments import short_time
from sixc.tables import print_table
from sixc_core.config import read_text
from sixc_core.durations import Duration
from sixc_core.errors import ConfigError, RefusedError, UnreachableError

config = typer.Typer()

Device = Annotated[
    str | None, typer.Argument(metavar="[DEVICE]", help="The device whose own layer is meant.")
]
Tag = Annotated[
    str | None, typer.Option("--tag", metavar="TAG", help="The layer of all devices with this tag instead.")
]
Wait = Annotated[bool, typer.Option(help="Wait for the verdict of each device that is online.")]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="The longest to wait.")]


@config.command()
def push(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="TOML, as in device.toml.")],
    device: Device = None,
    tag: Tag = None,
    wait: Wait = True,
    timeout: Timeout = "2m",
) -> None:
    """Make FILE the layer of a device or a tag. A device that cannot start with it goes back."""
    if device and Path(device).is_file() and not file.is_file():
        raise ConfigError(f"the file comes first: sixc config push {device} {file}")
    path, toml = _layer(device, tag), read_text(file)
    if not toml.strip():
        raise ConfigError(f"{file} is empty. To remove the layer, use `sixc config clear`")
    _replace(Client.configured(), path, toml, wait, timeout)


@config.command()
def clear(device: Device = None, tag: Tag = None, wait: Wait = True, timeout: Timeout = "2m") -> None:
    """Remove a layer. Its history stays."""
    _replace(Client.configured(), _layer(device, tag), "", wait, timeout)


@config.command()
def restore(
    version: Annotated[int, typer.Argument(metavar="VERSION", help="From `sixc config history`.")],
    device: Device = None,
    tag: Tag = None,
    wait: Wait = True,
    timeout: Timeout = "2m",
) -> None:
    """Push an earlier version again."""
    client, path = Client.configured(), _layer(device, tag)
    found = client.call("GET", *path, "history", upto=version)
    if not found or found[0]["version"] != version:
        raise ConfigError(f"there is no version {version}: `sixc config history` shows them")
    _replace(client, path, found[0]["toml"], wait, timeout)


@config.command()
def show(
    device: Device = None,
    tag: Tag = None,
    effective: Annotated[
        bool, typer.Option("--effective", help="Every setting of the device, and the layer that it is from.")
    ] = False,
) -> None:
    """Print a layer, ready to edit and push."""
    client, path = Client.configured(), _layer(device, tag)
    if not effective:
        print(client.call("GET", *path)["toml"], end="")
    elif tag:
        raise ConfigError("--effective needs a device, as a tag is only one of the layers")
    else:
        settings = client.call("GET", *path, "effective")["settings"]
        print_table(["SETTING", "VALUE", "FROM"], ([s["key"], s["value"], s["source"]] for s in settings))


@config.command()
def status(device: Device = None, tag: Tag = None) -> None:
    """Show whether the devices run what is wanted of them."""
    _print_progress(Client.configured().call("GET", *_layer(device, tag)))


@config.command()
def history(device: Device = None, tag: Tag = None) -> None:
    """Show each version of a layer as a diff, newest first."""
    client, path = Client.configured(), _layer(device, tag)
    page = client.call("GET", *path, "history")
    while page:
        for each in page:
            heading = f"version {each['version']}, by {each['author']} at {short_time(each['created'])}"
            print(f"{heading}\n{each['diff']}\n")
        older = page[-1]["version"] - 1
        page = older and client.call("GET", *path, "history", upto=older)


def _layer(device: str | None, tag: str | None) -> tuple[str, ...]:
    if device and not tag:
        return "devices", device, "config"
    if tag and not device:
        return "tags", tag, "config"
    raise ConfigError("name either a device or --tag TAG")


def _replace(client: Client, path: tuple[str, ...], toml: str, wait: bool, timeout: str) -> None:
    began, patience_s = time.monotonic(), Duration.parse(timeout)
    layer = client.call("PUT", *path, body={"toml": toml})
    while wait and _awaited(layer) and (waited_s := time.monotonic() - began) < patience_s:
        time.sleep(min(1, 0.05 + waited_s / 5))
        layer = client.call("GET", *path)
    print(f"Saved as version {layer['version']}.", file=sys.stderr)
    _print_progress(layer)
    if refusing := [each["device"] for each in layer["devices"] if each["state"] == "refused"]:
        raise RefusedError(f"the config was refused by {', '.join(refusing)}")
    if wait and _awaited(layer):
        raise UnreachableError(f"no verdict within {timeout}: `sixc config status` will show it")


def _awaited(layer: dict[str, Any]) -> bool:
    return any(each["state"] == "pending" and each["online"] for each in layer["devices"])


def _print_progress(layer: dict[str, Any]) -> None:
    def remark(each: dict[str, Any]) -> str:
        away = each["state"] == "pending" and not each["online"]
        return "it is offline, and gets the config when it returns" if away else each["reason"]

    rows = [[each["device"], each["state"], remark(each)] for each in layer["devices"]]
    print_table(["DEVICE", "CONFIG", "REASON"], rows)

"""`sixc tag`, `rename`, `revoke` and `remove`."""

import sys
from typing import Annotated, Literal

import typer

from sixc.client import Client
from sixc.tables import print_table
from sixc_core.data.names import suggest
from sixc_core.errors import ConfigError

tag = typer.Typer()

Kind = Annotated[Literal["device", "gateway"], typer.Argument(metavar="device|gateway", help="What NAME is.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="As `sixc status` lists it.")]
Tag = Annotated[str, typer.Argument(metavar="TAG", help="Such as pumps.")]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Devices, or with --gateway gateways.")]
Gateways = Annotated[bool, typer.Option("--gateway", help="The names are of gateways, not of devices.")]


@tag.command("list")
def list_tags() -> None:
    """Show the tags and who has them."""
    rows = [
        [
            t["name"],
            "yes" if t["has_config"] else "no",
            *(" ".join(t[k]) or "-" for k in ("gateways", "devices")),
        ]
        for t in Client.configured().call("GET", "tags")
    ]
    print_table(["TAG", "CONFIG", "GATEWAYS", "DEVICES"], rows)


@tag.command("add")
def add_tag(label: Tag, names: Names, gateways: Gateways = False) -> None:
    """Give devices a tag, and with it that tag's config."""
    _change_all("gateway" if gateways else "device", names, {"add_tags": [label]})


@tag.command("remove")
def remove_tag(label: Tag, names: Names, gateways: Gateways = False) -> None:
    """Take a tag from devices, and with it that tag's config."""
    known = [each["name"] for each in Client.configured().call("GET", "tags")]
    if label not in known:
        raise ConfigError(f"no tag {label!r}; {suggest(label, known)}")
    _change_all("gateway" if gateways else "device", names, {"remove_tags": [label]})


def rename(
    kind: Kind, name: Name, new_name: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")]
) -> None:
    """Rename a device or a gateway. It keeps its history, and its connection."""
    Client.configured().call("PATCH", f"{kind}s", name, body={"name": new_name})
    print(f"Renamed {name} to {new_name}.")


def revoke(
    kind: Kind, name: Name, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False
) -> None:
    """Shut a device or a gateway out, at once. Its history stays."""
    if not yes and sys.stdin.isatty():
        typer.confirm(f"To return, {name} will need a new token pasted on it. Revoke it?", abort=True)
    Client.configured().call("POST", f"{kind}s", name, "revoke")
    print(f"Revoked {name}. `sixc enroll {kind} {name}` lets a machine take its place.")


def remove(kind: Kind, name: Name) -> None:
    """Remove a device or a gateway that was enrolled by mistake, and has never joined."""
    Client.configured().call("DELETE", f"{kind}s", name)
    print(f"Removed {name}.")


def _change_all(kind: str, names: list[str], change: dict[str, list[str]]) -> None:
    client = Client.configured()
    for name in names:  # first, so that a misspelling changes nothing
        client.call("GET", f"{kind}s", name)
    for name in names:
        tags = client.call("PATCH", f"{kind}s", name, body=change)["tags"]
        print(f"{name}: {' '.join(tags) or 'no tags'}")

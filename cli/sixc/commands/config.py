"""`sixc config`."""

import time
from math import inf
from pathlib import Path
from typing import Annotated, Any

import typer

from sixc.client import Client
from sixc.following import Follower, Timeout, patience_of, say
from sixc.moments import short_time
from sixc.tables import print_table, printable
from sixc_core.data.config import read_text
from sixc_core.data.durations import Duration, spell
from sixc_core.errors import ConfigError, RefusedError, UnreachableError

config = typer.Typer()

Device = Annotated[
    str | None, typer.Argument(metavar="[DEVICE]", help="The device whose own layer is meant.")
]
Tag = Annotated[
    str | None, typer.Option("--tag", metavar="TAG", help="The layer of all devices with this tag instead.")
]
OfTag = Annotated[str, typer.Option("--tag", metavar="TAG", help="The latest push to this tag.")]
Wait = Annotated[
    bool, typer.Option(help="Wait for each device that is online, and with a tag for the canary's trial.")
]
Trial = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="With a tag: how long the canary is watched, if not for 30 s."),
]

_VERDICT_S = 120


@config.command()
def push(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="TOML, as in device.toml.")],
    device: Device = None,
    tag: Tag = None,
    trial: Trial = None,
    wait: Wait = True,
    timeout: Timeout = None,
) -> None:
    """Make FILE the layer of a device, or of a tag by way of a canary. One that fails with it goes back."""
    if device and Path(device).is_file() and not file.is_file():
        raise ConfigError(f"the file comes first: sixc config push {device} {file}")
    path, toml = _layer(device, tag), read_text(file)
    if not toml.strip():
        raise ConfigError(f"{file} is empty. To remove the layer, use `sixc config clear`")
    _replace(Client.configured(), path, toml, trial, wait, timeout)


@config.command()
def clear(
    device: Device = None, tag: Tag = None, trial: Trial = None, wait: Wait = True, timeout: Timeout = None
) -> None:
    """Remove a layer. Its history stays."""
    _replace(Client.configured(), _layer(device, tag), "", trial, wait, timeout)


@config.command()
def restore(
    version: Annotated[int, typer.Argument(metavar="VERSION", help="From `sixc config history`.")],
    device: Device = None,
    tag: Tag = None,
    trial: Trial = None,
    wait: Wait = True,
    timeout: Timeout = None,
) -> None:
    """Push an earlier version again."""
    client, path = Client.configured(), _layer(device, tag)
    found = client.call("GET", *path, "history", upto=version)
    if not found or found[0]["version"] != version:
        raise ConfigError(f"there is no version {version}: `sixc config history` shows them")
    _replace(client, path, found[0]["toml"], trial, wait, timeout)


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
def status(device: Device = None, tag: Tag = None, wait: Wait = False, timeout: Timeout = None) -> None:
    """Show whether the devices run what is wanted of them."""
    client, path = Client.configured(), _layer(device, tag)
    _see_through(client, path, client.call("GET", *path), wait or bool(timeout), patience_of(timeout))


@config.command()
def halt(tag: OfTag) -> None:
    """Let a push reach no further device until it is resumed."""
    _steer(tag, "halt", wait=False, timeout=None)


@config.command()
def resume(tag: OfTag, wait: Wait = True, timeout: Timeout = None) -> None:
    """Go on with a halted push. If its canary is silent, another device becomes the canary."""
    _steer(tag, "resume", wait, timeout)


@config.command()
def rollback(tag: OfTag, wait: Wait = True, timeout: Timeout = None) -> None:
    """Undo a tag's latest push. All its devices go back at once."""
    _steer(tag, "rollback", wait, timeout)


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


def _replace(
    client: Client, path: tuple[str, ...], toml: str, trial: str | None, wait: bool, timeout: str | None
) -> None:
    if trial and path[0] != "tags":
        raise ConfigError("--trial needs --tag, as a single device has no canary")
    patience_s = patience_of(timeout)
    layer = client.call(
        "PUT", *path, body={"toml": toml} | ({"trial_s": float(Duration.parse(trial))} if trial else {})
    )
    say(f"Saved as version {layer['version']}.")
    _see_through(client, path, layer, wait, patience_s)


def _steer(tag: str, action: str, wait: bool, timeout: str | None) -> None:
    client, path, patience_s = Client.configured(), _layer(None, tag), patience_of(timeout)
    if not (push := client.call("GET", *path)["push"]):
        raise RefusedError(
            f"tag {tag} has no push that is open or can be rolled back. "
            f"`sixc config restore VERSION --tag {tag}` pushes an earlier version again"
        )
    client.call("POST", "config-pushes", str(push["id"]), action)
    _see_through(client, path, client.call("GET", *path), wait, patience_s)


def _see_through(client: Client, path: tuple[str, ...], layer: Any, wait: bool, patience_s: float) -> None:
    """Print how the devices stand. With `wait`, raise unless the layer has passed and they run it."""
    if not wait:
        _print_progress(layer)
        return
    if withheld := [each for each in layer["devices"] if each.get("withheld")]:
        names = ", ".join(each["device"] for each in withheld)
        raise RefusedError(
            printable(f"the config is saved, but withheld from {names}: {withheld[0]['reason']}")
        )
    if push := layer.get("push"):
        commands = (f"sixc config status --tag {push['tag']}", f"sixc config resume --tag {push['tag']}")
        follower = Follower(client, "config push", "config-pushes", *commands)
        push = follower.follow(push, patience_s)
        layer = client.call("GET", *path)
        try:
            follower.check(push)
        except RefusedError:
            _print_progress(layer)
            raise
    began, patience_s = time.monotonic(), _VERDICT_S if patience_s == inf else patience_s
    while _awaited(layer) and (waited_s := time.monotonic() - began) < patience_s:
        time.sleep(min(1, 0.05 + waited_s / 5))
        layer = client.call("GET", *path)
    _print_progress(layer)
    if refusing := [each["device"] for each in layer["devices"] if each["state"] == "refused"]:
        raise RefusedError(f"the config was refused by {', '.join(refusing)}")
    if _awaited(layer):
        raise UnreachableError(f"no verdict within {spell(patience_s)}: `sixc config status` will show it")


def _awaited(layer: dict[str, Any]) -> bool:
    return any(each["state"] == "pending" and each["online"] for each in layer["devices"])


def _print_progress(layer: dict[str, Any]) -> None:
    def remark(each: dict[str, Any]) -> str:
        away = each["state"] == "pending" and not each["online"]
        return each["reason"] or ("it is offline, and gets the config when it returns" if away else "")

    if (push := layer.get("push")) and push["halted"]:
        say(f"The push of version {push['version']} is halted: {push['halted']}.")
    rows = [[each["device"], each["state"], remark(each)] for each in layer["devices"]]
    print_table(["DEVICE", "CONFIG", "REASON"], rows)

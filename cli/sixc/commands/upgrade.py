"""`sixc upgrade`."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sixc.client import Client
from sixc.following import Follower, Timeout, patience_of
from sixc.options import AsJson
from sixc.tables import print_table
from sixc_core.errors import ConfigError, RefusedError

_CAN_BE: dict[str, tuple[str, Callable[[Any], object]]] = {
    "cancel": ("running", lambda status: status["state"] == "running"),
    "halt": ("left to halt", lambda status: status["can_halt"]),
    "resume": ("halted", lambda status: status["halted"]),
}


def upgrade(
    version: Annotated[
        str | None, typer.Argument(metavar="[VERSION]", help="Without it, show the latest upgrade.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="All that have it.")] = None,
    gateway: Annotated[list[str] | None, typer.Option(metavar="NAME", help="That gateway alone.")] = None,
    device: Annotated[list[str] | None, typer.Option(metavar="NAME", help="That device.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every gateway and device.")] = False,
    wait: Annotated[
        bool | None,
        typer.Option(
            help="Follow it, and exit 0 once it has passed its trial. The default with a VERSION.",
            show_default=False,
        ),
    ] = None,
    timeout: Timeout = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel the upgrades that are running.")] = False,
    halt: Annotated[bool, typer.Option("--halt", help="Let them reach no further machine for now.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on, with another canary for a silent one.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Move gateways and devices to another version. One goes first; each goes back if it does not come up."""
    chosen = {"tags": tag or [], "gateways": gateway or [], "devices": device or [], "all": everything}
    actions = [name for name, given in {"cancel": cancel, "halt": halt, "resume": resume}.items() if given]
    if actions and (actions[1:] or version or any(chosen.values())):
        raise ConfigError(f"--{actions[0]} stands alone: it acts on every upgrade that is running")
    if bool(version) != any(chosen.values()):
        raise ConfigError("name both a VERSION and its machines, with --tag, --gateway, --device or --all")
    client, patience_s = Client.configured(), patience_of(timeout)
    if version:
        upgrades = [client.call("POST", "upgrades", body={"version": version, **chosen})]
    else:
        upgrades = _steer(client, actions[0]) if actions else _latest(client)
    if not (bool(version or timeout) if wait is None else wait):
        _show(upgrades, as_json)
        return
    if not upgrades:
        raise RefusedError("there has been no upgrade to wait for")
    follower = Follower(client, "upgrade", "upgrades", "sixc upgrade", "sixc upgrade --resume")
    _show(upgrades := [follower.follow(status, patience_s) for status in upgrades], as_json)
    for status in upgrades:
        follower.check(status)


def _latest(client: Client) -> list[Any]:
    upgrades: list[Any] = client.call("GET", "upgrades")
    return upgrades[:1] + [each for each in upgrades[1:] if each["state"] == "running"]


def _steer(client: Client, action: str) -> list[Any]:
    adjective, applies = _CAN_BE[action]
    if not (chosen := list(filter(applies, _latest(client)))):
        raise RefusedError(f"no upgrade is {adjective}")
    return [client.call("POST", "upgrades", str(each["id"]), action) for each in chosen]


def _show(upgrades: list[Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(upgrades, indent=2))
        return
    if not upgrades:
        print("There has been no upgrade yet. Start one with: sixc upgrade VERSION --tag TAG")
    for status in upgrades:
        state = f"halted, as {status['halted']}" if status["halted"] else status["state"]
        print(f"{status['version']} for {status['scope']}: {state}")
        columns = ("name", "kind", "version", "state", "reason")
        rows = [[machine[column] for column in columns] for machine in status["machines"]]
        print_table(["MACHINE", "KIND", "RUNS", "STATE", "WHY"], rows)

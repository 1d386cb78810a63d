"""`sixc upgrade`."""

import json
import time
from typing import Annotated, Any

import typer

from sixc.client import Client
from sixc.following import ask_again, say
from sixc.options import AsJson
from sixc.tables import print_table
from sixc_core.errors import ConfigError, RefusedError

_OPEN = ("waiting", "installing", "trying")


def upgrade(
    version: Annotated[
        str | None, typer.Argument(metavar="[VERSION]", help="Without it, show the latest upgrade.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="All that have it.")] = None,
    gateway: Annotated[list[str] | None, typer.Option(metavar="NAME", help="That gateway alone.")] = None,
    device: Annotated[list[str] | None, typer.Option(metavar="NAME", help="That device.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every gateway and device.")] = False,
    wait: Annotated[bool, typer.Option(help="Follow it until only offline machines are left.")] = True,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel the upgrades that are running.")] = False,
    as_json: AsJson = False,
) -> None:
    """Move gateways and devices to another version. One goes first; each goes back if it does not come up."""
    chosen = {"tags": tag or [], "gateways": gateway or [], "devices": device or [], "all": everything}
    if cancel and (version or any(chosen.values())):
        raise ConfigError("--cancel stands alone: it cancels every upgrade that is running")
    if bool(version) != any(chosen.values()):
        raise ConfigError("name both a VERSION and its machines, with --tag, --gateway, --device or --all")
    client = Client.configured()
    if not version:
        _show(_cancel(client) if cancel else _latest(client), as_json)
        return
    status = client.call("POST", "upgrades", body={"version": version, **chosen})
    if wait:
        status = _follow(client, status)
    _show([status], as_json)
    if failed := [each["name"] for each in status["machines"] if each["state"] == "failed"]:
        raise RefusedError(f"{', '.join(failed)} stayed on the old version; run this again for another try")
    if status["state"] == "cancelled":
        raise RefusedError("the upgrade was cancelled")


def _latest(client: Client) -> list[Any]:
    upgrades: list[Any] = client.call("GET", "upgrades")
    return upgrades[:1] + [each for each in upgrades[1:] if each["state"] == "running"]


def _cancel(client: Client) -> list[Any]:
    if not (running := [each for each in _latest(client) if each["state"] == "running"]):
        raise RefusedError("no upgrade is running")
    return [client.call("POST", "upgrades", str(each["id"]), "cancel") for each in running]


def _follow(client: Client, status: Any) -> Any:
    """A machine that has been online is waited for even when it is not, as it restarts on its way."""
    told: dict[tuple[str, str], str] = {}
    awaited: set[tuple[str, str]] = set()
    while True:
        machines = {(each["kind"], each["name"]): each for each in status["machines"]}
        awaited |= {key for key, machine in machines.items() if machine["online"]}
        if not any(machines[key]["state"] in _OPEN for key in awaited & machines.keys()):
            return status
        for key, machine in machines.items():
            news = machine["state"]
            if machine["reason"] and machine["online"]:
                news += f" ({machine['reason']})"
            if machine["state"] in ("installing", "trying", "done") and told.get(key) != news:
                told[key] = news
                say(f"{machine['name']}: {news}")
        time.sleep(0.5)
        goes_on = "The upgrade goes on: `sixc upgrade` shows it"
        status = ask_again(client, "upgrades", str(status["id"]), goes_on=goes_on)


def _show(upgrades: list[Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(upgrades, indent=2))
        return
    if not upgrades:
        print("There has been no upgrade yet. Start one with: sixc upgrade VERSION --tag TAG")
    for status in upgrades:
        print(f"{status['version']} for {status['scope']}: {status['state']}")
        columns = ("name", "kind", "version", "state", "reason")
        rows = [[machine[column] for column in columns] for machine in status["machines"]]
        print_table(["MACHINE", "KIND", "RUNS", "STATE", "WHY"], rows)

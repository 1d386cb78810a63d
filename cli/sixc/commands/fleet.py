"""`sixc enroll` and `sixc status`."""

import json
import sys
from typing import Annotated, Any

import typer

from sixc.client import Client
from sixc.options import AsJson
from sixc.tables import print_table
from sixc_core.data.durations import Duration, spell
from sixc_core.data.names import suggest
from sixc_core.data.sizes import spell_bytes
from sixc_core.errors import ConfigError

enroll = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="A new name, or that of the machine to replace.")]
Valid = Annotated[str, typer.Option(metavar="DURATION", help="How long the token can be used.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="May be repeated.")]


@enroll.command("gateway")
def enroll_gateway(name: Name, tags: Tags = None, valid: Valid = "24h") -> None:
    """Print a gateway's one-time join token. The commands that install it go to stderr."""
    _enroll("gateway", {"name": name, "tags": tags or []}, valid)


@enroll.command("device")
def enroll_device(
    name: Name,
    gateway: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its site's gateway. [default: the only one]")
    ] = None,
    tags: Tags = None,
    valid: Valid = "24h",
) -> None:
    """Print a device's one-time join token. The commands to paste on the Pi go to stderr."""
    _enroll("device", {"name": name, "gateway": gateway or _only_gateway(), "tags": tags or []}, valid)


def status(
    as_json: AsJson = False,
) -> None:
    """Show the gateways, the devices and their queues."""
    client = Client.configured()
    fleet = {kind: client.call("GET", kind) for kind in ("gateways", "devices")}
    if as_json:
        print(json.dumps(fleet, indent=2))
    elif not fleet["gateways"] and not fleet["devices"]:
        print("Nothing is enrolled yet. Start with: sixc enroll gateway NAME")
    else:
        gateways = [[each["name"], _state(each), _queue(each), _problems(each)] for each in fleet["gateways"]]
        print_table(["GATEWAY", "STATE", "QUEUE", "PROBLEMS"], gateways)
        print()
        print_table(
            ["DEVICE", "GATEWAY", "STATE", "CHANNELS", "MODELS", "QUEUE", "LOST", "PROBLEMS"],
            map(_device_row, fleet["devices"]),
        )
    if not as_json and (problem := client.call("GET", "storage").get("problem")):
        print(f"\nNote: {problem}")


def _only_gateway() -> str:
    names: list[str] = [
        each["name"] for each in Client.configured().call("GET", "gateways") if not each["revoked"]
    ]
    if not names:
        raise ConfigError("a device needs a gateway: start with `sixc enroll gateway NAME`")
    if len(names) > 1:
        raise ConfigError(f"name its site with --gateway; {suggest('', names)}")
    return names[0]


def _enroll(kind: str, fields: dict[str, object], valid: str) -> None:
    body = fields | {"valid_s": float(Duration.parse(valid))}
    invitation = Client.configured().call("POST", f"{kind}s", body=body)
    print(invitation["token"], flush=True)
    by_hand = "sixc device run device.toml" if kind == "device" else "sixc gateway run"
    paragraphs = [
        invitation["note"],
        f"Paste this on the Pi within {valid}:",
        invitation["commands"],
        f"Or, without a service: {by_hand} --join TOKEN",
    ]
    print("".join(f"\n{each}\n" for each in paragraphs if each), end="", file=sys.stderr)


def _device_row(device: dict[str, Any]) -> list[object]:
    gaps = len(device["gaps_after"])
    lost = f"{device['lost']}" + (f" + {gaps} gap{'s' * (gaps > 1)} of unknown size" if gaps else "")
    return [
        device["name"],
        device["gateway"],
        _state(device),
        len(device["channels"]),
        ",".join(device["models"]) or "-",
        _queue(device),
        lost,
        _problems(device),
    ]


def _state(machine: dict[str, Any]) -> str:
    if machine["revoked"]:
        return "revoked"
    return "online" if machine["online"] else "offline" if machine["joined"] else "not joined"


def _queue(machine: dict[str, Any]) -> str:
    size = machine["queue_bytes"]
    return f"{spell_bytes(size)}, {spell(machine['queue_age_s'])} old" if size else "empty"


def _problems(machine: dict[str, Any]) -> str:
    problems = [f"{part}: {fault}" for part, fault in machine["faults"].items()]
    if machine["clash"]:
        problems.append("two machines use this identity, as after cloning a card: enroll one of them anew")
    if machine.get("config_refused"):
        problems.append(f"config refused: {machine['config_refused']}")
    problems += [f"{name}: {why}" for name, why in machine.get("failed_rollouts", {}).items()]
    if machine.get("undervoltage"):
        problems.append("undervoltage")
    if machine["online"] and not machine["clock_exact"]:
        problems.append("does not know the time")
    return "; ".join(problems)

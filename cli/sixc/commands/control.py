"""`sixc set`, `sixc reset` and `sixc capture`."""

import sys
import time
from typing import Annotated

import typer

from sixc.client import Client
from sixc.options import Device
from sixc_core.data.durations import Duration
from sixc_core.errors import ConfigError, RefusedError

_LEVELS = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}

Valid = Annotated[str, typer.Option(metavar="DURATION", help="How long it may wait for an offline device.")]
Wait = Annotated[bool, typer.Option(help="Wait for the device's answer.")]


def set_(
    device: Device,
    output: Annotated[str, typer.Argument(metavar="OUTPUT", help="As in [outputs.NAME].")],
    value: Annotated[
        str, typer.Argument(metavar="on|off|VALUE|auto", help="`auto` hands it back to the rules.")
    ],
    hold: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="Hand it back to the rules after this long."),
    ] = None,
    valid: Valid = "60s",
    wait: Wait = True,
) -> None:
    """Set an output. This overrides its rules, except interlocks, until the agent restarts."""
    if value.lower() == "auto":
        _send(device, {"action": "release", "target": output}, valid, wait)
        return
    hold_s = float(Duration.parse(hold)) if hold else None
    _send(device, {"action": "set", "target": output, "level": _level(value), "hold_s": hold_s}, valid, wait)


def reset(
    device: Device,
    rule: Annotated[str, typer.Argument(metavar="RULE", help="As in [rules.NAME].")],
    valid: Valid = "60s",
    wait: Wait = True,
) -> None:
    """Clear a rule's latch, once its condition is over."""
    _send(device, {"action": "reset", "target": rule}, valid, wait)


def capture(
    device: Device,
    sensor: Annotated[str, typer.Argument(metavar="SENSOR", help="As in [sensors.NAME].")],
    valid: Valid = "60s",
    wait: Wait = True,
) -> None:
    """Have a fast sensor send its raw samples from around this moment. `sixc export` then gives them."""
    _send(device, {"action": "capture", "target": sensor}, valid, wait)


def _send(device: str, fields: dict[str, object], valid: str, wait: bool) -> None:
    client, began = Client.configured(), time.monotonic()
    body = fields | {"valid_s": float(Duration.parse(valid))}
    command = client.call("POST", "devices", device, "commands", body=body)
    if wait and not client.call("GET", "devices", device)["online"]:
        print(f"{device} is offline; the command waits for it for {valid}", file=sys.stderr)
    while wait and command["state"] == "pending":
        time.sleep(min(1, 0.02 + (time.monotonic() - began) / 5))
        command = client.call("GET", "devices", device, "commands", str(command["id"]))
    if command["state"] in ("refused", "expired"):
        raise RefusedError(
            f"the command to {device} is {command['state']}: {command['reason'] or 'it came too late'}"
        )
    print(command["state"])


def _level(value: str) -> float:
    try:
        level = _LEVELS[value.lower()] if value.lower() in _LEVELS else float(value)
        if 0 <= level <= 1:
            return level
    except ValueError:
        pass
    raise ConfigError(f"{value!r} is not a level: write on, off, auto, or a number from 0 to 1")

"""`sixc model deploy`, `rollouts`, `halt`, `resume`, `rollback` and `remove`.

An option takes one value, so of `--to a b c` the last two arrive among the arguments, as `words`.
"""

import json
import re
from math import inf
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sixc.client import Client
from sixc.commands.registry import Inputs, channels_by_input, upload_file
from sixc.following import Follower, Timeout, counts, patience_of, say
from sixc.moments import short_time
from sixc.options import AsJson
from sixc.tables import print_table
from sixc_core.data.durations import Duration, spell
from sixc_core.errors import ConfigError, RefusedError

commands = typer.Typer()

Wait = Annotated[
    bool, Option("--wait", help="Follow it, and exit 0 once the model has passed its trial everywhere.")
]
RolloutId = Annotated[int, Argument(metavar="ID", help="From `sixc model rollouts`.")]

_WORDS = {
    "shadow": "in shadow",
    "passed": "passed shadow",
    "watched": "in charge, on trial",
    "active": "in charge",
}


@commands.command()
def deploy(
    words: Annotated[
        list[str], Argument(metavar="MODEL.tflite|ID", help="A file, or an id in the registry.")
    ],
    name: Annotated[str, Option("--name", metavar="NAME", help="What the devices call it: NAME.anomaly.")],
    to: Annotated[list[str] | None, Option(metavar="DEVICE...", help="One device or several.")] = None,
    tag: Annotated[list[str] | None, Option("--tag", metavar="TAG", help="All that have it.")] = None,
    inputs: Inputs = None,
    trial: Annotated[
        str, Option(metavar="DURATION", help="Try it this long in shadow, such as 1d.", show_default=False)
    ] = "0s",
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Put a model in charge of devices. It runs in shadow first, then on one of them, then on the rest."""
    source = next((word for word in words if word.endswith(".tflite")), words[0])
    words.remove(source)
    if not to and (words or not tag):
        raise ConfigError("name one model, and where it goes: --to DEVICE... or --tag TAG")
    body: dict[str, object] = {
        "name": name,
        "devices": [*(to or []), *words],
        "tags": tag or [],
        "inputs": channels_by_input(inputs),
        "trial_s": float(Duration.parse(trial)),
    }
    client, patience_s = Client.configured(), patience_of(timeout)
    is_id = re.fullmatch(r"[0-9a-fA-F]{4,64}", source) and not Path(source).exists()
    body["model"] = source if is_id else upload_file(client, Path(source), name)
    status = client.call("POST", "rollouts", body=body)
    say(f"Roll-out {status['id']} has started: model {status['devices'][0]['model']} as {name}.")
    if wait or timeout:
        _show(follow(client, status, patience_s), as_json)
    elif as_json:
        _show(status, as_json)
    else:
        say(f"Follow it with: sixc model rollouts {status['id']} --wait")


@commands.command()
def rollouts(
    rollout_id: Annotated[int | None, Argument(metavar="[ID]", help="Show this one, by device.")] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Show the latest roll-outs."""
    client, patience_s = Client.configured(), patience_of(timeout)
    if rollout_id is not None:
        status = client.call("GET", "rollouts", str(rollout_id))
        _show(follow(client, status, patience_s) if wait or timeout else status, as_json)
        return
    if wait or timeout:
        raise ConfigError("name the roll-out to wait for: sixc model rollouts ID --wait")
    latest = client.call("GET", "rollouts")
    if as_json:
        print(json.dumps(latest, indent=2))
    elif latest:
        print_table(["ID", "NAME", "STARTED", "BY", "STATE", "DEVICES", "WHY"], map(_rollout_row, latest))
    else:
        print("There has been no roll-out yet. Start one with: sixc model deploy")


@commands.command()
def halt(rollout_id: RolloutId) -> None:
    """Let a roll-out reach no further device until it is resumed."""
    _show(Client.configured().call("POST", "rollouts", str(rollout_id), "halt"), as_json=False)


@commands.command()
def resume(rollout_id: RolloutId, wait: Wait = False, timeout: Timeout = None) -> None:
    """Go on with a halted roll-out. If its canary is silent, another device becomes the canary."""
    client, patience_s = Client.configured(), patience_of(timeout)
    status = client.call("POST", "rollouts", str(rollout_id), "resume")
    _show(follow(client, status, patience_s) if wait or timeout else status, as_json=False)


@commands.command()
def rollback(
    words: Annotated[
        list[str], Argument(metavar="ID|NAME", help="A roll-out, or the latest of a model's name.")
    ],
    on: Annotated[list[str] | None, Option(metavar="DEVICE...", help="With a name: only there.")] = None,
) -> None:
    """Return to what ran before."""
    what, *more = words
    if (on and what.isdecimal()) or (more and not on):
        raise ConfigError("write `sixc model rollback ID`, or `sixc model rollback NAME [--on DEVICE...]`")
    client = Client.configured()
    if not on:
        rollout_id = what if what.isdecimal() else _latest_live(client, what)
        _show(client.call("POST", "rollouts", rollout_id, "rollback"), as_json=False)
        return
    for device in dict.fromkeys([*on, *more]):
        client.call("POST", "devices", device, "models", what, "rollback")
        print(f"{device} returns to what it ran before.")


@commands.command()
def remove(
    words: Annotated[list[str], Argument(metavar="NAME", help="What the devices call the model.")],
    devices: Annotated[list[str], Option("--from", metavar="DEVICE...", help="One device or several.")],
) -> None:
    """Take a deployed model off devices. One of that name in their config takes over again."""
    name, *more = words
    client = Client.configured()
    for device in dict.fromkeys([*devices, *more]):
        client.call("DELETE", "devices", device, "models", name)
        print(f"{name} is removed from {device}.")


def follow(client: Client, status: Any, patience_s: float = inf) -> Any:
    """Tell a roll-out's news until its model has passed its trial everywhere. Raises if it does not."""
    commands = (f"sixc model rollouts {status['id']}", f"sixc model resume {status['id']}")
    follower = Follower(client, "roll-out", "rollouts", *commands, _state, waits_for_offline=True)
    follower.check(status := follower.follow(status, patience_s))
    return status


def _latest_live(client: Client, name: str) -> str:
    for status in client.call("GET", "rollouts", name=name, live=True, limit=1):
        return str(status["id"])
    raise RefusedError(f"no roll-out of {name!r} has anything to roll back: `sixc model rollouts` lists them")


def _state(device: Any) -> str:
    return _WORDS.get(device["state"]) or str(device["state"]).replace("_", " ")


def _rollout_row(status: Any) -> list[object]:
    state = "halted" if status["halted"] else status["state"].replace("_", " ")
    started, why = short_time(status["created"]), status["halted"] or status["reason"]
    return [status["id"], status["name"], started, status["author"], state, counts(status, _state), why]


def _show(status: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(status, indent=2))
        return
    if status["halted"]:
        say(f"It is halted: {status['halted']}.")
    rows = [
        [
            each["name"],
            each["model"],
            each["state"].replace("_", " ") + " (canary)" * each["canary"],
            _trial(each["shadow_trial"], each["trial_windows"]),
            _trial(each["active_trial"], each["trial_windows"]),
            each["reason"],
        ]
        for each in status["devices"]
    ]
    print_table(["DEVICE", "MODEL", "STATE", "IN SHADOW", "IN CHARGE", "WHY"], rows)


def _trial(trial: Any, wanted: int) -> str:
    if not trial or not trial["windows"]:
        return "-"
    windows = f"{trial['windows']:,}" + f" of {wanted:,}" * (trial["windows"] < wanted)
    before = f" (was {trial['incumbent_alarms']:,})" * bool(trial["compared"])
    return f"{windows} windows, {trial['alarms']:,} alarms{before}, {spell(trial['latency_s'])}"

"""`sixc model learn`, `trainings`, `cancel`, `schedule` and `unschedule`: training in the cloud."""

import json
import sys
import time
from collections import Counter
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sixc.client import Client
from sixc.commands import rollouts
from sixc.following import ask_again, say
from sixc.moments import short_time
from sixc.options import AsJson
from sixc.read_options import option_group, setting_options
from sixc.tables import print_table, printable
from sixc_core.data.durations import Duration, spell
from sixc_core.data.names import short_id
from sixc_core.errors import ConfigError, RefusedError
from sixc_models.catalogue import CLOUD_SETTINGS, DEFAULT_TASK, TRAINABLE, TaskName

commands = typer.Typer()

_POLL_S = 0.25


def _recipe(
    task: Annotated[TaskName, Option(help="What to learn.")] = DEFAULT_TASK,
    channel: Annotated[
        list[str] | None, Option(metavar="C", help="An input; repeat it for more. [default: chosen]")
    ] = None,
    waveform: Annotated[bool, Option("--waveform", help="Use raw samples, not their summaries.")] = False,
    window: Annotated[int | None, Option(metavar="SAMPLES", help="Rows in a window.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed and data give the same model.")] = 0,
) -> dict[str, object]:
    return {"task": task, "channels": channel or [], "waveform": waveform, "window": window, "seed": seed}


@commands.command()
@option_group("settings", setting_options(CLOUD_SETTINGS.values(), required=False))
@option_group("recipe", _recipe)
def learn(
    recipe: dict[str, Any],
    settings: dict[str, Any],
    devices: Annotated[
        list[str] | None, Argument(metavar="[DEVICE...]", help="Each gets a model of its own.")
    ] = None,
    tag: Annotated[list[str] | None, Option("--tag", metavar="TAG", help="All that have it.")] = None,
    start: Annotated[
        str,
        Option(
            "--from",
            metavar="T",
            help="ISO 8601, or an age such as 2h. [default: a week]",
            show_default=False,
        ),
    ] = "",
    end: Annotated[str, Option("--to", metavar="T", help="Likewise.")] = "now",
    name: Annotated[
        str,
        Option(
            "--name",
            metavar="NAME",
            help="On the devices. [default: the present model's]",
            show_default=False,
        ),
    ] = "",
    deploy: Annotated[
        bool | None, Option(help="Roll it out. [default: for anomaly]", show_default=False)
    ] = None,
    checked: Annotated[
        bool,
        Option("--checked", help="The machine was checked and is well: learn under unjudged alerts too."),
    ] = False,
    wait: rollouts.Wait = False,
    detach: Annotated[bool, Option("--detach", help="Return as soon as it is in the queue.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train in the cloud, from stored readings. By default, learn what normal looks like and deploy it."""
    if wait and (detach or deploy is False):
        raise ConfigError(
            "--wait waits until the model is in charge, so it does not go with --detach or --no-deploy"
        )
    body = (
        recipe
        | settings
        | {"devices": devices or [], "tags": tag or [], "start": start, "end": end, "name": name}
    )
    client = Client.configured()
    learns_normal = TRAINABLE[recipe["task"]].learns_from == "healthy"
    if end == "now" and learns_normal and not checked and sys.stdin.isatty():
        # A check today does not speak for the alerts of a whole week.
        checked = _ask_after_drift(client, devices or [], tag or []) and bool(start)
    if checked:  # a cloud of an earlier release refuses the field
        body["checked"] = True
    status = client.call("POST", "trainings", body=body | {"deploy": wait or deploy})
    span = f"from {short_time(status['start'])} to {short_time(status['end'])}"
    say(f"Training {status['id']}: {status['name']} for {status['scope']}, {span}.")
    if detach:
        _show(status, as_json)
    else:
        _see_through(client, status, as_json, until_in_charge=wait)


@commands.command()
def trainings(
    training_id: Annotated[int | None, Argument(metavar="[ID]", help="Show this one, by device.")] = None,
    deploy: Annotated[bool, Option("--deploy", help="Roll out its models.")] = False,
    wait: Annotated[bool, Option("--wait", help="Follow it, and then its roll-out.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the latest trainings."""
    client = Client.configured()
    if training_id is not None:
        path = ("trainings", str(training_id))
        status = client.call("POST", *path, "deploy") if deploy else client.call("GET", *path)
        if wait:
            deploys = status["deploy"] or bool(status["rollout_id"])
            _see_through(client, status, as_json, until_in_charge=deploys)
        else:
            _show(status, as_json)
    elif wait or deploy:
        raise ConfigError("name the training: `sixc model trainings` lists their ids")
    else:
        _list(client.call("GET", "trainings"), as_json)


@commands.command()
def cancel(training_id: Annotated[int, Argument(metavar="ID", help="From `sixc model trainings`.")]) -> None:
    """Stop a training, and deploy nothing of it."""
    _show(Client.configured().call("POST", "trainings", str(training_id), "cancel"), as_json=False)


@commands.command()
def schedule(
    name: Annotated[
        str, Argument(metavar="[NAME]", help="The model. Without it, list the schedules.", show_default=False)
    ] = "",
    device: Annotated[str, Option(metavar="NAME", help="On this device.", show_default=False)] = "",
    tag: Annotated[str, Option("--tag", metavar="TAG", help="On all that have it.", show_default=False)] = "",
    every: Annotated[str, Option(metavar="DURATION", help="How often.")] = "7d",
    look_back: Annotated[str, Option(metavar="DURATION", help="Its last quarter is held back.")] = "28d",
    now: Annotated[bool, Option("--now", help="Also run it once now, and show the result.")] = False,
    as_json: AsJson = False,
) -> None:
    """Retrain at intervals, and promote what is better."""
    client = Client.configured()
    if name:
        body = {"every_s": round(Duration.parse(every)), "look_back_s": round(Duration.parse(look_back))}
        found = [client.call("POST", "retrainings", body=body | {"name": name, "device": device, "tag": tag})]
    elif device or tag or now:
        raise ConfigError("name the model to retrain, such as: sixc model schedule health --tag pumps")
    else:
        found = client.call("GET", "retrainings")
    if now:
        _see_through(client, client.call("POST", "retrainings", str(found[0]["id"]), "run"), as_json)
    elif as_json:
        print(json.dumps(found, indent=2))
    elif found:
        print_table(
            ["ID", "NAME", "DEVICE", "TAG", "EVERY", "LOOK-BACK", "NEXT", "LAST-TRAINING"],
            map(_schedule_row, found),
        )
    else:
        print("Nothing is retrained on a schedule.")


@commands.command()
def unschedule(
    schedule_id: Annotated[int, Argument(metavar="ID", help="From `sixc model schedule`.")],
) -> None:
    """End a schedule."""
    Client.configured().call("DELETE", "retrainings", str(schedule_id))


def _ask_after_drift(client: Client, devices: list[str], tags: list[str]) -> bool:
    """Whether somebody vouches for the machines. Drift cannot tell a moved sensor from a lasting fault."""
    chosen = [
        each
        for each in client.call("GET", "devices")
        if each["name"] in devices or set(each["tags"]) & set(tags)
    ]
    if not any(each["drifting"] for each in chosen):
        return False
    names = ", ".join(each["name"] for each in chosen)
    say("The readings have drifted. If a fault is the cause, a model that learns them will not report it.")
    if not typer.confirm(f"Has {names} been checked, and found well?", err=True):
        raise RefusedError("nothing was learned: check the machine first, or end the range earlier with --to")
    return True


def _see_through(client: Client, status: Any, as_json: bool, *, until_in_charge: bool = False) -> None:
    """Raises unless every device got what was asked for."""
    status = _follow(client, status)
    if as_json or status["state"] != "failed" or len(status["devices"]) > 1:  # or the error says it all
        _show(status, as_json)
    if status["state"] == "cancelled":
        raise RefusedError(f"training {status['id']} was cancelled")
    placed = []
    if until_in_charge and status["rollout_id"]:
        placed = rollouts.follow(client, client.call("GET", "rollouts", str(status["rollout_id"])))["devices"]
    if failed := [each for each in status["devices"] if each["state"] == "failed"]:
        first = failed[0]
        raise RefusedError(printable(f"no model for {first['device']}{_others(failed)}: {first['reason']}"))
    names = {each["name"] for each in placed}
    left_out = [each for each in status["devices"] if each["model"] and each["device"] not in names]
    if until_in_charge and left_out:
        first, cause = left_out[0], next(iter(left_out[0]["notes"]), "")
        raise RefusedError(printable(f"{first['device']}{_others(left_out)} got no roll-out. {cause}"))


def _others(devices: list[Any]) -> str:
    return f" and {len(devices) - 1} more" if len(devices) > 1 else ""


def _follow(client: Client, status: Any) -> Any:
    told = ""
    while not status["finished"]:
        running = [each for each in status["devices"] if each["state"] == "running"]
        news = f"{running[0]['device']}: {running[0]['reason']}" if running else "Waiting in the queue"
        if news != told and (running or not told):
            say(f"{status['progress']:4.0%} {news}")
            told = news
        time.sleep(_POLL_S)
        goes_on = f"The training resumes with the cloud: `sixc model trainings {status['id']}` shows it"
        status = ask_again(client, "trainings", str(status["id"]), goes_on=goes_on)
    return status


def _show(status: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(status, indent=2))
        return
    for each in status["devices"]:
        state = f"model {short_id(each['model'])}" if each["model"] else each["state"]
        print(printable(f"{each['device']}: {state}" + f": {each['reason']}" * bool(each["reason"])))
        for note in each["notes"]:
            print(printable(f"  {note}"))
    if status["rollout_id"]:
        print(f"It is being rolled out as {status['name']}: sixc model rollouts {status['rollout_id']}")
    elif status["finished"] and not status["deploy"] and any(each["model"] for each in status["devices"]):
        print(f"An admin can deploy it with: sixc model trainings {status['id']} --deploy")


def _list(latest: list[Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(latest, indent=2))
    elif latest:
        print_table(["ID", "NAME", "TASK", "FOR", "STARTED", "BY", "STATE", "DEVICES"], map(_row, latest))
    else:
        print("There has been no training yet. Start one with: sixc model learn DEVICE")


def _row(status: Any) -> list[object]:
    states = Counter(each["state"] for each in status["devices"])
    return [
        status["id"],
        status["name"],
        status["recipe"]["task"],
        status["scope"],
        short_time(status["created"]),
        f"schedule {status['retraining_id']}" if status["retraining_id"] else status["author"],
        f"{status['progress']:.0%}" if status["state"] == "running" else status["state"],
        ", ".join(f"{count} {state}" for state, count in states.items()),
    ]


def _schedule_row(each: Any) -> list[object]:
    subject = [each[column] or "-" for column in ("id", "name", "device", "tag")]
    return [
        *subject,
        spell(each["every_s"]),
        spell(each["look_back_s"]),
        short_time(each["due"]),
        each["training_id"] or "-",
    ]

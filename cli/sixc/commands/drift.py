"""`sixc model drift` and `backtest`: how a model and a device's readings get along."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sixc.client import Client
from sixc.commands.registry import ModelId
from sixc.moments import short_time
from sixc.options import AsJson, Device
from sixc.tables import print_table, printable
from sixc_core.errors import ConfigError

commands = typer.Typer()


@commands.command()
def drift(device: Device, as_json: AsJson = False) -> None:
    """Show which inputs have left their model's training."""
    models = Client.configured().call("GET", "devices", device, "drift")
    if as_json:
        print(json.dumps(models, indent=2))
        return
    if not models:
        print(f"No model of {device} has reported on its inputs yet.")
    for position, model in enumerate(models):
        print("\n" * bool(position) + printable(f"{model['model']}: {model['summary']}"))
        print(
            f"As of {short_time(model['reported_at'])}, with {model['saturation']:.0%} clipped to fit int8:"
        )
        print_table(
            ["CHANNEL", "UNIT", "IN TRAINING", "LATELY", "MOVED BY", "SINCE"], map(_row, model["inputs"])
        )
        if (relearn := model["relearn"]) and not model["at_gateway"]:
            command = f"sixc model learn {device} --name {model['model']} --from {relearn['start']} --deploy"
            print(printable(f"If this is the new normal: {command}"))


@commands.command()
def backtest(
    model_id: ModelId,
    device: Annotated[
        str | None, Argument(metavar="[DEVICE]", help="[default: the one that it learned from]")
    ] = None,
    start: Annotated[
        str | None, Option("--from", metavar="T", help="ISO 8601, or an age such as 2h.")
    ] = None,
    end: Annotated[str | None, Option("--to", metavar="T", help="Likewise. Both ends are included.")] = None,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="INPUT=CHANNEL", help="For an input that is not matched by name."),
    ] = None,
    detail: Annotated[
        bool, Option("--detail", help="Add class probabilities, or a forecast's band.")
    ] = False,
    alarms: Annotated[bool, Option("--alarms", help="List when it would have alarmed instead.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="[default: stdout]")] = None,
) -> None:
    """Run a model of the registry over stored readings. It writes CSV, as `predict` does."""
    if alarms and (output or detail):
        raise ConfigError("--alarms prints a table, so leave out --output and --detail")
    client, path = Client.configured(), ("models", model_id, "predictions")
    query: dict[str, Any] = {"device": device, "from_": start, "to": end, "input": inputs}
    if not alarms:
        client.download(output, *path, detail=detail, **query)
        return
    if (task := client.call("GET", "models", model_id)["summary"]["task"]) != "anomaly":
        raise ConfigError(f"only an anomaly model alarms, and this one's task is {task}: leave out --alarms")
    _print_alarms(client.call("GET", *path, "series", points=1, **query))


def _print_alarms(chart: Any) -> None:
    if episodes := chart["episodes"]:
        rows = (
            [short_time(each["start"]), short_time(each["end"]), f"{each['peak']:.2f}"] for each in episodes
        )
        print_table(["FROM", "TO", "PEAK SCORE"], rows)
    if unlisted := chart["episode_count"] - len(episodes):
        print(f"and {unlisted:,} more")
    print(f"{chart['alarms']:,} of {chart['decisions']:,} decisions alarmed.")


def _row(each: Any) -> list[str]:
    moved = each["moved_by"] is not None
    return [
        each["channel"] + " (spread)" * (each["aspect"] == "spread"),
        each["unit"],
        f"{each['trained']['low']:.5g} to {each['trained']['high']:.5g}" if each["trained"] else "unknown",
        f"{each['recent']['typical']:.5g}" if each["recent"] else "missing",
        f"{each['moved_by']:+g}" if moved else "",
        short_time(each["since"]) if moved else "",
    ]

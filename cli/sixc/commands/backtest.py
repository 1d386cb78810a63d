"""`sixc model backtest`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sixc.client import Client
from sixc.commands.registry import Inputs, ModelId, channels_by_input
from sixc.moments import short_time
from sixc.tables import print_table
from sixc_core.errors import ConfigError

commands = typer.Typer()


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
    inputs: Inputs = None,
    detail: Annotated[
        bool, Option("--detail", help="Add class probabilities, or a forecast's band.")
    ] = False,
    alarms: Annotated[bool, Option("--alarms", help="List when it would have alarmed instead.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="[default: stdout]")] = None,
) -> None:
    """Run a model of the registry over stored readings. It writes CSV, as `predict` does."""
    if alarms and (output or detail):
        raise ConfigError("--alarms prints a table, so leave out --output and --detail")
    client, path = Client.configured(), ("models", model_id, "backtest")
    pairs = [f"{name}={channel}" for name, channel in channels_by_input(inputs).items()]
    query: dict[str, Any] = {"device": device, "from_": start, "to": end, "input": pairs}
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

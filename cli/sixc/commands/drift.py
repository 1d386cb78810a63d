"""`sixc model drift`."""

import json
from typing import Any

import typer

from sixc.client import Client
from sixc.moments import short_time
from sixc.options import AsJson, Device
from sixc.tables import print_table, printable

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
        if model["relearn"] and not model["at_gateway"]:
            print(printable(_advice(device, model)))


def _advice(device: str, model: Any) -> str:
    learn = f"sixc model learn {device} --name {model['model']} --from {model['relearn']['start']}"
    if model["is_detector"]:
        return f"Check the machine. If it is well, this is the new normal: {learn} --checked --deploy"
    return f"If this is to last, train it again: {learn} --task TASK"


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

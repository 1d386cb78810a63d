"""`sixc label` and `sixc verdict`: what training should know about a device's history."""

import json
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from sixc.client import Client
from sixc.moments import short_time
from sixc.options import AsJson, Device
from sixc.tables import print_table
from sixc_core.errors import ConfigError

label = typer.Typer()

_CLASS_HELP = "`normal`, or the name of a class."
_START = Option("--from", metavar="T", help="ISO 8601 (UTC unless it has an offset), or an age such as 2h.")
_END = Option("--to", metavar="T", help="Likewise, or `now`.")

LabelId = Annotated[int, Argument(metavar="ID", help="From `sixc label list`.")]
Fault = Annotated[
    bool | None,
    Option(
        "--fault/--healthy",
        help="Faults are left out of normal. [default: any class but normal]",
        show_default=False,
    ),
]


@label.command()
def add(
    device: Device,
    name: Annotated[str, Argument(metavar="CLASS", help=_CLASS_HELP)],
    start: Annotated[str, _START],
    end: Annotated[str, _END],
    fault: Fault = None,
) -> None:
    """Label a span. Older labels give way to it."""
    body = {"start": start, "end": end, "label": name, "fault": fault}
    _print([Client.configured().call("POST", "devices", device, "labels", body=body)])


@label.command("list")
def list_(
    device: Device,
    start: Annotated[str | None, _START] = None,
    end: Annotated[str | None, _END] = None,
    as_json: AsJson = False,
) -> None:
    """List a device's labels."""
    found = Client.configured().call("GET", "devices", device, "labels", from_=start, to=end)
    if as_json:
        print(json.dumps(found, indent=2))
    elif found:
        _print(found)
    else:
        print("No labels.")


@label.command()
def change(
    device: Device,
    label_id: LabelId,
    name: Annotated[str | None, Option("--class", metavar="CLASS", help=_CLASS_HELP)] = None,
    start: Annotated[str | None, _START] = None,
    end: Annotated[str | None, _END] = None,
    fault: Fault = None,
) -> None:
    """Move a label, or give it another class."""
    given = {"start": start, "end": end, "label": name, "fault": fault}
    if not (body := {field: value for field, value in given.items() if value is not None}):
        raise ConfigError("say what to change: --class, --from, --to, --fault or --healthy")
    _print([Client.configured().call("PATCH", "devices", device, "labels", str(label_id), body=body)])


@label.command()
def delete(device: Device, label_id: LabelId) -> None:
    """Delete a label. The readings stay."""
    Client.configured().call("DELETE", "devices", device, "labels", str(label_id))


def verdict(
    given: Annotated[
        Literal["true", "false", "none"], Argument(metavar="true|false|none", help="`none` takes it back.")
    ],
    ids: Annotated[list[int], Argument(metavar="ID...", min=1, help="From `sixc alerts --all`.")],
) -> None:
    """Say whether alerts were real faults. Training takes that into account."""
    client = Client.configured()
    for alert_id in ids:
        method, body = ("DELETE", None) if given == "none" else ("PUT", {"verdict": given == "true"})
        alert = client.call(method, "alerts", str(alert_id), "verdict", body=body)
        print(alert_id, {True: "confirmed", False: "false alarm", None: "no verdict"}[alert["verdict"]])


def _print(labels: list[Any]) -> None:
    rows = [
        [
            each["id"],
            short_time(each["start"]),
            short_time(each["end"]),
            "yes" if each["fault"] else "no",
            each["author"],
            each["label"],
        ]
        for each in labels
    ]
    print_table(["ID", "FROM", "TO", "FAULT", "BY", "CLASS"], rows)

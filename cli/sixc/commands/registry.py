"""`sixc model list`, `upload`, `download` and `delete`: the cloud's registry."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sixc.client import Client
from sixc.moments import short_time
from sixc.options import AsJson
from sixc.tables import print_table
from sixc_core.data.names import channel_name, check_part_name
from sixc_core.data.sizes import spell_bytes
from sixc_core.errors import ConfigError, DataError, RefusedError

commands = typer.Typer()

ModelId = Annotated[str, Argument(metavar="ID", help="From `sixc model list`; four digits are enough.")]
Inputs = Annotated[
    list[str] | None,
    Option("--input", metavar="INPUT=CHANNEL", help="For an input that is not matched by name."),
]

_PLACES_SHOWN = 3


@commands.command("list")
def list_(
    device: Annotated[str | None, Argument(metavar="[DEVICE]", help="Show its models instead.")] = None,
    limit: Annotated[int, Option(min=1, max=1000, metavar="N", help="How many of the newest.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show the registry's models, and where they run."""
    client = Client.configured()
    if device:
        found = client.call("GET", "devices", device, "models")
    else:
        found = client.call("GET", "models", limit=limit)
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("There are no models yet. Start with: sixc model deploy MODEL.tflite --name NAME --to DEVICE")
    elif device:
        print_table(["NAME", "IN CHARGE", "FROM", "LATEST ROLL-OUT"], map(_device_row, found))
    else:
        print_table(["ID", "NAME", "TASK", "SIZE", "ADDED", "BY", "RUNS ON"], map(_version_row, found))


@commands.command()
def upload(
    file: Annotated[Path, Argument(metavar="MODEL.tflite", help="From `sixc model train` or `wrap`.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Its name in the registry. [default: the file's]")
    ] = None,
) -> None:
    """Add a model to the registry, and print its id."""
    print(upload_file(Client.configured(), file, name or _name_for(file)))


@commands.command()
def download(
    model_id: ModelId,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="Where to write it. [default: NAME-ID.tflite, or .html]"
        ),
    ] = None,
    report: Annotated[bool, Option("--report", help="Fetch its report instead.")] = False,
) -> None:
    """Fetch a model from the registry."""
    client = Client.configured()
    version = client.call("GET", "models", model_id)
    output = output or Path(Path(f"{version['name']}-{version['id']}.{'html' if report else 'tflite'}").name)
    client.download(output, "models", version["digest"], "report" if report else "file")
    print(output)


@commands.command()
def delete(model_id: ModelId) -> None:
    """Delete an unused model from the registry."""
    Client.configured().call("DELETE", "models", model_id)


def upload_file(client: Client, file: Path, name: str) -> str:
    """Gives the version's id."""
    from sixc_core.protocol.deployment import MAX_DEPLOYED_BYTES  # it loads NumPy, which help does without

    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_DEPLOYED_BYTES + 1)
    except OSError as error:
        raise DataError(f"cannot read the model {file}: {error.strerror}") from None
    if len(content) > MAX_DEPLOYED_BYTES:
        raise DataError(
            f"{file} is larger than {MAX_DEPLOYED_BYTES >> 20} MiB, the limit for a deployed model"
        )
    try:
        return str(client.call("POST", "models", body=content, name=check_part_name(name))["id"])
    except RefusedError as error:
        raise RefusedError(f"{file}: {error}") from None


def channels_by_input(written: list[str] | None) -> dict[str, str]:
    pairs = [each.partition("=") for listed in written or [] for each in listed.split(",")]
    if not all(name.strip() and channel.strip() for name, _, channel in pairs):
        raise ConfigError(
            "write --input like current=pump.amps: the model's input, then the device's channel"
        )
    return {name.strip(): channel.strip() for name, _, channel in pairs}


def _name_for(file: Path) -> str:
    with suppress(ConfigError):
        return check_part_name(channel_name(file.stem).strip("_"))
    return "model"


def _version_row(version: Any) -> list[str]:
    places = [each["device"] + " (shadow)" * (each["role"] == "shadow") for each in version["runs_on"]]
    more = len(places) - _PLACES_SHOWN
    return [
        version["id"],
        version["name"],
        version["summary"]["task"],
        spell_bytes(version["size_bytes"]),
        short_time(version["created"]),
        version["author"],
        ", ".join(places[:_PLACES_SHOWN]) + f" and {more} more" * (more > 0),
    ]


def _device_row(model: Any) -> list[str]:
    source = "config" if model["configured"] else "roll-out" if model["model"] else ""
    latest = ""
    if progress := model["progress"]:
        latest = f"{model['rollout']}: {progress['state'].replace('_', ' ')}"
        if progress["reason"]:
            latest += f" ({progress['reason']})"
    return [model["name"], model["model"] or "none", source, latest]

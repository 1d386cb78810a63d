"""The `sixc` command. Only the module of the command that was typed is imported, so help is instant."""

import os
import sys
from importlib import import_module
from typing import Annotated, NamedTuple

import typer

from sixc_core.errors import SixcError


class Command(NamedTuple):
    module: str
    """Its module in `sixc.commands`, which holds a function or a `typer.Typer` of the command's name."""
    summary: str
    extra: str = "all"
    """The extra that brings the libraries it needs."""


COMMANDS = {
    "demo": Command("demo", "Run the whole loop on this computer, with simulated machines."),
    "solo": Command("solo", "Run cloud, gateway and agent together on one Pi.", "device,gateway,cloud"),
    "cloud": Command("cloud", "Run or install the cloud: storage, API and dashboard.", "cloud"),
    "gateway": Command("gateway", "Run or install a site's gateway.", "gateway"),
    "device": Command("device", "Find sensors, and run or install the agent on a Pi.", "device"),
    "set-aside": Command(
        "set_aside", "List, export or discard readings that cannot be delivered.", "gateway"
    ),
    "login": Command("accounts", "Remember a cloud for the commands below."),
    "logout": Command("accounts", "Forget that cloud."),
    "enroll": Command("fleet", "Make a join token for a gateway or a device."),
    "status": Command("fleet", "Show the gateways, the devices and their queues."),
    "alerts": Command("alerts", "List alerts."),
    "rules": Command("alerts", "List the cloud's rules, and say which cannot run."),
    "ack": Command("alerts", "Acknowledge alerts."),
    "verdict": Command("labels", "Mark alerts as true or false."),
    "mute": Command("alerts", "Hold back notifications for a while."),
    "unmute": Command("alerts", "End a mute."),
    "notify": Command("alerts", "Choose where notifications go."),
    "set": Command("control", "Set an output of a device."),
    "reset": Command("control", "Clear a latched rule."),
    "capture": Command("control", "Fetch a fast sensor's raw waveform."),
    "config": Command("config", "Push config to a device or a tag, and see its history."),
    "tag": Command("lifecycle", "Group devices and gateways."),
    "rename": Command("lifecycle", "Rename a device or a gateway."),
    "revoke": Command("lifecycle", "Shut a device or a gateway out."),
    "remove": Command("lifecycle", "Remove a device or a gateway that has never joined."),
    "upgrade": Command("upgrade", "Move gateways and devices to another version."),
    "export": Command("readings", "Write a device's readings as CSV or Parquet."),
    "import": Command("readings", "Add a file's readings to a device.", "train"),
    "delete": Command("storage", "Delete readings, or a device with all its history."),
    "retention": Command("storage", "Show or set how long readings are kept."),
    "backup": Command("storage", "Save the whole cloud to a file."),
    "recovery": Command("recovery", "After a restore: see what is lost, and confirm access."),
    "label": Command("labels", "Label spans of a device's history, for training."),
    "model": Command("model", "Train, try and deploy int8 models.", "train"),
    "user": Command("accounts", "Add, change and remove users."),
    "token": Command("accounts", "Make and revoke API tokens."),
    "audit": Command("accounts", "Show who changed what."),
}


def main() -> None:
    # Our arrays are small: BLAS threads would only cost memory and start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    typed = sys.argv[1] if len(sys.argv) > 1 else ""
    try:
        build_app(typed)(prog_name="sixc")
    except SixcError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        from sixc_core.releases.source import how_to_add

        sys.exit(f"error: this needs {error.name}, which {how_to_add(COMMANDS[typed].extra)}")
    except BrokenPipeError:
        # `sixc export | head`: keep Python from complaining again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def build_app(typed: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name, command in COMMANDS.items():
        if name != typed:
            app.command(name, help=command.summary)(lambda: None)
            continue
        module = import_module(f"sixc.commands.{command.module}")
        # A trailing underscore frees names such as `import` and `set`.
        target = getattr(module, f"{name}_", None) or getattr(module, name.replace("-", "_"))
        if isinstance(target, typer.Typer):
            app.add_typer(target, name=name, help=command.summary, no_args_is_help=True)
        else:
            app.command(name)(target)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from sixc_core.version import VERSION

        print(VERSION)
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Watch machines and rooms with Raspberry Pis, and lose no reading."""

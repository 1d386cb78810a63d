"""`sixc backup`, `sixc retention` and `sixc delete`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sixc.client import Client
from sixc.options import Device
from sixc.tables import printable
from sixc_core.data.durations import Duration
from sixc_core.data.sizes import spell_bytes
from sixc_core.errors import ConfigError

_DAY_S = 86_400
_FOR_GOOD = "forever"


def backup(file: Annotated[Path, typer.Argument(metavar="FILE", help="The tar file to write.")]) -> None:
    """Save the whole cloud to a file while it runs. `sixc cloud restore` brings it back."""
    Client.configured().download(file, "backup", private=True)
    print(
        f"{file}: {spell_bytes(file.stat().st_size)}. It holds the fleet's CA and the admin token: guard it."
    )


def retention(
    raw: Annotated[
        str | None, typer.Option(metavar="90d|forever", help="How long to keep raw readings.")
    ] = None,
    rollups: Annotated[
        str | None,
        typer.Option(metavar="3650d|forever", help="How long to keep the per-minute figures of charts."),
    ] = None,
) -> None:
    """Show or set how long readings are kept. What is older than a limit is deleted within the hour."""
    client = Client.configured()
    stored = client.call("GET", "storage")
    limits = stored["retention"]
    if changes := {key: _days(text) for key, text in (("raw_days", raw), ("rollup_days", rollups)) if text}:
        limits = client.call("PUT", "storage", "retention", body=limits | changes)
    for label, key in (("raw readings", "raw_days"), ("rollups", "rollup_days")):
        print(f"{label:13}", {None: _FOR_GOOD, 1: "1 day"}.get(limits[key], f"{limits[key]} days"))
    print(f"{'stored':13}", spell_bytes(stored["size_bytes"]))
    if (left_bytes := stored.get("left_bytes")) is not None:
        print(f"{'room for':13}", spell_bytes(left_bytes), "more")


def delete(
    device: Device,
    channel: Annotated[list[str] | None, typer.Option(metavar="C", help="Repeat it for more.")] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="T", help="ISO 8601 (UTC unless it has an offset), now, or an age."),
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="T", help="Likewise. Both ends are included.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete readings for good. With no channel and no range, the device goes too, with all its history."""
    client, whole_device = Client.configured(), not channel and start is None and end is None
    wanted = {"channels": channel or [], "from": start, "to": end, "whole_device": whole_device}
    plan = client.call("POST", "devices", device, "delete", body=wanted)
    if not plan["summary"]:
        print(f"{device} has no such readings, so nothing was deleted.")
        return
    if not yes:
        _confirm(" ".join([f"This deletes {printable(plan['summary'])}.", *plan["notes"]]))
    done = client.call("POST", "devices", device, "delete", body=plan["request"])
    if not done["finished"]:
        print("Still deleting. The cloud goes on with it if you stop waiting.", file=sys.stderr)
        while any(each["device"].split()[0] == device for each in client.call("GET", "deletions")):
            time.sleep(1)
    print(f"Deleted {printable(done['summary']) or 'nothing more'}.", *(plan["notes"] if yes else ()))


def _confirm(consequence: str) -> None:
    print(consequence, file=sys.stderr)
    with suppress(typer.Abort):  # the input has ended, as in a script
        if typer.confirm("Delete for good?", err=True):
            return
    raise ConfigError("nothing was deleted: answer y, or add --yes")


def _days(written: str) -> int | None:
    if written.lower() == _FOR_GOOD:
        return None
    days, rest = divmod(Duration.parse(written), _DAY_S)
    if rest or not days:
        raise ConfigError(f"{written!r} is not a whole number of days: write it like 90d, or {_FOR_GOOD}")
    return int(days)

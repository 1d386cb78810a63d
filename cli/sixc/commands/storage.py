"""`sixc backup` and `sixc retention`."""

from pathlib import Path
from typing import Annotated

import typer

from sixc.client import Client
from sixc_core.durations import Duration
from sixc_core.errors import ConfigError
from sixc_core.sizes import spell_bytes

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
        print(f"{label:13}", f"{limits[key]} days" if limits[key] else _FOR_GOOD)
    print(f"{'stored':13}", spell_bytes(stored["size_bytes"]))
    if (left_bytes := stored.get("left_bytes")) is not None:
        print(f"{'room for':13}", spell_bytes(left_bytes), "more")


def _days(written: str) -> int | None:
    if written.lower() == _FOR_GOOD:
        return None
    days, rest = divmod(Duration.parse(written), _DAY_S)
    if rest or not days:
        raise ConfigError(f"{written!r} is not a whole number of days: write it like 90d, or {_FOR_GOOD}")
    return int(days)

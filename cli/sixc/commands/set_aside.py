"""`sixc set-aside`."""

import csv
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from sixc.tables import print_table
from sixc_core.data.instants import iso
from sixc_core.errors import ConfigError, DamagedError, NewerFormatError
from sixc_core.forwarding.outbox import SET_ASIDE, Outbox
from sixc_core.forwarding.set_aside import SetAside
from sixc_core.protocol.parcel import Parcel
from sixc_core.runtime.clock import ESTIMATED, UTC, SystemTime
from sixc_core.runtime.folders import claimed
from sixc_gateway.devices.directory import Directory


def set_aside(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The data folder of a stopped gateway or agent.")
    ],
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write them to this new folder, for `sixc import`.")
    ] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Delete them.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """List, export or discard the readings that the next tier has not taken."""
    if not (file := folder / "outbox.sqlite").is_file():
        raise ConfigError(f"{folder} has no outbox: name the data folder of a gateway or an agent")
    with claimed(folder), closing(Outbox(file, 2**62, SystemTime())) as outbox:
        if not outbox.has_set_aside:
            print("Nothing is set aside.")
            return
        names = {"": "device"} | dict(Directory(outbox).names)
        _list(outbox, names)
        if export:
            _export(outbox, names, export)
        if discard and (yes or typer.confirm("Delete them for good?", abort=True)):
            outbox.remove([entry.id for entry in outbox.section(SET_ASIDE)])
            outbox.save()
            print("Deleted.")


def _list(outbox: Outbox, names: dict[str, str]) -> None:
    rows, reasons = Counter[str](), SetAside(outbox).reasons
    for entry in outbox.section(SET_ASIDE):
        rows[entry.parcel.device] += entry.parcel.rows
    table = [(names.get(key, key), f"{count:,}", reasons.get(key, "")) for key, count in rows.items()]
    print_table(("DEVICE", "ROWS", "WHY"), table)


def _export(outbox: Outbox, names: dict[str, str], folder: Path) -> None:
    """A file for each set of channels. Events, and what this sixc cannot read, have no place in one."""
    files: dict[tuple[str, int], Path] = {}
    left_out = 0
    try:
        folder.mkdir(parents=True)
        for *_, parcel in outbox.section(SET_ASIDE):
            if not (rows := _rows(outbox, parcel)):
                left_out += parcel.rows
                continue
            if (stream := (parcel.device, parcel.layout)) not in files:
                files[stream] = folder / f"{names.get(parcel.device, parcel.device)}-{len(files) + 1}.csv"
                rows.insert(0, ["time", *outbox.layouts[parcel.layout].names])
            with files[stream].open("a", newline="") as text:
                csv.writer(text).writerows(rows)
    except OSError as error:
        raise ConfigError(f"cannot write {folder}: {error.strerror}") from None
    print(*(f"Wrote {file}" for file in files.values()), sep="\n")
    if left_out:
        print(f"Left out {left_out:,} rows that are events, or cannot be read.")


def _rows(outbox: Outbox, parcel: Parcel) -> list[list[object]]:
    if not (layout := outbox.layouts.get(parcel.layout)):
        return []
    try:
        batch = parcel.unpack(layout)
    except (DamagedError, NewerFormatError):
        return []
    anchor = None if parcel.clock in (UTC, ESTIMATED) else outbox.clock.resolve(parcel.clock, parcel.device)
    return [
        [iso(time + (anchor.offset if anchor else 0)), *(value if value == value else "" for value in values)]
        for time, values in zip(batch.times.tolist(), batch.values.T.tolist(), strict=True)
    ]

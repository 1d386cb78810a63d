"""Readings to and from files."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import StreamingResponse

from sixc_cloud.machines.records import create, find, lookup
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Admin, TheCloud, Viewer, Within
from sixc_cloud.platform.web.middleware import allow_body
from sixc_cloud.readings.export import as_csv, read_table
from sixc_cloud.readings.imports import Imported, import_batch
from sixc_cloud.readings.streams import choose_channels, load_streams
from sixc_core.data.batch import MAX_CHANNELS, Batch, Channel, Layout
from sixc_core.data.events import Nanoseconds
from sixc_core.data.instants import iso
from sixc_core.errors import DataError

router = APIRouter(prefix="/api/devices/{name}", tags=["readings"])

_MAX_IMPORT_BYTES = 8_000_000


class Readings(msgspec.Struct, forbid_unknown_fields=True):
    channels: Annotated[tuple[Channel, ...], msgspec.Meta(min_length=1, max_length=MAX_CHANNELS)]
    time_ns: Annotated[list[Nanoseconds], msgspec.Meta(min_length=1)]
    values: list[list[float | None]]


@router.get("/export", response_class=StreamingResponse)
def export(
    cloud: TheCloud,
    _: Viewer,
    name: str,
    within: Within,
    channel: Annotated[list[str] | None, Query()] = None,
    form: Annotated[Literal["csv", "parquet"], Query(alias="format")] = "csv",
) -> StreamingResponse:
    """`time`, then a column per channel. Without `channel`, all but the agent's own."""
    with cloud.database.read() as connection:
        streams = load_streams(connection, [find(connection, "device", name).id])
    chosen = choose_channels(name, streams, channel or [])
    table = read_table(cloud.database, streams, [each.name for each in chosen], *within) if chosen else []
    headers = {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
    if form == "csv":
        return StreamingResponse(as_csv(chosen, table), headers=headers, media_type="text/csv")
    from sixc_cloud.readings.parquet import as_parquet  # pyarrow would add 40 MB to every cloud

    return StreamingResponse(
        as_parquet(chosen, table), headers=headers, media_type="application/vnd.apache.parquet"
    )


async def _upload(request: Request, _: Admin) -> bytes:
    allow_body(request, _MAX_IMPORT_BYTES)
    return await request.body()


@router.post("/import")
def import_readings(
    cloud: TheCloud, caller: Admin, name: str, body: Annotated[bytes, Depends(_upload)]
) -> Imported:
    """Add readings, and the device if it is new. One that is stored with that time and value is skipped.

    The body is JSON of up to 8 MB, with one list of values per channel and null for a missing one:
    `{"channels": [{"name": "level", "unit": "m"}], "time_ns": [1772352900000000000], "values": [[1.5]]}`.
    """
    cloud.disk.check_room()
    batch = _batch(body)
    with cloud.database.write() as connection:
        device = lookup(connection, "device", name)
        counts = import_batch(
            connection, device.id if device else create(connection, "device", name), batch, cloud.now()
        )
        if counts.added:
            detail = f"{counts.added:,} readings from {iso(int(batch.times.min()))}"
            audit(connection, caller, "imported into", f"device {name}", detail)
    cloud.live.publish("backlog", name, {"device": name})
    return counts


def _batch(body: bytes) -> Batch:
    try:
        readings = msgspec.json.decode(body, type=Readings, strict=False)  # JSON can only say "inf" in quotes
    except (ValueError, RecursionError) as error:
        raise DataError(f"these are not readings: {error}") from None
    layout = Layout(readings.channels)
    if "" in layout.names or len(set(layout.names)) < len(layout.names):
        raise DataError("each channel needs a name of its own")
    if [len(line) for line in readings.values] != [len(readings.time_ns)] * len(layout.names):
        raise DataError("`values` needs a list for each channel, with a value for each time")
    return Batch(layout, np.array(readings.time_ns, np.int64), np.array(readings.values, np.float64))

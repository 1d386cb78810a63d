"""Readings: for charts, and as they arrive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
import sqlalchemy as sa
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from sixc_cloud.features.charts.statistics import Statistics, analyse
from sixc_cloud.features.charts.waveform import Waveform, latest_waveform
from sixc_cloud.features.sites.api import watching
from sixc_cloud.machines.records import find
from sixc_cloud.platform.times import iso_times
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer, Within
from sixc_cloud.readings.series import History
from sixc_cloud.readings.streams import choose_channels, load_streams
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import EARLIEST

router = APIRouter(prefix="/api", tags=["readings"])


@dataclass
class SeriesReply:
    time: list[str]
    min: list[float]
    mean: list[float]
    max: list[float]
    bucket_s: float
    """Each point covers this long from its time; 0 if the points are single readings."""
    gaps: list[list[str]]
    """Between the points: stretches in which readings were due and none came."""
    estimated: list[list[str]]
    """Stretches in which the device did not know the time."""
    before: float | None
    """For a channel that reports on change: the value that held at `from`."""
    last: list[float] | None
    """For buckets of such a channel: the value that holds after each."""


@router.get("/devices/{name}/series", response_model=SeriesReply)
def series(
    cloud: TheCloud,
    _: Viewer,
    name: str,
    channel: str,
    within: Within,
    points: Annotated[int, Query(ge=1, le=100_000)] = 1000,
) -> Response:
    """One channel in at most `points` points. Stretches without a reading have none."""
    with cloud.database.read() as connection:
        (history,) = histories(connection, name, [channel])
        found, estimated = history.series(*within, points), history.estimated(*within)
        holds = not history.channel.period_ns and within.start > EARLIEST
        before = history.held_at(within.start) if holds else None
    reply = SeriesReply(
        iso_times(found.time),
        found.min.tolist(),
        found.mean.tolist(),
        found.max.tolist(),
        found.width_ns / SECOND,
        _spans(history.gaps(found)),
        _spans(estimated),
        before,
        None if found.last is None else found.last.tolist(),
    )
    return Response(msgspec.json.encode(reply), media_type="application/json")


@router.get("/devices/{name}/waveform")
def waveform(
    cloud: TheCloud,
    _: Viewer,
    name: str,
    channel: str,
    within: Within,
    samples: Annotated[int, Query(ge=16, le=65_536)] = 2048,
) -> Waveform | None:
    """The last unbroken run of a fast channel in the range, with its spectrum; null if there is none."""
    with cloud.database.read() as connection:
        return latest_waveform(histories(connection, name, [channel])[0], *within, samples)


@router.get("/devices/{name}/statistics")
def statistics(
    cloud: TheCloud,
    _: Viewer,
    name: str,
    within: Within,
    channel: Annotated[list[str] | None, Query()] = None,
) -> Statistics:
    """Statistics, histograms, completeness and correlations of these channels, or of all."""
    with cloud.database.read() as connection:
        return analyse(histories(connection, name, channel or []), *within, cloud.now())


@router.get("/live", response_class=StreamingResponse)
async def live(
    cloud: TheCloud,
    caller: Viewer,
    device: Annotated[list[str] | None, Query(description="Only these devices' events.")] = None,
    readings: Annotated[
        list[str] | None, Query(description="Only these devices' readings; left empty, nobody's.")
    ] = None,
) -> StreamingResponse:
    """Server-sent events, such as `readings`, `alert`, `status`, `training`, `rollout` and `drift`."""
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    stream = cloud.live.stream(set(device) if device else None, set(readings) if readings else None)
    events = cloud.authenticator.while_allowed(caller, watching(cloud, device or [], stream))
    return StreamingResponse(events, headers=headers, media_type="text/event-stream")


def histories(connection: sa.Connection, device: str, names: Sequence[str]) -> list[History]:
    streams = load_streams(connection, [find(connection, "device", device).id])
    return [History(connection, streams, each.name) for each in choose_channels(device, streams, names)]


def _spans(spans: list[tuple[int, int]]) -> list[list[str]]:
    edges = iso_times(np.array(spans, np.int64).ravel())
    return [edges[first : first + 2] for first in range(0, len(edges), 2)]

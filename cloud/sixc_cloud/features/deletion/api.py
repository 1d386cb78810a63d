"""Deleting readings, or a device with all its history."""

import time
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from sixc_cloud.features.deletion.records import Deletion, count_readings, pending_deletions, record_deletion
from sixc_cloud.features.enrolment import lifecycle
from sixc_cloud.machines.presence import announce_machines
from sixc_cloud.machines.records import Machine, by_id, find
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.times import iso_times
from sixc_cloud.platform.web.dependencies import Admin, Moment, TheCloud, Viewer, time_range
from sixc_cloud.platform.web.wording import counted
from sixc_cloud.readings.retention import pruned_before
from sixc_cloud.readings.streams import Stream, choose_channels, load_streams
from sixc_core.data.batch import MAX_CHANNELS
from sixc_core.data.instants import CLOCK_SLACK_NS, LATEST, iso
from sixc_core.errors import ConfigError

router = APIRouter(prefix="/api", tags=["readings"])

_POLL_S = 0.1
_MOST_NAMES = 5


class DeletionRequest(BaseModel, extra="forbid"):
    channels: list[str] = Field([], max_length=MAX_CHANNELS, description="None named means all.")
    start: Moment | None = Field(None, alias="from", min_length=1)
    end: Moment | None = Field(None, alias="to", min_length=1, description="Both ends are included.")
    whole_device: bool = Field(False, description="The device itself, with its identity and all its history.")
    key: str | None = Field(
        None, max_length=64, description="Refuses if the name has passed to another device."
    )
    confirm: bool = Field(
        False, description="Without it nothing is deleted, and the reply says what would be."
    )


@dataclass
class DeletionReply:
    readings: int
    summary: str
    """What goes, such as `120 readings of level, from ... to ...`. Empty if nothing does."""
    notes: list[str]
    request: dict[str, object]
    """The body that confirms it. Its times are fixed, so readings taken since are kept."""
    finished: bool = False
    """False after a confirmation: it goes on by itself, and `GET /api/deletions` lists it until it ends."""


@dataclass
class PendingDeletion:
    device: str
    channels: list[str]


@router.post("/devices/{name}/delete")
def delete(
    cloud: TheCloud,
    caller: Admin,
    name: str,
    wanted: DeletionRequest,
    wait_s: Annotated[float, Query(ge=0, le=60, description="How long to wait for its end.")] = 20,
) -> DeletionReply:
    """For good. Rollups, latest values and the store's size follow."""
    if wanted.whole_device and (wanted.channels or wanted.start or wanted.end):
        raise ConfigError("a whole device goes with all its readings: leave out the channels and the range")
    with cloud.database.read() as connection:
        device = find(connection, "device", name)
        if wanted.key not in (None, device.key):
            raise ConflictError(f"another device is called {name} by now, so nothing was deleted")
        deletion, reply = _plan(connection, device, wanted, caller.at)
    reply.request |= {"key": device.key, "confirm": True}
    if wanted.confirm:
        if reply.summary:
            _begin(cloud, caller, deletion, reply.summary, whole_device=wanted.whole_device)
            announce_machines(cloud, [device])
        reply.finished = _wait(cloud, device.id, wait_s)
    return reply


@router.get("/deletions")
def unfinished_deletions(cloud: TheCloud, _: Viewer) -> list[PendingDeletion]:
    with cloud.database.read() as connection:
        pending = pending_deletions(connection)
        return [
            PendingDeletion(by_id(connection, each.device_id).name, list(each.channels)) for each in pending
        ]


def _plan(
    connection: sa.Connection, device: Machine, wanted: DeletionRequest, now: int
) -> tuple[Deletion, DeletionReply]:
    streams = load_streams(connection, [device.id])
    choose_channels(device.name, streams, wanted.channels)  # refuses a misspelt one
    names = list(dict.fromkeys(wanted.channels or (name for each in streams for name in each.layout.names)))
    sources = [each for each in streams if not set(names).isdisjoint(each.layout.names)]
    start, end = time_range(wanted.start or "", wanted.end or "", now)
    from_now = wanted.start == "now"
    start += CLOCK_SLACK_NS * from_now  # only beyond that is a time in the future
    end = min(end, max((each.last_time for each in sources), default=end))
    deletion = Deletion(device.id, tuple(names), start, end)
    count = count_readings(connection, sources, deletion) if start <= end else 0
    if wanted.whole_device:
        summary = (
            f"device {device.name} with its {counted(count, 'reading')}, alerts, labels, rules and config"
        )
        notes = [note] if (note := lifecycle.effect_of_deleting(connection, device, now)) else []
        return deletion, DeletionReply(count, summary, notes, {"whole_device": True})
    times = dict(zip(("from", "to"), iso_times(np.array([start, max(start, end)])), strict=True))
    if from_now:  # a fixed time would take what is measured while someone reads the question
        times["from"] = "now"
    reply = DeletionReply(count, "", [], {"channels": wanted.channels, **times})
    # A channel that has never had a value can be deleted too.
    if count or (sources and all(deletion.covers(each.first_time, each.last_time) for each in sources)):
        first = max(start, min(each.first_time for each in sources))
        what = _spell_channels(names) if wanted.channels else "all channels"
        reply.summary = f"{counted(count, 'reading')} of {what} on {device.name}, {iso(first)} to {iso(end)}"
        reply.notes = _notes(connection, sources, deletion)
    return deletion, reply


def _spell_channels(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _notes(connection: sa.Connection, sources: list[Stream], deletion: Deletion) -> list[str]:
    first, pruned = min(each.first_time for each in sources), pruned_before(connection)
    if any(first < end < pruned for end in (deletion.first_time, deletion.last_time)):
        return ["Retention has left only rollups there, so the one at each end of the range goes whole."]
    return []


def _begin(cloud: Cloud, caller: Caller, deletion: Deletion, summary: str, *, whole_device: bool) -> None:
    with cloud.transaction() as context:
        connection = context.connection
        if (device := by_id(connection, deletion.device_id)).kind != "device":
            return  # a request at the same moment has deleted it
        if whole_device and lifecycle.delete_device(context, device):
            names = {name for each in load_streams(connection, [device.id]) for name in each.layout.names}
            deletion = Deletion(device.id, tuple(sorted(names)), deletion.first_time, LATEST)
        if record_deletion(connection, deletion) or whole_device:
            audit(connection, caller, "deleted", summary)


def _wait(cloud: Cloud, device_id: int, wait_s: float) -> bool:
    """The leader does the work, and may be another."""
    deadline = time.monotonic() + wait_s
    while True:
        with cloud.database.read() as connection:
            if all(each.device_id != device_id for each in pending_deletions(connection)):
                return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_S)

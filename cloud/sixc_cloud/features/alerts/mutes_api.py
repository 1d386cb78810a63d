"""Mute windows."""

from datetime import time
from http import HTTPStatus

from fastapi import APIRouter
from pydantic import BaseModel, Field

from sixc_cloud.features.alerts.mutes import DAYS, Day, Mute, Weekly, add_mute, end_mute, list_mutes, zone
from sixc_cloud.features.alerts.rules_api import Seconds
from sixc_cloud.machines.records import find
from sixc_cloud.machines.tags import find_tagged
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.web.dependencies import Id, Operator, TheCloud, Viewer
from sixc_core.data.durations import Duration
from sixc_core.data.instants import clamp, iso, parse_instant
from sixc_core.errors import ConfigError

router = APIRouter(prefix="/api/mutes", tags=["alerts"])


class NewWeekly(BaseModel, extra="forbid"):
    days: list[Day] = Field(list(DAYS), min_length=1, max_length=7)
    opens: time
    closes: time = Field(description="On the next day, unless it is later than `opens`.")
    timezone: str = Field("UTC", max_length=64)

    def checked(self) -> Weekly:
        if self.opens.tzinfo or self.closes.tzinfo:
            raise ConfigError("write `opens` and `closes` like 22:00, and name their zone in `timezone`")
        return Weekly(
            [day for day in DAYS if day in self.days], self.opens, self.closes, zone(self.timezone).key
        )


class NewMute(BaseModel, extra="forbid", str_strip_whitespace=True):
    """With no device, site, tag or rule, it mutes everything."""

    device: str = Field("", max_length=64)
    site: str = Field("", max_length=64, description="A gateway's name: the gateway and all its devices.")
    tag: str = Field("", max_length=64)
    rule: str = Field("", max_length=200)
    starts: str = Field("now", max_length=64, description="ISO 8601.")
    ends: str = Field("", max_length=64, description="ISO 8601. Or give `for_s`.")
    for_s: Seconds = 0
    weekly: NewWeekly | None = None
    reason: str = Field("", max_length=200)

    def period(self, now: int) -> tuple[int, int | None]:
        starts = parse_instant(self.starts, now)
        if self.ends and self.for_s:
            raise ConfigError("give either `ends` or `for_s`, not both")
        if not self.ends and not self.for_s:
            if not self.weekly:
                raise ConfigError("say when the mute ends, so that it cannot be forgotten, or make it weekly")
            return starts, None
        ends = parse_instant(self.ends, now) if self.ends else clamp(starts + Duration(self.for_s).ns)
        if ends <= max(starts, now):
            raise ConfigError("a mute must end after it starts, and in the future")
        return starts, ends


@router.get("")
def mutes(cloud: TheCloud, _: Viewer) -> list[Mute]:
    """Those that have not ended."""
    with cloud.database.read() as connection:
        return list_mutes(connection, cloud.now())


@router.post("", status_code=HTTPStatus.CREATED)
def mute(cloud: TheCloud, caller: Operator, new: NewMute) -> Mute:
    if new.device and new.site:
        raise ConfigError("name either a device or a site, not both")
    (starts, ends), weekly = new.period(caller.at), new.weekly.checked() if new.weekly else None
    added = Mute(0, new.device, new.site, new.tag, new.rule, starts, ends, weekly, new.reason, caller.name)
    with cloud.database.write() as connection:
        if new.tag:
            find_tagged(connection, new.tag)
        name = new.device or new.site
        machine = find(connection, "device" if new.device else "gateway", name) if name else None
        added.id = add_mute(connection, added, machine, from_now=new.starts == "now" and not new.ends)
        until = f"until {iso(ends)}" if ends else ""
        audit(connection, caller, "muted", added.subject, f"weekly {until}".strip() if weekly else until)
    return added


@router.delete("/{mute_id}", status_code=HTTPStatus.NO_CONTENT)
def unmute(cloud: TheCloud, caller: Operator, mute_id: Id) -> None:
    """What it held back and is still firing is sent now."""
    with cloud.database.write() as connection:
        audit(connection, caller, "unmuted", end_mute(connection, mute_id, caller.at).subject)

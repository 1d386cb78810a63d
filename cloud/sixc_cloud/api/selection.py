"""How a request names a range of time and some of a device's channels."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastapi import Depends, Query
from pydantic import Field

from sixc_cloud.api.access import TheCloud
from sixc_cloud.errors import NotFoundError
from sixc_cloud.store.streams import Stream, latest_readings
from sixc_core.batch import HEALTH, Channel
from sixc_core.errors import ConfigError
from sixc_core.instants import EARLIEST, LATEST, parse_instant
from sixc_core.names import suggest

_TIME_FORMS = "ISO 8601 (UTC unless it has an offset), seconds since 1970, or an age such as `-2h`."
_TIME_HELP = f"{_TIME_FORMS} It is included."


Moment = Annotated[str, Field(max_length=64, description=_TIME_FORMS)]
"""A time in a request's body."""


class TimeRange(NamedTuple):
    start: int
    end: int


async def _time_range(
    cloud: TheCloud,
    start: Annotated[str, Query(alias="from", description=_TIME_HELP)] = "",
    end: Annotated[str, Query(alias="to", description=_TIME_HELP)] = "",
) -> TimeRange:
    now = cloud.now()
    chosen = TimeRange(
        parse_instant(start, now) if start else EARLIEST, parse_instant(end, now) if end else LATEST
    )
    if chosen.start > chosen.end:
        raise ConfigError(f"the range is empty: `from` ({start}) lies after `to` ({end})")
    return chosen


Within = Annotated[TimeRange, Depends(_time_range)]


def choose_channels(device: str, streams: Sequence[Stream], names: Sequence[str]) -> list[Channel]:
    known = {name: latest.channel for name, latest in latest_readings(streams).items()}
    for name in names:
        if name not in known:
            raise NotFoundError(f"{device} has no channel {name[:200]!r}; {suggest(name[:200], known)}")
    everyday = [name for name in known if not name.startswith(f"{HEALTH}.")]
    return [known[name] for name in dict.fromkeys(names or everyday)]

"""How a request names records, machines and a range of time."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastapi import Depends, Path, Query
from pydantic import Field

from sixc_cloud.platform.web.access import TheCloud
from sixc_core.data.instants import EARLIEST, LATEST, parse_instant
from sixc_core.errors import ConfigError

_TIME_FORMS = "ISO 8601 (UTC unless it has an offset), seconds since 1970, or an age such as `-2h`."
_TIME_HELP = f"{_TIME_FORMS} It is included."

Id = Annotated[int, Path(ge=1, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10_000_000)]
Names = Annotated[list[Annotated[str, Field(max_length=64)]], Field(max_length=1000)]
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
    return time_range(start, end, cloud.now())


def time_range(start: str, end: str, now: int) -> TimeRange:
    """An end that is left empty is open."""
    chosen = TimeRange(
        parse_instant(start, now) if start else EARLIEST, parse_instant(end, now) if end else LATEST
    )
    if chosen.start > chosen.end:
        raise ConfigError(f"the range is empty: `from` ({start}) lies after `to` ({end})")
    return chosen


Within = Annotated[TimeRange, Depends(_time_range)]


def spell_scope(**names_by_kind: Sequence[str]) -> str:
    """Such as `tag pumps, device fan`."""
    parts = [f"{kind} {name}" for kind, names in names_by_kind.items() for name in names]
    return ", ".join(parts[:5]) + ", ..." * (len(parts) > 5)

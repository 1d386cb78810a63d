"""What a device's forecasts say, and how soon they reach a limit."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sixc_cloud.features.fleet.status import ChannelStatus

_COMPARISON = re.compile(r"([a-z][\w.]*)\s*([<>])=?\s*(-?\d+(?:\.\d+)?(?:e-?\d+)?)")
_PARTS = ("value", "min", "max", "low", "high")


class Limit(NamedTuple):
    level: float
    upper: bool


class Approach(NamedTuple):
    limit: Limit
    verdict: Literal["beyond", "expected", "possible", "clear"]
    """`expected` if the forecast reaches the limit, `possible` if only its band does."""
    in_s: float | None


@dataclass
class Outlook:
    model: str
    channel: str
    unit: str
    time: int
    ahead_s: float
    current: float
    value: float
    """At the horizon. The extremes are those of the way there, and the band lies around them."""
    min: float
    max: float
    low: float
    high: float

    def approach(self, limit: Limit) -> Approach:
        """A device sends no path, so the time assumes a steady change to the forecast's extreme."""
        sign = 1 if limit.upper else -1
        if (distance := sign * (limit.level - self.current)) <= 0:
            return Approach(limit, "beyond", None)
        expected, possible = (self.max, self.high) if limit.upper else (self.min, self.low)
        if (change := sign * (expected - self.current)) >= distance:
            return Approach(limit, "expected", self.ahead_s * distance / change)
        return Approach(limit, "possible" if sign * (possible - self.current) >= distance else "clear", None)


def outlooks(channels: Mapping[str, ChannelStatus]) -> list[Outlook]:
    found = []
    for name, lead in channels.items():
        model, _, part = name.rpartition(".")
        if lead.forecasts and part == _PARTS[0] and lead.time is not None:
            sources = [channels.get(each) for each in (lead.forecasts, *(f"{model}.{p}" for p in _PARTS))]
            values = [each.value for each in sources if each and each.value is not None]
            if len(values) == len(sources):
                found.append(Outlook(model, lead.forecasts, lead.unit, lead.time, lead.ahead_s, *values))
    return found


def limits_in(conditions: Iterable[str]) -> dict[str, list[Limit]]:
    """By channel, from the conditions of rules that compare it with a plain number."""
    limits: dict[str, set[Limit]] = {}
    for condition in conditions:
        for clause in re.split(r"\b(?:and|or)\b", condition):
            if match := _COMPARISON.fullmatch(clause.strip("() ")):
                limits.setdefault(match[1], set()).add(Limit(float(match[3]), match[2] == ">"))
    return {channel: sorted(each) for channel, each in limits.items()}

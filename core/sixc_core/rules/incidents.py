"""The alerts that are firing. They outlive a restart, so that an incident fires once and resolves once."""

from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from time import time_ns
from typing import get_args

import msgspec

from sixc_core.data.batch import digest63
from sixc_core.data.events import Alert, Severity

_SENSOR_PREFIX = "sensor:"


def sensor_alert(sensor: str) -> str:
    """The name of the alert for a sensor that fails or falls silent. No rule can have it."""
    return _SENSOR_PREFIX + sensor


class Incident(msgspec.Struct, array_like=True):
    id: int
    severity: Severity
    since: int = 0
    """When it was raised, in UTC as far as that was known."""
    message: str = ""
    advice: str = ""


class Incidents:
    def __init__(self, run: int, firing: dict[str, Incident], utc: Callable[[], int] = time_ns) -> None:
        self.firing = firing
        self._utc = utc
        self._run = run
        self._count = 0

    def fire(
        self,
        name: str,
        time: int,
        severity: Severity,
        message: str,
        *,
        advice: str = "",
        values: Mapping[str, float] | None = None,
        causes: Sequence[str] = (),
    ) -> Alert | None:
        if name in self.firing:
            return None
        self._count += 1
        # 53 bits, so that a page's JavaScript can hold it.
        number = digest63(b"%d %d" % (self._run, self._count)) >> 10
        incident = self.firing[name] = Incident(number, severity, self._utc(), message[:2000], advice)
        known = {channel: value if isfinite(value) else None for channel, value in (values or {}).items()}
        return Alert(
            time, incident.id, name, severity, True, incident.message, advice, known, list(causes[:16])
        )

    def is_milder(self, name: str, severity: Severity) -> bool:
        """People are told once for each incident, so one whose rule is now graver must end and fire anew."""
        rank = get_args(Severity).index
        return name in self.firing and rank(self.firing[name].severity) < rank(severity)

    def resolve(self, name: str, time: int) -> Alert | None:
        incident = self.firing.pop(name, None)
        return Alert(time, incident.id, name, incident.severity, False) if incident else None

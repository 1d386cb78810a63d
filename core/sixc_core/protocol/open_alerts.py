"""The open alerts that a machine names in its health, by which the next tiers mend their own lists."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from sixc_core.data.events import Alert
from sixc_core.protocol.wire import OpenAlert
from sixc_core.rules.incidents import Incident

# Both keep a device's health under the size that a gateway accepts.
MAX_OPEN_ALERTS = 500
_MAX_CHARACTERS = 8000

Raised = tuple[str, str, Incident]
"""The key of the device that has the alert, and the rule."""


def list_open(raised: Iterable[Raised]) -> dict[str, tuple[OpenAlert, ...]] | None:
    """None if they are too many. Where their texts are too long, the critical ones keep theirs."""
    ranked = sorted(raised, key=lambda each: each[2].severity != "critical")
    if len(ranked) > MAX_OPEN_ALERTS:
        return None
    by_device, room = defaultdict(list), _MAX_CHARACTERS
    for device, rule, incident in ranked:
        room -= len(incident.message) + len(incident.advice)
        alert = open_alert(rule, incident)
        by_device[device].append(alert if room >= 0 else replace(alert, message="", advice=""))
    return {device: tuple(alerts) for device, alerts in by_device.items()}


def open_alert(rule: str, incident: Incident) -> OpenAlert:
    return OpenAlert(incident.id, rule, incident.severity, incident.since, incident.message, incident.advice)


def start_of(alert: OpenAlert, now: int, *, by_agent: bool) -> Alert:
    """Stands in for the event that was lost."""
    time = alert.since if 0 < alert.since < now else now
    return Alert(
        time, alert.incident, alert.rule, alert.severity, True, alert.message, alert.advice, by_agent=by_agent
    )

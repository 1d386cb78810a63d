"""What a notification says."""

from collections.abc import Sequence

from sixc_cloud.features.alerts.incidents import SEVERITIES, AlertStatus
from sixc_cloud.features.alerts.rule_problems import RULE_ALERT
from sixc_cloud.features.alerts.silence import silence_alert
from sixc_cloud.features.alerts.targets import Message
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.instants import iso

_TONES = {"info": "info", "warning": "warning", "critical": "failure"}
_DIGEST_LINES = 20


def about_one(alert: AlertStatus, url: str) -> Message:
    lines = [f"Why: {alert.message}"] if alert.message else []
    if alert.inputs:
        readings = (f"{name} = {'unknown' if v is None else f'{v:.6g}'}" for name, v in alert.inputs.items())
        lines.append(f"Readings: {', '.join(readings)}")
    if alert.causes:
        lines.append(f"Driven by: {', '.join(alert.causes)}")
    if alert.advice:
        lines.append(f"What to do: {alert.advice}")
    lines.append(f"When: {_period(alert)}")
    if alert.kind == "device" and alert.site:
        lines.append(f"Site: {alert.site}")
    lines.append(f"{url}/alerts/{alert.id}")
    return Message(_headline(alert), "\n".join(lines), _tone([alert]))


def about_many(alerts: Sequence[AlertStatus], url: str) -> Message:
    """One message instead of a flood. Those that are still firing lead it, the gravest first."""
    ranked = sorted(
        alerts,
        key=lambda each: (each.resolved_at is not None, -SEVERITIES.index(each.severity), each.fired_at),
    )
    lines = []
    for alert in ranked[:_DIGEST_LINES]:
        lines.append(f"{_headline(alert)}, {_period(alert)}: {url}/alerts/{alert.id}")
        if alert.advice and (advice := f"What to do: {alert.advice}") not in lines:
            lines.append(advice)
    if len(ranked) > _DIGEST_LINES:
        lines.append(f"And {len(ranked) - _DIGEST_LINES} more: {url}/alerts")
    firing = sum(each.resolved_at is None for each in alerts)
    return Message(f"{len(alerts)} alerts, {firing or 'none'} still firing", "\n".join(lines), _tone(alerts))


def trial(url: str) -> Message:
    return Message("Test from sixc", f"Alerts will arrive here.\n{url}/alerts", "info")


def _headline(alert: AlertStatus) -> str:
    """On one line whatever the names hold, since it becomes an email's subject."""
    label = alert.severity.capitalize() if alert.resolved_at is None else f"Resolved ({alert.severity})"
    if alert.rule == silence_alert(alert.kind):
        return f"{label}: {alert.kind} {alert.device} {'is' if alert.resolved_at is None else 'was'} silent"
    if alert.rule.startswith(RULE_ALERT):
        tense = "cannot" if alert.resolved_at is None else "could not"
        return " ".join(f"{label}: rule {alert.rule.removeprefix(RULE_ALERT)} {tense} run".split())
    return " ".join(f"{label}: {alert.rule} on {'the ' * (alert.kind == 'cloud')}{alert.device}".split())


def _period(alert: AlertStatus) -> str:
    began = f"{'about ' * alert.estimated}{iso(alert.fired_at)[:19].replace('T', ' ')} UTC"
    if alert.resolved_at is None:
        return f"since {began}"
    return f"{began}, for {spell(max(0, alert.resolved_at - alert.fired_at) / SECOND)}"


def _tone(alerts: Sequence[AlertStatus]) -> str:
    firing = [each.severity for each in alerts if each.resolved_at is None]
    return _TONES[max(firing, key=SEVERITIES.index)] if firing else "success"

"""Surveys the faults that devices and gateways report, so that one which lasts reaches a person."""

from collections.abc import Iterator

import sqlalchemy as sa

from sixc_cloud.features.alerts.silence import load_grace_s
from sixc_cloud.machines.records import joined_machines
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.feature import Condition
from sixc_core.protocol.wire import SET_ASIDE_FAULT, Health

CLASH = "Two machines use this identity, as after cloning an SD card."
_LASTING_S = 60


def survey_faults(cloud: Cloud, connection: sa.Connection) -> Iterator[Condition]:
    lasting_s = min(_LASTING_S, load_grace_s(connection))
    for machine in joined_machines(connection, cloud.now()):
        after_s = lasting_s if machine.online else None
        if machine.row.clash:
            advice = "Stop one of them, and let it join under a name of its own."
            yield Condition(machine.row.id, "fault:identity", "warning", CLASH, advice, after_s)
        for part, problem in machine.health.faults.items():
            has_an_alert = _agent_alerts(machine.health, part) or (
                part == SET_ASIDE_FAULT and cloud.disk.is_full
            )
            if not has_an_alert:
                yield Condition(machine.row.id, f"fault:{part}", "warning", problem, "", after_s)


def _agent_alerts(health: Health, part: str) -> bool:
    """An agent raises its own alert for a sensor, a model or an output."""
    if health.firing is None:
        return part in (*health.sensors, *health.models, *(each.name for each in health.controls))
    return any(each.rule.partition(":")[2] == part for each in health.firing.get("", ()))

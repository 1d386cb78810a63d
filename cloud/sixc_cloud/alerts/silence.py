"""Alerts for what has gone silent. Each tier is judged only while the one above it is there.

Grace runs from when this process first saw the silence, so the cloud's own downtime never counts.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from sixc_cloud.alerts.incidents import AlertStatus, publish_alert, record_alert
from sixc_cloud.cloud import Cloud
from sixc_cloud.fleet.machines import Kind, Machine
from sixc_cloud.fleet.status import health_of
from sixc_cloud.store.alerts_schema import alert_settings
from sixc_cloud.store.schema import alerts, machines
from sixc_cloud.store.streams import Stream, latest_readings, streams_by_device
from sixc_core.batch import HEALTH
from sixc_core.delivery.wire import Health
from sixc_core.durations import SECOND, spell
from sixc_core.events import Alert, Severity
from sixc_core.instants import EARLIEST, LATEST
from sixc_core.rules.incidents import sensor_alert

# A Pi or a 4G router restarts within this.
DEFAULT_GRACE_S = 180

_Key = tuple[int, str]
"""A machine's id and an alert's name."""


class _Silence(NamedTuple):
    clock: int | None
    """The time on which its grace runs. None leaves an alert as it is: there is no telling for now."""
    severity: Severity = "warning"
    message: str = ""
    advice: str = ""


_UNKNOWN = _Silence(None)


def silence_alert(kind: Kind) -> str:
    """No rule can have this name."""
    return f"silent:{kind}"


def load_grace_s(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(alert_settings.c.grace_s)) or DEFAULT_GRACE_S


def save_grace_s(connection: sa.Connection, grace_s: int) -> None:
    connection.execute(alert_settings.delete())
    connection.execute(alert_settings.insert().values(id=1, grace_s=grace_s))


class SilenceWatch:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._since: dict[_Key, int] = {}

    def forget(self) -> None:
        """Whoever takes over starts the grace times afresh."""
        self._since = {}

    def check(self) -> None:
        now = self._cloud.now()
        with self._cloud.database.read() as connection:
            silences = dict(_survey(connection, now))
            grace_s = load_grace_s(connection)
            self._since = {
                key: self._since.get(key, each.clock)
                for key, each in silences.items()
                if each.clock is not None
            }
            if not any(self._changes(connection, silences, grace_s, now)):
                return
        # Decided again under the write lock, since a device may have raised the same alert in between.
        with self._cloud.database.write() as connection:
            changed: list[AlertStatus] = [
                record_alert(connection, machine_id, alert, False, now, by_cloud=True)
                for machine_id, alert in list(self._changes(connection, silences, grace_s, now))
            ]
        for status in changed:
            publish_alert(self._cloud.live, status)

    def _changes(
        self, connection: sa.Connection, silences: dict[_Key, _Silence], grace_s: int, now: int
    ) -> Iterator[tuple[int, Alert]]:
        columns = (alerts.c[name] for name in ("device_id", "rule", "incident", "severity", "by_cloud"))
        rows = connection.execute(sa.select(*columns).where(alerts.c.resolved_at.is_(None)))
        still_open = {(row.device_id, row.rule): row for row in rows}
        for (machine_id, name), row in still_open.items():
            if row.by_cloud and (machine_id, name) not in silences:
                yield machine_id, Alert(now, row.incident, name, row.severity, False)
        for key, (clock, severity, message, advice) in silences.items():
            if clock is not None and key not in still_open and clock - self._since[key] >= grace_s * SECOND:
                message = message.replace("{grace}", spell(grace_s))
                yield key[0], Alert(now, secrets.randbits(53), key[1], severity, True, message, advice)


def _survey(connection: sa.Connection, now: int) -> Iterator[tuple[_Key, _Silence]]:
    """What is silent, or may be. Machines that were revoked or have never joined are not expected."""
    joined = connection.execute(sa.select(machines).where(machines.c.verifier.is_not(None))).all()
    sites: dict[int, list[Machine]] = defaultdict(list)
    for device in joined:
        sites[device.gateway_id].append(device)
    streams = streams_by_device(connection)
    for gateway in (each for each in joined if each.kind == "gateway"):
        if not (linked := now < gateway.online_until):
            yield (gateway.id, silence_alert("gateway")), _silent_gateway(len(sites[gateway.id]), now)
        drained = not health_of(gateway).queue.size_bytes
        for device in sites[gateway.id]:
            health, present = health_of(device), linked and now < device.online_until
            if not present and not _has_finished(health):
                yield (
                    (device.id, silence_alert("device")),
                    _silent_device(gateway, now) if linked else _UNKNOWN,
                )
            up_to_date = present and drained and not health.queue.size_bytes
            for sensor, silence in _silent_sensors(health, streams[device.id]):
                yield (device.id, sensor_alert(sensor)), silence if up_to_date else _UNKNOWN


def _has_finished(health: Health) -> bool:
    return set(health.sensors.values()) == {"ended"}


def _silent_gateway(devices: int, now: int) -> _Silence:
    counted = f"{devices} devices" if devices > 1 else "device"
    behind = f", nor from the {counted} behind it" if devices else ""
    return _Silence(
        now,
        "critical",
        f"nothing has been heard from this gateway for {{grace}}{behind}",
        "Check the site's power and its internet link. Readings wait at the site and follow when it is back.",
    )


def _silent_device(gateway: Machine, now: int) -> _Silence:
    return _Silence(
        now,
        "warning",
        f"gateway {gateway.name} has heard nothing from this device for {{grace}}",
        "Check its power and its network, and that the agent is running.",
    )


def _silent_sensors(health: Health, streams: Sequence[Stream]) -> Iterable[tuple[str, _Silence]]:
    """Sensors are held against the agent's own readings, which take the same path with the same delays."""
    clock, expiries = EARLIEST, dict[str, int]()
    for name, (channel, time, _) in latest_readings(streams).items():
        owner, last = name.partition(".")[0], EARLIEST if time is None else time
        if owner == HEALTH:
            clock = max(clock, last)
        elif channel.stale_after_ns:
            expiries[owner] = max(expiries.get(owner, EARLIEST), last + channel.stale_after_ns)
    for sensor, state in health.sensors.items():
        if state == "live" and expiries.get(sensor, LATEST) < clock:
            message = f"{sensor} has given no valid reading for {{grace}}, although its device is running"
            yield sensor, _Silence(clock, "warning", message, "Check the sensor, its wiring and its supply.")

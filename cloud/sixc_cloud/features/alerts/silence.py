"""Surveys what has gone silent. Each tier is judged only while the one above it is there."""

from collections import Counter
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from sixc_cloud.features.alerts.tables import alert_settings
from sixc_cloud.machines.records import Machine, joined_machines
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.database import put_row
from sixc_cloud.platform.feature import Condition
from sixc_cloud.readings.streams import Latest, latest_readings, streams_by_device
from sixc_core.data.batch import HEALTH
from sixc_core.data.durations import SECOND, spell
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.protocol.wire import Health
from sixc_core.rules.incidents import sensor_alert

# A Pi or a 4G router restarts within this.
DEFAULT_GRACE_S = 180


def silence_alert(kind: str) -> str:
    """No rule can have this name."""
    return f"silent:{kind}"


def load_grace_s(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(alert_settings.c.grace_s)) or DEFAULT_GRACE_S


def save_grace_s(connection: sa.Connection, grace_s: int) -> None:
    put_row(connection, alert_settings, id=1, grace_s=grace_s)


def survey_silence(cloud: Cloud, connection: sa.Connection) -> Iterator[Condition]:
    """Machines that were revoked or have never joined are not expected."""
    grace_s, joined = load_grace_s(connection), joined_machines(connection, cloud.now())
    streams, devices = streams_by_device(connection), Counter(each.row.gateway_id for each in joined)
    for row, health, online, gateway in joined:
        if not gateway:
            if not online:
                yield _silent_gateway(row, devices[row.id], grace_s)
            continue
        if not online and not _has_finished(health):
            yield _if_known(_silent_device(row, gateway.row, grace_s), gateway.online)
        withheld = health.withheld or row.key in gateway.health.withheld
        behind = bool(health.queue.size_bytes or gateway.health.queue.size_bytes)
        latest = latest_readings(streams[row.id], cloud.now())
        for silence in _silent_sensors(row, health, latest, grace_s, behind=behind):
            yield _if_known(silence, online and not withheld)


def _if_known(condition: Condition, known: bool) -> Condition:
    return condition if known else condition._replace(after_s=None)


def _has_finished(health: Health) -> bool:
    return set(health.sensors.values()) == {"ended"}


def _silent_gateway(gateway: Machine, devices: int, grace_s: int) -> Condition:
    counted = f"{devices} devices" if devices > 1 else "device"
    behind = f", nor from the {counted} behind it" if devices else ""
    return Condition(
        gateway.id,
        silence_alert("gateway"),
        "critical",
        f"nothing has been heard from this gateway for {spell(grace_s)}{behind}",
        "Check the site's power and its internet link. Readings wait at the site and follow when it is back.",
        grace_s,
    )


def _silent_device(device: Machine, gateway: Machine, grace_s: int) -> Condition:
    return Condition(
        device.id,
        silence_alert("device"),
        "warning",
        f"gateway {gateway.name} has heard nothing from this device for {spell(grace_s)}",
        "Check its power and its network, and that the agent is running.",
        grace_s,
    )


def _silent_sensors(
    device: Machine, health: Health, latest: Mapping[str, Latest], grace_s: int, *, behind: bool
) -> Iterator[Condition]:
    """Sensors are held against the agent's own readings, which take the same path with the same delays.

    While a queue is `behind`, a sensor's last reading may be in it. Its next would overtake the queue.
    """
    clock, expiries, lasts_ns = EARLIEST, dict[str, int](), dict[str, int]()
    for name, (channel, time, _) in latest.items():
        owner, last = name.partition(".")[0], EARLIEST if time is None else time
        if owner == HEALTH:
            clock = max(clock, last)
        elif channel.stale_after_ns:
            expiries[owner] = max(expiries.get(owner, EARLIEST), last + channel.stale_after_ns)
            lasts_ns[owner] = min(lasts_ns.get(owner, LATEST), channel.stale_after_ns)
    for sensor, state in health.sensors.items():
        if state == "live" and expiries.get(sensor, LATEST) < clock:
            message = (
                f"{sensor} has given no valid reading for {spell(grace_s)}, although its device is running"
            )
            after_s = grace_s + behind * lasts_ns[sensor] / SECOND
            advice = "Check the sensor, its wiring and its supply."
            yield Condition(device.id, sensor_alert(sensor), "warning", message, advice, after_s, clock)

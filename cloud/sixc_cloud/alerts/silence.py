"""Surveys what has gone silent. Each tier is judged only while the one above it is there."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from sixc_cloud.alerts.conditions import Condition
from sixc_cloud.cloud import Cloud
from sixc_cloud.fleet.machines import Machine
from sixc_cloud.fleet.status import health_of
from sixc_cloud.store.alerts_schema import alert_settings
from sixc_cloud.store.schema import machines
from sixc_cloud.store.streams import Stream, latest_readings, streams_by_device
from sixc_core.batch import HEALTH
from sixc_core.delivery.wire import Health
from sixc_core.durations import spell
from sixc_core.instants import EARLIEST, LATEST
from sixc_core.rules.incidents import sensor_alert

# A Pi or a 4G router restarts within this.
DEFAULT_GRACE_S = 180


def silence_alert(kind: str) -> str:
    """No rule can have this name."""
    return f"silent:{kind}"


def load_grace_s(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(alert_settings.c.grace_s)) or DEFAULT_GRACE_S


def save_grace_s(connection: sa.Connection, grace_s: int) -> None:
    connection.execute(alert_settings.delete())
    connection.execute(alert_settings.insert().values(id=1, grace_s=grace_s))


def survey_silence(cloud: Cloud, connection: sa.Connection) -> Iterator[Condition]:
    """Machines that were revoked or have never joined are not expected."""
    now, grace_s = cloud.now(), load_grace_s(connection)
    joined = connection.execute(sa.select(machines).where(machines.c.verifier.is_not(None))).all()
    sites: dict[int, list[Machine]] = defaultdict(list)
    for device in joined:
        sites[device.gateway_id].append(device)
    streams = streams_by_device(connection)
    for gateway in (each for each in joined if each.kind == "gateway"):
        if not (linked := now < gateway.online_until):
            yield _silent_gateway(gateway, len(sites[gateway.id]), grace_s)
        drained = not health_of(gateway).queue.size_bytes
        for device in sites[gateway.id]:
            health, present = health_of(device), linked and now < device.online_until
            if not present and not _has_finished(health):
                yield _if_known(_silent_device(device, gateway, grace_s), linked)
            up_to_date = present and drained and not health.queue.size_bytes
            for silence in _silent_sensors(device, health, streams[device.id], grace_s):
                yield _if_known(silence, up_to_date)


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
    device: Machine, health: Health, streams: Sequence[Stream], grace_s: int
) -> Iterator[Condition]:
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
            message = (
                f"{sensor} has given no valid reading for {spell(grace_s)}, although its device is running"
            )
            advice = "Check the sensor, its wiring and its supply."
            yield Condition(device.id, sensor_alert(sensor), "warning", message, advice, grace_s, clock)

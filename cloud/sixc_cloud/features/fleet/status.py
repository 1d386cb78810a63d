"""How the gateways and devices are, as the API and the pages show it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

import sqlalchemy as sa

from sixc_cloud.features.alerts.stale import ROLLOUT_ALERT
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.drift.reports import drifting_channels, load_reports
from sixc_cloud.ingest.ledger import Losses, load_losses
from sixc_cloud.machines.records import Machine, find, health_of, machines
from sixc_cloud.machines.tags import tags_by_machine, tags_of
from sixc_cloud.platform.times import Instant
from sixc_cloud.readings.streams import Latest, Stream, latest_readings, streams_by_device
from sixc_core.data.batch import HEALTH
from sixc_core.data.durations import SECOND
from sixc_core.data.events import InputReport
from sixc_core.data.names import short_id
from sixc_core.protocol.wire import Health

_ORDER = {"score": 0, "output": 1, "state": 2, "value": 3}

_Tags = defaultdict[int, list[str]]


@dataclass(slots=True)
class ChannelStatus:
    unit: str
    kind: str
    """`value`, `state`, `output` or `score`."""
    labels: tuple[str, ...]
    threshold: float | None
    simulated: bool
    period_s: float | None
    stale_after_s: float | None
    """None for a channel that reports only on change."""
    waveform: bool
    forecasts: str
    """For a forecast's channels: the channel that it predicts, `ahead_s` beyond each reading."""
    ahead_s: float
    time: Instant | None
    """Of the latest reading, by measurement time."""
    value: float | None

    @property
    def is_state(self) -> bool:
        return self.kind in ("state", "output")

    @property
    def is_anomalous(self) -> bool:
        return self.threshold is not None and self.value is not None and self.value > self.threshold


@dataclass(slots=True)
class OutputStatus:
    dimmable: bool
    decided_by: str
    """`safe`, `rule`, `manual` or `interlock`."""
    rule: str


@dataclass(slots=True)
class MachineStatus:
    id: int
    name: str
    tags: list[str]
    joined: bool
    revoked: bool
    online: bool
    seen_at: Instant | None
    version: str
    started: Instant | None
    clock_exact: bool
    queue_bytes: int
    queue_age_s: int
    flush_s: float
    """How long ordinary readings may wait there. A device's includes its gateway's."""
    faults: dict[str, str]
    clash: bool
    """Two machines are using this identity, as after cloning an SD card."""


@dataclass(slots=True)
class GatewayStatus(MachineStatus):
    pass


@dataclass(slots=True)
class DeviceStatus(MachineStatus):
    gateway: str
    source: str
    """For another vendor's device: the gateway's source that found it."""
    undervoltage: bool
    lost: int
    """Readings that were numbered and will never arrive."""
    awaited: int
    """Readings that are missing so far, while a queue may still hold them."""
    gaps_after: list[Instant]
    """Where a run stopped without its end record: readings after these times may be lost, uncounted."""
    channels: dict[str, ChannelStatus]
    outputs: dict[str, OutputStatus]
    latched: tuple[str, ...]
    config_refused: str
    """Why it went back from the config that the cloud wants it to run."""
    models: dict[str, str]
    """By name: the id of the one in charge."""
    failed_rollouts: dict[str, str]
    """By the model's name: why. It is listed while its alert is open."""
    drifting: dict[str, list[str]]
    """By model: the inputs that have left what it was trained on."""


def list_gateways(connection: sa.Connection, now: int) -> list[GatewayStatus]:
    return _gateways(_all(connection, "gateway"), tags_by_machine(connection), now)


def list_devices(connection: sa.Connection, now: int, only: Machine | None = None) -> list[DeviceStatus]:
    ids = [only.id] if only else None
    tags = defaultdict(list, {only.id: tags_of(connection, only.id)}) if only else tags_by_machine(connection)
    sites = _all(connection, "gateway")
    gateways = {each.id: each for each in _gateways(sites, tags, now)}
    withheld = {key for site in sites for key in health_of(site).withheld}
    losses, reports = load_losses(connection, ids), load_reports(connection, ids)
    failures = load_failures(connection, ids)
    streams = streams_by_device(connection, ids)
    return [
        _device(
            each,
            gateways.get(each.gateway_id),
            streams[each.id],
            losses[each.id],
            reports[each.id],
            failures[each.id],
            tags,
            now,
            withheld=each.key in withheld,
        )
        for each in ([only] if only else _all(connection, "device"))
    ]


def gateway_status(connection: sa.Connection, name: str, now: int) -> GatewayStatus:
    return _gateways([find(connection, "gateway", name)], tags_by_machine(connection), now)[0]


def device_status(connection: sa.Connection, name: str, now: int) -> DeviceStatus:
    return list_devices(connection, now, find(connection, "device", name))[0]


def everyday_channels(channels: Mapping[str, ChannelStatus]) -> list[str]:
    """Without the agent's own, and those shown otherwise: forecasts, a score's verdict and raw captures."""
    verdicts = {
        f"{name.rpartition('.')[0]}.anomaly" for name, each in channels.items() if each.kind == "score"
    }
    return [
        name
        for name in sorted_channels(channels)
        if not (name.startswith(f"{HEALTH}.") or channels[name].forecasts or name in verdicts)
        and not is_captured(channels, name)
    ]


def is_captured(channels: Mapping[str, ChannelStatus], name: str) -> bool:
    """A fast channel that is sent as summaries, and raw only in bursts."""
    return channels[name].waveform and (f"{name}_rms" in channels or f"{name}.rms" in channels)


def sorted_channels(channels: Mapping[str, ChannelStatus]) -> list[str]:
    return sorted(channels, key=lambda name: (name.startswith(f"{HEALTH}."), _ORDER[channels[name].kind]))


def load_failures(
    connection: sa.Connection, device_ids: Collection[int] | None
) -> defaultdict[int, dict[str, str]]:
    """By device and model name: why its last roll-out failed, until somebody has seen to that."""
    query = sa.select(alerts.c.device_id, alerts.c.rule, alerts.c.message)
    query = query.where(alerts.c.resolved_at.is_(None), alerts.c.rule.startswith(ROLLOUT_ALERT))
    found: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for row in connection.execute(query.where(alerts.c.device_id.in_(device_ids)) if device_ids else query):
        if ":" not in (name := row.rule.removeprefix(ROLLOUT_ALERT)):
            found[row.device_id][name] = row.message
    return found


def _gateways(sites: list[Machine], tags: _Tags, now: int) -> list[GatewayStatus]:
    return [GatewayStatus(**_common(each, health_of(each), tags, now)) for each in sites]


def _all(connection: sa.Connection, kind: str) -> list[Machine]:
    return list(
        connection.execute(sa.select(machines).where(machines.c.kind == kind).order_by(machines.c.name))
    )


def _common(machine: Machine, health: Health, tags: _Tags, now: int) -> dict[str, Any]:
    return {
        "id": machine.id,
        "name": machine.name,
        "tags": tags[machine.id],
        "revoked": machine.revoked_at is not None,
        "joined": machine.verifier is not None,
        "online": machine.verifier is not None and now < machine.online_until,
        "seen_at": machine.seen_at,
        "version": health.version,
        "started": health.started or None,
        "clock_exact": health.clock_exact,
        "queue_bytes": health.queue.size_bytes,
        "queue_age_s": health.queue.age_s,
        "flush_s": health.flush_ns / SECOND,
        "faults": health.faults,
        "clash": machine.clash,
    }


def _device(
    device: Machine,
    gateway: GatewayStatus | None,
    streams: list[Stream],
    losses: Losses,
    reports: list[InputReport],
    failures: dict[str, str],
    tags: _Tags,
    now: int,
    *,
    withheld: bool,
) -> DeviceStatus:
    health = health_of(device)
    common = _common(device, health, tags, now)
    common["flush_s"] += gateway.flush_s if gateway else 0
    if gateway and device.online_until:
        common |= {"online": common["online"] and gateway.online, "seen_at": gateway.seen_at}
    # What is missing is lost only once no queue on its way has a backlog, or has set some of it aside.
    waiting = health.queue.size_bytes or health.withheld or withheld
    settled = not waiting and (not gateway or (gateway.online and not gateway.queue_bytes))
    lost = losses.missing if settled else losses.shed
    return DeviceStatus(
        **common,
        gateway=gateway.name if gateway else "",
        source=health.source,
        undervoltage=health.undervoltage,
        lost=lost,
        awaited=losses.missing - lost,
        gaps_after=sorted(time for run, time in losses.unended.items() if settled and run != health.run),
        channels={name: _channel(latest) for name, latest in latest_readings(streams, now).items()},
        outputs={
            each.name: OutputStatus(each.dimmable, each.decided_by, each.rule) for each in health.controls
        },
        latched=health.latched,
        config_refused=health.config.refusal_of(device.config_version),
        models={name: short_id(state.active.digest) for name, state in health.models.items() if state.active},
        failed_rollouts=failures,
        drifting=drifting_channels(reports, health),
    )


def _channel(latest: Latest) -> ChannelStatus:
    channel, time, value = latest
    stale_after_ns = channel.stale_after_ns
    return ChannelStatus(
        unit=channel.unit,
        kind=channel.kind,
        labels=channel.labels,
        threshold=channel.threshold,
        simulated=channel.simulated,
        period_s=channel.period_ns / SECOND or None,
        stale_after_s=stale_after_ns / SECOND if stale_after_ns else None,
        waveform=channel.is_waveform,
        forecasts=channel.forecasts,
        ahead_s=channel.ahead_ns / SECOND,
        time=time,
        value=value if value is not None and isfinite(value) else None,
    )

"""What is wrong with a machine, and where on the way from sensor to screen the fleet's data is stuck."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sixc_cloud.features.alerts.faults import CLASH
from sixc_cloud.features.alerts.incidents import AlertStatus
from sixc_cloud.features.alerts.silence import silence_alert
from sixc_cloud.features.fleet.status import DeviceStatus, GatewayStatus, MachineStatus
from sixc_cloud.platform.web.wording import StageCard, counted, duration
from sixc_core.data.batch import HEALTH
from sixc_core.data.sizes import spell_bytes

RANKS = {"critical": 0, "warning": 1, "info": 2, "ok": 3, "neutral": 3}

_OWN = f"{HEALTH}."
_OFFLINE = "Offline"
_LONG_BACKLOG_S = 300
_LOW_DISK_BYTES = 500_000_000


class Problem(NamedTuple):
    tone: str
    machine: str
    summary: str
    detail: str
    href: str


def gateway_problems(gateway: GatewayStatus) -> list[Problem]:
    found = list(_machine_problems(gateway))
    if gateway.joined and not gateway.online:
        found = [("critical", _OFFLINE, "This gateway's site keeps working, and reports when it is back.")]
    return [
        Problem(tone, gateway.name, summary, detail, f"/gateways/{gateway.name}")
        for tone, summary, detail in found
    ]


def device_problems(device: DeviceStatus, *, site_is_online: bool = True) -> list[Problem]:
    """A dead gateway is one problem, not one for each of its devices."""
    found = list(_machine_problems(device))
    if device.joined and not device.online and site_is_online:
        found.append(("warning", _OFFLINE, "Check its power and its network."))
    if device.undervoltage:
        found.append(
            ("warning", "Undervoltage", "The supply or its cable is too weak, which can corrupt the SD card.")
        )
    page = f"/devices/{device.name}"
    problems = [
        Problem(tone, device.name, summary, detail, f"{page}/health") for tone, summary, detail in found
    ]
    if device.config_refused:
        problems.append(
            Problem("warning", device.name, "Config refused", device.config_refused, f"{page}/config")
        )
    return problems


def drift_problems(device: DeviceStatus) -> list[Problem]:
    return [
        Problem(
            "warning",
            device.name,
            "Drift",
            f"{', '.join(channels)} moved away from what {model} learned.",
            f"/devices/{device.name}/models",
        )
        for model, channels in device.drifting.items()
    ]


def without_an_alert(problems: Sequence[Problem], firing: Sequence[AlertStatus]) -> list[Problem]:
    """A sensor's fault or a machine's silence is told once, by its alert as soon as it has one."""
    told = {(alert.device, alert.message) for alert in firing}
    silent = {alert.device for alert in firing if alert.rule == silence_alert(alert.kind)}
    return [
        problem
        for problem in problems
        if (problem.machine, problem.detail) not in told
        and not (problem.summary == _OFFLINE and problem.machine in silent)
    ]


def _machine_problems(machine: MachineStatus) -> Iterator[tuple[str, str, str]]:
    if machine.clash:
        yield "critical", "Identity clash", CLASH
    for part, fault in machine.faults.items():
        yield "warning", f"Fault in {part}", fault
    if machine.online and machine.queue_age_s >= _LONG_BACKLOG_S:
        yield (
            "info",
            "Backlog",
            f"{spell_bytes(machine.queue_bytes)} waiting for up to {duration(machine.queue_age_s)}.",
        )
    if machine.online and not machine.clock_exact:
        yield "info", "Clock not set", "Its times are estimates until it learns the time."


def stages(
    devices: Sequence[DeviceStatus],
    gateways: Sequence[GatewayStatus],
    firing: Sequence[AlertStatus],
    free_bytes: int,
) -> list[StageCard]:
    sites = {gateway.name for gateway in gateways if gateway.online}
    reachable = [device for device in devices if device.joined and device.gateway in sites]
    return [
        StageCard("Collect", "Sensors", *_collect(devices)),
        StageCard("Communicate", "Devices to gateways", *_link(reachable, "device", "warning")),
        StageCard(
            "Connect",
            "Gateways to the cloud",
            *_link([g for g in gateways if g.joined], "gateway", "critical"),
        ),
        StageCard("Cloud", "Storage", *_cloud(devices, free_bytes)),
        StageCard("Comprehend", "Models", *_comprehend(devices)),
        StageCard("Create", "Alerts and control", *_create(firing)),
    ]


def _collect(devices: Sequence[DeviceStatus]) -> tuple[str, str]:
    if faults := sum(len(device.faults) for device in devices):
        return "warning", counted(faults, "fault")
    count = sum(not name.startswith(_OWN) for device in devices if device.online for name in device.channels)
    return ("ok", counted(count, "channel")) if count else ("neutral", "Nothing heard")


def _link(machines: Sequence[MachineStatus], noun: str, tone_if_down: str) -> tuple[str, str]:
    if down := sum(not machine.online for machine in machines):
        return tone_if_down, f"{down:,} of {len(machines):,} offline"
    if waiting := sum(machine.queue_bytes for machine in machines):
        return "info", f"{spell_bytes(waiting)} waiting"
    return (
        ("ok", f"{counted(len(machines), noun)} online") if machines else ("neutral", f"No {noun} in reach")
    )


def _cloud(devices: Sequence[DeviceStatus], free_bytes: int) -> tuple[str, str]:
    if free_bytes < _LOW_DISK_BYTES:
        return "critical", f"Only {spell_bytes(free_bytes)} free"
    if lost := sum(device.lost for device in devices):
        return "info", f"{counted(lost, 'reading')} lost"
    if gaps := sum(len(device.gaps_after) for device in devices):
        return "info", f"{counted(gaps, 'possible gap')}"
    return "ok", "No reading lost"


def _comprehend(devices: Sequence[DeviceStatus]) -> tuple[str, str]:
    """A model shows as a score, as a forecast or as a state with labels."""
    models, unusual = set(), 0
    for device in devices:
        for name, channel in device.channels.items() if device.online else ():
            if channel.kind == "score" or channel.forecasts or channel.labels:
                models.add((device.name, name.partition(".")[0]))
                unusual += channel.is_anomalous
    if drifting := sum(len(device.drifting) for device in devices if device.online):
        return "warning", f"{drifting:,} drifting" + f", {unusual:,} anomalous" * bool(unusual)
    if unusual:
        return "warning", f"{unusual:,} of {len(models):,} anomalous"
    return ("ok", f"{counted(len(models), 'model')} running") if models else ("neutral", "No model running")


def _create(firing: Sequence[AlertStatus]) -> tuple[str, str]:
    if not firing:
        return "ok", "No open alert"
    return min((alert.severity for alert in firing), key=RANKS.__getitem__), counted(
        len(firing), "open alert"
    )

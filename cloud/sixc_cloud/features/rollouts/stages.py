"""A change as its stages, and its devices in the order in which they need a look."""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from sixc_cloud.features.config.pushes.progress import PushProgress, PushStatus
from sixc_cloud.features.rollouts.progress import DeviceProgress, RolloutStatus
from sixc_cloud.features.staging.progress import ChangeStatus, Progress
from sixc_cloud.platform.web.wording import StageCard

_ARRIVING = ("waiting", "fetching", "shadow", "passed", "switching")

_Device = TypeVar("_Device", DeviceProgress, PushProgress)


def rollout_stages(rollout: RolloutStatus) -> list[StageCard]:
    changed = [device for device in rollout.devices if device.state != "unchanged"]
    canaries = [device for device in changed if device.canary]
    shared = Counter(device.model for device in changed)  # one with a file of its own is its own canary
    rest = [device for device in changed if not device.canary and shared[device.model] > 1]
    return [
        StageCard("Shadow", "beside the old model, driving nothing", *_shadow(changed)),
        StageCard(
            "Canary",
            "in charge, on trial",
            *_in_force(rollout, canaries, changed, has_begun=bool(canaries)),
        ),
        StageCard(
            "Rest", "in charge everywhere", *_in_force(rollout, rest, rest, has_begun=rollout.stage == "rest")
        ),
    ]


def push_stages(push: PushStatus) -> list[StageCard]:
    canaries = [device for device in push.devices if device.canary]
    rest = [device for device in push.devices if not device.canary]
    has_passed = any(device.verdict == "passed" for device in canaries)
    if not canaries and all(device.verdict == "passed" for device in rest):
        rest = []
    return [
        StageCard(
            "Canary",
            "one device, on trial",
            *_in_force(push, canaries, canaries or rest, has_begun=bool(canaries)),
        ),
        StageCard("Rest", "once that has passed", *_in_force(push, rest, rest, has_begun=has_passed)),
    ]


def worst_first(devices: Sequence[DeviceProgress]) -> list[DeviceProgress]:
    return sorted(devices, key=lambda device: (device.state != "failed", not device.canary, device.name))


def _shadow(devices: Sequence[DeviceProgress]) -> tuple[str, str]:
    if failed := sum(
        device.state == "failed" and not device.canary and not device.active_trial for device in devices
    ):
        return "critical", f"Failed on {failed:,}"
    trying = sum(device.state in ("fetching", "shadow") and not device.canary for device in devices)
    tried = [device for device in devices if device.shadow_trial and device.state != "shadow"]
    if trying:
        return "info", f"{len(tried):,} of {len(tried) + trying:,} passed"
    if tried:
        return "ok", f"{len(tried):,} passed"
    if any(device.canary for device in devices):
        return "neutral", "No old model to run beside"
    return "neutral", "Not yet" if any(device.state in _ARRIVING for device in devices) else "Not run"


def _in_force(
    change: ChangeStatus, devices: Sequence[_Device], bound: Sequence[Progress], *, has_begun: bool
) -> tuple[str, str]:
    """`bound` are those that could yet come to this stage."""
    states = [device.state for device in devices]
    if not bound:
        return "neutral", "Not needed"
    if not has_begun:
        return "neutral", "Not yet" if any(device.verdict == "pending" for device in bound) else "Not reached"
    if failed := states.count("failed"):
        return "critical", f"Failed on {failed:,}"
    settled = sum(device.verdict == "passed" or device.state == "replaced" for device in devices)
    if any(device.canary and device.silent for device in devices):
        return "warning", "Silent"
    if any(device.verdict == "pending" for device in devices):
        return "warning" if change.halted else "info", f"{settled:,} of {len(states):,} passed"
    if settled:
        return "ok", f"{settled:,} passed"
    return "neutral", "Rolled back" if "rolled_back" in states else "Ended"

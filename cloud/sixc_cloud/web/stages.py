"""A roll-out as its three stages, and its devices in the order in which they need a look."""

from collections import Counter
from collections.abc import Sequence

from sixc_cloud.rollouts.progress import DeviceProgress, RolloutStatus
from sixc_cloud.web.overview import Stage

_ARRIVING = ("waiting", "fetching", "shadow", "passed", "switching")
_SETTLED = ("active", "unchanged", "replaced")


def rollout_stages(rollout: RolloutStatus) -> list[Stage]:
    changed = [device for device in rollout.devices if device.state != "unchanged"]
    canaries = [device for device in changed if device.canary]
    shared = Counter(device.model for device in changed)  # one with a file of its own is its own canary
    rest = [device for device in changed if not device.canary and shared[device.model] > 1]
    return [
        Stage("Shadow", "beside the old model, driving nothing", *_shadow(changed)),
        Stage(
            "Canary",
            "in charge, on trial",
            *_in_charge(canaries, changed, has_begun=bool(canaries)),
        ),
        Stage("Rest", "in charge everywhere", *_in_charge(rest, rest, has_begun=rollout.stage == "rest")),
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


def _in_charge(
    devices: Sequence[DeviceProgress], bound: Sequence[DeviceProgress], *, has_begun: bool
) -> tuple[str, str]:
    """`bound` are those that could yet come to this stage."""
    states = [device.state for device in devices]
    if not bound:
        return "neutral", "Not needed"
    if not has_begun:
        return "neutral", "Not yet" if any(device.state in _ARRIVING for device in bound) else "Not reached"
    if failed := states.count("failed"):
        return "critical", f"Failed on {failed:,}"
    settled = sum(state in _SETTLED for state in states)
    if any(state in (*_ARRIVING, "watched") for state in states):
        return "info", f"{settled:,} of {len(states):,} passed"
    if settled:
        return "ok", f"{settled:,} passed"
    return "neutral", "Rolled back" if "rolled_back" in states else "Ended"

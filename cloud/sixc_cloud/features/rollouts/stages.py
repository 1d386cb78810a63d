"""A roll-out as its stages, and its devices in the order in which they need a look."""

from collections import Counter
from collections.abc import Sequence

from sixc_cloud.features.rollouts.progress import DeviceProgress, RolloutStatus
from sixc_cloud.features.staging.progress import stage_state
from sixc_cloud.platform.web.wording import StageCard

_ARRIVING = ("waiting", "fetching", "shadow", "passed", "switching")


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
            *stage_state(rollout, canaries, changed, has_begun=bool(canaries)),
        ),
        StageCard(
            "Rest",
            "in charge everywhere",
            *stage_state(rollout, rest, rest, has_begun=rollout.stage == "rest"),
        ),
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

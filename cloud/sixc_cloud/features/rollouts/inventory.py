"""What runs on each device, as the API and the pages show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from sixc_cloud.features.fleet.status import load_failures
from sixc_cloud.features.registry.versions import Version
from sixc_cloud.features.rollouts.placements import Deployed, deployed
from sixc_cloud.features.rollouts.progress import DeviceProgress, progress_of
from sixc_cloud.features.rollouts.records import ROLLOUTS, rollout_steps, rollouts
from sixc_cloud.features.rollouts.steps import ModelStep
from sixc_cloud.features.staging.steps import IN_FORCE, OPEN
from sixc_cloud.machines.records import Machine, health_of
from sixc_core.data.names import short_id


@dataclass(slots=True)
class DeviceModel:
    name: str
    model: str
    """The id of the file in charge, if there is one."""
    version: Version | None
    """That file's record, if the registry has it."""
    channels: list[str]
    configured: bool
    """It comes from the device's config, and not from a roll-out."""
    can_roll_back: bool
    """Or be removed."""
    previous: str
    """The id of what a roll-back restores. Empty for what the device's config has, if anything."""
    rollout: int | None
    """The latest of this name to include the device."""
    progress: DeviceProgress | None


def device_models(connection: sa.Connection, device: Machine, now: int) -> list[DeviceModel]:
    """Those that run there, and those that are on their way or have failed to arrive."""
    its_own = rollout_steps.c.device_id == device.id
    newest = sa.select(sa.func.max(rollouts.c.id)).join_from(rollouts, rollout_steps).where(its_own)
    tops = connection.scalars(newest.group_by(rollouts.c.name, rollout_steps.c.state)).all()
    history = defaultdict(list)
    for step in ROLLOUTS.load(connection, now, its_own, rollout_steps.c.rollout_id.in_(tops)):
        history[step.name].append(step)
    running, reported = deployed(connection, device.id), health_of(device).models
    expected = [name for name, steps in history.items() if _is_live(steps)]
    expected += load_failures(connection, [device.id])[device.id]
    configured = {name for name, state in reported.items() if state.active and not state.active.attempt}
    return [
        _device_model(name, running.get(name), history[name], now, configured=name in configured)
        for name in sorted({*running, *expected})
    ]


def _is_live(steps: Sequence[ModelStep]) -> bool:
    return any(step.state in OPEN + IN_FORCE for step in steps)


def _device_model(
    name: str, running: Deployed | None, steps: Sequence[ModelStep], now: int, *, configured: bool
) -> DeviceModel:
    running = running or Deployed("", None, [])
    return DeviceModel(
        name,
        short_id(running.digest),
        running.version,
        running.channels,
        configured,
        can_roll_back=_is_live(steps),
        previous=next((short_id(step.digest) for step in steps if step.state == "replaced"), ""),
        rollout=steps[-1].change_id if steps else None,
        progress=progress_of(steps[-1], now) if steps else None,
    )

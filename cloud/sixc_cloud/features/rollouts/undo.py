"""Rolling back by hand, and taking a model off a device or out of the registry."""

from collections.abc import Sequence

import sqlalchemy as sa

from sixc_cloud.features.fleet.status import load_failures
from sixc_cloud.features.registry.versions import Version, model_versions
from sixc_cloud.features.rollouts.progress import rollout_status
from sixc_cloud.features.rollouts.records import IS_LIVE, ROLLOUTS, of_name, rollout_steps
from sixc_cloud.features.rollouts.steps import ModelStep
from sixc_cloud.features.staging.steering import resolve_alerts
from sixc_cloud.machines.records import Machine, health_of
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_core.data.names import check_part_name, suggest
from sixc_core.errors import SixcError

_IS_REPLACED = rollout_steps.c.state == "replaced"


def roll_back(connection: sa.Connection, rollout_id: int, author: str, now: int) -> None:
    """Open or finished. Devices that a later roll-out has reached stay as they are."""
    if steps := ROLLOUTS.load(connection, now, rollout_steps.c.rollout_id == rollout_id, IS_LIVE):
        return _roll_back(connection, steps, author, now)
    states = {device.state for device in rollout_status(connection, rollout_id, now).devices}
    if "replaced" in states:
        raise ConflictError(f"a later roll-out has replaced roll-out {rollout_id}: roll that one back")
    raise ConflictError(f"roll-out {rollout_id} has left nothing on any device to roll back")


def roll_back_device(connection: sa.Connection, device: Machine, name: str, author: str, now: int) -> None:
    """Back to what ran before the model in charge. A candidate that is on its way there is dropped too."""
    if not (steps := _live_steps(connection, device, name, now)):
        raise _not_deployed(device, name)
    _roll_back(connection, steps, author, now)


def remove_model(connection: sa.Connection, device: Machine, name: str, author: str, now: int) -> None:
    """It leaves the name to the device's own config. Removing one that failed to arrive ends its alert."""
    steps, reason = _live_steps(connection, device, name, now), f"removed by {author}"
    if not steps and name not in load_failures(connection, [device.id])[device.id]:
        raise _not_deployed(device, name)
    _forget_replaced(connection, reason, rollout_steps.c.device_id == device.id, of_name(name))
    ROLLOUTS.end(connection, steps, "removed", reason, now)
    resolve_alerts(connection, name, {device.id}, now)


def delete_version(connection: sa.Connection, version: Version, author: str, now: int) -> None:
    its_own = rollout_steps.c.digest == version.digest
    if steps := ROLLOUTS.load(connection, now, its_own, IS_LIVE):
        where = steps[0].machine + (f" and {len(steps) - 1} more" if len(steps) > 1 else "")
        raise ConflictError(
            f"model {version.id} is deployed as {steps[0].name} on {where}: replace or remove it there first"
        )
    _forget_replaced(connection, f"the model was deleted by {author}", its_own)
    connection.execute(model_versions.delete().where(model_versions.c.digest == version.digest))


def _roll_back(connection: sa.Connection, steps: Sequence[ModelStep], author: str, now: int) -> None:
    ROLLOUTS.end(connection, steps, "rolled_back", f"rolled back by {author}", now)
    resolve_alerts(connection, steps[0].name, {step.machine_id for step in steps}, now)


def _forget_replaced(connection: sa.Connection, reason: str, *which: sa.ColumnElement[bool]) -> None:
    """So that no roll-back returns to them."""
    connection.execute(
        rollout_steps.update().where(_IS_REPLACED, *which).values(state="removed", reason=reason)
    )


def _live_steps(connection: sa.Connection, device: Machine, name: str, now: int) -> list[ModelStep]:
    its_own = (rollout_steps.c.device_id == device.id, of_name(check_part_name(name)))
    return ROLLOUTS.load(connection, now, *its_own, IS_LIVE)


def _not_deployed(device: Machine, name: str) -> SixcError:
    others = dict(health_of(device).models)
    if (state := others.pop(name, None)) and state.active and not state.active.attempt:
        return ConflictError(
            f"{name} comes from {device.name}'s config, not from a roll-out: change it there"
        )
    return NotFoundError(f"no model {name!r} is deployed on {device.name}; {suggest(name, others)}")

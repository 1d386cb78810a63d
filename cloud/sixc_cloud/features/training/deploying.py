"""The end of a training: one roll-out for all of its models."""

from collections.abc import Iterable

import sqlalchemy as sa

from sixc_cloud.features.registry.versions import find_version, model_versions
from sixc_cloud.features.rollouts import launch
from sixc_cloud.features.rollouts.launch import check_target
from sixc_cloud.features.rollouts.records import IS_OPEN, rollout_steps, rollouts
from sixc_cloud.features.training import records
from sixc_cloud.features.training.records import OPEN, StepStatus, TrainingStatus
from sixc_cloud.machines.found import runs_sixc
from sixc_cloud.machines.records import Machine, find
from sixc_cloud.platform.errors import ConflictError


def conclude(connection: sa.Connection, training_id: int, now: int) -> bool:
    """If its last step has ended. Say whether a roll-out has begun."""
    its_steps = records.training_steps.c.training_id == training_id
    if connection.scalar(sa.select(sa.exists().where(its_steps, records.training_steps.c.state.in_(OPEN)))):
        return False
    connection.execute(records.trainings.update().filter_by(id=training_id).values(finished=now))
    training = records.find_training(connection, training_id)
    if not training.deploy:
        return False
    digests, obstacles = _sort_out(connection, training)
    for device_id, (step, obstacle) in obstacles.items():
        this = records.training_steps.update().where(
            its_steps, records.training_steps.c.device_id == device_id
        )
        connection.execute(this.values(notes=[f"It was not deployed: {obstacle}.", *step.notes]))
    if digests:
        _roll_out(connection, training, digests, training.author, now)
    return bool(digests)


def deploy_later(connection: sa.Connection, training: TrainingStatus, author: str, now: int) -> None:
    if training.finished is None:
        raise ConflictError(f"training {training.id} has not ended yet")
    digests, obstacles = _sort_out(connection, training)
    if not digests:
        reason = next((obstacle for _, obstacle in obstacles.values()), "it gave no model")
        raise ConflictError(f"training {training.id} has nothing to deploy: {reason}")
    _roll_out(connection, training, digests, author, now)


def _sort_out(
    connection: sa.Connection, training: TrainingStatus
) -> tuple[dict[int, str], dict[int, tuple[StepStatus, str]]]:
    """By device: the models that can be deployed, and what is in the way of the others."""
    digests, obstacles = {}, {}
    for step in training.devices:
        if step.model:
            device = find(connection, "device", step.device)
            if obstacle := _obstacle(connection, training, device, step.model):
                obstacles[device.id] = step, obstacle
            else:
                digests[device.id] = step.model
    return digests, obstacles


def _roll_out(
    connection: sa.Connection, training: TrainingStatus, digests: dict[int, str], author: str, now: int
) -> None:
    inputs = _shared_inputs(connection, digests.values())
    rollout_id = launch.start(connection, training.name, digests, author, now, inputs=inputs)
    connection.execute(records.trainings.update().filter_by(id=training.id).values(rollout_id=rollout_id))


def _obstacle(connection: sa.Connection, training: TrainingStatus, device: Machine, digest: str) -> str:
    if not runs_sixc(device) and not device.revoked_at:
        return f"{device.name} does not run sixc's agent"
    if not connection.scalar(sa.select(sa.exists().where(model_versions.c.digest == digest))):
        return "it has been deleted from the registry"
    if training.retraining_id and _incumbent_has_changed(connection, training, device):
        return "another roll-out or a roll-back is replacing the model that it was compared with"
    try:
        check_target(device, training.name)
    except ConflictError as error:
        return str(error)
    return ""


def _incumbent_has_changed(connection: sa.Connection, training: TrainingStatus, device: Machine) -> bool:
    steps, others = rollout_steps, rollouts
    query = (
        sa.select(others.c.id)
        .join(steps)
        .where(others.c.name == training.name, steps.c.device_id == device.id)
    )
    taken_back = steps.c.state.in_(("rolled_back", "removed")) & (steps.c.since >= training.created)
    changed = IS_OPEN | (others.c.created > training.created) | taken_back
    return bool(connection.scalar(query.where(changed).limit(1)))


def _shared_inputs(connection: sa.Connection, digests: Iterable[str]) -> dict[str, str]:
    """A roll-out has one mapping. An input that only some models have finds its channel by its heading."""
    each_ones = [
        {(each.name, each.heading) for each in find_version(connection, digest).summary.inputs}
        for digest in digests
    ]
    return dict(sorted(set.intersection(*each_ones)))

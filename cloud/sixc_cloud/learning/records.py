"""Trainings in the store. Each has a step for each of its devices, and the open steps are the queue."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from sixc_cloud.errors import ConflictError, NotFoundError
from sixc_cloud.store.learning_schema import training_steps, trainings
from sixc_cloud.store.schema import machines
from sixc_cloud.times import Instant

Task = Literal["anomaly", "classify", "forecast", "cluster"]
StepState = Literal["waiting", "running", "done", "kept", "failed", "cancelled"]
"""`kept`: a retraining has left the model in charge as it is."""
OPEN = ("waiting", "running")
MAX_OPEN_TRAININGS = 100


@dataclass(frozen=True)
class Recipe:
    """What is left empty is chosen from the data."""

    task: Task = "anomaly"
    channels: list[str] = field(default_factory=list)
    waveform: bool = False
    target: str = ""
    horizon: int | None = None
    window: int | None = None
    patience: int | None = None
    states: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Order:
    name: str
    """Of the model, on the devices."""
    scope: str
    recipe: Recipe
    start: Instant
    end: Instant
    deploy: bool
    retraining_id: int | None
    """The schedule that gave it."""
    author: str
    created: Instant


@dataclass(frozen=True)
class StepStatus:
    device: str
    state: StepState
    progress: float
    """From 0 to 1."""
    reason: str
    """What it is doing, or how it ended and why."""
    notes: list[str]
    """What was left out, and the report's warnings."""
    model: str | None
    """The result's id in the registry."""


@dataclass(frozen=True)
class TrainingStatus(Order):
    id: int
    state: Literal["waiting", "running", "done", "failed", "cancelled"]
    """It is `done` even if some devices have failed, unless all have."""
    progress: float
    finished: Instant | None
    rollout_id: int | None
    devices: list[StepStatus]


def enqueue(connection: sa.Connection, order: Order, device_ids: Sequence[int]) -> int:
    unfinished = sa.select(sa.func.count()).where(trainings.c.finished.is_(None))
    if connection.execute(unfinished).scalar_one() >= MAX_OPEN_TRAININGS:
        raise ConflictError(f"{MAX_OPEN_TRAININGS} trainings are waiting already: wait, or cancel some")
    fields = msgspec.to_builtins(order)
    fields |= {"first_time": fields.pop("start"), "last_time": fields.pop("end")}
    training_id: int = connection.execute(trainings.insert().returning(trainings.c.id), fields).scalar_one()
    steps = [{"training_id": training_id, "device_id": each, "state": "waiting"} for each in set(device_ids)]
    connection.execute(training_steps.insert(), steps)
    return training_id


def update_step(connection: sa.Connection, training_id: int, device_id: int, **changes: object) -> bool:
    """Say whether it was still open. One that has ended stays as it is."""
    this = (training_steps.c.training_id == training_id) & (training_steps.c.device_id == device_id)
    changed = training_steps.update().where(this, training_steps.c.state.in_(OPEN)).values(changes)
    return bool(connection.execute(changed).rowcount)


def cancel(connection: sa.Connection, training_id: int, author: str, now: int) -> None:
    """The models that are finished stay in the registry, and are not deployed."""
    if find_training(connection, training_id).finished is not None:
        raise ConflictError(f"training {training_id} is over")
    its_open = (training_steps.c.training_id == training_id) & training_steps.c.state.in_(OPEN)
    connection.execute(
        training_steps.update().where(its_open).values(state="cancelled", reason=f"cancelled by {author}")
    )
    connection.execute(trainings.update().where(trainings.c.id == training_id).values(finished=now))


def find_training(connection: sa.Connection, training_id: int) -> TrainingStatus:
    if found := _statuses(connection, sa.select(trainings).where(trainings.c.id == training_id)):
        return found[0]
    raise NotFoundError(f"there is no training {training_id}")


def list_trainings(
    connection: sa.Connection, device_id: int | None = None, limit: int = 50, offset: int = 0
) -> list[TrainingStatus]:
    """The newest first."""
    query = sa.select(trainings).order_by(trainings.c.id.desc()).limit(limit).offset(offset)
    if device_id is not None:
        query = query.join(training_steps).where(training_steps.c.device_id == device_id)
    return _statuses(connection, query)


def _statuses(connection: sa.Connection, query: sa.Select[Any]) -> list[TrainingStatus]:
    rows, steps, step = connection.execute(query).all(), defaultdict(list), training_steps.c
    columns = (
        step.training_id,
        machines.c.name,
        step.state,
        step.progress,
        step.reason,
        step.notes,
        step.digest,
    )
    of_these = sa.select(*columns).join(machines).where(step.training_id.in_([row.id for row in rows]))
    for training_id, *fields in connection.execute(of_these.order_by(machines.c.name)):
        steps[training_id].append(StepStatus(*fields))
    return [_status(row._asdict(), steps[row.id]) for row in rows]


def _status(fields: dict[str, Any], steps: list[StepStatus]) -> TrainingStatus:
    states = {step.state for step in steps}
    if fields["finished"] is None:
        fields["state"] = "waiting" if states == {"waiting"} else "running"
    else:
        fields["state"] = (
            "cancelled" if "cancelled" in states else "failed" if states <= {"failed"} else "done"
        )
    fields["progress"] = sum(step.progress if step.state in OPEN else 1 for step in steps) / max(
        1, len(steps)
    )
    fields |= {"start": fields.pop("first_time"), "end": fields.pop("last_time")}
    return TrainingStatus(**fields | {"recipe": Recipe(**fields["recipe"])}, devices=steps)

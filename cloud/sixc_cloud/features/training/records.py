"""Trainings in the store. Each has a step for each of its devices, and the open steps are the queue."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, make_dataclass
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Integer, Table, Text

from sixc_cloud.machines.records import machines
from sixc_cloud.platform.db.tables import Row, metadata
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.times import Instant
from sixc_models.catalogue import CLOUD_SETTINGS, DEFAULT_TASK, TaskName

trainings = Table(
    "trainings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("recipe", JSON, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("deploy", Boolean, nullable=False),
    Column("retraining_id", Integer),  # no key, as a training outlasts its schedule
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("finished", BigInteger, index=True),
    Column("rollout_id", Integer),
)

training_steps = Table(
    "training_steps",
    metadata,
    Column("training_id", ForeignKey("trainings.id"), primary_key=True),
    Column("device_id", ForeignKey("machines.id"), primary_key=True),
    Column("state", Text, nullable=False, index=True),
    Column("progress", Double, nullable=False, default=0),
    Column("reason", Text, nullable=False, default=""),
    Column("notes", JSON, nullable=False, default=[]),
    Column("digest", Text),
)

State = Literal["waiting", "running", "done", "failed", "cancelled"]
StepState = Literal[State, "kept"]
"""`kept`: a retraining has left the model in charge as it is."""
OPEN = ("waiting", "running")
MAX_OPEN_TRAININGS = 100
FEWEST_ROWS = 100

_TaskSettings: Any = make_dataclass(
    "TaskSettings",
    [(name, each.annotation, each.unset) for name, each in CLOUD_SETTINGS.items()],
    frozen=True,
    kw_only=True,
)


@dataclass(frozen=True)
class Recipe(_TaskSettings):  # type: ignore[misc]
    """With a field for each setting of any task. What is left empty is chosen from the data."""

    task: TaskName = DEFAULT_TASK
    channels: list[str] = field(default_factory=list)
    waveform: bool = False
    window: int | None = None
    seed: int = 0
    checked: bool = False
    """Somebody found the machine well, so what lies under alerts without a verdict is normal too."""

    @property
    def named_channels(self) -> list[str]:
        return list(dict.fromkeys([self.target, *self.channels] if self.target else self.channels))


@dataclass(frozen=True)
class TrainingRequest:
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
class QueuedStep:
    training_id: int
    device_id: int
    device: str
    request: TrainingRequest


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
class TrainingStatus(TrainingRequest):
    id: int
    state: State
    """It is `done` even if some devices have failed, unless all have."""
    progress: float
    finished: Instant | None
    rollout_id: int | None
    devices: list[StepStatus]


def enqueue(connection: sa.Connection, request: TrainingRequest, device_ids: Sequence[int]) -> int:
    if len(unfinished(connection)) >= MAX_OPEN_TRAININGS:
        raise ConflictError(f"{MAX_OPEN_TRAININGS} trainings are waiting already: wait, or cancel some")
    fields = msgspec.to_builtins(request)
    fields |= {"first_time": fields.pop("start"), "last_time": fields.pop("end")}
    training_id: int = connection.execute(trainings.insert().returning(trainings.c.id), fields).scalar_one()
    steps = [{"training_id": training_id, "device_id": each, "state": "waiting"} for each in set(device_ids)]
    connection.execute(training_steps.insert(), steps)
    return training_id


def unfinished(connection: sa.Connection) -> Sequence[int]:
    return connection.scalars(sa.select(trainings.c.id).where(trainings.c.finished.is_(None))).all()


def next_step(connection: sa.Connection) -> QueuedStep | None:
    """Somebody is waiting for a training on request, so those go before the scheduled ones."""
    query = (
        sa.select(trainings, machines.c.id.label("device_id"), machines.c.name.label("device"))
        .select_from(training_steps.join(trainings).join(machines))
        .where(training_steps.c.state.in_(OPEN))
        .order_by(trainings.c.retraining_id.is_not(None), trainings.c.id, machines.c.name)
    )
    row = connection.execute(query.limit(1)).first()
    return QueuedStep(row.id, row.device_id, row.device, _request(row)) if row else None


def is_open(connection: sa.Connection, step: QueuedStep) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(*_while_open(step)))))


def update_step(connection: sa.Connection, step: QueuedStep, **changes: object) -> None:
    """One that has ended stays as it is."""
    connection.execute(training_steps.update().where(*_while_open(step)).values(changes))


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
    return [_status(row, steps[row.id]) for row in rows]


def _status(row: Row, steps: list[StepStatus]) -> TrainingStatus:
    return TrainingStatus(
        **vars(_request(row)),
        id=row.id,
        state=_state({step.state for step in steps}, finished=row.finished is not None),
        progress=sum(step.progress if step.state in OPEN else 1 for step in steps) / max(1, len(steps)),
        finished=row.finished,
        rollout_id=row.rollout_id,
        devices=steps,
    )


def _state(of_steps: set[StepState], *, finished: bool) -> State:
    if not finished:
        return "waiting" if of_steps == {"waiting"} else "running"
    if "cancelled" in of_steps:
        return "cancelled"
    return "failed" if of_steps <= {"failed"} else "done"


def _request(row: Row) -> TrainingRequest:
    return TrainingRequest(
        row.name,
        row.scope,
        Recipe(**row.recipe),
        row.first_time,
        row.last_time,
        row.deploy,
        row.retraining_id,
        row.author,
        row.created,
    )


def _while_open(step: QueuedStep) -> list[sa.ColumnElement[bool]]:
    columns = training_steps.c
    return [
        columns.training_id == step.training_id,
        columns.device_id == step.device_id,
        columns.state.in_(OPEN),
    ]

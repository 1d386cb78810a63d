"""Retraining at intervals."""

import logging
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, ForeignKey, Integer, Table, Text

from sixc_cloud.features.rollouts.placements import deployed
from sixc_cloud.features.training import records
from sixc_cloud.features.training.records import Recipe, TrainingRequest, training_steps, trainings
from sixc_cloud.machines.found import runs_sixc
from sixc_cloud.machines.records import Machine, find, machines
from sixc_cloud.machines.tags import tagged
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.times import Instant
from sixc_core.data.durations import SECOND
from sixc_core.data.instants import clamp
from sixc_models.catalogue import DEFAULT_TASK, TRAINABLE

retrainings = Table(
    "retrainings",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("device_id", ForeignKey("machines.id")),
    Column("tag", Text, nullable=False),
    Column("every_s", BigInteger, nullable=False),
    Column("look_back_s", BigInteger, nullable=False),
    Column("due", BigInteger, nullable=False),
    Column("training_id", ForeignKey("trainings.id")),  # the latest
    Column("author", Text, nullable=False),
)

log = logging.getLogger(__name__)

_KEPT_RUNS = 100


@dataclass(frozen=True)
class Retraining:
    id: int
    name: str
    """Of the model, on the devices."""
    device: str
    tag: str
    every_s: int
    look_back_s: int
    due: Instant
    training_id: int | None
    """The latest run, which says for each device why it did or did not promote."""
    author: str

    @property
    def scope(self) -> str:
        return f"tag {self.tag}" if self.tag else f"device {self.device}"


def list_retrainings(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[Retraining]:
    own = (column for column in retrainings.c if column is not retrainings.c.device_id)
    query = sa.select(*own, sa.func.coalesce(machines.c.name, "").label("device"))
    query = query.select_from(retrainings.outerjoin(machines)).where(*conditions).order_by(retrainings.c.id)
    return [Retraining(**row._asdict()) for row in connection.execute(query)]


def find_retraining(connection: sa.Connection, retraining_id: int) -> Retraining:
    if found := list_retrainings(connection, retrainings.c.id == retraining_id):
        return found[0]
    raise NotFoundError(f"there is no schedule {retraining_id}")


def save_retraining(connection: sa.Connection, schedule: Retraining) -> Retraining:
    """It replaces the one for the same name and the same device or tag."""
    if not _task(connection, schedule.name, _devices(connection, schedule)):
        raise ConflictError(
            f"no model from the registry is in charge as {schedule.name!r} on {schedule.scope}, so there is "
            "nothing to retrain or compare with: learn or deploy one first"
        )
    device_id = find(connection, "device", schedule.device).id if schedule.device else None
    subject = {"name": schedule.name, "device_id": device_id, "tag": schedule.tag}
    known = connection.scalar(sa.select(retrainings.c.id).filter_by(**subject))
    statement = retrainings.update().filter_by(id=known) if known else retrainings.insert().values(subject)
    saved = statement.values(
        every_s=schedule.every_s, look_back_s=schedule.look_back_s, due=schedule.due, author=schedule.author
    )
    return find_retraining(connection, connection.execute(saved.returning(retrainings.c.id)).scalar_one())


def delete_retraining(connection: sa.Connection, schedule: Retraining) -> None:
    connection.execute(retrainings.delete().where(retrainings.c.id == schedule.id))


def due_retrainings(connection: sa.Connection, now: int) -> list[Retraining]:
    return list_retrainings(connection, retrainings.c.due <= now)


def run_due(connection: sa.Connection, now: int) -> None:
    """Runs that were missed while the cloud was down become one. The time of day stays."""
    for schedule in due_retrainings(connection, now):
        every_ns = schedule.every_s * SECOND
        due = now + every_ns - (now - schedule.due) % every_ns
        connection.execute(retrainings.update().filter_by(id=schedule.id).values(due=due))
        try:
            run(connection, schedule, now)
        except ConflictError as error:
            log.warning("skipped retraining %s for %s: %s", schedule.name, schedule.scope, error)


def run(connection: sa.Connection, schedule: Retraining, now: int) -> int:
    if schedule.training_id and records.find_training(connection, schedule.training_id).finished is None:
        raise ConflictError(f"its last run, training {schedule.training_id}, has not ended yet")
    if not (devices := _devices(connection, schedule)):
        raise ConflictError("none of its devices runs sixc's agent")
    recipe = Recipe(_task(connection, schedule.name, devices) or DEFAULT_TASK)
    start = clamp(now - schedule.look_back_s * SECOND)
    request = TrainingRequest(
        schedule.name, schedule.scope, recipe, start, now, True, schedule.id, schedule.author, now
    )
    training_id = records.enqueue(connection, request, [device.id for device in devices])
    connection.execute(retrainings.update().filter_by(id=schedule.id).values(training_id=training_id))
    runs = sa.select(trainings.c.id).filter_by(retraining_id=schedule.id).order_by(trainings.c.id.desc())
    forgotten = connection.scalars(runs.offset(_KEPT_RUNS)).all()
    connection.execute(training_steps.delete().where(training_steps.c.training_id.in_(forgotten)))
    connection.execute(trainings.delete().where(trainings.c.id.in_(forgotten)))
    return training_id


def _devices(connection: sa.Connection, schedule: Retraining) -> list[Machine]:
    if schedule.tag:
        return list(filter(runs_sixc, tagged(connection, schedule.tag, "device")))
    return list(filter(runs_sixc, [find(connection, "device", schedule.device)]))


def _task(connection: sa.Connection, name: str, devices: list[Machine]) -> str | None:
    for device in devices:
        version = (running := deployed(connection, device.id).get(name)) and running.version
        if version and version.summary.task in TRAINABLE:
            return version.summary.task
    return None

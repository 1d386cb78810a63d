"""Roll-outs in the store. The steps of one name on one device are a stack, with the one in charge on top."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import msgspec
import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Index, Table, Text

from sixc_cloud.features.registry.summary import ModelSummary
from sixc_cloud.features.registry.versions import model_versions
from sixc_cloud.features.rollouts.steps import ModelStep
from sixc_cloud.features.staging.records import ChangeKind, Move, change_columns, common_fields, step_columns
from sixc_cloud.features.staging.steps import IN_FORCE, OPEN
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.db.tables import Row, metadata
from sixc_cloud.platform.feature import Context
from sixc_core.protocol.deployment import Trial
from sixc_core.protocol.wire import Site

rollouts = Table(
    "rollouts",
    metadata,
    *change_columns(),
    Column("name", Text, nullable=False),
    Column("attempt", BigInteger, nullable=False),
    Column("inputs", JSON, nullable=False),
)

rollout_steps = Table(
    "rollout_steps",
    metadata,
    Column("rollout_id", ForeignKey("rollouts.id", ondelete="CASCADE"), primary_key=True),
    Column("device_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", Text, nullable=False, index=True),  # no link: the record outlives a deleted version
    Column("trial_windows", BigInteger, nullable=False),
    *step_columns(),
    Column("shadow_trial", JSON),
    Column("active_trial", JSON),
    Index("rollout_steps_by_device", "device_id", "state"),
)

IS_OPEN = rollout_steps.c.state.in_(OPEN)
IS_IN_CHARGE = rollout_steps.c.state.in_(IN_FORCE)
IS_LIVE = IS_OPEN | IS_IN_CHARGE

_DELETED = ModelSummary("", [], 1, 1, 1, 1, [], "", "", [], 0, {})


def of_name(name: str) -> sa.ColumnElement[bool]:
    return rollout_steps.c.rollout_id.in_(sa.select(rollouts.c.id).where(rollouts.c.name == name))


def reopen_refused(context: Context, gateway: Machine, site: Site) -> None:
    """A model can still fail long after its trial. The job looks only at open steps, so it is told."""
    for key, presence in site.devices.items():
        if refused := [state.refused for state in presence.health.models.values() if state.refused]:
            device = sa.select(machines.c.id).where(
                machines.c.gateway_id == gateway.id, machines.c.key == key
            )
            failed = sa.select(rollouts.c.id).where(rollouts.c.attempt.in_(refused))
            its_own = (rollout_steps.c.device_id.in_(device), rollout_steps.c.rollout_id.in_(failed))
            update = rollout_steps.update().where(*its_own, rollout_steps.c.state == "active")
            context.connection.execute(update.values(state="watched"))


def _restore(connection: sa.Connection, step: ModelStep) -> None:
    stack = (rollout_steps.c.device_id == step.machine_id, of_name(step.name))
    if connection.scalar(sa.select(sa.exists().where(*stack, IS_IN_CHARGE))):
        return
    earlier = sa.select(sa.func.max(rollout_steps.c.rollout_id)).where(rollout_steps.c.state == "replaced")
    if previous := connection.scalar(earlier.where(*stack)):
        state = sa.case((rollout_steps.c.proven, "active"), else_="watched")
        update = rollout_steps.update().where(*stack, rollout_steps.c.rollout_id == previous)
        connection.execute(update.values(state=state, since=step.since))


@contextmanager
def _restack(connection: sa.Connection, moves: Sequence[Move[ModelStep]]) -> Iterator[None]:
    """A step that takes charge replaces the one that had it, and one that loses it restores that one."""
    promoted = [step for left, step in moves if left not in IN_FORCE and step.state in IN_FORCE]
    for name in {step.name for step in promoted}:
        its_devices = [step.machine_id for step in promoted if step.name == name]
        theirs = (rollout_steps.c.device_id.in_(its_devices), of_name(name), IS_IN_CHARGE)
        connection.execute(rollout_steps.update().where(*theirs).values(state="replaced", silence=""))
    yield
    for left, step in moves:
        if left in IN_FORCE and step.state not in IN_FORCE:
            _restore(connection, step)


def _summaries(connection: sa.Connection, digests: Collection[str]) -> dict[str, ModelSummary]:
    query = sa.select(model_versions.c.digest, model_versions.c.summary)
    rows = connection.execute(query.where(model_versions.c.digest.in_(digests)))
    return {digest: msgspec.convert(summary, ModelSummary) for digest, summary in rows}


def _build(connection: sa.Connection, rows: Sequence[Row]) -> list[ModelStep]:
    models = _summaries(connection, {row.digest for row in rows})
    return [
        ModelStep(
            **common_fields(row),
            attempt=row.attempt,
            name=row.name,
            digest=row.digest,
            model=models.get(row.digest, _DELETED),
            trial_windows=row.trial_windows,
            shadow_trial=row.shadow_trial and Trial(**row.shadow_trial),
            active_trial=row.active_trial and Trial(**row.active_trial),
        )
        for row in rows
    ]


ROLLOUTS = ChangeKind(
    "roll-out",
    "rollout",
    rollouts,
    rollout_steps,
    _build,
    resume_command=lambda step: f"sixc model resume {step.change_id}",
    after_failure=lambda step: (
        f"The device carries on as it did before roll-out {step.change_id}. "
        f"This alert ends when {step.name} is next deployed, rolled back or removed there."
    ),
    saving=_restack,
)

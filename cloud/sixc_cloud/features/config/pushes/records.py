"""Config pushes in the store. `layers.tag_versions` reads from their steps what each device gets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import sqlalchemy as sa

from sixc_cloud.features.config.pushes.steps import PushStep, Watch
from sixc_cloud.features.config.state import renew, renewing
from sixc_cloud.features.config.tables import config_push_steps, config_pushes
from sixc_cloud.features.staging.records import ChangeKind, Move, common_fields
from sixc_cloud.machines.records import by_id
from sixc_cloud.machines.tags import tagged
from sixc_cloud.platform.db.tables import Row


def _build(_: sa.Connection, rows: Sequence[Row]) -> list[PushStep]:
    return [
        PushStep(
            **common_fields(row),
            tag=row.tag,
            version=row.version,
            trial_s=row.trial_s,
            wanted=row.config_version,
            rank=row.rank,
            watch=msgspec.convert(row.watch, Watch | None),
        )
        for row in rows
    ]


@contextmanager
def _send(connection: sa.Connection, moves: Sequence[Move[PushStep]]) -> Iterator[None]:
    """The devices whose layers these moves change get a new version of their config."""
    tags = {step.tag for left, step in moves if left != step.state}
    with renewing(connection, [device for tag in tags for device in tagged(connection, tag, "device")]):
        yield
        passed = {step.change_id for _, step in moves if step.canary and step.state == "active"}
        proven = config_pushes.update().where(config_pushes.c.id.in_(passed))
        connection.execute(proven.values(in_force=config_pushes.c.version))
    asked = [step for _, step in moves if step.state == "watched" and step.watch and step.watch.confirming]
    renew(connection, [by_id(connection, step.machine_id) for step in asked if step.has_begun])


PUSHES = ChangeKind(
    "config push",
    "config_push",
    config_pushes,
    config_push_steps,
    _build,
    resume_command=lambda step: f"sixc config resume --tag {step.tag}",
    after_failure=lambda step: (
        "The device carries on with the config that it had. "
        f"This alert ends with the next push to {step.tag}, or when this one is rolled back."
    ),
    saving=_send,
)

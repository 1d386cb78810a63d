"""The job that moves all changes on. Their state is in the store, so a restart loses only the timers."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import publish_alert
from sixc_cloud.features.staging.progress import describe_silence
from sixc_cloud.features.staging.records import ChangeKind
from sixc_cloud.features.staging.stages import silent_canaries
from sixc_cloud.features.staging.steering import just_resolved, move
from sixc_cloud.features.staging.steps import Timers
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.feature import Condition
from sixc_cloud.platform.jobs.rounds import attempt, leader_rounds
from sixc_core.runtime.workers import Workers

_EVERY_S = 0.5


def stage_changes(cloud: Cloud, workers: Workers) -> None:
    timers = Timers(cloud.ticks)
    for _ in leader_rounds(cloud, workers.stopping, _EVERY_S, otherwise=timers.forget):
        with attempt("move roll-outs, upgrades and config pushes on"):
            move_on(cloud, timers)


def move_on(cloud: Cloud, timers: Timers) -> None:
    timers.next_round()
    kinds = _kinds(cloud)
    with cloud.database.read() as connection:
        moving = connection.execute(sa.union_all(*(kind.moving(cloud.now()) for kind in kinds))).all()
        ids = {kind: [change_id for noun, change_id in moving if noun == kind.noun] for kind in kinds}
        due = [kind for kind in kinds if ids[kind] and kind.moves(connection, ids[kind], cloud.now(), timers)]
    for kind in due:
        with cloud.database.write() as connection:
            steps, alerts = move(connection, kind, ids[kind], cloud.now(), timers)
        publish_alert(cloud.live, *alerts)
        for site in {step.gateway_id or step.machine_id for step in steps}:
            cloud.uplinks.refresh(site)
        cloud.live.publish(kind.event, None, {})


def announce_change(cloud: Cloud, kind: ChangeKind[Any]) -> None:
    """Call after committing what a user or a schedule has done to a change."""
    cloud.uplinks.refresh()
    cloud.live.publish(kind.event, None, {})
    with cloud.database.read() as connection:
        publish_alert(cloud.live, *just_resolved(connection, cloud.now()))


def survey_canaries(cloud: Cloud, connection: sa.Connection) -> Iterator[Condition]:
    for kind in _kinds(cloud):
        canary = kind.steps.c.canary
        ids = connection.scalars(
            sa.select(kind.change_id).where(kind.is_open, canary, kind.steps.c.silence != "")
        )
        for steps in kind.load_by_change(connection, cloud.now(), ids.all(), kind.is_open | canary).values():
            for step in silent_canaries(steps):
                yield Condition(
                    step.machine_id,
                    f"halted:{step.subject}",
                    message=f"{kind.noun} {step.change_id} is halted: the canary for {step.title} "
                    + describe_silence(step),
                    advice=f"The {kind.noun} may be the cause, so the rest wait until this {step.kind} has "
                    f"passed. If the cause lies elsewhere, resume it in the dashboard or with "
                    f"`{kind.resume_command(step)}`.",
                )


def _kinds(cloud: Cloud) -> list[ChangeKind[Any]]:
    return [kind for feature in cloud.features for kind in feature.staged_changes]

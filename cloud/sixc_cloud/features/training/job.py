"""The job that works through the queue. All that it knows is in the store, so a restart loses nothing."""

import threading
from contextlib import closing
from dataclasses import asdict

import sqlalchemy as sa

from sixc_cloud.features.registry.versions import Origin, register
from sixc_cloud.features.rollouts.placements import deployed
from sixc_cloud.features.rollouts.records import ROLLOUTS
from sixc_cloud.features.staging.job import announce_change
from sixc_cloud.features.training import records, schedules
from sixc_cloud.features.training.deploying import conclude
from sixc_cloud.features.training.messages import Outcome, Progressed, TrainingJob
from sixc_cloud.features.training.records import QueuedStep
from sixc_cloud.features.training.trainer import Limits, Trainer
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.jobs.children import url_for_child
from sixc_cloud.platform.jobs.rounds import attempt, leader_rounds
from sixc_cloud.readings.retention import pruned_before
from sixc_core.runtime.workers import Workers

_EVERY_S = 0.5
_WATCH_S = 0.1


def run_trainings(cloud: Cloud, workers: Workers) -> None:
    limits = Limits.usual()
    for _ in leader_rounds(cloud, workers.stopping, _EVERY_S):
        with attempt("train"):
            work_through(cloud, workers.stopping, limits)


def announce(cloud: Cloud) -> None:
    cloud.live.publish("training", None, {})


def work_through(cloud: Cloud, stopping: threading.Event, limits: Limits) -> None:
    """One process serves until the queue is empty. A step that is cut short stays in it."""
    with closing(Trainer(limits)) as trainer:
        while _may_work(cloud, stopping) and (step := next_in_line(cloud)):
            with cloud.database.read() as connection:
                job = job_for(connection, step, limits)
            outcome = job if isinstance(job, Outcome) else _train(cloud, stopping, step, trainer, job)
            if outcome:
                record(cloud, step, outcome)


def _may_work(cloud: Cloud, stopping: threading.Event) -> bool:
    return cloud.is_leader.is_set() and not stopping.is_set()


def next_in_line(cloud: Cloud) -> QueuedStep | None:
    with cloud.database.read() as connection:
        if not schedules.due_retrainings(connection, cloud.now()):
            if not records.unfinished(connection):
                return None
            if step := records.next_step(connection):
                return step
    with cloud.database.write() as connection:
        schedules.run_due(connection, cloud.now())
        for training_id in records.unfinished(connection):  # its last device may have been removed
            conclude(connection, training_id, cloud.now())
        step = records.next_step(connection)
    announce_change(cloud, ROLLOUTS)
    announce(cloud)
    return step


def job_for(connection: sa.Connection, step: QueuedStep, limits: Limits) -> TrainingJob | Outcome:
    request, models = step.request, deployed(connection, step.device_id)
    present, incumbent = models.get(request.name), None
    if (start := max(request.start, pruned_before(connection))) >= request.end:
        return Outcome("failed", "the raw readings of this range have been deleted: see `sixc retention`")
    if request.retraining_id:
        if not present or not present.version:
            return Outcome(
                "kept", f"no model from the registry is in charge as {request.name}: learn or deploy one"
            )
        incumbent = present.digest
    alike = present and (
        incumbent or not present.version or present.version.summary.task == request.recipe.task
    )
    return TrainingJob(
        database_url=url_for_child(connection),
        device_id=step.device_id,
        title=f"{request.name} on {step.device}",
        recipe=request.recipe,
        start=start,
        end=request.end,
        most_values=limits.most_values,
        models=list(models),
        incumbent=incumbent,
        present_channels=present.channels if present and alike else [],
    )


def _train(
    cloud: Cloud, stopping: threading.Event, step: QueuedStep, trainer: Trainer, job: TrainingJob
) -> Outcome | None:
    """None if the step was cancelled, or is no longer this process's to do."""
    _show(cloud, step, Progressed("Starting", 0))
    try:
        trainer.begin(job)
    except ConflictError as error:
        return Outcome("failed", str(error))
    while _may_work(cloud, stopping):
        news = trainer.news(_WATCH_S)
        if isinstance(news, Outcome):
            return news
        if news:
            _show(cloud, step, news)
        with cloud.database.read() as connection:
            if not records.is_open(connection, step):
                break
    trainer.close()
    return None


def _show(cloud: Cloud, step: QueuedStep, news: Progressed) -> None:
    with cloud.database.write() as connection:
        records.update_step(connection, step, state="running", reason=news.doing, progress=news.share)
    announce(cloud)


def record(cloud: Cloud, step: QueuedStep, outcome: Outcome) -> None:
    with cloud.database.write() as connection:
        if not records.is_open(connection, step):
            return
        digest = _register(connection, step, outcome, cloud.now()) if outcome.content else None
        ending = {"state": outcome.state, "reason": outcome.reason, "notes": outcome.notes}
        records.update_step(connection, step, progress=1, digest=digest, **ending)
        rolls_out = conclude(connection, step.training_id, cloud.now())
    if rolls_out:
        announce_change(cloud, ROLLOUTS)
    announce(cloud)


def _register(connection: sa.Connection, step: QueuedStep, outcome: Outcome, now: int) -> str:
    chosen = {name: value for name, value in asdict(outcome.recipe).items() if value or name == "seed"}
    return register(
        connection,
        outcome.content,
        name=step.request.name,
        author=step.request.author,
        now=now,
        origin=Origin(step.device_id, outcome.channels, settings=chosen | {"training": step.training_id}),
        report_html=outcome.report_html,
    )

"""Moving a change on, halting it and resuming it, inside a transaction."""

import secrets
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from sixc_cloud.features.alerts.incidents import AlertStatus, list_alerts, record_alert
from sixc_cloud.features.alerts.stale import ROLLOUT_ALERT, resolve_open
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.staging.records import ChangeKind
from sixc_cloud.features.staging.stages import S, silent_canaries, wanting_canary
from sixc_cloud.features.staging.steps import OPEN, READY, Step, Timers
from sixc_cloud.platform.errors import ConflictError
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Alert

_NEWS_NS = 5 * SECOND


def move(
    connection: sa.Connection,
    kind: ChangeKind[S],
    change_ids: Iterable[int],
    now: int,
    timers: Timers | None = None,
) -> tuple[list[S], list[AlertStatus]]:
    """Gives the steps that have moved, and the alerts for those that have failed."""
    moves = kind.moves(connection, change_ids, now, timers or Timers())
    kind.save(connection, moves)
    failed = [step for _, step in moves if step.state == "failed"]
    alerts = [_raise_alert(connection, step, kind.after_failure(step), now) for step in failed]
    return [step for _, step in moves], alerts


def halt(connection: sa.Connection, kind: ChangeKind[S], change_id: int, author: str, now: int) -> None:
    """No other machine gets its turn. Trials that are under way go on."""
    steps = _running(connection, kind, change_id, now)
    if halted_by := steps[0].halted_by:
        raise ConflictError(f"{kind.noun} {change_id} has been halted by {halted_by} already")
    if not (unreached := [step for step in steps if step.is_unreached]):
        raise ConflictError(f"{kind.noun} {change_id} has reached all its machines: nothing is left to halt")
    connection.execute(kind.changes.update().filter_by(id=change_id).values(halted_by=author))
    kind.end(connection, [step for step in unreached if step.state == "watched"], "waiting", "", now)


def halt_all(connection: sa.Connection, kind: ChangeKind[S], author: str) -> int:
    """Those in which a machine still waits for its turn. No order changes. Says how many there are."""
    waiting = sa.select(kind.change_id).where(kind.steps.c.state.in_((*READY, "shadow")))
    update = kind.changes.update().where(kind.changes.c.id.in_(waiting))
    return connection.execute(update.values(halted_by=author)).rowcount


def resume(connection: sa.Connection, kind: ChangeKind[S], change_id: int, now: int) -> None:
    """A silent canary stays on trial, and another machine becomes the canary. No trial is skipped."""
    steps = _running(connection, kind, change_id, now)
    holding = silent_canaries(steps)
    silent = [step for step in holding if step.batch in wanting_canary(steps)]
    if not silent and not steps[0].halted_by:
        raise ConflictError(
            f"the others can only follow {holding[0].machine}: bring it back, or start anew without it"
            if holding
            else f"{kind.noun} {change_id} is not halted"
        )
    connection.execute(kind.changes.update().filter_by(id=change_id).values(halted_by=""))
    for step in silent:
        step.canary = False
    kind.save(connection, [(step.state, step) for step in silent])
    move(connection, kind, [change_id], now)


def _running(connection: sa.Connection, kind: ChangeKind[S], change_id: int, now: int) -> list[S]:
    kind.find(connection, change_id)
    steps = kind.load(connection, now, kind.change_id == change_id)
    if not any(step.state in OPEN for step in steps):
        raise ConflictError(f"{kind.noun} {change_id} is over")
    return steps


def _raise_alert(connection: sa.Connection, step: Step, advice: str, now: int) -> AlertStatus:
    """For a machine on which a change has failed, since nobody watches one at night."""
    message = f"{step.title} was rolled back: {step.reason}"
    alert = Alert(now, secrets.randbits(53), ROLLOUT_ALERT + step.subject, "warning", True, message, advice)
    return record_alert(connection, step.machine_id, alert, False, now)


def just_resolved(connection: sa.Connection, now: int) -> list[AlertStatus]:
    lately = sa.select(alerts.c.id).where(alerts.c.resolved_at > now - _NEWS_NS)  # apart, for the index
    return list_alerts(connection, alerts.c.rule.startswith(ROLLOUT_ALERT), alerts.c.id.in_(lately))


def resolve_alerts(connection: sa.Connection, subject: str, machine_ids: Collection[int], now: int) -> None:
    resolve_open(connection, machine_ids, alerts.c.rule == ROLLOUT_ALERT + subject, at=now, now=now)

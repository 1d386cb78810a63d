"""Steps in the store. The steps of one name on one device are a stack, with the one in charge on top."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import msgspec
import sqlalchemy as sa

from sixc_cloud.fleet.status import health_of
from sixc_cloud.registry import Summary
from sixc_cloud.rollouts.steps import IN_CHARGE, OPEN, State, Step, advance
from sixc_cloud.store.models_schema import model_versions, rollout_steps, rollouts
from sixc_cloud.store.schema import machines
from sixc_core.delivery.deployment import Trial
from sixc_core.delivery.wire import Presence

IS_OPEN = rollout_steps.c.state.in_(OPEN)
IS_IN_CHARGE = rollout_steps.c.state.in_(IN_CHARGE)
IS_LIVE = IS_OPEN | IS_IN_CHARGE

BatchKey = tuple[int, str]
"""A roll-out's id and a digest."""
Change = tuple[State, Step]
"""The state that a step has left, and the step as it is now."""

_gateways = machines.alias()
_JOINED = (
    rollout_steps.join(rollouts).join(machines).outerjoin(_gateways, _gateways.c.id == machines.c.gateway_id)
)
_DELETED = Summary("", [], 1, 1, 1, 1, [], "", "", [], 0, {})


def of_name(name: str) -> sa.ColumnElement[bool]:
    return rollout_steps.c.rollout_id.in_(sa.select(rollouts.c.id).where(rollouts.c.name == name))


def load_steps(connection: sa.Connection, now: int, *conditions: sa.ColumnElement[bool]) -> list[Step]:
    """By device name, and then oldest first."""
    query = sa.select(
        rollout_steps,
        rollouts.c.name,
        rollouts.c.attempt,
        machines.c.name.label("device"),
        machines.c.gateway_id,
        machines.c.health,
        machines.c.revoked_at,
        _is_online(now).label("online"),
    )
    query = query.select_from(_JOINED).where(*conditions).order_by(machines.c.name, rollouts.c.id)
    rows = connection.execute(query).all()
    models = _summaries(connection, {row.digest for row in rows})
    return [_step(row, models.get(row.digest, _DELETED)) for row in rows]


def batches(steps: Iterable[Step]) -> dict[BatchKey, list[Step]]:
    found = defaultdict(list)
    for step in steps:
        found[step.rollout_id, step.digest].append(step)
    return found


def changes(connection: sa.Connection, now: int) -> list[Change]:
    """What the latest reports move on. A roll-out that only waits for offline devices is not even loaded."""
    unblocked = _is_online(now) | machines.c.revoked_at.is_not(None)
    moving = connection.scalars(
        sa.select(rollouts.c.id).select_from(_JOINED).where(IS_OPEN, unblocked).distinct()
    ).all()
    if not moving:
        return []
    theirs = rollout_steps.c.rollout_id.in_(moving)
    canaries = sa.select(rollout_steps.c.rollout_id, rollout_steps.c.digest).where(rollout_steps.c.canary)
    proven = {tuple(row) for row in connection.execute(canaries.where(theirs, rollout_steps.c.proven))}
    changed: list[Change] = []
    for key, batch in batches(load_steps(connection, now, theirs, IS_OPEN)).items():
        before = [copy(step) for step in batch]
        advance(batch, now, proven=key in proven)
        changed += [
            (old.state, new) for old, new in zip(before, batch, strict=True) if old.state != new.state
        ]
    return changed


def save(connection: sa.Connection, changed: Sequence[Change]) -> None:
    """A step that takes charge replaces the one that had it, and one that loses it restores that one."""
    if not changed:
        return
    promoted = [step for left, step in changed if left not in IN_CHARGE and step.state in IN_CHARGE]
    for name in {step.name for step in promoted}:
        its_devices = [step.device_id for step in promoted if step.name == name]
        theirs = (rollout_steps.c.device_id.in_(its_devices), of_name(name), IS_IN_CHARGE)
        connection.execute(rollout_steps.update().where(*theirs).values(state="replaced"))
    its_own = (
        rollout_steps.c.rollout_id == sa.bindparam("rollout"),
        rollout_steps.c.device_id == sa.bindparam("device"),
    )
    # A step that has just been replaced stays so, whatever its own trial has come to.
    still = rollout_steps.c.state == sa.bindparam("left")
    connection.execute(rollout_steps.update().where(*its_own, still), [_fields(*each) for each in changed])
    for left, step in changed:
        if left in IN_CHARGE and step.state not in IN_CHARGE:
            _restore(connection, step)


def end(connection: sa.Connection, steps: Iterable[Step], state: State, reason: str, now: int) -> None:
    changed = [(step.state, step) for step in steps]
    for _, step in changed:
        step.enter(state, now, reason)
    save(connection, changed)


def reopen_refused(connection: sa.Connection, gateway_id: int, devices: Mapping[str, Presence]) -> None:
    """A model can still fail long after its trial. The conductor looks only at open steps, so it is told."""
    for key, presence in devices.items():
        if refused := [state.refused for state in presence.health.models.values() if state.refused]:
            device = sa.select(machines.c.id).where(
                machines.c.gateway_id == gateway_id, machines.c.key == key
            )
            failed = sa.select(rollouts.c.id).where(rollouts.c.attempt.in_(refused))
            its_own = (rollout_steps.c.device_id.in_(device), rollout_steps.c.rollout_id.in_(failed))
            update = rollout_steps.update().where(*its_own, rollout_steps.c.state == "active")
            connection.execute(update.values(state="watched"))


def _restore(connection: sa.Connection, step: Step) -> None:
    stack = (rollout_steps.c.device_id == step.device_id, of_name(step.name))
    if connection.scalar(sa.select(sa.exists().where(*stack, IS_IN_CHARGE))):
        return
    earlier = sa.select(sa.func.max(rollout_steps.c.rollout_id)).where(rollout_steps.c.state == "replaced")
    if previous := connection.scalar(earlier.where(*stack)):
        state = sa.case((rollout_steps.c.proven, "active"), else_="watched")
        update = rollout_steps.update().where(*stack, rollout_steps.c.rollout_id == previous)
        connection.execute(update.values(state=state, since=step.since))


def _is_online(now: int) -> sa.ColumnElement[bool]:
    return (machines.c.online_until > now) & (_gateways.c.online_until > now)


def _summaries(connection: sa.Connection, digests: Collection[str]) -> dict[str, Summary]:
    query = sa.select(model_versions.c.digest, model_versions.c.summary)
    rows = connection.execute(query.where(model_versions.c.digest.in_(digests)))
    return {digest: msgspec.convert(summary, Summary) for digest, summary in rows}


def _step(row: sa.Row[*tuple[Any, ...]], model: Summary) -> Step:
    return Step(
        rollout_id=row.rollout_id,
        attempt=row.attempt,
        name=row.name,
        digest=row.digest,
        model=model,
        trial_windows=row.trial_windows,
        device_id=row.device_id,
        device=row.device,
        gateway_id=row.gateway_id,
        revoked=row.revoked_at is not None,
        online=bool(row.online),
        health=health_of(row),
        state=row.state,
        since=row.since,
        canary=row.canary,
        proven=row.proven,
        reason=row.reason,
        shadow_trial=row.shadow_trial and Trial(**row.shadow_trial),
        active_trial=row.active_trial and Trial(**row.active_trial),
    )


def _fields(left: State, step: Step) -> dict[str, object]:
    return {
        "rollout": step.rollout_id,
        "device": step.device_id,
        "left": left,
        "state": step.state,
        "since": step.since,
        "canary": step.canary,
        "proven": step.proven,
        "reason": step.reason,
        "shadow_trial": msgspec.to_builtins(step.shadow_trial),
        "active_trial": msgspec.to_builtins(step.active_trial),
    }

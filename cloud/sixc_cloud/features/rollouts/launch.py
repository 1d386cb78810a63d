"""Starting a roll-out, unless the cloud can already see that it would fail."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from sixc_cloud.features.registry.versions import Version, find_version
from sixc_cloud.features.rollouts import records
from sixc_cloud.features.rollouts.gates import trial_windows
from sixc_cloud.features.rollouts.records import IS_IN_CHARGE, IS_OPEN, ROLLOUTS
from sixc_cloud.features.rollouts.steps import ModelStep
from sixc_cloud.features.staging.steering import resolve_alerts
from sixc_cloud.machines.found import check_runs_sixc, runs_sixc
from sixc_cloud.machines.records import Machine, find, health_of, machines
from sixc_cloud.machines.tags import find_tagged
from sixc_cloud.platform.db.database import add_row
from sixc_cloud.platform.errors import ConflictError
from sixc_core.data.batch import HEALTH
from sixc_core.data.durations import MILLISECOND
from sixc_core.data.names import check_part_name, suggest
from sixc_core.errors import ConfigError
from sixc_core.protocol.deployment import MAX_DEPLOYED_MODELS

_ON_TRIAL = -1
"""In place of an attempt, since a model that has not passed yet cannot count as done."""


def start(
    connection: sa.Connection,
    name: str,
    digests_by_device: Mapping[int, str],
    author: str,
    now: int,
    *,
    inputs: Mapping[str, str] | None = None,
    trial_s: float = 0,
) -> int:
    """Devices go by id. It takes them over from earlier roll-outs of the name. `announce` it once committed.

    `inputs` gives the channel for each input that is not to be matched by name.
    """
    inputs = dict(inputs or {})
    versions = {digest: find_version(connection, digest) for digest in set(digests_by_device.values())}
    if not versions:
        raise ConfigError("name the devices to deploy to, or a tag")
    for version in versions.values():
        _check_inputs(version, inputs)
    for device in connection.execute(sa.select(machines).where(machines.c.id.in_(digests_by_device))):
        check_target(device, name)
    rollout_id = _create(connection, name, author, now, inputs)
    theirs = (records.of_name(name), records.rollout_steps.c.device_id.in_(digests_by_device))
    in_charge = (records.rollout_steps.c.state == "watched", *theirs)
    repeated = _repeated(connection, ROLLOUTS.load(connection, now, *in_charge), digests_by_device, inputs)
    unfinished = ROLLOUTS.load(connection, now, *theirs, IS_OPEN)
    unfinished = [step for step in unfinished if step in repeated or not _took_charge(step)]
    ROLLOUTS.end(connection, unfinished, "superseded", f"roll-out {rollout_id} took over", now)
    windows = {digest: trial_windows(version.summary, trial_s) for digest, version in versions.items()}
    rows = [
        {"device_id": device_id, "digest": versions[digest].digest, "trial_windows": windows[digest]}
        for device_id, digest in digests_by_device.items()
    ]
    ROLLOUTS.add_steps(connection, rollout_id, rows, now)
    _continue_trials(connection, rollout_id, repeated, now)
    _skip_unchanged(connection, rollout_id, name, inputs, now)
    resolve_alerts(connection, name, digests_by_device, now)
    return rollout_id


def choose_targets(connection: sa.Connection, names: Sequence[str], tags: Sequence[str]) -> list[Machine]:
    """A tag stands for those of its devices that run an agent."""
    chosen = [find(connection, "device", name) for name in names]
    for tag in tags:
        if not (tagged := list(filter(runs_sixc, find_tagged(connection, tag, "device")))):
            raise ConflictError(f"no device with the tag {tag} runs sixc's agent")
        chosen += tagged
    return list({device.id: device for device in chosen}.values())


def check_target(device: Machine, name: str) -> None:
    """Raise unless this device could have a model of this name."""
    check_part_name(name)
    check_runs_sixc(device)
    if device.revoked_at:
        raise ConflictError(f"{device.name} is revoked: enroll it again, or leave it out")
    health = health_of(device)
    owners = dict.fromkeys(health.sensors, "a sensor") | {each.name: "an output" for each in health.controls}
    if owner := (owners | {HEALTH: "the agent's own readings"}).get(name):
        raise ConflictError(f"on {device.name}, {name!r} is the name of {owner}: give the model another")
    if name not in health.models and len(health.models) >= MAX_DEPLOYED_MODELS:
        raise ConflictError(f"{device.name} has {MAX_DEPLOYED_MODELS} models, the limit: remove one first")


def _check_inputs(version: Version, inputs: Mapping[str, str]) -> None:
    known = [each.name for each in version.summary.inputs]
    for name in inputs:
        if name not in known:
            raise ConfigError(f"the model has no input {name!r}; {suggest(name, known)}")


def _create(connection: sa.Connection, name: str, author: str, now: int, inputs: dict[str, str]) -> int:
    # By the clock, since a store that was restored from a backup would count through old numbers again.
    attempt = max(
        now // MILLISECOND, (connection.scalar(sa.select(sa.func.max(records.rollouts.c.attempt))) or 0) + 1
    )
    return add_row(
        connection, records.rollouts, name=name, author=author, created=now, attempt=attempt, inputs=inputs
    )


def _took_charge(step: ModelStep) -> bool:
    """Such a step stays on trial while its successor is in shadow."""
    return step.state == "watched" and step.running is not None


def _repeated(
    connection: sa.Connection, steps: list[ModelStep], digests: Mapping[int, str], inputs: dict[str, str]
) -> list[ModelStep]:
    """Those whose devices are to get once more what they have on trial."""
    return [
        step
        for step in steps
        if step.digest == digests[step.machine_id]
        and ROLLOUTS.find(connection, step.change_id).inputs == inputs
    ]


def _continue_trials(connection: sa.Connection, rollout_id: int, repeated: list[ModelStep], now: int) -> None:
    """A canary stays one, so repeating a deploy neither ends its trial nor gets around its silence."""
    canary = {step.machine_id: step.canary for step in repeated}
    theirs = (records.rollout_steps.c.rollout_id == rollout_id, records.rollout_steps.c.device_id.in_(canary))
    for step in (steps := ROLLOUTS.load(connection, now, *theirs)):
        step.canary = canary[step.machine_id]
    ROLLOUTS.end(connection, steps, "watched", "", now)


def _skip_unchanged(
    connection: sa.Connection, rollout_id: int, name: str, inputs: dict[str, str], now: int
) -> None:
    passed = sa.case((records.rollout_steps.c.state == "active", records.rollouts.c.attempt), else_=_ON_TRIAL)
    holders = sa.select(records.rollout_steps.c.device_id, passed).join(records.rollouts)
    wanted: dict[int, int] = dict(
        connection.execute(holders.where(records.rollouts.c.name == name, IS_IN_CHARGE)).all()
    )
    steps = ROLLOUTS.load(connection, now, records.rollout_steps.c.rollout_id == rollout_id)
    same = [step for step in steps if _runs_already(step, wanted.get(step.machine_id, 0), inputs)]
    ROLLOUTS.end(connection, same, "unchanged", "it ran this model already", now)


def _runs_already(step: ModelStep, wanted_attempt: int, inputs: Mapping[str, str]) -> bool:
    """With any other attempt than the wanted one, an order to replace it is still on its way."""
    active = step.report.active
    if not active or (active.digest, active.attempt) != (step.digest, wanted_attempt):
        return False
    channels = dict(zip((each.name for each in step.model.inputs), active.inputs, strict=False))
    return inputs.items() <= channels.items()

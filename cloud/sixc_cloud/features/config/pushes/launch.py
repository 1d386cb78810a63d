"""Starting a push and rolling it back, and devices that join or leave its tag meanwhile."""

from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from sixc_cloud.features.config import layers
from sixc_cloud.features.config.layer_check import read_layer, settings_in
from sixc_cloud.features.config.layers import Layer
from sixc_cloud.features.config.pushes.records import PUSHES
from sixc_cloud.features.config.pushes.steps import subject_of
from sixc_cloud.features.config.state import layers_for, renewing
from sixc_cloud.features.config.tables import config_push_steps, config_pushes
from sixc_cloud.features.staging.steering import move, resolve_alerts
from sixc_cloud.features.staging.steps import OPEN
from sixc_cloud.machines.found import runs_sixc
from sixc_cloud.machines.records import Machine
from sixc_cloud.machines.tags import MAX_TAGS, set_tags, tags_of
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.platform.errors import ConflictError
from sixc_core.data.config import Place
from sixc_core.errors import ConfigError

_steps = config_push_steps.c


def current_push(connection: sa.Connection, tag: str) -> Row | None:
    """The one that brings the newest version of the tag's layer, open or over."""
    pushes = layers.current_pushes()
    return connection.execute(sa.select(pushes).where(pushes.c.tag == tag)).first()


def start(connection: sa.Connection, tag: str, toml: str, trial_s: float, caller: Caller) -> None:
    """It takes over from the push before. The text of the newest version is tried again, not saved again."""
    layer, earlier = layers.tag_layer(connection, tag), current_push(connection, tag)
    version, text = layers.current(connection, layer)
    in_force = earlier.in_force if earlier else version
    previous = earlier.previous if earlier and toml == text else in_force
    ids = [device.id for device in layer.devices]
    with renewing(connection, layer.devices):
        unfinished = PUSHES.load(connection, caller.at, config_pushes.c.tag == tag, PUSHES.is_open)
        PUSHES.end(connection, unfinished, "superseded", "a later push took over", caller.at)
        had = layers.tag_versions(connection, ids)
        if toml != text:
            layers.add_version(connection, layer, version := version + 1, toml, caller)
        devices = list(filter(_takes_part, layer.devices))
        fields = {"tag": tag, "version": version, "previous": previous, "trial_s": trial_s}
        insert = config_pushes.insert().values(
            author=caller.name, created=caller.at, in_force=in_force if devices else version, **fields
        )
        push = connection.execute(insert.returning(config_pushes)).one()
        _add_steps(connection, push, devices, {each: had[each].get(tag, 0) for each in ids}, caller.at)
        # A correction is tried where the mistake was.
        last_canaries = [step.machine_id for step in unfinished if step.canary and not step.silence]
        again = config_push_steps.update().where(
            _steps.push_id == push.id, _steps.device_id.in_(last_canaries)
        )
        connection.execute(again.values(rank=_steps.rank - 1))
    resolve_alerts(connection, subject_of(tag), ids, caller.at)
    move(connection, PUSHES, [push.id], caller.at)


def needs_another_try(connection: sa.Connection, tag: str, trial_s: float | None) -> bool:
    """Whether pushing the same text again could bring it to a device that it would not reach as it is."""
    if not (push := current_push(connection, tag)):
        return False
    states = set(connection.scalars(sa.select(_steps.state).where(_steps.push_id == push.id)))
    if push.in_force != push.version and states.intersection(OPEN):
        return trial_s not in (None, push.trial_s)
    return push.in_force != push.version or bool(states & {"failed", "halted"})


def roll_back(connection: sa.Connection, push_id: int, caller: Caller) -> None:
    """The text from before becomes a new version of the layer, which all get at once."""
    push = PUSHES.find(connection, push_id)
    layer = layers.tag_layer(connection, push.tag)
    if (current := current_push(connection, push.tag)) is None or current.id != push_id:
        raise ConflictError(
            f"config push {push_id} was replaced or rolled back: restore a version from the history"
        )
    with renewing(connection, layer.devices):
        reached = _steps.state.in_((*OPEN, "active", "unchanged", "halted"))
        steps = PUSHES.load(connection, caller.at, _steps.push_id == push_id, reached)
        PUSHES.end(connection, steps, "rolled_back", f"rolled back by {caller.name}", caller.at)
        text = layers.text_of(connection, layer, push.previous)
        layers.add_version(connection, layer, push.version + 1, text, caller)
    resolve_alerts(connection, subject_of(push.tag), [device.id for device in layer.devices], caller.at)


def _follow_tags(
    connection: sa.Connection, device: Machine, gained: Collection[str], lost: Collection[str], now: int
) -> None:
    """Call once its tags are set. It waits like the others while a push is on trial or halted."""
    its_own = _steps.device_id == device.id
    left = PUSHES.load(connection, now, its_own, PUSHES.is_open, config_pushes.c.tag.in_(lost))
    PUSHES.end(connection, left, "cancelled", "it left the tag", now)
    for tag in lost:
        resolve_alerts(connection, subject_of(tag), [device.id], now)
    for push in filter(None, (current_push(connection, tag) for tag in gained if _takes_part(device))):
        of_push = _steps.push_id == push.id
        connection.execute(config_push_steps.delete().where(of_push, its_own, _steps.state == "cancelled"))
        states = dict(connection.execute(sa.select(_steps.device_id, _steps.state).where(of_push)).all())
        is_untried = push.in_force != push.version and "failed" not in states.values()
        is_halted = push.halted_by and any(state in OPEN for state in states.values())
        if (is_untried or is_halted) and device.id not in states:
            _add_steps(connection, push, [device], {device.id: push.previous}, now)


def _takes_part(device: Machine) -> bool:
    """One that has not joined yet does."""
    return runs_sixc(device) or (device.verifier is None and device.revoked_at is None)


def _add_steps(
    connection: sa.Connection, push: Row, devices: Sequence[Machine], old_versions: dict[int, int], now: int
) -> None:
    layer = layers.tag_layer(connection, push.tag)
    versions = {push.version, push.previous, push.in_force, *old_versions.values()}
    texts = {version: layers.text_of(connection, layer, version) for version in versions}
    ranks = _ranks(connection, layer, devices, texts[push.previous], texts[push.version])
    rows = [
        {"device_id": device.id, "old_version": old_versions[device.id], "rank": ranks[device.id]}
        for device in devices
    ]
    PUSHES.add_steps(connection, push.id, rows, now)
    same = [version for version in versions if texts[version] == texts[push.version]]
    waiting = (_steps.push_id == push.id, _steps.state == "waiting", _steps.old_version.in_(same))
    PUSHES.end(connection, PUSHES.load(connection, now, *waiting), "unchanged", "", now)
    if texts[push.in_force] == texts[push.version]:
        connection.execute(config_pushes.update().filter_by(id=push.id).values(in_force=push.version))


def _ranks(
    connection: sa.Connection, layer: Layer, devices: Sequence[Machine], old: str, new: str
) -> dict[int, int]:
    """Twice the number of changed settings that a higher layer hides from a trial there."""

    @cache
    def settings(toml: str) -> set[tuple[str, str]]:
        place = Place(Path(layer.name))
        return {(key, repr(value)) for key, value in settings_in(read_layer(toml, place), place)}

    changed = {key for key, _ in settings(old) ^ settings(new)}
    ranks = {}
    for device_id, stack in layers_for(connection, devices).items():
        higher = [each.toml for each in stack if each.name == layers.OWN_LAYER or each.name > layer.name]
        ranks[device_id] = 2 * len(changed & {key for toml in higher for key, _ in settings(toml)})
    return ranks


def retag(connection: sa.Connection, machine: Machine, wanted: Collection[str], now: int) -> bool:
    """Say whether that changed anything."""
    if len(set(wanted)) > MAX_TAGS:
        raise ConfigError(f"a {machine.kind} can have at most {MAX_TAGS} tags")
    had = set(tags_of(connection, machine.id))
    with renewing(connection, [machine] if machine.kind == "device" else []):
        set_tags(connection, machine.id, wanted)
        if machine.kind == "device":
            _follow_tags(connection, machine, set(wanted) - had, had - set(wanted), now)
    return had != set(wanted)

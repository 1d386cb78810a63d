"""An admin's word on what a site has kept: it is to stay, or the store's is to replace it."""

from collections.abc import Sequence

import sqlalchemy as sa

from sixc_cloud.features.alerts.rules import RuleDefinition, list_rules, save_rule
from sixc_cloud.features.config import layers
from sixc_cloud.features.config.pushes import launch
from sixc_cloud.features.config.pushes.steps import DEFAULT_TRIAL_S
from sixc_cloud.features.config.state import renew
from sixc_cloud.features.recovery.kept import Kept, KeptLayer, KeptRule, add_kept, kept_orders
from sixc_cloud.machines.records import Machine, by_id, machines
from sixc_cloud.machines.tags import set_tags, tagged, tags_by_machine, tags_of
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.errors import ConflictError
from sixc_core.data.names import MAX_NAME_LENGTH


def keep(connection: sa.Connection, caller: Caller, group: Sequence[Kept]) -> None:
    """A layer or a rule returns to the store. A model's file cannot, so it stays until the next deploy."""
    first = group[0]
    if first.kind in ("site", "device"):
        raise ConflictError(
            f"the cloud cannot learn what {first.machine} has: push or deploy it again, then discard this"
        )
    if isinstance(first.content, KeptRule):
        _store_rule(connection, [each.content for each in group if isinstance(each.content, KeptRule)])
        return _delete(connection, group)
    if isinstance(first.content, KeptLayer) and first.content.toml:
        _store_layer(connection, caller, first.name, first.content.toml, _machines(connection, group))
    connection.execute(kept_orders.update().where(_among(group)).values(accepted=True))
    return None


def discard(connection: sa.Connection, group: Sequence[Kept]) -> None:
    if group[0].kind in ("config", "device"):
        renew(connection, _machines(connection, group))
    _delete(connection, group)
    for each in group:
        if each.kind == "device":
            add_kept(connection, each.machine_id, "overruled_device")


def _store_layer(
    connection: sa.Connection, caller: Caller, name: str, toml: str, devices: Sequence[Machine]
) -> None:
    """The tag's other devices get it by way of a canary, like any push."""
    tag = layers.tag_of_layer(name)
    for device in devices:
        launch.retag(connection, device, {*tags_of(connection, device.id), tag}, caller.at)
    if toml != layers.current(connection, layers.tag_layer(connection, tag))[1]:
        launch.start(connection, tag, toml, DEFAULT_TRIAL_S, caller)


def _store_rule(connection: sa.Connection, at_sites: Sequence[KeptRule]) -> None:
    rule, keys = at_sites[0].rule, [key for each in at_sites for key in each.devices]
    devices = connection.execute(sa.select(machines).where(machines.c.key.in_(keys))).all()
    stored = next((each for each in list_rules(connection) if each.name == rule.name), None)
    device, tag = _target(connection, rule.name, devices, stored)
    terms = (rule.when, rule.for_s, rule.clear, rule.clear_for_s, rule.severity, rule.advice)
    save_rule(connection, RuleDefinition(rule.name, device, tag, *terms, enabled=True), new=not stored)


def _target(
    connection: sa.Connection, name: str, devices: Sequence[Machine], stored: RuleDefinition | None
) -> tuple[str, str]:
    """A device or a tag that covers these devices, and all that the store's rule of that name does."""
    ids = {device.id for device in devices}
    if stored and stored.tag:
        ids |= (covered := {each.id for each in tagged(connection, stored.tag, "device")})
        if ids == covered:
            return "", stored.tag
    if len(ids) == 1:
        return devices[0].name, ""
    for tag in tags_by_machine(connection)[devices[0].id]:
        if {each.id for each in tagged(connection, tag, "device")} == ids:
            return "", tag
    tag = f"rule-{name}"[:MAX_NAME_LENGTH].lower()
    for device_id in ids:
        set_tags(connection, device_id, [*tags_of(connection, device_id), tag])
    return "", tag


def _machines(connection: sa.Connection, group: Sequence[Kept]) -> list[Machine]:
    return [by_id(connection, each.machine_id) for each in group]


def _among(group: Sequence[Kept]) -> sa.ColumnElement[bool]:
    return kept_orders.c.id.in_([each.id for each in group])


def _delete(connection: sa.Connection, group: Sequence[Kept]) -> None:
    connection.execute(kept_orders.delete().where(_among(group)))

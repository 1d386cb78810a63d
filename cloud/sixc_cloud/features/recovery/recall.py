"""Taking in what a gateway recalls: the orders of the lost cloud, and how many rows its devices have sent."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import sqlalchemy as sa
from msgspec.structs import replace

from sixc_cloud.features.config import layers
from sixc_cloud.features.config.layer_check import check_layer
from sixc_cloud.features.config.tables import config_versions
from sixc_cloud.features.recovery.checkpoints import Facts, mark_of_roster
from sixc_cloud.features.recovery.kept import KeptLayer, KeptModel, add_kept, drop_kept, rules_by_name
from sixc_cloud.features.recovery.membership import follow_roster, revoke_found_again
from sixc_cloud.features.recovery.restores import author, note
from sixc_cloud.features.rollouts.records import rollouts
from sixc_cloud.ingest.desired_state import stored_orders
from sixc_cloud.ingest.ledger import Ledger
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.feature import Context
from sixc_core.errors import ConfigError
from sixc_core.protocol.deployment import ModelOrder
from sixc_core.protocol.recall import RowCounts
from sixc_core.protocol.wire import Desired, Message, Names, Roster, SiteRules

M = TypeVar("M", bound=Message)


def learn_orders(context: Context, gateway: Machine, orders: Sequence[Message], facts: Facts) -> None:
    """They are newer than the store. A gateway's word changes nothing beyond its own site."""
    connection, now = context.connection, context.now
    names, verifiers = _only(orders, Names()), _only(orders, Roster({})).verifiers
    revoke_found_again(context, gateway, names, facts.time)
    if mark_of_roster(verifiers) == facts.roster:
        follow_roster(context, gateway, verifiers, names, facts)
    stored = stored_orders(connection, context.features, gateway.id, now)
    devices = _devices(connection, gateway)
    wanted = {each.device: each for each in stored if isinstance(each, Desired)}
    for order in orders:
        if isinstance(order, Desired) and order.device in wanted and (device := devices.get(order.device)):
            drop_kept(connection, [device.id], "config", "model", "device", "unheard_device")
            _learn_config(connection, device, order, wanted[order.device], now)
            _learn_models(connection, device, order.models, wanted[order.device].models)
    drop_kept(connection, [gateway.id], "rule")
    rules = rules_by_name(_only(stored, SiteRules()))
    for name, rule in rules_by_name(_only(orders, SiteRules())).items():
        rule = replace(rule, devices={key: each for key, each in rule.devices.items() if key in devices})
        old = rules.get(name)
        if rule.devices and not (old and old.rule == rule.rule and old.devices.keys() >= rule.devices.keys()):
            add_kept(
                connection, gateway.id, "rule", name, replace(rule, instead_of=old.rule if old else None)
            )


def learn_row_counts(connection: sa.Connection, gateway: Machine, counts: Mapping[str, RowCounts]) -> None:
    """So that even a run which began and ended after the backup is counted as lost."""
    for key, device in _devices(connection, gateway).items():
        ledger = Ledger(connection, [(device.id, run) for run in counts.get(key, {})])
        for run, streams in counts.get(key, {}).items():
            for layout_id, count in streams.items():
                tally = ledger[device.id, run, layout_id]
                tally.expected, tally.width = max(tally.expected, count.rows), count.width
        ledger.save()


def _learn_config(
    connection: sa.Connection, device: Machine, order: Desired, wanted: Desired, now: int
) -> None:
    """Its own layer returns to the store. A tag's also concerns other sites, so an admin decides on that."""
    if order.config_version == wanted.config_version:
        return
    stored = {layer.name: layer.toml for layer in wanted.layers}
    try:
        texts = {layer.name: check_layer(layer.name, layer.toml) and layer.toml for layer in order.layers}
    except ConfigError:
        add_kept(connection, device.id, "device")
        return
    for name in sorted(texts.keys() | stored.keys()):
        if (toml := texts.get(name, "")) == stored.get(name, ""):
            continue
        if name == layers.OWN_LAYER:
            own = layers.device_layer(connection, device.name)
            version = layers.current(connection, own)[0] + 1
            layers.add_version(connection, own, version, toml, author(now))
            note(connection, f"Took back the newer config of {device.name}, as version {version}.")
        else:
            of_tag = sa.select(sa.func.max(config_versions.c.version)).filter_by(
                tag=layers.tag_of_layer(name)
            )
            add_kept(connection, device.id, "config", name, KeptLayer(toml, connection.scalar(of_tag) or 0))
    connection.execute(machines.update().filter_by(id=device.id).values(config_version=order.config_version))


def _learn_models(
    connection: sa.Connection,
    device: Machine,
    orders: Mapping[str, ModelOrder],
    wanted: Mapping[str, ModelOrder],
) -> None:
    last_attempt = connection.scalar(sa.func.max(rollouts.c.attempt)) or 0
    for name in sorted(orders.keys() | wanted.keys()):
        if (active := orders.get(name, ModelOrder()).active) != wanted.get(name, ModelOrder()).active:
            add_kept(connection, device.id, "model", name, KeptModel(active, last_attempt))


def _devices(connection: sa.Connection, gateway: Machine) -> dict[str, Machine]:
    return {
        each.key: each for each in connection.execute(sa.select(machines).filter_by(gateway_id=gateway.id))
    }


def _only(orders: Sequence[Message], default: M) -> M:
    return next((each for each in orders if isinstance(each, type(default))), default)

"""Orders that a site has and a restored store lacks. They stay in force in place of the store's.

Each gives way once an admin changes that very tag, model or rule, or discards it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy import Boolean, Column, ForeignKey, Integer, LargeBinary, Table, Text

from sixc_cloud.features.config.layers import OWN_LAYER, tag_of_layer, tag_versions
from sixc_cloud.machines.events import Admitted, Inviting
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import ConflictError
from sixc_cloud.platform.feature import Context
from sixc_core.protocol.deployment import Candidate, ModelOrder
from sixc_core.protocol.wire import Command, ConfigLayer, Desired, Message, SiteRules, Watched
from sixc_core.rules.site_rule import Assignment, Reading, SiteRule

# Where a site is not sent what the store wants, since it may have something newer.
kept_orders = Table(
    "kept_orders",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("machine_id", ForeignKey("machines.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("accepted", Boolean, nullable=False),
    sqlite_autoincrement=True,  # people type these ids
)

Kind = Literal[
    "config",  # a tag's layer on a device
    "model",
    "rule",  # on a gateway
    "device",  # it runs what neither the store nor its gateway knows, so it is sent no `Desired`
    "unheard_device",  # likewise, until it has said what it runs
    "overruled_device",  # an admin has discarded that, and its gateway may not have heard yet
    "site",  # its gateway is too old to tell what it has, so it is sent nothing that lasts
    "unheard_site",  # likewise, until its gateway has told
]


class KeptLayer(msgspec.Struct, frozen=True, tag=0):
    toml: str
    last_version: int
    """The tag's versions up to this one are from before the restore."""


class KeptModel(msgspec.Struct, frozen=True, tag=1):
    active: Candidate | None
    last_attempt: int
    """Roll-outs up to this one are from before the restore."""


class KeptRule(msgspec.Struct, frozen=True, tag=2):
    rule: SiteRule
    devices: dict[str, tuple[Reading, ...]]
    """By key, with the states of its assignment."""
    instead_of: SiteRule | None


class Running(msgspec.Struct, frozen=True, tag=3):
    """What the store last knew a device to run."""

    config_version: str
    model_orders: int


Content = KeptLayer | KeptModel | KeptRule | Running | None
_decoder: msgspec.msgpack.Decoder[Content] = msgspec.msgpack.Decoder(Content)


class Kept(NamedTuple):
    id: int
    machine_id: int
    key: str
    machine: str
    site_id: int
    kind: Kind
    name: str
    accepted: bool
    content: Content


def add_kept(
    connection: sa.Connection, machine_id: int, kind: Kind, name: str = "", content: Content = None
) -> None:
    fields = {"machine_id": machine_id, "kind": kind, "name": name}
    connection.execute(kept_orders.delete().filter_by(**fields))
    connection.execute(
        kept_orders.insert().values(**fields, content=msgspec.msgpack.encode(content), accepted=False)
    )


def drop_kept(connection: sa.Connection, machine_ids: Collection[int], *kinds: Kind) -> None:
    theirs = kept_orders.c.machine_id.in_(machine_ids)
    connection.execute(kept_orders.delete().where(theirs, kept_orders.c.kind.in_(kinds)))


def load_kept(connection: sa.Connection, gateway_id: int | None = None) -> list[Kept]:
    """Of one site, or of all."""
    site = sa.func.coalesce(machines.c.gateway_id, machines.c.id)
    columns = (*machines.c["id", "key", "name"], site, *kept_orders.c["kind", "name", "accepted", "content"])
    query = sa.select(kept_orders.c.id, *columns).join_from(kept_orders, machines)
    query = query.where(machines.c.verifier.is_not(None)).order_by(kept_orders.c.id)
    rows = connection.execute(query if gateway_id is None else query.where(site == gateway_id))
    kept = [Kept._make((*row[:-1], _decoder.decode(row[-1]))) for row in rows]
    layered = {each.machine_id for each in kept if each.kind == "config"}
    versions = tag_versions(connection, layered) if layered else {}
    return [each for each in kept if not _is_superseded(each, versions.get(each.machine_id, {}))]


def check_reachable(context: Context, gateway: Machine, _: Inviting) -> None:
    if any(each.kind == "site" for each in load_kept(context.connection, gateway.id)):
        raise ConflictError(
            f"since the restore, no join reaches gateway {gateway.name}: `sixc recovery show` says why"
        )


def stop_withholding(context: Context, machine: Machine, _: Admitted) -> None:
    drop_kept(context.connection, [machine.id], "site", "unheard_site", "device", "unheard_device")


def override(connection: sa.Connection, gateway_id: int, orders: list[Message]) -> list[Message]:
    """With the layers, models and rules that the site has kept in place of the store's."""
    sent = list(orders)
    for position, each in _overriding(sent, load_kept(connection, gateway_id)):
        sent[position] = _override(sent[position], each)
    return sent


def without_withheld(orders: list[Message], kept: Sequence[Kept]) -> list[Message]:
    if any(each.kind == "site" for each in kept):
        return [each for each in orders if isinstance(each, Command | Watched)]
    withheld = {each.key for each in kept if each.kind in ("device", "unheard_device")}
    return [each for each in orders if not (isinstance(each, Desired) and each.device in withheld)]


def in_force(orders: list[Message], kept: Sequence[Kept]) -> list[Kept]:
    overriding = {each.id for _, each in _overriding(orders, kept)}
    return [each for each in kept if each.id in overriding or each.kind not in ("config", "model", "rule")]


def rules_by_name(order: SiteRules) -> dict[str, KeptRule]:
    found = {rule.name: KeptRule(rule, {}, None) for rule in order.rules}
    for key, assignment in order.devices.items():
        for position, rule in enumerate(order.rules):
            if position in assignment.rules:
                states = tuple(each for each in assignment.states if each.channel.name in rule.channels)
                found[rule.name].devices[key] = states
    return found


def _is_superseded(kept: Kept, tag_versions: Mapping[str, int]) -> bool:
    """A later push has reached the device, or it has left a tag whose layer is back in the store."""
    if not isinstance(layer := kept.content, KeptLayer):
        return False
    version = tag_versions.get(tag_of_layer(kept.name))
    return kept.accepted and bool(layer.toml) if version is None else version > layer.last_version


def _overriding(orders: list[Message], kept: Sequence[Kept]) -> Iterator[tuple[int, Kept]]:
    """Each that has not given way, with the position of the order that it changes."""
    devices = {each.device: at for at, each in enumerate(orders) if isinstance(each, Desired)}
    rules = next((at for at, each in enumerate(orders) if isinstance(each, SiteRules)), None)
    for each in kept:
        position = rules if each.kind == "rule" else devices.get(each.key)
        if position is not None and _overrides(orders[position], each):
            yield position, each


def _overrides(order: Message, kept: Kept) -> bool:
    match kept.content, order:
        case KeptLayer(toml), Desired(layers=layers):
            stored = next((layer.toml for layer in layers if layer.name == kept.name), "")
            return stored != toml
        case KeptModel(active, last_attempt), Desired(models=models):
            wanted = models.get(kept.name, ModelOrder()).active
            return wanted != active and not (wanted and wanted.attempt > last_attempt)
        case KeptRule(instead_of=replaced), SiteRules(rules):
            return next((rule for rule in rules if rule.name == kept.name), None) == replaced
    return False


def _override(order: Message, kept: Kept) -> Message:
    match kept.content, order:
        case KeptLayer(toml), Desired():
            texts = {layer.name: layer.toml for layer in order.layers} | {kept.name: toml}
            names = sorted(texts, key=lambda name: (name == OWN_LAYER, name))
            return replace(order, layers=tuple(ConfigLayer(n, texts[n]) for n in names if texts[n]))
        case KeptModel(active), Desired():
            model = replace(order.models.get(kept.name, ModelOrder()), active=active)
            if model.shadow == active:  # its trial has ended since
                model = ModelOrder(active)
            models = sorted((order.models | {kept.name: model}).items())
            return replace(order, models={name: each for name, each in models if each.candidates})
        case KeptRule() as rule, SiteRules():
            rules = rules_by_name(order)
            stored = rules.get(kept.name, rule)
            rules[kept.name] = replace(rule, devices=rule.devices | stored.devices)
            return _site_rules([rules[name] for name in sorted(rules)])
    return order


def _site_rules(rules: Sequence[KeptRule]) -> SiteRules:
    positions, states = defaultdict(list), defaultdict[str, dict[str, Reading]](dict)
    for position, rule in enumerate(rules):
        for key, readings in rule.devices.items():
            positions[key].append(position)
            states[key] |= {each.channel.name: each for each in readings}
    assignments = {key: Assignment(tuple(at), tuple(states[key].values())) for key, at in positions.items()}
    return SiteRules(tuple(each.rule for each in rules), assignments)

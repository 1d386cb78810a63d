"""What the latest restore did and lost, and what waits for an admin, as the API and the page show it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_args

import sqlalchemy as sa

from sixc_cloud.features.fleet.status import list_devices
from sixc_cloud.features.recovery.kept import Kept, KeptLayer, KeptModel, KeptRule, in_force, load_kept
from sixc_cloud.features.recovery.restores import author, restores
from sixc_cloud.ingest.desired_state import stored_orders
from sixc_cloud.machines.records import machines
from sixc_cloud.platform.auth.credentials import TokenStatus, list_tokens
from sixc_cloud.platform.auth.users import UserStatus, list_users
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.feature import Condition, Feature
from sixc_cloud.platform.times import Instant
from sixc_core.data.names import short_id

_WAY_ON = "Open Settings > Recovery, or run `sixc recovery show`."
Decidable = Literal["config", "model", "rule", "device", "site"]


@dataclass
class Difference:
    """Something that a site keeps in place of what the restored store wants."""

    id: int
    kind: Decidable
    machines: list[str]
    summary: str
    text: str
    """The layer or the rule."""
    accepted: bool
    can_keep: bool


@dataclass
class Loss:
    device: str
    lost: int
    awaited: int
    """Missing so far, while a queue may still hold them."""


@dataclass
class RestoreReport:
    time: Instant
    back_to: Instant | None
    noticed_by: str
    """The machine that proved it. Empty after `sixc cloud restore`."""
    notes: list[str]
    suspended_users: list[UserStatus]
    suspended_tokens: list[TokenStatus]
    unheard_gateways: list[str]
    """What they know is still missing here."""
    differences: list[Difference]
    losses: list[Loss]
    """Readings that have gone missing since the restore."""


def restore_report(connection: sa.Connection, features: Sequence[Feature], now: int) -> RestoreReport | None:
    if not (row := connection.execute(sa.select(restores).order_by(restores.c.id.desc()).limit(1)).first()):
        return None
    losses = []
    for device in list_devices(connection, now):
        if (missing := device.lost + device.awaited - row.missing_before.get(str(device.id), 0)) > 0:
            awaited = min(device.awaited, missing)
            losses.append(Loss(device.name, missing - awaited, awaited))
    return RestoreReport(
        row.time,
        row.back_to,
        row.noticed_by,
        row.notes,
        *suspended(connection, now),
        [each.machine for each in load_kept(connection) if each.kind == "unheard_site"],
        [describe(group) for group in differences(connection, features, now)],
        losses,
    )


def suspended(connection: sa.Connection, now: int) -> tuple[list[UserStatus], list[TokenStatus]]:
    return (
        [each for each in list_users(connection) if each.suspended],
        [each for each in list_tokens(connection, author(now)) if each.suspended],
    )


def differences(connection: sa.Connection, features: Sequence[Feature], now: int) -> list[list[Kept]]:
    """Those in force, grouped where several machines keep the same."""
    by_site, groups = defaultdict(list), defaultdict(list)
    for each in load_kept(connection):
        if each.kind in get_args(Decidable):
            by_site[each.site_id].append(each)
    for site_id, kept in by_site.items():
        for each in in_force(stored_orders(connection, features, site_id, now), kept):
            groups[_wording(each), each.accepted].append(each)
    return sorted(groups.values(), key=lambda group: group[0].id)


def describe(group: list[Kept]) -> Difference:
    first, names = group[0], sorted(each.machine for each in group)
    can_keep = first.kind not in ("site", "device") and not first.accepted
    return Difference(
        first.id, cast(Decidable, first.kind), names, *_wording(first), first.accepted, can_keep
    )


def survey_recovery(cloud: Cloud, connection: sa.Connection) -> Iterator[Condition]:
    if not connection.scalar(sa.select(restores.c.id).limit(1)):
        return
    if any(suspended(connection, cloud.now())):
        message = "the cloud was restored, so users and API tokens are suspended until an admin confirms them"
        yield Condition(None, "restore:access", message=message, advice=f"Use the admin token. {_WAY_ON}")
    summaries: dict[int, list[str]] = defaultdict(list)
    for group in differences(connection, cloud.features, cloud.now()):
        for each in group:
            summaries[each.machine_id] += [] if each.accepted else [_wording(each)[0]]
    for machine_id, found in summaries.items():
        if found:
            message = f"it keeps what the restored cloud has lost: {'; '.join(found)}"[:2000]
            yield Condition(machine_id, "restore:newer", message=message, advice=_WAY_ON)


def withheld_devices(connection: sa.Connection) -> dict[int, str]:
    kept = load_kept(connection)
    sites = [each.machine_id for each in kept if each.kind == "site"]
    at_sites = connection.scalars(sa.select(machines.c.id).where(machines.c.gateway_id.in_(sites)))
    reason = (
        "it may run something newer than the restored cloud knows, so no change reaches it until an admin "
        f"discards that. {_WAY_ON}"
    )
    return dict.fromkeys([*at_sites, *(each.machine_id for each in kept if each.kind == "device")], reason)


def _wording(kept: Kept) -> tuple[str, str]:
    """A summary, and the text if there is one."""
    match kept.content:
        case KeptLayer(toml):
            return (f"a newer config of {kept.name}" if toml else f"no config of {kept.name}"), toml
        case KeptModel(active):
            return (
                f"model {short_id(active.digest)} as {kept.name}" if active else f"no model {kept.name}"
            ), ""
        case KeptRule(rule):
            terms = {
                "when": rule.when,
                "for_s": rule.for_s,
                "clear": rule.clear,
                "clear_for_s": rule.clear_for_s,
            }
            terms |= {"severity": rule.severity, "advice": rule.advice}
            return f"a newer rule {kept.name}", "\n".join(f"{k}: {v}" for k, v in terms.items() if v)
    if kept.kind == "site":
        return (
            "all its orders, since they are from a sixc without checkpoints; no config, rule, model, join or "
            "revocation reaches its site until they are discarded"
        ), ""
    return (
        "a config or models that its gateway cannot give back; no change reaches it until they are discarded",
        "",
    )

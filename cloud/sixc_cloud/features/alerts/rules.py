"""Rules made in the browser: checked and kept here, and run by each site's gateway."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from sixc_cloud.features.alerts.tables import site_rules
from sixc_cloud.machines.records import Machine, find, joined_at_site, machines
from sixc_cloud.machines.tags import find_tagged, tags_by_machine
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.readings.streams import Latest, Stream, latest_readings, streams_by_device
from sixc_core.data.batch import Channel
from sixc_core.data.events import Severity
from sixc_core.data.names import FOUND_KEY_PREFIX, check_part_name, suggest
from sixc_core.errors import ConfigError
from sixc_core.protocol.wire import SiteRules
from sixc_core.rules.expression import Labels, parse
from sixc_core.rules.site_rule import Assignment, Reading, SiteRule

# With the limits on their text, all of them fit one message to a gateway.
MAX_RULES = 100


@dataclass
class RuleDefinition:
    name: str
    device: str
    tag: str
    """It watches the one device, or each that has the tag."""
    when: str
    for_s: float
    clear: str
    clear_for_s: float
    severity: Severity
    advice: str
    enabled: bool

    def for_gateway(self) -> SiteRule:
        read = {name for text in (self.when, self.clear) if text for name in parse(text, _any_label).channels}
        terms = (self.when, self.severity, self.for_s, self.clear, self.clear_for_s, self.advice)
        return SiteRule(self.name, tuple(sorted(read)), *terms)


class _AnyLabel(tuple[str, ...]):
    """Stands for a channel's labels where only the names in an expression matter."""

    def __contains__(self, label: object) -> bool:
        return True

    def index(self, *_: object) -> int:
        return 0


def _any_label(_channel: str) -> Sequence[str]:
    return _AnyLabel()


def list_rules(connection: sa.Connection) -> list[RuleDefinition]:
    own = [column for column in site_rules.c if column.name not in ("id", "device_id")]
    query = sa.select(*own, sa.func.coalesce(machines.c.name, "").label("device")).outerjoin(machines)
    return [RuleDefinition(**row._asdict()) for row in connection.execute(query.order_by(site_rules.c.name))]


def find_rule(connection: sa.Connection, name: str) -> RuleDefinition:
    rules = {rule.name: rule for rule in list_rules(connection)}
    if name not in rules:
        raise NotFoundError(f"no rule {name[:80]!r}; {suggest(name[:80], rules)}")
    return rules[name]


def check_rule(connection: sa.Connection, rule: RuleDefinition) -> dict[Machine, list[Stream]]:
    """Gives the devices that it would watch, with their streams. One of them must have each channel."""
    if bool(rule.device) == bool(rule.tag):
        raise ConfigError("a rule watches either one device or all with a tag: name one of the two")
    devices = (
        [find(connection, "device", rule.device)]
        if rule.device
        else find_tagged(connection, rule.tag, "device")
    )
    streams = streams_by_device(connection, [device.id for device in devices])
    channels = {
        name: latest.channel for each in streams.values() for name, latest in latest_readings(each).items()
    }
    for field, text in (("when", rule.when), ("clear", rule.clear)):
        try:
            if (text or field == "when") and not parse(text, labels_among(channels)).channels:
                raise ConfigError("the condition names no channel")
        except ConfigError as error:
            raise ConfigError(f"{field}: {error}") from None
    return {device: streams[device.id] for device in devices}


def machines_by_id(connection: sa.Connection) -> dict[int, Machine]:
    return {each.id: each for each in connection.execute(sa.select(machines).order_by(machines.c.name))}


def why_unwatched(device: Machine, known: Mapping[int, Machine]) -> str:
    """Why no gateway runs rules on a device, if none does."""
    if device.revoked_at:
        return f"{device.name} is revoked"
    if not (gateway := known.get(device.gateway_id)):
        return f"{device.name} has no gateway, only imported readings"
    if not gateway.verifier:
        return f"{device.name} has no gateway, since {gateway.name} is revoked"
    if not device.verifier:
        found = device.key.startswith(FOUND_KEY_PREFIX)
        return f"{device.name} " + ("is no longer expected by its source" if found else "has not joined")
    return ""


def _check_watchable(connection: sa.Connection, devices: Iterable[Machine]) -> None:
    known = machines_by_id(connection)
    if all(reasons := [why_unwatched(device, known) for device in devices]):
        raise ConflictError(
            f"a rule runs on its device's gateway, so this one could never fire: {reasons[0]}"
        )


def labels_among(channels: Mapping[str, Channel]) -> Labels:
    def labels(name: str) -> Sequence[str]:
        if name not in channels:
            raise ConfigError(f"no channel {name!r} has reported; {suggest(name, channels)}")
        return channels[name].labels

    return labels


def save_rule(connection: sa.Connection, rule: RuleDefinition, *, new: bool) -> None:
    names = set(connection.scalars(sa.select(site_rules.c.name)))
    if new and check_part_name(rule.name) in names:
        raise ConflictError(f"there is a rule named {rule.name} already: choose another name")
    if new and len(names) >= MAX_RULES:
        raise ConflictError(f"there can be at most {MAX_RULES} rules: let one serve many devices by a tag")
    if new or rule.enabled:  # one whose devices are gone can still be switched off
        _check_watchable(connection, check_rule(connection, rule))
    else:
        rule.for_gateway()
    fields = asdict(rule)
    device = fields.pop("device")
    fields["device_id"] = find(connection, "device", device).id if device else None
    statement = site_rules.insert() if new else site_rules.update().where(site_rules.c.name == rule.name)
    connection.execute(statement.values(fields))


def delete_rule(connection: sa.Connection, name: str) -> None:
    connection.execute(site_rules.delete().where(site_rules.c.name == find_rule(connection, name).name))


def rules_for_site(connection: sa.Connection, gateway_id: int, _now: int) -> list[SiteRules]:
    rules = [rule for rule in list_rules(connection) if rule.enabled]
    if not rules:
        return [SiteRules()]
    tags = tags_by_machine(connection)
    watching = {}
    for device in joined_at_site(connection, gateway_id):
        if names := {
            each.name for each in rules if each.device == device.name or each.tag in tags[device.id]
        }:
            watching[device] = names
    specs = [rule.for_gateway() for rule in rules if any(rule.name in names for names in watching.values())]
    streams = streams_by_device(connection, [device.id for device in watching])
    assignments = {}
    for device, names in watching.items():
        positions = tuple(position for position, spec in enumerate(specs) if spec.name in names)
        read = {channel for position in positions for channel in specs[position].channels}
        latest = latest_readings(streams[device.id])
        assignments[device.key] = Assignment(
            positions, _states(latest[n] for n in sorted(read & set(latest)))
        )
    return [SiteRules(tuple(specs), assignments)]


def _states(inputs: Iterable[Latest]) -> tuple[Reading, ...]:
    return tuple(
        Reading(channel, time, value)
        for channel, time, value in inputs
        if not channel.period_ns and time is not None and value is not None
    )

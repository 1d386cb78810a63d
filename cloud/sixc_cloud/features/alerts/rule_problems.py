"""The rules that cannot run. The cloud knows which have no device, and each gateway which have no input."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from sixc_cloud.features.alerts.rules import RuleDefinition, list_rules, machines_by_id, why_unwatched
from sixc_cloud.machines.records import Machine, health_of
from sixc_cloud.machines.tags import tags_by_machine
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.feature import Condition
from sixc_cloud.readings.streams import load_streams
from sixc_core.rules.site_rule import RULE_FAULT

RULE_ALERT = "rule:"
# Time to move a tag from one device to the next.
_LASTING_S = 30
_NAMED_DEVICES = 3


@dataclass
class RuleProblem:
    rule: str
    gateway: str
    """The one whose gateway.toml has the rule. Empty for a rule made in the cloud."""
    problem: str


def list_problems(connection: sa.Connection) -> list[RuleProblem]:
    machines = machines_by_id(connection)
    own = [RuleProblem(rule.name, "", problem) for rule, _, problem in _cloud_rules(connection, machines)]
    return own + [
        RuleProblem(part.removeprefix(RULE_FAULT), gateway.name, problem)
        for gateway in machines.values()
        if gateway.kind == "gateway" and gateway.verifier
        for part, problem in sorted(health_of(gateway).faults.items())
        if part.startswith(RULE_FAULT)
    ]


def survey_rules(_cloud: Cloud, connection: sa.Connection) -> Iterator[Condition]:
    """Those of a gateway.toml are faults of their gateways, and raise alerts as such."""
    for rule, device_id, problem in _cloud_rules(connection):
        message = f"the rule {rule.name} cannot run: {problem}"
        advice = "Mend that, or else edit, pause or remove the rule under Alerts > Rules."
        yield Condition(device_id, RULE_ALERT + rule.name, "warning", message, advice, _LASTING_S)


def _cloud_rules(
    connection: sa.Connection, machines: Mapping[int, Machine] | None = None
) -> Iterator[tuple[RuleDefinition, int | None, str]]:
    """Each with its device, unless it has a tag, and its problem."""
    if not (rules := [rule for rule in list_rules(connection) if rule.enabled]):
        return
    machines = machines or machines_by_id(connection)
    devices = {each.name: each for each in machines.values() if each.kind == "device"}
    tags, tagged = tags_by_machine(connection), defaultdict(list)
    for device in devices.values():
        for tag in tags[device.id]:
            tagged[tag].append(device)
    stopped = {each.id: health_of(each).stopped_rules for each in devices.values()}
    for rule in rules:
        meant = [devices[rule.device]] if rule.device else tagged[rule.tag]
        if problem := _problem(connection, rule, meant, machines, stopped):
            yield rule, meant[0].id if rule.device else None, problem


def _problem(
    connection: sa.Connection,
    rule: RuleDefinition,
    devices: Sequence[Machine],
    machines: Mapping[int, Machine],
    stopped: Mapping[int, Mapping[str, str]],
) -> str:
    if not devices:
        return f"no device has the tag {rule.tag}"
    unwatched = {each.id: why for each in devices if (why := why_unwatched(each, machines))}
    lacking = {
        each.id: f"{each.name} {lack}"
        for each in devices
        if each.id not in unwatched and (lack := stopped[each.id].get(rule.name))
    }
    problems = [*lacking.values(), *unwatched.values()]
    if len(problems) < len(devices):
        # A tag may also cover devices that are out of use, or that never had the rule's channels.
        problems = [lacking[each] for each in _once_had(connection, rule, list(lacking))]
    more = len(problems) - _NAMED_DEVICES
    return "; ".join(problems[:_NAMED_DEVICES]) + (f"; and {more} more" if more > 0 else "")


def _once_had(connection: sa.Connection, rule: RuleDefinition, device_ids: list[int]) -> list[int]:
    if not device_ids:
        return []
    needed, ever = set(rule.for_gateway().channels), defaultdict[int, set[str]](set)
    for stream in load_streams(connection, device_ids):
        ever[stream.device_id].update(stream.layout.names)
    return [each for each in device_ids if needed <= ever[each]]

"""Which model is wanted where, and which runs where."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from sixc_cloud.fleet.machines import by_id
from sixc_cloud.fleet.status import health_of
from sixc_cloud.registry import Version, list_versions
from sixc_cloud.registry.summary import ModelInput
from sixc_cloud.rollouts.records import IS_IN_CHARGE
from sixc_cloud.rollouts.steps import IN_CHARGE, IN_SHADOW
from sixc_cloud.store.models_schema import model_versions, rollout_steps, rollouts
from sixc_cloud.store.schema import machines
from sixc_cloud.store.streams import latest_readings, load_streams
from sixc_core.delivery.deployment import Candidate, ModelOrder


@dataclass(slots=True)
class Deployed:
    digest: str
    version: Version | None
    """None for a file from the device's own config that the registry does not have."""
    channels: list[str]
    """The channel behind each input, in order. Empty if that is not known."""


def wanted_at_site(connection: sa.Connection, gateway_id: int) -> dict[str, dict[str, ModelOrder]]:
    """By device key and model name."""
    query = (
        sa.select(rollout_steps, rollouts, machines.c.key, model_versions.c.size_bytes)
        .select_from(rollout_steps.join(rollouts).join(machines))
        .join(model_versions, model_versions.c.digest == rollout_steps.c.digest)
        .where(rollout_steps.c.state.in_(IN_CHARGE + IN_SHADOW))
        .where(machines.c.gateway_id == gateway_id, machines.c.verifier.is_not(None))
        .order_by(rollouts.c.name)
    )
    orders: dict[str, dict[str, ModelOrder]] = defaultdict(dict)
    for row in connection.execute(query):
        candidate = Candidate(row.digest, row.size_bytes, row.attempt, row.inputs, row.trial_windows)
        other = orders[row.key].get(row.name, ModelOrder())
        orders[row.key][row.name] = (
            ModelOrder(candidate, other.shadow)
            if row.state in IN_CHARGE
            else ModelOrder(other.active, candidate)
        )
    return dict(orders)


def deployed(connection: sa.Connection, device_id: int) -> dict[str, Deployed]:
    """By name: the models that a device last said were in charge."""
    models = health_of(by_id(connection, device_id)).models
    running = {name: state.active for name, state in models.items() if state.active}
    known = model_versions.c.digest.in_([each.digest for each in running.values()])
    versions = {each.digest: each for each in list_versions(connection, known, limit=None)}
    mappings = sa.select(rollouts.c.attempt, rollouts.c.inputs).join(rollout_steps)
    mapped = {
        row.attempt: row.inputs
        for row in connection.execute(mappings.where(rollout_steps.c.device_id == device_id, IS_IN_CHARGE))
    }
    channels = latest_readings(load_streams(connection, [device_id]))
    found = {}
    for name, each in running.items():
        version = versions.get(each.digest)
        inputs = version.summary.inputs if version else []
        matched = [_channel_for(one, mapped.get(each.attempt, {}), channels) for one in inputs]
        found[name] = Deployed(each.digest, version, matched if all(matched) else [])
    return found


def _channel_for(wanted: ModelInput, mapped: Mapping[str, str], channels: Collection[str]) -> str:
    exact = [name for name in (mapped.get(wanted.name), wanted.name, wanted.heading) if name in channels]
    alike = [name for name in channels if name.partition(".")[2] == wanted.name]
    return str(exact[0]) if exact else alike[0] if len(alike) == 1 else ""

"""Which model is wanted where, and which runs where."""

from collections import defaultdict
from dataclasses import dataclass

import sqlalchemy as sa
from msgspec.structs import replace

from sixc_cloud.features.registry.versions import Version, list_versions, model_versions
from sixc_cloud.features.rollouts.records import rollout_steps, rollouts
from sixc_cloud.features.rollouts.steps import IN_SHADOW
from sixc_cloud.features.staging.steps import IN_FORCE
from sixc_cloud.machines.records import by_id, health_of, machines
from sixc_core.protocol.deployment import Candidate, ModelOrder


@dataclass(slots=True)
class Deployed:
    digest: str
    version: Version | None
    """None for a file from the device's own config that the registry does not have."""
    channels: list[str]
    """The channel behind each input, in order."""


def wanted_at_site(connection: sa.Connection, gateway_id: int) -> dict[str, dict[str, ModelOrder]]:
    """By device key and model name."""
    query = (
        sa.select(rollout_steps, rollouts, machines.c.key, model_versions.c.size_bytes)
        .select_from(rollout_steps.join(rollouts).join(machines))
        .join(model_versions, model_versions.c.digest == rollout_steps.c.digest)
        .where(rollout_steps.c.state.in_(IN_FORCE + IN_SHADOW))
        .where(machines.c.gateway_id == gateway_id, machines.c.verifier.is_not(None))
        .order_by(rollouts.c.name)
    )
    orders: dict[str, dict[str, ModelOrder]] = defaultdict(dict)
    for row in connection.execute(query):
        candidate = Candidate(row.digest, row.size_bytes, row.attempt, row.inputs, row.trial_windows)
        role, its_orders = "active" if row.state in IN_FORCE else "shadow", orders[row.key]
        its_orders[row.name] = replace(its_orders.get(row.name, ModelOrder()), **{role: candidate})
    return dict(orders)


def deployed(connection: sa.Connection, device_id: int) -> dict[str, Deployed]:
    """By name: the models that a device last said were in charge."""
    models = health_of(by_id(connection, device_id)).models
    running = {name: state.active for name, state in models.items() if state.active}
    known = model_versions.c.digest.in_([each.digest for each in running.values()])
    versions = {each.digest: each for each in list_versions(connection, known, limit=None)}
    return {
        name: Deployed(each.digest, versions.get(each.digest), list(each.inputs))
        for name, each in running.items()
    }

"""A device's models, as far as its status tells of them."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.features.alerts.stale import ROLLOUT_ALERT
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.registry.versions import short_id
from sixc_core.protocol.wire import Health


def in_charge(health: Health) -> dict[str, str]:
    return {name: short_id(state.active.digest) for name, state in health.models.items() if state.active}


def load_failures(
    connection: sa.Connection, device_ids: Collection[int] | None
) -> defaultdict[int, dict[str, str]]:
    """By device and model name: why its last roll-out failed, until somebody has seen to that."""
    query = sa.select(alerts.c.device_id, alerts.c.rule, alerts.c.message)
    query = query.where(alerts.c.resolved_at.is_(None), alerts.c.rule.startswith(ROLLOUT_ALERT))
    found: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for row in connection.execute(query.where(alerts.c.device_id.in_(device_ids)) if device_ids else query):
        if ":" not in (name := row.rule.removeprefix(ROLLOUT_ALERT)):
            found[row.device_id][name] = row.message
    return found

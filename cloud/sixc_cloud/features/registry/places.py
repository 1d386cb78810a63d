"""Where each version runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.features.registry.versions import Version
from sixc_cloud.machines.records import health_of, machines


@dataclass(slots=True)
class Place:
    device: str
    name: str
    role: Literal["active", "shadow"]


@dataclass(slots=True)
class VersionStatus(Version):
    runs_on: list[Place]
    """As the devices last reported."""


def with_places(connection: sa.Connection, versions: Sequence[Version]) -> list[VersionStatus]:
    places = defaultdict(list)
    joined = sa.select(machines.c.name, machines.c.health).where(machines.c.verifier.is_not(None))
    for device in connection.execute(joined.order_by(machines.c.name)):
        for name, state in health_of(device).models.items():
            if state.active:
                places[state.active.digest].append(Place(device.name, name, "active"))
            if state.shadow:
                places[state.shadow.digest].append(Place(device.name, name, "shadow"))
    names = [each.name for each in fields(Version)]
    return [
        VersionStatus(**{name: getattr(version, name) for name in names}, runs_on=places[version.digest])
        for version in versions
    ]

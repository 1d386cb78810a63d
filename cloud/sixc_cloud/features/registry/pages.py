"""The registry, roll-outs, and the models of one device."""

from typing import NamedTuple

import sqlalchemy as sa
from fastapi import Request, Response

from sixc_cloud.features.drift.findings import drift_of
from sixc_cloud.features.fleet.status import device_status
from sixc_cloud.features.registry.versions import find_version, list_versions
from sixc_cloud.features.rollouts.inventory import device_models, with_places
from sixc_cloud.features.rollouts.progress import list_rollouts, rollout_status
from sixc_cloud.features.rollouts.stages import worst_first
from sixc_cloud.features.training.records import list_trainings
from sixc_cloud.machines.lookup import find
from sixc_cloud.machines.tables import machines, tags
from sixc_cloud.platform.web.access import TheCloud, Viewer
from sixc_cloud.platform.web.paging import Page
from sixc_cloud.platform.web.render import page_router, render
from sixc_cloud.platform.web.selection import Id, Offset

router = page_router()

_ROLLOUTS_PER_PAGE = 10
_STEPS_PER_PAGE = 2000
"""A roll-out takes time for each of its devices, so a large fleet gets fewer to a page."""
_TRAININGS_OF_A_DEVICE = 5


class Targets(NamedTuple):
    """What a form can train on or deploy to."""

    tags: dict[str, int]
    """With the number of their devices."""
    devices: list[str]


def load_targets(connection: sa.Connection) -> Targets:
    is_device = machines.c.kind == "device"
    counts = sa.select(tags.c.tag, sa.func.count()).join(machines).where(is_device).group_by(tags.c.tag)
    names = connection.scalars(sa.select(machines.c.name).where(is_device))
    return Targets(dict(sorted(connection.execute(counts))), sorted(names))


@router.get("/models")
def versions_page(request: Request, cloud: TheCloud, caller: Viewer, offset: Offset = 0) -> Response:
    page = Page(request, offset)
    with cloud.database.read() as connection:
        found = page.cut(list_versions(connection, limit=page.limit, offset=offset))
        versions, targets = with_places(connection, found), load_targets(connection)
    return render(request, "models/versions.html", caller, versions=versions, targets=targets, page=page)


@router.get("/models/rollouts")
def rollouts_page(request: Request, cloud: TheCloud, caller: Viewer, offset: Offset = 0) -> Response:
    with cloud.database.read() as connection:
        affordable = _STEPS_PER_PAGE // max(1, len(load_targets(connection).devices))
        page = Page(request, offset, min(max(affordable, 2), _ROLLOUTS_PER_PAGE))
        rollouts = page.cut(list_rollouts(connection, cloud.now(), limit=page.limit, offset=offset))
    return render(request, "models/rollouts.html", caller, rollouts=rollouts, page=page)


@router.get("/models/rollouts/{rollout_id}")
def rollout_page(
    request: Request, cloud: TheCloud, caller: Viewer, rollout_id: Id, offset: Offset = 0
) -> Response:
    with cloud.database.read() as connection:
        rollout = rollout_status(connection, rollout_id, cloud.now())
    page = Page(request, offset, labels=("Previous", "Next"))
    devices = page.cut(worst_first(rollout.devices)[offset:])
    return render(request, "models/rollout.html", caller, rollout=rollout, devices=devices, page=page)


@router.get("/models/{model_id}")
def version_page(request: Request, cloud: TheCloud, caller: Viewer, model_id: str) -> Response:
    with cloud.database.read() as connection:
        (version,) = with_places(connection, [find_version(connection, model_id)])
        targets = load_targets(connection)
    return render(request, "models/version.html", caller, version=version, targets=targets)


@router.get("/devices/{name}/models")
def models_of_device(request: Request, cloud: TheCloud, caller: Viewer, name: str) -> Response:
    with cloud.database.read() as connection:
        machine, now = find(connection, "device", name), cloud.now()
        return render(
            request,
            "models/device.html",
            caller,
            device=device_status(connection, name, now),
            models=device_models(connection, machine, now),
            drifts={each.model: each for each in drift_of(connection, machine)},
            trainings=list_trainings(connection, machine.id, _TRAININGS_OF_A_DEVICE),
        )

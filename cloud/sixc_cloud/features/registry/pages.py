"""The pages of the registry."""

from typing import NamedTuple

import sqlalchemy as sa
from fastapi import Request, Response

from sixc_cloud.features.registry.versions import find_version, list_versions, with_places
from sixc_cloud.machines.records import machines
from sixc_cloud.machines.tags import tags
from sixc_cloud.platform.web.dependencies import Offset, TheCloud, Viewer
from sixc_cloud.platform.web.render import Page, page_router, render

router = page_router()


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
    return render(request, "registry/versions.html", caller, versions=versions, targets=targets, page=page)


@router.get("/models/{model_id}")
def version_page(request: Request, cloud: TheCloud, caller: Viewer, model_id: str) -> Response:
    with cloud.database.read() as connection:
        (version,) = with_places(connection, [find_version(connection, model_id)])
        targets = load_targets(connection)
    return render(request, "registry/version.html", caller, version=version, targets=targets)

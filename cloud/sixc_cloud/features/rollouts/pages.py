"""The pages of roll-outs."""

from fastapi import Request, Response

from sixc_cloud.features.registry.pages import load_targets
from sixc_cloud.features.rollouts.progress import list_rollouts, rollout_status, worst_first
from sixc_cloud.platform.web.dependencies import Id, Offset, TheCloud, Viewer
from sixc_cloud.platform.web.render import Page, page_router, render

router = page_router()

_ROLLOUTS_PER_PAGE = 10
_STEPS_PER_PAGE = 2000
"""A roll-out takes time for each of its devices, so a large fleet gets fewer to a page."""


@router.get("/models/rollouts")
def rollouts_page(request: Request, cloud: TheCloud, caller: Viewer, offset: Offset = 0) -> Response:
    with cloud.database.read() as connection:
        affordable = _STEPS_PER_PAGE // max(1, len(load_targets(connection).devices))
        page = Page(request, offset, min(max(affordable, 2), _ROLLOUTS_PER_PAGE))
        rollouts = page.cut(list_rollouts(connection, cloud.now(), limit=page.limit, offset=offset))
    return render(request, "rollouts/rollouts.html", caller, rollouts=rollouts, page=page)


@router.get("/models/rollouts/{rollout_id}")
def rollout_page(
    request: Request, cloud: TheCloud, caller: Viewer, rollout_id: Id, offset: Offset = 0
) -> Response:
    with cloud.database.read() as connection:
        rollout = rollout_status(connection, rollout_id, cloud.now())
    page = Page(request, offset, labels=("Previous", "Next"))
    devices = page.cut(worst_first(rollout.devices)[offset:])
    return render(request, "rollouts/rollout.html", caller, rollout=rollout, devices=devices, page=page)

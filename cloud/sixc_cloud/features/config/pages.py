"""The pages that edit a device's or a tag's config layer."""

from typing import Any

import sqlalchemy as sa
from fastapi import Request, Response

from sixc_cloud.features.config.api import Upto, all_tags, describe, effective_config
from sixc_cloud.features.config.layers import Layer, device_layer, history, tag_layer
from sixc_cloud.features.config.pushes.progress import push_stages
from sixc_cloud.features.config.pushes.steps import DEFAULT_TRIAL_S
from sixc_cloud.features.fleet.status import device_status
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.web.dependencies import Operator, TheCloud, Viewer
from sixc_cloud.platform.web.render import page_router, render

router = page_router()

_TRIALS_S = (DEFAULT_TRIAL_S, 600, 3600, 86_400, 0)


@router.get("/devices/{name}/config")
def device_config(
    cloud: TheCloud, caller: Operator, request: Request, name: str, upto: Upto = None
) -> Response:
    with cloud.database.read() as connection:
        layer = device_layer(connection, name)
        device = device_status(connection, name, caller.at)
        context = _editor(connection, cloud, layer, caller.at, upto)
    effective = effective_config(cloud, caller, name)
    return render(request, "config/device.html", caller, device=device, effective=effective, **context)


@router.get("/tags/{tag}")
def tag_config(cloud: TheCloud, caller: Operator, request: Request, tag: str, upto: Upto = None) -> Response:
    with cloud.database.read() as connection:
        context = _editor(connection, cloud, tag_layer(connection, tag), caller.at, upto)
    push = context["layer"].push
    context |= {
        "stages": push and push_stages(push),
        "steps": {each.name: each for each in push.devices} if push else {},
    }
    return render(request, "config/tag.html", caller, tag=tag, trials_s=_TRIALS_S, **context)


@router.get("/settings/tags")
def tags(cloud: TheCloud, caller: Viewer, request: Request) -> Response:
    return render(request, "config/tags.html", caller, tags=all_tags(cloud, caller))


def _editor(
    connection: sa.Connection, cloud: Cloud, layer: Layer, now: int, upto: int | None
) -> dict[str, Any]:
    return {
        "layer": describe(connection, cloud.features, layer, now),
        "versions": history(connection, layer, upto),
    }

"""The HTTP application: its features, and how errors become answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from sixc_cloud.features.recovery.site_check import SiteCheck
from sixc_cloud.ingest import api
from sixc_cloud.ingest.writer import Writer
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.disk import WAY_OUT
from sixc_cloud.platform.errors import DiskFullError
from sixc_cloud.platform.feature import Feature
from sixc_cloud.platform.web import assets
from sixc_cloud.platform.web.middleware import Pacing, Safeguards
from sixc_cloud.platform.web.render import error_page, wants_page
from sixc_core.errors import RefusedError, SixcError
from sixc_core.version import VERSION

_FOLDERS = (
    "accounts",
    "alerts",
    "backtest",
    "charts",
    "commands",
    "config",
    "deletion",
    "drift",
    "enrolment",
    "files",
    "fleet",
    "recovery",
    "rollouts",
    "service",
    "sites",
    "staging",
    "storage",
    "training",
    "upgrades",
    "registry",  # last, since its page /models/{model_id} would hide the others under /models
)
FEATURES: tuple[Feature, ...] = tuple(
    import_module(f"sixc_cloud.features.{name}.feature").FEATURE for name in _FOLDERS
)


@dataclass
class ErrorReply:
    detail: str
    """The cause and, where there is one, the fix."""


_ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": ErrorReply, "description": "Refused"}}


def build_app(cloud: Cloud) -> FastAPI:
    # FastAPI's own /openapi.json would need no token, and its documentation pages load from a CDN.
    app = FastAPI(title="sixc", version=VERSION, openapi_url=None, responses=_ERRORS)
    app.state.cloud = cloud
    app.add_middleware(Pacing)
    app.add_middleware(Safeguards)
    app.state.writer = Writer(
        cloud.database, cloud.features, cloud.live, cloud.now, lambda: cloud.disk.is_full
    )
    app.state.guard = SiteCheck
    for router in routers_of(cloud.features):
        app.include_router(router)
    app.exception_handler(SixcError)(_explain)
    app.exception_handler(sa.exc.OperationalError)(_explain_no_room)
    app.exception_handler(RequestValidationError)(_explain_invalid)
    app.exception_handler(HTTPStatus.NOT_FOUND)(_explain_unknown)
    return app


def routers_of(features: Sequence[Feature]) -> list[APIRouter]:
    return [api.router, assets.router, *(each for feature in features for each in feature.routers)]


def _explain(request: Request, error: SixcError) -> Response:
    usual = HTTPStatus.FORBIDDEN if type(error) is RefusedError else HTTPStatus.BAD_REQUEST
    return _answer(request, getattr(error, "status", usual), str(error))


def _explain_no_room(request: Request, error: sa.exc.OperationalError) -> Response:
    if not request.app.state.cloud.database.lacks_room(error):
        raise error
    return _explain(request, DiskFullError(f"the cloud's disk has no room for this. {WAY_OUT}"))


def _explain_unknown(request: Request, _error: Exception) -> Response:
    return _answer(request, HTTPStatus.NOT_FOUND, f"there is nothing at {request.url.path[:200]}")


def _explain_invalid(request: Request, error: RequestValidationError) -> Response:
    """One sentence like every other error, and without the input, which may be a secret."""
    problems = [
        f"{'.'.join(map(str, each['loc'][1:])) or each['loc'][0]}: {each['msg']}" for each in error.errors()
    ]
    return _answer(request, HTTPStatus.UNPROCESSABLE_ENTITY, "; ".join(problems[:5]))


def _answer(request: Request, status: int, detail: str) -> Response:
    if wants_page(request):
        return error_page(request, status, detail)
    return JSONResponse({"detail": detail}, status)

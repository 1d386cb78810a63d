"""The HTTP application: which routers it has, and how errors become answers."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from sixc_cloud.features.accounts import api as accounts
from sixc_cloud.features.accounts import pages as account_pages
from sixc_cloud.features.accounts import sign_in
from sixc_cloud.features.alerts import api as alerts
from sixc_cloud.features.alerts import mutes_api as mutes
from sixc_cloud.features.alerts import notifications_api as notifications
from sixc_cloud.features.alerts import pages as alerting
from sixc_cloud.features.alerts import rules_api as rules
from sixc_cloud.features.backtest import api as backtest
from sixc_cloud.features.charts import alert_page
from sixc_cloud.features.charts import api as readings
from sixc_cloud.features.charts import pages as device_pages
from sixc_cloud.features.commands import api as commands
from sixc_cloud.features.config import api as config
from sixc_cloud.features.config import pages as config_pages
from sixc_cloud.features.deletion import api as deletion
from sixc_cloud.features.drift import api as drift
from sixc_cloud.features.files import api as files
from sixc_cloud.features.fleet import api as fleet
from sixc_cloud.features.fleet import enrolment_api as enrolment
from sixc_cloud.features.fleet import fleet_page
from sixc_cloud.features.fleet import lifecycle_api as lifecycle
from sixc_cloud.features.fleet import machine_pages as machines
from sixc_cloud.features.recovery import api as recovery
from sixc_cloud.features.recovery import pages as recovery_pages
from sixc_cloud.features.registry import api as models
from sixc_cloud.features.registry import pages as model_pages
from sixc_cloud.features.rollouts import api as rollouts
from sixc_cloud.features.service import api as service
from sixc_cloud.features.sites import api as sites
from sixc_cloud.features.storage import api as storage
from sixc_cloud.features.storage import pages as storage_pages
from sixc_cloud.features.training import api as trainings
from sixc_cloud.features.training import labels_api as labels
from sixc_cloud.features.training import pages as training_pages
from sixc_cloud.features.upgrades import api as upgrades
from sixc_cloud.features.upgrades import pages as upgrade_pages
from sixc_cloud.ingest import api as links
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.disk import WAY_OUT
from sixc_cloud.platform.errors import (
    ConflictError,
    DiskFullError,
    NotFoundError,
    SuspendedError,
    ThrottledError,
)
from sixc_cloud.platform.web import assets, frame
from sixc_cloud.platform.web.pacing import Pacing
from sixc_cloud.platform.web.render import error_page, wants_page
from sixc_cloud.platform.web.safeguards import Safeguards
from sixc_core.errors import RefusedError, SixcError
from sixc_core.version import VERSION

_ROUTERS = (
    accounts.router,
    alerts.router,
    backtest.router,
    commands.router,
    config.router,
    deletion.router,
    drift.router,
    enrolment.router,
    files.router,
    fleet.router,
    labels.router,
    lifecycle.router,
    links.router,
    readings.router,
    recovery.router,
    service.router,
    sites.router,
    storage.router,
    trainings.router,
    upgrades.router,
    models.router,
    rollouts.router,
    mutes.router,
    notifications.router,
    rules.router,
    # Pages
    alert_page.router,
    alerting.router,
    assets.router,
    device_pages.router,
    fleet_page.router,
    frame.router,
    training_pages.router,  # ahead of /models/{model_id}
    model_pages.router,
    account_pages.router,
    config_pages.router,
    machines.router,
    recovery_pages.router,
    sign_in.router,
    storage_pages.router,
    upgrade_pages.router,
)
_STATUSES = {
    NotFoundError: HTTPStatus.NOT_FOUND,
    ConflictError: HTTPStatus.CONFLICT,
    RefusedError: HTTPStatus.FORBIDDEN,
    SuspendedError: HTTPStatus.UNAUTHORIZED,
    ThrottledError: HTTPStatus.TOO_MANY_REQUESTS,
    DiskFullError: HTTPStatus.INSUFFICIENT_STORAGE,
}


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
    for router in _ROUTERS:
        app.include_router(router)
    app.exception_handler(SixcError)(_explain)
    app.exception_handler(sa.exc.OperationalError)(_explain_no_room)
    app.exception_handler(RequestValidationError)(_explain_invalid)
    app.exception_handler(HTTPStatus.NOT_FOUND)(_explain_unknown)
    return app


def _explain(request: Request, error: SixcError) -> Response:
    return _answer(request, _STATUSES.get(type(error), HTTPStatus.BAD_REQUEST), str(error))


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

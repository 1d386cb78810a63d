"""Templates into pages."""

import gzip
from http import HTTPStatus
from pathlib import Path

import jinja2
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from sixc_cloud.features.rollouts.stages import rollout_stages
from sixc_cloud.features.training.records import FEWEST_ROWS
from sixc_cloud.platform.web import navigation, wording
from sixc_cloud.platform.web.access import Caller, Role
from sixc_cloud.platform.web.assets import asset_url
from sixc_core.data.instants import iso
from sixc_core.data.sizes import spell_bytes
from sixc_core.version import VERSION

templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {"asset": asset_url, "navigation": navigation, "Role": Role, "VERSION": VERSION}
templates.globals["FEWEST_ROWS"] = FEWEST_ROWS
templates.filters |= {
    "iso": iso,
    "bytes": spell_bytes,
    "number": wording.number,
    "duration": wording.duration,
    "counted": wording.counted,
    "state": wording.state,
    "sentence": wording.sentence,
    "stages": rollout_stages,
}


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, include_in_schema=False, default_response_class=HTMLResponse)


def render(
    request: Request, template: str, caller: Caller | None, /, *, status_code: int = 200, **context: object
) -> HTMLResponse:
    """Templates also get `request`, `now` and the caller as `me`, since Jinja reserves `caller`."""
    now = request.app.state.cloud.now()
    page = templates.get_template(template).render(context, request=request, me=caller, now=now).encode()
    headers = {"Cache-Control": "no-store"}
    # Only where a slow link would feel it: compression lets a watcher of sizes guess at a page's secrets.
    if len(page) > 50_000 and "gzip" in request.headers.get("Accept-Encoding", ""):
        return HTMLResponse(gzip.compress(page, 3), status_code, headers | {"Content-Encoding": "gzip"})
    return HTMLResponse(page, status_code, headers)


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("Accept", "") and not request.url.path.startswith("/api/")


def error_page(request: Request, status: int, message: str) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    heading = HTTPStatus(status).phrase.capitalize()
    return render(request, "error.html", caller, status_code=status, heading=heading, message=message)

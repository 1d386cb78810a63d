"""Templates into pages."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import jinja2
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from sixc_cloud.platform.auth.caller import Caller, Role
from sixc_cloud.platform.feature import Feature, MenuLink
from sixc_cloud.platform.web import wording
from sixc_cloud.platform.web.assets import assets_of
from sixc_core.data.instants import iso
from sixc_core.data.sizes import spell_bytes
from sixc_core.version import VERSION

_Item = TypeVar("_Item")


@dataclass
class Page:
    """Of a long list."""

    request: Request
    offset: int
    size: int = 50
    labels: tuple[str, str] = ("Newer", "Older")
    links: dict[str, str] = field(default_factory=dict)
    """To its neighbours, by label. `cut` finds them."""

    @property
    def limit(self) -> int:
        """One more than is shown, to learn whether another page follows."""
        return self.size + 1

    def cut(self, found: Sequence[_Item]) -> Sequence[_Item]:
        """`found` begins at `offset`."""
        offsets = {self.labels[0]: max(0, self.offset - self.size)} if self.offset else {}
        offsets |= {self.labels[1]: self.offset + self.size} if len(found) > self.size else {}
        address = self.request.url
        self.links = {
            label: f"?{address.include_query_params(offset=at).query}" for label, at in offsets.items()
        }
        return found[: self.size]


def menus(features: Sequence[Feature]) -> dict[str, list[MenuLink]]:
    links = sorted(link for feature in features for link in feature.navigation)
    return {menu: list(its) for menu, its in groupby(links, lambda link: link.menu)}


@cache
def _templates(features: tuple[Feature, ...]) -> jinja2.Environment:
    """A feature's template goes by its folder's name and its own, like `alerts/list.html`."""
    folders = [Path(feature.file).parent for feature in features]
    theirs = {folder.name: jinja2.FileSystemLoader(folder / "templates") for folder in folders}
    shared = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([shared, jinja2.PrefixLoader(theirs)]),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"asset": assets_of(features).url, "menus": menus(features)}
    templates.globals |= {"Role": Role, "VERSION": VERSION}
    for feature in features:
        templates.globals |= feature.template_globals
    spellings = (iso, wording.number, wording.duration, wording.counted, wording.state, wording.sentence)
    templates.filters |= {each.__name__: each for each in spellings} | {"bytes": spell_bytes}
    return templates


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, include_in_schema=False, default_response_class=HTMLResponse)


def render(
    request: Request, template: str, caller: Caller | None, /, *, status_code: int = 200, **context: object
) -> HTMLResponse:
    """Templates also get `request`, `now` and the caller as `me`, since Jinja reserves `caller`."""
    cloud = request.app.state.cloud
    templates, now = _templates(cloud.features), cloud.now()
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

"""Static files, compressed once and cached for good under an address that changes with their content."""

import gzip
import hashlib
import mimetypes
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from sixc_cloud.platform.errors import NotFoundError
from sixc_cloud.platform.feature import Feature
from sixc_cloud.platform.web.dependencies import TheCloud

router = APIRouter(include_in_schema=False)

_PLOTLY = distribution("plotly")
_PLOTLY_FILE = Path(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js")))


class Assets:
    """All share one folder and one version, so that modules can import each other by relative names."""

    def __init__(self, features: Sequence[Feature]) -> None:
        homes = [__file__, *(feature.file for feature in features)]
        ours = [file for home in homes for file in sorted(Path(home).parent.glob("static/*"))]
        self.files = {file.name: file for file in [*ours, _PLOTLY_FILE]}
        assert len(self.files) == len(ours) + 1, "two static files have the same name"
        self._version = hashlib.sha256(b"".join(file.read_bytes() for file in ours)).hexdigest()[:12]

    def url(self, name: str) -> str:
        return f"/static/{_PLOTLY.version if name == _PLOTLY_FILE.name else self._version}/{name}"


assets_of = cache(Assets)


@router.get("/static/app.webmanifest")
def manifest(cloud: TheCloud) -> Response:
    """What lets a phone install the dashboard."""
    url = assets_of(cloud.features).url
    description = {
        "name": "sixc",
        "start_url": "/",
        "scope": "/",
        "display": "standalone",
        "background_color": "#f5f6f8",
        "icons": [{"src": url(f"logo-{size}.png"), "sizes": f"{size}x{size}"} for size in (192, 512)],
    }
    return JSONResponse(description, media_type="application/manifest+json")


@router.get("/static/{version}/{name}")
def asset(request: Request, cloud: TheCloud, name: str) -> Response:
    """Open to all: the sign-in page needs them, and they hold nothing about the fleet."""
    assets = assets_of(cloud.features)
    if not (file := assets.files.get(name)):
        raise NotFoundError("there is no such file")
    current = request.url.path == assets.url(name)
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable" if current else "no-store",
        "Vary": "Accept-Encoding",
    }
    media_type = mimetypes.guess_type(name)[0]
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(_compressed(file), 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(file.read_bytes(), 200, headers, media_type)


@cache
def _compressed(file: Path) -> bytes:
    return gzip.compress(file.read_bytes(), 6)

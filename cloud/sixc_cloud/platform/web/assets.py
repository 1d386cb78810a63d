"""Static files, compressed once and cached for good under an address that changes with their content."""

import gzip
import hashlib
import mimetypes
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response

from sixc_cloud.platform.errors import NotFoundError

router = APIRouter(include_in_schema=False)

_PLOTLY = distribution("plotly")
_OURS = {file.name: file for file in sorted(Path(__file__).with_name("static").iterdir())}
_FILES = _OURS | {"plotly.min.js": Path(str(_PLOTLY.locate_file("plotly/package_data/plotly.min.js")))}
# One version for all of ours, so that modules can import each other by relative names.
_VERSION = hashlib.sha256(b"".join(file.read_bytes() for file in _OURS.values())).hexdigest()[:12]


def asset_url(name: str) -> str:
    return f"/static/{_VERSION if name in _OURS else _PLOTLY.version}/{name}"


@router.get("/static/{version}/{name}")
def asset(request: Request, name: str) -> Response:
    """Open to all: the sign-in page needs them, and they hold nothing about the fleet."""
    if name not in _FILES:
        raise NotFoundError("there is no such file")
    current = request.url.path == asset_url(name)
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable" if current else "no-store",
        "Vary": "Accept-Encoding",
    }
    media_type = mimetypes.guess_type(name)[0]
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return Response(_compressed(name), 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(_FILES[name].read_bytes(), 200, headers, media_type)


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_FILES[name].read_bytes(), 6)

"""Routes that belong to no one page."""

from fastapi import Response
from fastapi.responses import JSONResponse, RedirectResponse

from sixc_cloud.platform.web.access import Viewer
from sixc_cloud.platform.web.assets import asset_url
from sixc_cloud.platform.web.navigation import SETTINGS
from sixc_cloud.platform.web.render import page_router

router = page_router()


@router.get("/settings")
def settings(caller: Viewer) -> Response:
    return RedirectResponse(next((entry.path for entry in SETTINGS if caller.role >= entry.role), "/"))


@router.get("/static/app.webmanifest")
def manifest() -> Response:
    """What lets a phone install the dashboard."""
    description = {
        "name": "sixc",
        "start_url": "/",
        "scope": "/",
        "display": "standalone",
        "background_color": "#f5f6f8",
        "icons": [{"src": asset_url(f"logo-{size}.png"), "sizes": f"{size}x{size}"} for size in (192, 512)],
    }
    return JSONResponse(description, media_type="application/manifest+json")

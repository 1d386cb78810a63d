"""The page that sees an admin through a restore."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from sixc_cloud.features.recovery.api import recovery
from sixc_cloud.platform.web.access import Admin, TheCloud
from sixc_cloud.platform.web.render import page_router, render

router = page_router()


@router.get("/settings/recovery")
def recovery_page(request: Request, cloud: TheCloud, caller: Admin) -> HTMLResponse:
    return render(request, "recovery/recovery.html", caller, report=recovery(cloud, caller))

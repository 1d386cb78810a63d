"""The page of the store: its size, its limits and its backup."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from sixc_cloud.features.deletion.api import unfinished_deletions
from sixc_cloud.features.storage.api import storage
from sixc_cloud.platform.web.access import Admin, TheCloud
from sixc_cloud.platform.web.render import page_router, render
from sixc_core.data.sizes import spell_bytes

router = page_router()


@router.get("/settings/data")
def storage_page(request: Request, cloud: TheCloud, caller: Admin) -> HTMLResponse:
    stored = storage(cloud, caller)
    return render(
        request,
        "storage/storage.html",
        caller,
        stored=stored,
        size=spell_bytes(stored.size_bytes),
        deleting=unfinished_deletions(cloud, caller),
    )

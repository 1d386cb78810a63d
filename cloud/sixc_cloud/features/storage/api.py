"""The store as a whole: its size, how long it keeps readings, and its backup."""

from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, StreamingResponse

from sixc_cloud.features.deletion.api import unfinished_deletions
from sixc_cloud.features.storage.backup import take_backup
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.db.disk import FULL, WAY_OUT
from sixc_cloud.platform.times import Instant
from sixc_cloud.platform.web.dependencies import Admin, TheCloud, Viewer
from sixc_cloud.platform.web.render import page_router, render
from sixc_cloud.readings.retention import Retention, load_retention, save_retention
from sixc_cloud.readings.streams import streams

router = APIRouter(prefix="/api", tags=["storage"])
pages = page_router()


@dataclass
class Storage:
    size_bytes: int
    """In use. Room that deleting has freed is reused, and does not count."""
    oldest: Instant | None
    retention: Retention
    left_bytes: int | None
    """The room for more readings. Null if the database is on another machine."""
    problem: str
    """While the disk is full: what that means, and the way out."""


@router.get("/storage")
def storage(cloud: TheCloud, _: Viewer) -> Storage:
    with cloud.database.read() as connection:
        oldest = connection.scalar(sa.select(sa.func.min(streams.c.first_time)))
        limits = load_retention(connection)
    problem = f"{FULL}. {WAY_OUT}" if cloud.disk.is_full else ""
    return Storage(cloud.database.size_bytes(), oldest, limits, cloud.disk.left_bytes, problem)


@router.put("/storage/retention")
def set_retention(cloud: TheCloud, caller: Admin, limits: Retention) -> Retention:
    """What is older than a limit is deleted within the hour. Null keeps for good."""
    with cloud.database.write() as connection:
        save_retention(connection, limits)
        audit(connection, caller, "set", "retention", f"to keep {limits}")
    return limits


@router.get("/backup", response_class=StreamingResponse)
def backup(cloud: TheCloud, caller: Admin) -> StreamingResponse:
    """A tar file with the database, the fleet's CA and the admin token. Guard it like them."""
    cloud.disk.check_room(cloud.database.size_bytes())
    with cloud.database.write() as connection:
        audit(connection, caller, "took", "a backup")
    headers = {"Content-Disposition": f'attachment; filename="sixc-{datetime.now(UTC):%Y-%m-%d}.tar"'}
    return StreamingResponse(
        take_backup(cloud.folder, cloud.database), headers=headers, media_type="application/x-tar"
    )


@pages.get("/settings/data")
def storage_page(request: Request, cloud: TheCloud, caller: Admin) -> HTMLResponse:
    stored = storage(cloud, caller)
    deleting = unfinished_deletions(cloud, caller)
    return render(request, "storage/storage.html", caller, stored=stored, deleting=deleting)

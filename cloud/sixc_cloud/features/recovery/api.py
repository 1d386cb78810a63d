"""After a restore: what it did and lost, confirming access, and deciding on what the sites have kept."""

from http import HTTPStatus
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from sixc_cloud.features.recovery import decisions, report
from sixc_cloud.features.recovery.kept import Kept
from sixc_cloud.features.recovery.report import RestoreReport
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller
from sixc_cloud.platform.auth.credentials import confirm_access
from sixc_cloud.platform.auth.users import find_user
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.errors import NotFoundError
from sixc_cloud.platform.web.dependencies import Admin, TheCloud
from sixc_cloud.platform.web.render import page_router, render

router = APIRouter(prefix="/api/recovery", tags=["storage"])
pages = page_router()


class Confirmation(BaseModel, extra="forbid"):
    users: Annotated[list[str], Field(max_length=10_000, description="By name.")] = []
    tokens: Annotated[list[int], Field(max_length=10_000, description="By id.")] = []


@router.get("")
def recovery(cloud: TheCloud, caller: Admin) -> RestoreReport | None:
    """The latest restore, or null if there has been none."""
    with cloud.database.read() as connection:
        return report.restore_report(connection, cloud.features, caller.at)


@router.post("/confirm", status_code=HTTPStatus.NO_CONTENT)
def confirm(cloud: TheCloud, caller: Admin, wanted: Confirmation) -> None:
    """Let users and tokens work again, with their sessions. A user's token needs its user confirmed too."""
    with cloud.database.write() as connection:
        tokens = {each.id: each.name for each in report.suspended(connection, caller.at)[1]}
        if unknown := set(wanted.tokens) - tokens.keys():
            raise NotFoundError(f"no token {min(unknown)} is suspended: `sixc recovery show` lists them")
        users = [find_user(connection, name) for name in wanted.users]
        confirm_access(connection, [each.id for each in users], wanted.tokens)
        for subject in [f"user {each.name}" for each in users] + [
            f"token {tokens[n]}" for n in wanted.tokens
        ]:
            audit(connection, caller, "confirmed", subject, "after a restore")


@router.post("/differences/{difference_id}/keep", status_code=HTTPStatus.NO_CONTENT)
def keep(cloud: TheCloud, caller: Admin, difference_id: int) -> None:
    """A tag's layer or a rule is stored again. A model stays until the next deploy of its name."""
    with cloud.database.write() as connection:
        decisions.keep(connection, caller, _decide(cloud, connection, caller, difference_id, "kept"))
    _announce(cloud)


@router.post("/differences/{difference_id}/discard", status_code=HTTPStatus.NO_CONTENT)
def discard(cloud: TheCloud, caller: Admin, difference_id: int) -> None:
    """Send those machines what the store has instead. That may take an interlock or an alert away."""
    with cloud.database.write() as connection:
        decisions.discard(connection, _decide(cloud, connection, caller, difference_id, "discarded"))
    _announce(cloud)


def _decide(
    cloud: Cloud, connection: sa.Connection, caller: Caller, difference_id: int, action: str
) -> list[Kept]:
    for group in report.differences(connection, cloud.features, caller.at):
        if (shown := report.describe(group)).id == difference_id:
            audit(
                connection, caller, action, shown.summary.partition(";")[0], f"on {', '.join(shown.machines)}"
            )
            return group
    raise NotFoundError(f"there is no difference {difference_id}: `sixc recovery show` lists them")


def _announce(cloud: Cloud) -> None:
    cloud.uplinks.refresh()
    cloud.live.publish("status", None, {})


@pages.get("/settings/recovery")
def recovery_page(request: Request, cloud: TheCloud, caller: Admin) -> HTMLResponse:
    return render(request, "recovery/recovery.html", caller, report=recovery(cloud, caller))

"""The pages for one's own account, users, API tokens and the audit log."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from sixc_cloud.platform.auth.audit import list_audit
from sixc_cloud.platform.auth.credentials import list_tokens
from sixc_cloud.platform.auth.passwords import MIN_LENGTH
from sixc_cloud.platform.auth.users import list_users, user_by_id
from sixc_cloud.platform.web.dependencies import Admin, TheCloud, Viewer
from sixc_cloud.platform.web.render import menus, page_router, render

router = page_router("/settings")

_ENTRIES_PER_PAGE = 100


@router.get("/account")
def account(cloud: TheCloud, caller: Viewer, request: Request) -> Response:
    with cloud.database.read() as connection:
        user = user_by_id(connection, caller.user_id)
    return render(request, "accounts/account.html", caller, user=user and user.name, min_length=MIN_LENGTH)


@router.get("/users")
def users(cloud: TheCloud, caller: Admin, request: Request) -> Response:
    with cloud.database.read() as connection:
        everyone, own = list_users(connection), user_by_id(connection, caller.user_id)
    return render(
        request, "accounts/users.html", caller, users=everyone, own=own and own.name, min_length=MIN_LENGTH
    )


@router.get("/tokens")
def tokens(cloud: TheCloud, caller: Viewer, request: Request) -> Response:
    with cloud.database.read() as connection:
        return render(
            request, "accounts/tokens.html", caller, tokens=list_tokens(connection, caller), url=cloud.urls[0]
        )


@router.get("/audit")
def audit_log(
    cloud: TheCloud,
    caller: Admin,
    request: Request,
    search: Annotated[str, Query(max_length=200)] = "",
    before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
) -> Response:
    with cloud.database.read() as connection:
        found = list_audit(connection, search, before, _ENTRIES_PER_PAGE + 1)
    entries, more = found[:_ENTRIES_PER_PAGE], len(found) > _ENTRIES_PER_PAGE
    return render(request, "accounts/audit.html", caller, entries=entries, more=more, search=search)


@router.get("")
def settings(cloud: TheCloud, caller: Viewer) -> Response:
    """It leads to the first page that the caller may see."""
    links = menus(cloud.features)["settings"]
    return RedirectResponse(next((link.path for link in links if caller.role >= link.role), "/"))

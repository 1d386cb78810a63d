"""Signing in: with a password, a token or a link. Whoever comes first is led to make an account."""

import re
from http import HTTPStatus
from typing import Annotated

from fastapi import Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from sixc_cloud.features.accounts.api import NewUser, add_user
from sixc_cloud.platform.auth import credentials
from sixc_cloud.platform.auth.audit import audit
from sixc_cloud.platform.auth.caller import Caller, Role
from sixc_cloud.platform.auth.passwords import MIN_LENGTH
from sixc_cloud.platform.auth.users import find_user, has_users
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.errors import ThrottledError
from sixc_cloud.platform.web.dependencies import Admin, TheCloud, address_of, cookie_name
from sixc_cloud.platform.web.render import page_router, render
from sixc_core.errors import RefusedError

router = page_router()

Field = Annotated[str, Form()]

# Not `//host` or `/\host`, which a browser takes for another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def sign_in_page(cloud: TheCloud, request: Request) -> Response:
    return _form(cloud, request)


@router.post("/login")
def sign_in(
    cloud: TheCloud, request: Request, name: Field = "", password: Field = "", token: Field = ""
) -> Response:
    try:
        if token:
            caller = cloud.authenticator.by_secret(token.strip(), credentials.TOKENS)
        else:
            caller = cloud.authenticator.by_password(name[:200], password, address_of(request))
        if not caller:
            raise RefusedError("the token is wrong, expired or revoked")
    except (RefusedError, ThrottledError) as error:
        status = HTTPStatus.FORBIDDEN if isinstance(error, RefusedError) else HTTPStatus.TOO_MANY_REQUESTS
        return _form(cloud, request, str(error), status, name=name, with_token=bool(token))
    with cloud.database.read() as connection:
        first = caller.is_admin and not has_users(connection)
    onward = RedirectResponse("/welcome" if first else _wanted(request), HTTPStatus.SEE_OTHER)
    return _with_session(cloud, request, caller, onward)


@router.get("/login/{secret}")
def sign_in_by_link(cloud: TheCloud, request: Request, secret: str) -> Response:
    if caller := cloud.authenticator.by_secret(secret, ["link"]):
        return _with_session(cloud, request, caller, RedirectResponse(_wanted(request), HTTPStatus.SEE_OTHER))
    return _form(cloud, request, "this link has expired or has been revoked", HTTPStatus.FORBIDDEN)


@router.get("/welcome")
def welcome(caller: Admin, request: Request) -> Response:
    return render(request, "accounts/welcome.html", caller, min_length=MIN_LENGTH)


@router.post("/welcome")
def make_own_account(cloud: TheCloud, caller: Admin, request: Request, new: NewUser) -> Response:
    """The browser goes on as the new user."""
    add_user(cloud, caller, new)
    with cloud.database.read() as connection:
        user = find_user(connection, new.name)
    return _with_session(
        cloud, request, Caller(user.name, Role(user.role), caller.at, user.id), JSONResponse({})
    )


def _form(
    cloud: Cloud,
    request: Request,
    problem: str = "",
    status: int = HTTPStatus.OK,
    *,
    name: str = "",
    with_token: bool = False,
) -> Response:
    with cloud.database.read() as connection:
        first = not has_users(connection)
    with_token = with_token or first or "token" in request.query_params
    context = {"problem": problem, "name": name, "first": first, "with_token": with_token}
    return render(
        request, "accounts/sign_in.html", None, status_code=status, wanted=_wanted(request), **context
    )


def _wanted(request: Request) -> str:
    path = request.query_params.get("next", "")
    return path if _OWN_PATH.fullmatch(path) else "/"


def _with_session(cloud: Cloud, request: Request, caller: Caller, response: Response) -> Response:
    with cloud.database.write() as connection:
        secret = credentials.open_session(connection, caller)
        audit(connection, caller, "signed in", "", f"from {address_of(request)}")
    encrypted = request.url.scheme == "https" or cloud.urls[0].startswith("https:")
    response.set_cookie(cookie_name(cloud), secret, credentials.SESSION_S, secure=encrypted, httponly=True)
    return response

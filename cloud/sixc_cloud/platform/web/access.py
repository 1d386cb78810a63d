"""What a route depends on: the cloud, and a caller who has the role for it."""

import hmac
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Request
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from sixc_cloud.platform.auth.caller import Caller, Role
from sixc_cloud.platform.auth.credentials import TOKENS
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.web.safeguards import SAFE_METHODS
from sixc_core.errors import RefusedError

__all__ = ["Admin", "Caller", "Operator", "Role", "TheCloud", "Viewer"]

_FOR_PROGRAMS = ("/api/", "/metrics", "/openapi.json")


async def _cloud(connection: HTTPConnection) -> Cloud:
    cloud: Cloud = connection.app.state.cloud
    return cloud


TheCloud = Annotated[Cloud, Depends(_cloud)]


def cookie_name(cloud: Cloud) -> str:
    """Browsers share cookies between the ports of a host, where a second cloud or a demo may run."""
    return f"sixc_{cloud.authority.fingerprint[:4].hex()}"


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


@dataclass(frozen=True)
class Requires:
    role: Role

    def __call__(
        self,
        cloud: TheCloud,
        request: Request,
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> Caller:
        caller = (
            cloud.authenticator.by_secret(bearer.credentials, TOKENS) if bearer else _session(cloud, request)
        )
        if not caller:
            raise _unknown(request, showed_token=bool(bearer))
        request.state.caller = caller
        if caller.role < self.role:
            raise RefusedError(f"this needs the role {self.role.label}, and yours is {caller.role.label}")
        return caller


Viewer = Annotated[Caller, Depends(Requires(Role.VIEWER))]
Operator = Annotated[Caller, Depends(Requires(Role.OPERATOR))]
Admin = Annotated[Caller, Depends(Requires(Role.ADMIN))]


def _session(cloud: Cloud, request: Request) -> Caller | None:
    secret = request.cookies.get(cookie_name(cloud))
    caller = cloud.authenticator.by_secret(secret, ["session"]) if secret else None
    if caller and request.method not in SAFE_METHODS:
        shown = request.headers.get("X-CSRF-Token", "")
        if not hmac.compare_digest(shown.encode(), caller.csrf.encode()):
            raise RefusedError("the X-CSRF-Token header is missing or wrong: reload the page")
    return caller


def _unknown(request: Request, *, showed_token: bool) -> HTTPException:
    path, query = request.url.path, request.url.query
    if request.method == "GET" and not showed_token and not path.startswith(_FOR_PROGRAMS):
        wanted = f"{path}?{query}" if query else path
        login = "/login" if wanted == "/" else f"/login?{urlencode({'next': wanted})}"
        return HTTPException(HTTPStatus.SEE_OTHER, "sign in first", {"Location": login})
    detail = "the token is wrong, expired or revoked" if showed_token else "sign in first, or send a token"
    return HTTPException(HTTPStatus.UNAUTHORIZED, detail, {"WWW-Authenticate": "Bearer"})

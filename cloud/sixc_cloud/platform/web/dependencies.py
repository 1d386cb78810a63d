"""What a route depends on: the cloud, a caller who has the role for it, and the usual parameters."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, NamedTuple
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Path, Query, Request
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import Field

from sixc_cloud.platform.auth.caller import Caller, Role
from sixc_cloud.platform.auth.credentials import TOKENS
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.web.middleware import SAFE_METHODS
from sixc_core.data.instants import EARLIEST, LATEST, parse_instant
from sixc_core.errors import ConfigError, RefusedError

_FOR_PROGRAMS = ("/api/", "/metrics", "/openapi.json")

_TIME_FORMS = "ISO 8601 (UTC unless it has an offset), seconds since 1970, or an age such as `-2h`."
_TIME_HELP = f"{_TIME_FORMS} It is included."

Id = Annotated[int, Path(ge=1, lt=2**31)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10_000_000)]
Names = Annotated[list[Annotated[str, Field(max_length=64)]], Field(max_length=1000)]
Moment = Annotated[str, Field(max_length=64, description=_TIME_FORMS)]
"""A time in a request's body."""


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


class TimeRange(NamedTuple):
    start: int
    end: int


async def _time_range(
    cloud: TheCloud,
    start: Annotated[str, Query(alias="from", description=_TIME_HELP)] = "",
    end: Annotated[str, Query(alias="to", description=_TIME_HELP)] = "",
) -> TimeRange:
    return time_range(start, end, cloud.now())


def time_range(start: str, end: str, now: int) -> TimeRange:
    """An end that is left empty is open."""
    chosen = TimeRange(
        parse_instant(start, now) if start else EARLIEST, parse_instant(end, now) if end else LATEST
    )
    if chosen.start > chosen.end:
        raise ConfigError(f"the range is empty: `from` ({start}) lies after `to` ({end})")
    return chosen


Within = Annotated[TimeRange, Depends(_time_range)]


def spell_scope(**names_by_kind: Sequence[str]) -> str:
    """Such as `tag pumps, device fan`."""
    parts = [f"{kind} {name}" for kind, names in names_by_kind.items() for name in names]
    return ", ".join(parts[:5]) + ", ..." * (len(parts) > 5)

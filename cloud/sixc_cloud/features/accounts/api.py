"""Users, API tokens, sign-in links and the audit log."""

import secrets
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field, StringConstraints

from sixc_cloud.platform.auth import credentials, users
from sixc_cloud.platform.auth.audit import AuditEntry, audit, list_audit
from sixc_cloud.platform.auth.caller import Caller, Role, RoleName
from sixc_cloud.platform.auth.credentials import Grant, TokenStatus
from sixc_cloud.platform.auth.passwords import MAX_LENGTH, hash_password
from sixc_cloud.platform.auth.users import UserStatus
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.times import Instant
from sixc_cloud.platform.web.dependencies import Admin, TheCloud, Viewer, address_of
from sixc_core.data.durations import SECOND
from sixc_core.errors import RefusedError
from sixc_core.trust.tokens import api_token

router = APIRouter(prefix="/api", tags=["accounts"])

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64, pattern=r"^[^\p{C}]*$")
]
Password = Annotated[str, Field(max_length=MAX_LENGTH)]


class NewUser(BaseModel):
    name: Name
    password: Password
    role: RoleName = "viewer"


class UserChange(BaseModel, extra="forbid"):
    role: RoleName | None = None
    password: Password | None = None


class PasswordChange(BaseModel):
    current: Password
    password: Password


class NewToken(BaseModel, extra="forbid"):
    name: Name
    role: RoleName | None = Field(None, description="At most your own, which is the default.")
    valid_s: Annotated[float, Field(gt=0, le=3660 * 86_400)] | None = None


class SignIn(BaseModel):
    name: Name
    password: Password
    token_name: Name = "sixc login"


class NewLink(BaseModel, extra="forbid"):
    valid_s: Annotated[float, Field(gt=0, le=30 * 86_400)] = 86_400
    role: RoleName = "admin"


@dataclass
class Me:
    name: str
    role: RoleName


@dataclass
class IssuedToken:
    id: int
    token: str
    """It is not stored, so this is the only time that it is shown."""


@dataclass
class SignInLink:
    url: str
    expires: Instant


@router.get("/me")
def me(caller: Viewer) -> Me:
    return Me(caller.name, caller.role.label)


@router.put("/me/password", status_code=HTTPStatus.NO_CONTENT)
def change_password(cloud: TheCloud, caller: Viewer, request: Request, change: PasswordChange) -> None:
    """This signs your other browsers out."""
    with cloud.database.read() as connection:
        user = users.user_by_id(connection, caller.user_id)
    if not user:
        raise ConflictError(f"{caller.name} is not a user, and has no password")
    try:
        cloud.authenticator.by_password(user.name, change.current, address_of(request))
    except RefusedError:
        raise RefusedError("the current password is wrong") from None
    password_hash = hash_password(change.password)
    with cloud.database.write() as connection:
        _replace_password(connection, caller, user, password_hash)
    cloud.authenticator.revoked()


@router.post("/login")
def log_in(cloud: TheCloud, request: Request, login: SignIn) -> IssuedToken:
    """An API token for a name and a password."""
    caller = cloud.authenticator.by_password(login.name, login.password, address_of(request))
    return _issue(cloud, caller, NewToken(name=login.token_name, role=None))


@router.post("/logout", status_code=HTTPStatus.NO_CONTENT)
def log_out(cloud: TheCloud, caller: Viewer) -> None:
    """End this session, or revoke this API token. The admin token stays."""
    with cloud.database.write() as connection:
        credentials.revoke(connection, caller.credential_id)
        audit(connection, caller, "signed out", "")
    cloud.authenticator.revoked()


@router.get("/users")
def all_users(cloud: TheCloud, _: Admin) -> list[UserStatus]:
    with cloud.database.read() as connection:
        return users.list_users(connection)


@router.post("/users", status_code=HTTPStatus.CREATED)
def add_user(cloud: TheCloud, caller: Admin, new: NewUser) -> UserStatus:
    password_hash = hash_password(new.password)
    with cloud.database.write() as connection:
        user = users.add_user(connection, new.name, Role.named(new.role), password_hash, caller.at)
        audit(connection, caller, "added", f"user {user.name}", f"as {new.role}")
    return users.describe_user(user)


@router.patch("/users/{name}")
def change_user(cloud: TheCloud, caller: Admin, name: str, change: UserChange) -> UserStatus:
    """A new role holds at once, also for the user's tokens. A new password signs the user out."""
    password_hash = None if change.password is None else hash_password(change.password)
    with cloud.database.write() as connection:
        user = users.find_user(connection, name)
        if change.role and Role.named(change.role) != user.role:
            _not_oneself(caller, user, "change your own role")
            users.set_role(connection, user, Role.named(change.role))
            audit(connection, caller, "changed the role of", f"user {user.name}", f"to {change.role}")
        if password_hash:
            _replace_password(connection, caller, user, password_hash)
        user = users.find_user(connection, name)
    cloud.authenticator.revoked()
    return users.describe_user(user)


@router.delete("/users/{name}", status_code=HTTPStatus.NO_CONTENT)
def remove_user(cloud: TheCloud, caller: Admin, name: str) -> None:
    """This also ends the user's sessions, tokens and live streams."""
    with cloud.database.write() as connection:
        user = users.find_user(connection, name)
        _not_oneself(caller, user, "remove yourself")
        users.remove_user(connection, user)
        audit(connection, caller, "removed", f"user {user.name}")
    cloud.authenticator.revoked()


@router.get("/tokens")
def tokens(cloud: TheCloud, caller: Viewer) -> list[TokenStatus]:
    """Your API tokens and sign-in links or, for an admin, everyone's."""
    with cloud.database.read() as connection:
        return credentials.list_tokens(connection, caller)


@router.post("/tokens", status_code=HTTPStatus.CREATED)
def add_token(cloud: TheCloud, caller: Viewer, new: NewToken) -> IssuedToken:
    return _issue(cloud, caller, new)


@router.delete("/tokens/{token_id}", status_code=HTTPStatus.NO_CONTENT)
def revoke_token(cloud: TheCloud, caller: Viewer, token_id: int) -> None:
    """This also ends its live streams, and the sessions, links and tokens that were made with it."""
    with cloud.database.write() as connection:
        found = [each for each in credentials.list_tokens(connection, caller) if each.id == token_id]
        if not found:
            raise NotFoundError(f"you have no token {token_id}: `sixc token list` shows them")
        credentials.revoke(connection, token_id)
        audit(connection, caller, "revoked", f"token {found[0].name}")
    cloud.authenticator.revoked()


@router.post("/sign-in-links")
def add_sign_in_link(cloud: TheCloud, caller: Admin, new: NewLink | None = None) -> SignInLink:
    """A link that signs in whoever opens it, any number of times. When it expires, so do its sessions."""
    new, secret = new or NewLink(), secrets.token_urlsafe(24)
    expires = caller.at + round(new.valid_s * SECOND)
    with cloud.database.write() as connection:
        link = Grant("link", "sign-in link", Role.named(new.role), expires=expires)
        credentials.grant_through(connection, caller, secret, link)
        audit(connection, caller, "made", "a sign-in link", f"as {new.role}")
    return SignInLink(f"{cloud.urls[0]}/login/{secret}", expires)


@router.get("/audit")
def audit_log(
    cloud: TheCloud,
    _: Admin,
    search: Annotated[str, Query(max_length=200)] = "",
    before: Annotated[int | None, Query(ge=0, lt=2**63, description="An entry's id, for paging.")] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> list[AuditEntry]:
    """Who changed what, newest first."""
    with cloud.database.read() as connection:
        return list_audit(connection, search, before, limit)


def _issue(cloud: Cloud, caller: Caller, new: NewToken) -> IssuedToken:
    role = Role.named(new.role) if new.role else caller.role
    if role > caller.role:
        raise RefusedError(f"a token cannot do more than you can, and your role is {caller.role.label}")
    token = api_token(cloud.authority.fingerprint, secrets.token_bytes(24))
    expires = caller.at + round(new.valid_s * SECOND) if new.valid_s else None
    with cloud.database.write() as connection:
        token_id = credentials.grant_through(
            connection, caller, token, Grant("token", new.name, role, expires=expires)
        )
        audit(connection, caller, "made", f"token {new.name}", f"as {role.label}")
    return IssuedToken(token_id, token)


def _replace_password(
    connection: sa.Connection, caller: Caller, user: users.User, password_hash: str
) -> None:
    users.set_password(connection, user, password_hash)
    credentials.end_sessions(connection, user.id, keep=caller.credential_id)
    audit(connection, caller, "changed the password of", f"user {user.name}")


def _not_oneself(caller: Caller, user: users.User, deed: str) -> None:
    if caller.user_id == user.id:
        raise ConflictError(f"you cannot {deed}: ask another admin, or use the admin token")

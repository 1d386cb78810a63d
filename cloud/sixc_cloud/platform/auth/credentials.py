"""The secrets that callers show: tokens, sign-in links and sessions. Only their digests are stored.

One that was made from another, as a session from a link, ends with it. So does all that a user has.
"""

import hashlib
import hmac
import secrets
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import sqlalchemy as sa

from sixc_cloud.platform.auth.caller import Caller, Role, RoleName
from sixc_cloud.platform.auth.tables import credentials, users
from sixc_cloud.platform.clock.record import proven_time
from sixc_cloud.platform.db.database import add_row
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.platform.errors import SuspendedError
from sixc_cloud.platform.times import Instant
from sixc_core.data.durations import SECOND
from sixc_core.errors import RefusedError

Kind = Literal["admin", "token", "link", "session"]
TOKENS: tuple[Kind, ...] = ("admin", "token")
SESSION_S = 30 * 86_400

_NOTE_USE_EVERY_NS = 3600 * SECOND
_WITH_USER = sa.select(
    credentials,
    users.c.name.label("user"),
    users.c.role.label("user_role"),
    users.c.suspended.label("user_suspended"),
).outerjoin(users)
_BY_DIGEST = _WITH_USER.where(credentials.c.digest == sa.bindparam("digest"))


@dataclass(frozen=True)
class Grant:
    kind: Kind
    label: str
    role: Role
    user_id: int | None = None
    parent_id: int | None = None
    expires: int | None = None


@dataclass(frozen=True)
class Recognised:
    caller: Caller
    use_is_news: bool
    """Its last use is stored only now and then, so that reading costs no write."""


@dataclass
class TokenStatus:
    id: int
    name: str
    role: RoleName
    user: str | None
    created: Instant
    expires: Instant | None
    used: Instant | None
    """To within an hour."""
    suspended: bool
    """By a restore, until an admin confirms it."""


def grant(connection: sa.Connection, secret: str, what: Grant, now: int) -> int:
    connection.execute(credentials.delete().where(credentials.c.expires < proven_time(connection, now)))
    return add_row(connection, credentials, digest=_digest(secret), created=now, **vars(what))


def adopt_admin_token(connection: sa.Connection, token: str, now: int) -> None:
    """A new admin token ends the sessions and links of the one before."""
    others = (credentials.c.kind == "admin") & (credentials.c.digest != _digest(token))
    connection.execute(credentials.delete().where(others))
    if not recognise(connection, token, ["admin"], now):
        grant(connection, token, Grant("admin", "admin token", Role.ADMIN), now)


def grant_through(connection: sa.Connection, caller: Caller, secret: str, what: Grant) -> int:
    """A token or a link. It ends with the one that the caller came by, so none can prolong itself."""
    source = _shown(connection, caller.credential_id)
    if source and source.kind == "session":
        source = _shown(connection, source.parent_id)
    what = replace(what, user_id=caller.user_id)
    # Scripts' tokens outlive a change of the admin token.
    if source and (source.kind, what.kind) != ("admin", "token"):
        ends = min(filter(None, (what.expires, source.expires)), default=None)
        what = replace(what, parent_id=source.id, expires=ends)
    return grant(connection, secret, what, caller.at)


def open_session(connection: sa.Connection, caller: Caller) -> str:
    """The secret for the cookie of a caller who has shown a password, a token or a link."""
    # After a password, the session follows its user's role wherever that goes.
    session = Grant("session", "", Role.ADMIN, caller.user_id, expires=caller.at + SESSION_S * SECOND)
    if source := _shown(connection, caller.credential_id):
        ends = min(filter(None, (session.expires, source.expires)))
        session = replace(session, label=source.label, role=caller.role, parent_id=source.id, expires=ends)
    secret = secrets.token_urlsafe(32)
    grant(connection, secret, session, caller.at)
    return secret


def recognise(connection: sa.Connection, secret: str, kinds: Collection[Kind], now: int) -> Recognised | None:
    row = connection.execute(_BY_DIGEST, {"digest": _digest(secret)}).first()
    if not row or row.kind not in kinds or _has_expired(row, now):
        return None
    if row.suspended or row.user_suspended:
        if row.kind == "session":
            return None
        raise SuspendedError(f"this {row.kind}" if row.suspended else f"the account of {row.user}")
    name = f"{row.user} ({row.label})" if row.user and row.label else row.user or row.label
    csrf = hmac.new(secret.encode(), b"csrf", "sha256").hexdigest() if row.kind == "session" else ""
    caller = Caller(name, _role(row), now, row.user_id, row.id, csrf)
    return Recognised(caller, row.kind in ("token", "link") and (row.used or 0) < now - _NOTE_USE_EVERY_NS)


def is_in_force(connection: sa.Connection, caller: Caller, now: int) -> bool:
    row = connection.execute(_WITH_USER.where(credentials.c.id == caller.credential_id)).first()
    return row is not None and not (_has_expired(row, now) or row.suspended or row.user_suspended)


def note_use(connection: sa.Connection, caller: Caller) -> None:
    connection.execute(
        credentials.update().where(credentials.c.id == caller.credential_id).values(used=caller.at)
    )


def revoke(connection: sa.Connection, credential_id: int | None) -> None:
    """The admin token is revoked by deleting its file."""
    connection.execute(
        credentials.delete().where(credentials.c.id == credential_id, credentials.c.kind != "admin")
    )


def end_sessions(connection: sa.Connection, user_id: int, keep: int | None) -> None:
    theirs = (credentials.c.user_id == user_id) & credentials.c.kind.in_(["session", "link"])
    connection.execute(credentials.delete().where(theirs, credentials.c.id != keep))


def list_tokens(connection: sa.Connection, caller: Caller) -> list[TokenStatus]:
    """The API tokens and sign-in links that the caller may see and revoke: for an admin, everyone's."""
    unexpired = sa.or_(credentials.c.expires.is_(None), credentials.c.expires >= caller.at)
    query = _WITH_USER.where(credentials.c.kind.in_(["token", "link"]), unexpired)
    if not caller.is_admin:
        query = query.where(users.c.id == caller.user_id, users.c.id.is_not(None))
    return [
        TokenStatus(
            row.id, row.label, _role(row).label, row.user, row.created, row.expires, row.used, row.suspended
        )
        for row in connection.execute(query.order_by(credentials.c.id.desc()))
    ]


def suspend_all(connection: sa.Connection, now: int) -> tuple[int, int, int]:
    """After a restore, any of them may have been revoked since. The admin token is the way in.

    Gives the numbers of users, of tokens and links, and of sessions.
    """
    connection.execute(credentials.update().where(credentials.c.kind != "admin").values(suspended=True))
    unexpired = credentials.c.expires.is_(None) | (credentials.c.expires >= now)
    kinds = connection.scalars(sa.select(credentials.c.kind).where(credentials.c.suspended, unexpired)).all()
    sessions = kinds.count("session")
    return connection.execute(users.update().values(suspended=True)).rowcount, len(kinds) - sessions, sessions


def confirm_access(connection: sa.Connection, user_ids: Collection[int], token_ids: Collection[int]) -> None:
    """Sessions come back with the password or the token that opened them."""
    connection.execute(users.update().where(users.c.id.in_(user_ids)).values(suspended=False))
    by_password = credentials.c.user_id.in_(user_ids) & credentials.c.parent_id.is_(None)
    sessions = (credentials.c.kind == "session") & (by_password | credentials.c.parent_id.in_(token_ids))
    chosen = credentials.update().where(credentials.c.id.in_(token_ids) | sessions)
    connection.execute(chosen.values(suspended=False))


def _shown(connection: sa.Connection, credential_id: int | None) -> Row | None:
    if credential_id is None:
        return None
    if row := connection.execute(sa.select(credentials).where(credentials.c.id == credential_id)).first():
        return row
    raise RefusedError("your access has just been revoked")


def _role(row: Row) -> Role:
    return Role(min(row.role, row.user_role or Role.ADMIN))


def _has_expired(row: Row, now: int) -> bool:
    return row.expires is not None and row.expires < now


def _digest(secret: str) -> bytes:
    """Secrets are random and long, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()

"""People's accounts."""

import re
from dataclasses import dataclass

import sqlalchemy as sa

from sixc_cloud.platform.auth.caller import Role, RoleName
from sixc_cloud.platform.auth.tables import users
from sixc_cloud.platform.db.tables import Row
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.times import Instant
from sixc_core.data.names import MAX_NAME_LENGTH, suggest
from sixc_core.errors import ConfigError

User = Row
"""A row of `users`."""

_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]*")


@dataclass
class UserStatus:
    name: str
    role: RoleName
    created: Instant
    suspended: bool
    """By a restore, until an admin confirms the user or sets a new password."""


def plain_name(typed: str) -> str:
    """A phone's keyboard begins with a capital and ends with a space."""
    return typed.strip().lower()


def lookup_user(connection: sa.Connection, name: str) -> User | None:
    name = plain_name(name)
    if not _NAME.fullmatch(name):
        return None
    return connection.execute(sa.select(users).where(users.c.name == name)).first()


def find_user(connection: sa.Connection, name: str) -> User:
    if user := lookup_user(connection, name):
        return user
    names = connection.scalars(sa.select(users.c.name))
    raise NotFoundError(f"no user {name[:80]!r}; {suggest(name[:80], names)}")


def user_by_id(connection: sa.Connection, user_id: int | None) -> User | None:
    return connection.execute(sa.select(users).where(users.c.id == user_id)).first()


def list_users(connection: sa.Connection) -> list[UserStatus]:
    return [describe_user(user) for user in connection.execute(sa.select(users).order_by(users.c.name))]


def describe_user(user: User) -> UserStatus:
    return UserStatus(user.name, Role(user.role).label, user.created, user.suspended)


def has_users(connection: sa.Connection) -> bool:
    return connection.execute(sa.select(users.c.id).limit(1)).first() is not None


def add_user(connection: sa.Connection, name: str, role: Role, password_hash: str, now: int) -> User:
    name = plain_name(name)
    if len(name) > MAX_NAME_LENGTH or not _NAME.fullmatch(name):
        raise ConfigError(
            f"{name[:80]!r} cannot be a user's name: use an e-mail address, "
            f"or up to {MAX_NAME_LENGTH} letters, digits, '.', '_' and '-'"
        )
    if lookup_user(connection, name):
        raise ConflictError(f"there is a user {name} already")
    connection.execute(users.insert().values(name=name, role=role, password=password_hash, created=now))
    return find_user(connection, name)


def set_role(connection: sa.Connection, user: User, role: Role) -> None:
    connection.execute(users.update().where(users.c.id == user.id).values(role=role))


def set_password(connection: sa.Connection, user: User, password_hash: str) -> None:
    connection.execute(
        users.update().where(users.c.id == user.id).values(password=password_hash, suspended=False)
    )


def remove_user(connection: sa.Connection, user: User) -> None:
    """Their sessions, tokens and links go with them."""
    connection.execute(users.delete().where(users.c.id == user.id))

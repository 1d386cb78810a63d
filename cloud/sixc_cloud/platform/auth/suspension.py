"""After a restore, any user may have been removed since, any password changed and any token revoked.

So none of them works until an admin has confirmed it. The admin token is the way in.
"""

from collections.abc import Collection

import sqlalchemy as sa

from sixc_cloud.platform.auth.tables import credentials, users


def suspend_all(connection: sa.Connection, now: int) -> tuple[int, int, int]:
    """Gives the numbers of users, of tokens and links, and of sessions."""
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

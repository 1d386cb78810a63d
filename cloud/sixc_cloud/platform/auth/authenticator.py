"""Turning a password or a secret into a caller, and noticing when that caller's access has ended."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from contextlib import aclosing, suppress

import sqlalchemy as sa

from sixc_cloud.platform.auth import credentials
from sixc_cloud.platform.auth.caller import Caller, Role
from sixc_cloud.platform.auth.passwords import Guesses, matches
from sixc_cloud.platform.auth.users import lookup_user, plain_name
from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.errors import SuspendedError
from sixc_cloud.platform.live.events import Live
from sixc_cloud.platform.live.uplinks import Uplinks
from sixc_core.data.durations import SECOND
from sixc_core.errors import RefusedError

# For an expiry, and for what another process of the same cloud has revoked.
_RECHECK_EVERY_NS = 5 * SECOND


class Authenticator:
    def __init__(
        self,
        database: Database,
        live: Live,
        uplinks: Uplinks,
        admin_token: str,
        now: Callable[[], int],
        ticks: Callable[[], int],
    ) -> None:
        self._database = database
        self._live = live
        self._uplinks = uplinks
        self._now = now
        self._guesses = Guesses(ticks)
        self._revocations = 0
        with database.write() as connection:
            credentials.adopt_admin_token(connection, admin_token, now())

    def by_secret(self, secret: str, kinds: Collection[credentials.Kind]) -> Caller | None:
        with self._database.read() as connection:
            found = credentials.recognise(connection, secret, kinds, self._now())
        if found and found.use_is_news:
            # A full disk must not keep anyone from looking.
            with suppress(sa.exc.DBAPIError), self._database.write() as connection:
                credentials.note_use(connection, found.caller)
        return found.caller if found else None

    def by_password(self, name: str, password: str, address: str) -> Caller:
        name = plain_name(name)
        self._guesses.count(name, address)
        with self._database.read() as connection:
            user = lookup_user(connection, name)
        if not matches(password, user.password if user else None) or not user:
            raise RefusedError("the name or the password is wrong")
        self._guesses.forgive(name, address)
        if user.suspended:
            raise SuspendedError("your account")
        return Caller(user.name, Role(user.role), self._now(), user.id)

    def revoked(self) -> None:
        """Call after committing the end of anyone's access."""
        self._revocations += 1
        self._uplinks.refresh()  # with a new checkpoint, the sites can tell a store from before this
        self._live.publish("ping", None, {})  # wakes every stream, which then checks

    async def while_allowed(
        self, caller: Caller, stream: AsyncGenerator[bytes, None]
    ) -> AsyncIterator[bytes]:
        """An endless response, for as long as the caller's token or session holds."""
        revocations, checked = -1, caller.at
        async with aclosing(stream):
            async for block in stream:
                if revocations != self._revocations or abs(self._now() - checked) > _RECHECK_EVERY_NS:
                    revocations, checked = self._revocations, self._now()
                    if not await asyncio.to_thread(self._is_in_force, caller):
                        return
                yield block

    def _is_in_force(self, caller: Caller) -> bool:
        with self._database.read() as connection:
            return credentials.is_in_force(connection, caller, self._now())

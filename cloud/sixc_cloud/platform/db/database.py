"""Opening the database, bringing it to this version's schema, and its two kinds of transaction."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sixc_cloud.platform.db.sqlite import Sqlite
from sixc_core.errors import ConfigError, NewerFormatError, StorageError
from sixc_core.releases.source import how_to_add

_MIGRATIONS = Path(__file__).with_name("migrations")
_URL_HELP = "write --database like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH"


class Backend(Protocol):
    """All that differs between the two databases."""

    engine: sa.Engine
    size_query: str

    def writing(self, scopes: Iterable[str]) -> AbstractContextManager[sa.Connection]: ...
    def lacks_room(self, error: BaseException | None) -> bool: ...
    def disk_folder(self, own: Path) -> Path | None: ...
    def reusable_bytes(self) -> int: ...
    def shrink(self, keep_bytes: int) -> bool: ...


class Database:
    def __init__(self, url: str, *, migrate: bool = True) -> None:
        """A child of the cloud does not `migrate`, which would take the lock that ingest needs."""
        self._backend = _open(url)
        self.engine = self._backend.engine
        self.is_shared = self.engine.dialect.name == "postgresql"
        """Whether other cloud processes may be using it."""
        self.refusals = 0
        """How many writes have failed for lack of room."""
        if migrate:
            self._migrate()
            if isinstance(self._backend, Sqlite):
                self._backend.allow_shrinking()

    def read(self) -> AbstractContextManager[sa.Connection]:
        """One snapshot, which no writer disturbs or waits for."""
        return self.engine.begin()

    @contextmanager
    def write(self, *scopes: str) -> Iterator[sa.Connection]:
        """Durable once the block has ended. No other writer runs meanwhile, in any process.

        Busy writers name the `scopes` that they keep to. They exclude each other only where those meet.
        """
        try:
            with self._backend.writing(scopes) as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            self.refusals += self.lacks_room(error)
            raise

    def lacks_room(self, error: sa.exc.DBAPIError) -> bool:
        return self._backend.lacks_room(error.orig)

    def size_bytes(self) -> int:
        """In use."""
        with self.read() as connection:
            whole = int(connection.exec_driver_sql(self._backend.size_query).scalar_one())
        return whole - self.reusable_bytes()

    def reusable_bytes(self) -> int:
        """Inside its files."""
        return self._backend.reusable_bytes()

    def disk_folder(self, own: Path) -> Path | None:
        """A folder on the disk that holds it, given the cloud's `own`. None if that is another machine's."""
        return self._backend.disk_folder(own)

    def shrink(self, keep_bytes: int) -> bool:
        """One short step of giving reusable room back to the disk. Say whether there is more."""
        return self._backend.shrink(keep_bytes)

    def preallocate(self, size_bytes: int) -> None:
        if isinstance(self._backend, Sqlite):
            self._backend.preallocate(size_bytes)

    def spare_log(self, *, wanted: bool) -> None:
        """Start the write-ahead log over before each write, so that it need not grow."""
        if isinstance(self._backend, Sqlite):
            self._backend.spares_log = wanted

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self) -> None:
        # Here, since Alembic would take a quarter of a child's start-up.
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        try:
            with self.write() as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            if "Can't locate revision" not in str(error):
                raise
            raise NewerFormatError(
                f"{self.engine.url} was written by a newer sixc: upgrade this one"
            ) from None
        except sa.exc.DBAPIError as error:
            raise StorageError(f"cannot open {self.engine.url}: {cause_of(error)}") from None


def local_url(folder: Path) -> str:
    """The database that a data folder has by default."""
    return sa.URL.create("sqlite", database=str(folder.resolve() / "cloud.sqlite")).render_as_string()


def add_row(connection: sa.Connection, table: sa.Table, **fields: object) -> int:
    """Gives its id."""
    return int(connection.execute(table.insert().returning(table.c.id), fields).scalar_one())


def put_row(connection: sa.Connection, table: sa.Table, **fields: object) -> None:
    """Add it, or else set these fields in the row with its key."""
    insert = upsert(connection, table).values(fields)
    connection.execute(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=fields))


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that takes `on_conflict_do_update`."""
    return upsert_for(connection.dialect.name, table)


def upsert_for(dialect: str, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """For a statement that is built once and kept: building one costs more than running it."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def cause_of(error: BaseException) -> str:
    """In one line, and without the statement, whose parameters may be secrets."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def _open(written: str) -> Backend:
    try:
        url = sa.make_url(written)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(f"this is not a database's URL: {_URL_HELP}") from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return Sqlite(url)
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise ConfigError(f"sixc stores in PostgreSQL or in an SQLite file: {_URL_HELP}")
    try:
        from sixc_cloud.platform.db.postgres import Postgres
    except ModuleNotFoundError:
        raise ConfigError(f"PostgreSQL needs psycopg, which {how_to_add('postgres')}") from None
    return Postgres(url)

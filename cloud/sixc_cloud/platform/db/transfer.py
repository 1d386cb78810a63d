"""Copying a whole store to another database: to move to PostgreSQL, and to back one up."""

import sqlalchemy as sa

from sixc_cloud.platform.db.database import Database, cause_of
from sixc_core.errors import StorageError

_ROWS_PER_STEP = {"model_pieces": 50, "chunks": 200}


def copy_store(source: Database, target: Database) -> int:
    """One snapshot, in one transaction, over a target that has no fleet. Gives the number of rows."""
    machines = sa.table("machines", sa.column("id"), sa.column("kind"))
    try:
        with source.read() as reading, target.write() as writing:
            if writing.scalar(sa.select(machines.c.id).where(machines.c.kind != "cloud").limit(1)):
                raise StorageError(f"{target.engine.url} already holds a fleet: choose an empty database")
            pairs = list(zip(_tables(reading), _tables(writing), strict=True))
            for _, table in reversed(pairs):
                writing.execute(table.delete())
            return sum(_copy_table(reading, writing, *pair) for pair in pairs)
    except sa.exc.DBAPIError as error:
        raise StorageError(f"cannot copy the store, and nothing has changed: {cause_of(error)}") from None


def _tables(connection: sa.Connection) -> list[sa.Table]:
    """As the migrations have made them, each after those that it refers to."""
    found = sa.MetaData()
    found.reflect(connection, only=lambda name, _: name != "alembic_version")
    return found.sorted_tables


def _copy_table(reading: sa.Connection, writing: sa.Connection, source: sa.Table, target: sa.Table) -> int:
    # A row that refers to its own table may have the lower id, so those that refer to none go first.
    parents = [key.parent.is_not(None) for key in source.foreign_keys if key.references(source)]
    query = sa.select(source).order_by(*parents, *source.primary_key)
    step, count = _ROWS_PER_STEP.get(source.name, 5000), 0
    for rows in reading.execute(query.execution_options(yield_per=step)).mappings().partitions():
        writing.execute(target.insert(), [dict(row) for row in rows])
        count += len(rows)
    if writing.dialect.name == "postgresql" and (numbered := target.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(target.name, numbered.name)
        writing.execute(sa.select(sa.func.setval(sequence, sa.func.max(numbered))))
    return count

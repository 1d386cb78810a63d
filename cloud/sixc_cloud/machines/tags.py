"""Tags: names for groups of gateways and devices. A tag exists while a machine has it."""

from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, Table, Text

from sixc_cloud.machines.records import Kind, Machine, machines
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import NotFoundError
from sixc_core.data.names import check_machine_name, suggest

tags = Table(
    "tags",
    metadata,
    Column("machine_id", ForeignKey("machines.id"), primary_key=True),
    Column("tag", Text, primary_key=True, index=True),
)

MAX_TAGS = 16


def tagged(connection: sa.Connection, tag: str, kind: Kind | None = None) -> list[Machine]:
    """By name."""
    query = sa.select(machines).join(tags).where(tags.c.tag == tag).order_by(machines.c.name)
    return list(connection.execute(query.where(machines.c.kind == kind) if kind else query))


def find_tagged(connection: sa.Connection, tag: str, kind: Kind | None = None) -> list[Machine]:
    """Likewise, for a tag that a user has typed: it is an error if nothing has it."""
    if found := tagged(connection, tag, kind):
        return found
    known = set(connection.scalars(sa.select(tags.c.tag))) - {tag}
    raise NotFoundError(f"no {kind or 'machine'} has the tag {tag[:80]!r}; {suggest(tag[:80], known)}")


def tags_by_machine(connection: sa.Connection) -> defaultdict[int, list[str]]:
    """Each machine's tags, in order, by its id."""
    found = defaultdict(list)
    for machine_id, tag in sorted(connection.execute(sa.select(tags))):
        found[machine_id].append(tag)
    return found


def tags_of(connection: sa.Connection, machine_id: int) -> list[str]:
    return sorted(connection.scalars(sa.select(tags.c.tag).where(tags.c.machine_id == machine_id)))


def set_tags(connection: sa.Connection, machine_id: int, wanted: Iterable[str]) -> None:
    rows = [{"machine_id": machine_id, "tag": check_machine_name(tag)} for tag in set(wanted)]
    connection.execute(tags.delete().where(tags.c.machine_id == machine_id))
    if rows:
        connection.execute(tags.insert(), rows)

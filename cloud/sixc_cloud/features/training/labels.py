"""Spans of a device's history with a name. They never overlap: the newer takes the time from the older."""

from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text

from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.times import Instant
from sixc_core.data.instants import EARLIEST, LATEST
from sixc_core.errors import ConfigError

labels = Table(
    "labels",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("label", Text, nullable=False),
    Column("fault", Boolean, nullable=False),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Index("labels_by_time", "device_id", "first_time"),
)

NORMAL = "normal"
MAX_LABELS = 10_000
"""Per device."""


@dataclass(frozen=True)
class Label:
    id: int
    start: Instant
    end: Instant
    """The first moment after it."""
    label: str
    fault: bool
    """Whether it is left out when normal is learned."""
    author: str
    created: Instant


_LABELS = sa.select(*(column for column in labels.c if column is not labels.c.device_id))


def list_labels(
    connection: sa.Connection, device_id: int, start: int = EARLIEST, end: int = LATEST
) -> list[Label]:
    """Those that reach into the range, the earliest first."""
    within = (labels.c.device_id == device_id, labels.c.last_time > start, labels.c.first_time <= end)
    return [Label(*row) for row in connection.execute(_LABELS.where(*within).order_by(labels.c.first_time))]


def find_label(connection: sa.Connection, device_id: int, label_id: int) -> Label:
    if row := connection.execute(
        _LABELS.where(labels.c.device_id == device_id, labels.c.id == label_id)
    ).first():
        return Label(*row)
    raise NotFoundError(f"this device has no label {label_id}")


def save_label(connection: sa.Connection, device_id: int, label: Label) -> Label:
    """A new one has the id 0."""
    if label.start >= label.end:
        raise ConfigError("a label must end after it starts")
    if label.fault and label.label == NORMAL:
        raise ConfigError("`normal` cannot be a fault: give the fault a name of its own")
    saved = _write(connection, device_id, label)
    for older in list_labels(connection, device_id, label.start, label.end - 1):
        if older.id != saved.id:
            _give_way(connection, device_id, older, saved)
    if (
        connection.execute(sa.select(sa.func.count()).where(labels.c.device_id == device_id)).scalar_one()
        > MAX_LABELS
    ):
        raise ConflictError(f"a device may have {MAX_LABELS:,} labels: delete some")
    return saved


def delete_label(connection: sa.Connection, label: Label) -> None:
    connection.execute(labels.delete().where(labels.c.id == label.id))


def _give_way(connection: sa.Connection, device_id: int, older: Label, newer: Label) -> None:
    sides = (replace(older, end=newer.start), replace(older, start=newer.end))
    if not (left := [side for side in sides if side.start < side.end]):
        delete_label(connection, older)
    for side, label_id in zip(left, (older.id, 0), strict=False):
        _write(connection, device_id, replace(side, id=label_id))


def _write(connection: sa.Connection, device_id: int, label: Label) -> Label:
    statement = labels.update().where(labels.c.id == label.id) if label.id else labels.insert()
    written = statement.values(
        device_id=device_id,
        first_time=label.start,
        last_time=label.end,
        label=label.label,
        fault=label.fault,
        author=label.author,
        created=label.created,
    )
    return replace(label, id=connection.execute(written.returning(labels.c.id)).scalar_one())

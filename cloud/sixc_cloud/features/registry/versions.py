"""Adding versions to the registry, and finding them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from hashlib import sha256
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text

from sixc_cloud.features.registry.pieces import save_pieces
from sixc_cloud.features.registry.summary import ModelSummary, metadata_of, summarise
from sixc_cloud.machines.events import Deleting
from sixc_cloud.machines.records import Machine, health_of, machines
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.feature import Context
from sixc_cloud.platform.times import Instant
from sixc_core.data.instants import LATEST
from sixc_core.data.names import short_id
from sixc_core.errors import DataError
from sixc_core.protocol.deployment import MAX_DEPLOYED_BYTES
from sixc_models.runtime.metadata import Provenance

model_versions = Table(
    "model_versions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("size_bytes", Integer, nullable=False),
    Column("has_report", Boolean, nullable=False),
    Column("summary", JSON, nullable=False),
    Column("device_id", ForeignKey("machines.id")),  # whose readings it learned from
    Column("channels", JSON, nullable=False),
    Column("first_time", BigInteger),
    Column("last_time", BigInteger),
    Column("settings", JSON, nullable=False),
    Index("model_versions_by_time", "created"),
)

_PREFIX = re.compile(r"[0-9a-f]{4,64}")


@dataclass(frozen=True)
class Origin:
    """What a version was trained on. A range that is left out is taken from the file."""

    device_id: int | None = None
    channels: Sequence[str] = ()
    """The device's channel for each of the model's inputs, in order."""
    first_time: int | None = None
    last_time: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Version:
    id: str
    """The start of `digest`."""
    digest: str
    """The file's SHA-256."""
    name: str
    author: str
    created: Instant
    size_bytes: int
    has_report: bool
    summary: ModelSummary
    device: str
    """Whose stored readings it learned from. Empty for an uploaded file."""
    channels: list[str]
    first_time: Instant | None
    last_time: Instant | None
    settings: dict[str, Any]


def register(
    connection: sa.Connection,
    content: bytes,
    *,
    name: str,
    author: str,
    now: int,
    origin: Origin | None = None,
    report_html: str = "",
) -> str:
    """Gives the digest. A file that is there already keeps its record; a bad one raises DataError."""
    if len(content) > MAX_DEPLOYED_BYTES:
        raise DataError(f"it is larger than {MAX_DEPLOYED_BYTES >> 20} MB, the limit for a deployed model")
    digest, origin = sha256(content).hexdigest(), origin or Origin()
    if connection.scalar(sa.select(sa.exists().where(model_versions.c.digest == digest))):
        return digest
    metadata = metadata_of(content)
    first_time, last_time = _recorded(metadata.training)
    connection.execute(
        model_versions.insert().values(
            digest=digest,
            name=name,
            author=author,
            created=now,
            size_bytes=len(content),
            has_report=bool(report_html),
            summary=msgspec.to_builtins(summarise(metadata)),
            device_id=origin.device_id,
            channels=list(origin.channels),
            first_time=origin.first_time or first_time,
            last_time=origin.last_time or last_time,
            settings=dict(origin.settings),
        )
    )
    save_pieces(connection, digest, "file", content)
    save_pieces(connection, digest, "report", report_html.encode())
    return digest


def list_versions(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = 100, offset: int = 0
) -> list[Version]:
    """Newest first."""
    columns = (column for column in model_versions.c if column.name != "device_id")
    query = (
        sa.select(*columns, sa.func.coalesce(machines.c.name, "").label("device"))
        .select_from(model_versions.outerjoin(machines))
        .where(*conditions)
        .order_by(model_versions.c.created.desc(), model_versions.c.digest)
    )
    return [_version(row._asdict()) for row in connection.execute(query.limit(limit).offset(offset))]


def find_version(connection: sa.Connection, digest_or_prefix: str) -> Version:
    prefix = digest_or_prefix.lower()
    starts_so = model_versions.c.digest.between(prefix.ljust(64, "0"), prefix.ljust(64, "f"))
    found = list_versions(connection, starts_so, limit=2) if _PREFIX.fullmatch(prefix) else []
    if not found:
        raise NotFoundError(f"there is no model {digest_or_prefix[:64]!r}: `sixc model list` shows their ids")
    if len(found) > 1:
        raise ConflictError(f"the ids of several models start with {prefix}: give more of it")
    return found[0]


@dataclass(slots=True)
class Place:
    device: str
    name: str
    role: Literal["active", "shadow"]


@dataclass(slots=True)
class VersionStatus(Version):
    runs_on: list[Place]
    """As the devices last reported."""


def with_places(connection: sa.Connection, versions: Sequence[Version]) -> list[VersionStatus]:
    places = defaultdict(list)
    joined = sa.select(machines.c.name, machines.c.health).where(machines.c.verifier.is_not(None))
    for device in connection.execute(joined.order_by(machines.c.name)):
        for name, state in health_of(device).models.items():
            if state.active:
                places[state.active.digest].append(Place(device.name, name, "active"))
            if state.shadow:
                places[state.shadow.digest].append(Place(device.name, name, "shadow"))
    names = [each.name for each in fields(Version)]
    return [
        VersionStatus(**{name: getattr(version, name) for name in names}, runs_on=places[version.digest])
        for version in versions
    ]


def forget_device(context: Context, device: Machine, _: Deleting) -> None:
    """A model that learned from it may be running elsewhere, and stays."""
    context.connection.execute(model_versions.update().filter_by(device_id=device.id).values(device_id=None))


def _version(fields: dict[str, Any]) -> Version:
    fields.update(id=short_id(fields["digest"]), summary=msgspec.convert(fields["summary"], ModelSummary))
    return Version(**fields)


def _recorded(training: Provenance) -> tuple[int | None, int | None]:
    """A recording without times counts from 0."""
    is_dated = 0 < training.first_ns <= training.last_ns <= LATEST
    return (training.first_ns, training.last_ns) if is_dated else (None, None)

"""Adding versions to the registry, and finding them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import msgspec
import sqlalchemy as sa

from sixc_cloud.features.registry.pieces import save_pieces
from sixc_cloud.features.registry.summary import ModelSummary, metadata_of, summarise
from sixc_cloud.features.registry.tables import model_versions
from sixc_cloud.machines.events import Deleting
from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.errors import ConflictError, NotFoundError
from sixc_cloud.platform.feature import Context
from sixc_cloud.platform.times import Instant
from sixc_core.data.instants import LATEST
from sixc_core.errors import DataError
from sixc_core.protocol.deployment import MAX_DEPLOYED_BYTES
from sixc_models.runtime.metadata import Provenance

_SHORT_LENGTH = 10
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


def short_id(digest: str) -> str:
    return digest[:_SHORT_LENGTH]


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

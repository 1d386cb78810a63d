"""A version's file and report in the store."""

from collections.abc import Iterator
from itertools import count
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, Integer, LargeBinary, Table, Text

from sixc_cloud.platform.db.database import Database
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.errors import NotFoundError

# In pieces, so that neither a download nor a copy of the store holds a whole file in memory.
model_pieces = Table(
    "model_pieces",
    metadata,
    Column("digest", ForeignKey("model_versions.digest", ondelete="CASCADE"), primary_key=True),
    Column("part", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

PIECE_BYTES = 2**17

Part = Literal["file", "report"]


def save_pieces(connection: sa.Connection, digest: str, part: Part, content: bytes) -> None:
    for number, offset in enumerate(range(0, len(content), PIECE_BYTES)):
        piece = content[offset : offset + PIECE_BYTES]
        connection.execute(
            model_pieces.insert(), {"digest": digest, "part": part, "number": number, "content": piece}
        )


def content_of(connection: sa.Connection, digest: str) -> bytes:
    if content := b"".join(connection.scalars(_pieces(digest, "file"))):
        return content
    raise NotFoundError(f"there is no model {digest[:64]!r} in the registry")


def read_piece(connection: sa.Connection, digest: str, offset: int, size: int) -> bytes:
    """Of the file. Shorter at its end, and empty beyond that or for an unknown version."""
    first, skipped = divmod(offset, PIECE_BYTES)
    needed = model_pieces.c.number.between(first, (offset + size - 1) // PIECE_BYTES)
    return b"".join(connection.scalars(_pieces(digest, "file").where(needed)))[skipped : skipped + size]


def stream_pieces(database: Database, digest: str, part: Part) -> Iterator[bytes]:
    """A transaction for each, so that a slow reader holds no connection."""
    for number in count():
        with database.read() as connection:
            piece = connection.scalar(_pieces(digest, part).where(model_pieces.c.number == number))
        if not piece:
            return
        yield piece


def _pieces(digest: str, part: Part) -> sa.Select[bytes]:
    its_own = (model_pieces.c.digest == digest) & (model_pieces.c.part == part)
    return sa.select(model_pieces.c.content).where(its_own).order_by(model_pieces.c.number)

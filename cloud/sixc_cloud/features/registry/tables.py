"""The tables of the model registry."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from sixc_cloud.platform.db.tables import metadata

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

# In pieces, so that neither a download nor a copy of the store holds a whole file in memory.
model_pieces = Table(
    "model_pieces",
    metadata,
    Column("digest", ForeignKey("model_versions.digest", ondelete="CASCADE"), primary_key=True),
    Column("part", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

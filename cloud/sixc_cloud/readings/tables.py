"""The tables of readings."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from sixc_cloud.platform.db.tables import RowId, metadata

streams = Table(
    "streams",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("layout_id", BigInteger, nullable=False),
    Column("layout", LargeBinary, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("latest", LargeBinary, nullable=False),
    Column("finest_span_s", Integer, nullable=False, server_default="60"),  # it has all wider rollups too
    UniqueConstraint("device_id", "layout_id", name="one_stream_per_layout"),
)

chunks = Table(
    "chunks",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("stream_id", ForeignKey("streams.id"), nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("estimated", Boolean, nullable=False),
    Column("stage", Integer, nullable=False),  # a chunks.Stage
    Column("body", LargeBinary, nullable=False),
    Index("chunks_by_time", "stage", "stream_id", "last_time", "first_time", "rows", "estimated"),
)

channels = Table(
    "channels",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("name", Text, nullable=False),
    UniqueConstraint("device_id", "name", name="one_channel_per_name"),
)

rollups = Table(
    "rollups",
    metadata,
    Column("channel_id", ForeignKey("channels.id"), primary_key=True),
    Column("span_s", Integer, primary_key=True),
    Column("start_s", BigInteger, primary_key=True),
    Column("excess", Double, nullable=False, server_default="0"),  # what `sum` lacks of huge values
    Column("count", BigInteger, nullable=False),
    Column("min", Double, nullable=False),
    Column("sum", Double),
    Column("max", Double, nullable=False),
    sqlite_with_rowid=False,
)

retention = Table(
    "retention",
    metadata,
    Column("id", Integer, primary_key=True),  # there is one row
    Column("raw_days", Integer),
    Column("rollup_days", Integer),
    Column("pruned_before", BigInteger),
)

# Those that are confirmed and not finished. Their devices' chunks are not compacted meanwhile.
deletions = Table(
    "deletions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("channels", JSON, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
)

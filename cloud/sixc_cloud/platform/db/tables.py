"""The tables. Times are nanoseconds since 1970, UTC, unless their name says seconds."""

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
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

metadata = MetaData()

# SQLite numbers rows by itself only in a column of exactly this type.
RowId = BigInteger().with_variant(Integer, "sqlite")

machines = Table(
    "machines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("key", Text, nullable=False, unique=True),
    Column("gateway_id", ForeignKey("machines.id"), index=True),
    Column("verifier", Text),  # none until it has joined
    Column("online_until", BigInteger, nullable=False, default=0),
    Column("seen_at", BigInteger),
    Column("health", LargeBinary),
    Column("clash", Boolean, nullable=False, default=False),
    Column("entrance", LargeBinary),
    Column("revoked_at", BigInteger),
    Column("joined_at", BigInteger),
    Column("void_from", BigInteger),  # until `joined_at` it was revoked, and a gateway may hold what it sent
    Column("config_version", Text, nullable=False, server_default=""),
    UniqueConstraint("kind", "name", name="one_machine_per_name"),
)

join_tokens = Table(
    "join_tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("machine_id", ForeignKey("machines.id"), nullable=False),
    Column("gateway_id", ForeignKey("machines.id")),  # the site that a device may join
    Column("expires", BigInteger, nullable=False),
    Column("used_by", Text),  # a verifier
)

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

# As text, since SQLite uses a partial index only for a query with the same literals.
UNSETTLED = text("(missing > 0 OR ended = 0)")

tallies = Table(
    "tallies",
    metadata,
    Column("device_id", ForeignKey("machines.id"), primary_key=True),
    Column("run", BigInteger, primary_key=True),
    Column("layout_id", BigInteger, primary_key=True),
    Column("ranges", LargeBinary, nullable=False),
    Column("missing", BigInteger, nullable=False),  # readings, as is `shed`, which is part of it
    Column("shed", BigInteger, nullable=False),
    Column("ended", Integer, nullable=False),  # the same in all of a run's rows
    Column("last_time", BigInteger),
    Index(
        "tallies_unsettled",
        "device_id",
        "run",
        "ended",
        "missing",
        "shed",
        "last_time",
        sqlite_where=UNSETTLED,
        postgresql_where=UNSETTLED,
    ),
    sqlite_with_rowid=False,
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("incident", BigInteger, nullable=False),
    Column("rule", Text, nullable=False),
    Column("severity", Text, nullable=False),
    Column("fired_at", BigInteger, nullable=False),
    Column("resolved_at", BigInteger),
    Column("estimated", Boolean, nullable=False),
    Column("message", Text, nullable=False),
    Column("advice", Text, nullable=False),
    Column("inputs", JSON, nullable=False),
    Column("causes", JSON, nullable=False),
    Column("start_known", Boolean, nullable=False, default=True),  # false while only its end has arrived
    Column("end_assumed", Boolean, nullable=False, server_default=false()),  # its own end has not arrived
    Column("by_cloud", Boolean, nullable=False, default=False),  # open while a survey finds it
    Column("by_agent", Boolean, nullable=False, server_default=false()),
    Column("acknowledged_at", BigInteger),
    Column("acknowledged_by", Text, nullable=False, default=""),
    Column("verdict", Boolean),
    Column("verdict_at", BigInteger),
    Column("verdict_by", Text, nullable=False, server_default=""),
    UniqueConstraint("device_id", "incident", name="one_alert_per_incident"),
    Index("alerts_by_time", "fired_at"),
    Index("alerts_by_end", "resolved_at", "device_id"),
    Index("alerts_by_device", "device_id", "fired_at"),
    Index("alerts_by_rule", "rule", "fired_at"),
)

commands = Table(
    "commands",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("action", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("level", Double, nullable=False),
    Column("hold_s", Double),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Index("commands_by_device", "device_id", "created"),
)

notices = Table(
    "notices",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False, index=True),
    Column("time", BigInteger, nullable=False),
    Column("message", Text, nullable=False),
)

retention = Table(
    "retention",
    metadata,
    Column("id", Integer, primary_key=True),  # there is one row
    Column("raw_days", Integer),
    Column("rollup_days", Integer),
    Column("pruned_before", BigInteger),
)

shared_secrets = Table(
    "shared_secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

"""The tables that see a cloud through a restore."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Integer, LargeBinary, Table, Text

from sixc_cloud.platform.db.tables import metadata

# The newest that each site has been sent.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("gateway_id", ForeignKey("machines.id"), primary_key=True),
    Column("number", BigInteger, nullable=False),
)

restores = Table(
    "restores",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("back_to", BigInteger),  # the last that the store had heard or done
    Column("noticed_by", Text, nullable=False),  # empty for `sixc cloud restore`
    Column("notes", JSON, nullable=False),
    Column("missing_before", JSON, nullable=False),  # readings, by device id
)

# Where a site is not sent what the store wants, since it may have something newer.
kept_orders = Table(
    "kept_orders",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("machine_id", ForeignKey("machines.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("accepted", Boolean, nullable=False),
    sqlite_autoincrement=True,  # people type these ids
)

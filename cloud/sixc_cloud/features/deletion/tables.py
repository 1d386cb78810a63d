"""The table of deletions that have been confirmed and are not finished."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Integer, Table

from sixc_cloud.platform.db.tables import metadata

deletions = Table(
    "deletions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("channels", JSON, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
)

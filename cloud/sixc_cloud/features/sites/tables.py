"""The tables of what gateways report about their links and sources."""

from sqlalchemy import BigInteger, Column, ForeignKey, Integer, LargeBinary, Table

from sixc_cloud.platform.db.tables import metadata

sites = Table(
    "sites",
    metadata,
    Column("gateway_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("report", LargeBinary),
    Column("reported_at", BigInteger),
    Column("watched_until", BigInteger),
)

link_days = Table(
    "link_days",
    metadata,
    Column("gateway_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("day", Integer, primary_key=True),  # since 1970, UTC
    Column("sent", BigInteger, nullable=False),
    Column("received", BigInteger, nullable=False),
)

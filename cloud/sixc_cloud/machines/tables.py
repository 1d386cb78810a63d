"""The tables of gateways and devices."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from sixc_cloud.platform.db.tables import metadata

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

tags = Table(
    "tags",
    metadata,
    Column("machine_id", ForeignKey("machines.id"), primary_key=True),
    Column("tag", Text, primary_key=True, index=True),
)

# The gateway of a site that a device has left may still hold readings of it.
former_sites = Table(
    "former_sites",
    metadata,
    Column("device_id", ForeignKey("machines.id"), primary_key=True),
    Column("gateway_id", ForeignKey("machines.id"), primary_key=True),
)

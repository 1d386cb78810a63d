"""The tables of accounts, the audit log and the secrets that a cloud's processes share."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Integer, LargeBinary, Table, Text, false

from sixc_cloud.platform.db.tables import RowId, metadata

users = Table(
    "users",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Integer, nullable=False),
    Column("password", Text, nullable=False),  # its Argon2 hash
    Column("created", BigInteger, nullable=False),
    Column("suspended", Boolean, nullable=False, server_default=false()),  # by a restore
)

credentials = Table(
    "credentials",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("role", Integer, nullable=False),  # the most it may do; its user's role also limits it
    Column("user_id", ForeignKey("users.id", ondelete="CASCADE"), index=True),
    Column("parent_id", ForeignKey("credentials.id", ondelete="CASCADE"), index=True),
    Column("created", BigInteger, nullable=False),
    Column("expires", BigInteger),
    Column("used", BigInteger),
    Column("suspended", Boolean, nullable=False, server_default=false()),  # by a restore
    sqlite_autoincrement=True,  # a revoked id never comes back
)

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("author", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("detail", Text, nullable=False),
)


shared_secrets = Table(
    "shared_secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

"""The tables of config layers, and of their pushes to a tag."""

from sqlalchemy import JSON, BigInteger, Column, Float, ForeignKey, Integer, Table, Text

from sixc_cloud.features.staging.records import change_columns, step_columns
from sixc_cloud.platform.db.tables import metadata

# Every version of every layer. A row has a device or a tag.
config_versions = Table(
    "config_versions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), index=True),
    Column("tag", Text, index=True),
    Column("version", Integer, nullable=False),  # counted for each layer
    Column("toml", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
)

# Each device's own file, as it last reported it.
local_configs = Table(
    "local_configs",
    metadata,
    Column("device_id", ForeignKey("machines.id"), primary_key=True),
    Column("toml", Text, nullable=False),
)

# The versions of a push are those of the tag's layer, and 0 is none.
config_pushes = Table(
    "config_pushes",
    metadata,
    *change_columns(),
    Column("tag", Text, nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("previous", Integer, nullable=False),  # what a roll-back restores
    Column("in_force", Integer, nullable=False),  # for a device that has no part in the push
    Column("trial_s", Float, nullable=False),
)

config_push_steps = Table(
    "config_push_steps",
    metadata,
    Column("push_id", ForeignKey("config_pushes.id", ondelete="CASCADE"), primary_key=True),
    Column("device_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    *step_columns(),
    Column("old_version", Integer, nullable=False),  # what it has until its turn, and after a failure
    Column("rank", Integer, nullable=False),
    Column("watch", JSON),
)

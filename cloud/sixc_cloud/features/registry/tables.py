"""The tables of the model registry and of roll-outs."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table, Text

from sixc_cloud.features.staging.columns import change_columns, step_columns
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

rollouts = Table(
    "rollouts",
    metadata,
    *change_columns(),
    Column("name", Text, nullable=False),
    Column("attempt", BigInteger, nullable=False),
    Column("inputs", JSON, nullable=False),
)

rollout_steps = Table(
    "rollout_steps",
    metadata,
    Column("rollout_id", ForeignKey("rollouts.id", ondelete="CASCADE"), primary_key=True),
    Column("device_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("digest", Text, nullable=False, index=True),  # no link: the record outlives a deleted version
    Column("trial_windows", BigInteger, nullable=False),
    *step_columns(),
    Column("shadow_trial", JSON),
    Column("active_trial", JSON),
    Index("rollout_steps_by_device", "device_id", "state"),
)

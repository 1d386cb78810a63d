"""The tables of roll-outs."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Index, Table, Text

from sixc_cloud.features.staging.records import change_columns, step_columns
from sixc_cloud.platform.db.tables import metadata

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

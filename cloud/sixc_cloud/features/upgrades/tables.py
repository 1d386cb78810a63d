"""The tables of upgrades to a new release of sixc."""

from sqlalchemy import Column, ForeignKey, Table, Text

from sixc_cloud.features.staging.columns import change_columns, step_columns
from sixc_cloud.platform.db.tables import metadata

upgrades = Table(
    "upgrades",
    metadata,
    *change_columns(),
    Column("version", Text, nullable=False),
    Column("scope", Text, nullable=False),
)

upgrade_steps = Table(
    "upgrade_steps",
    metadata,
    Column("upgrade_id", ForeignKey("upgrades.id", ondelete="CASCADE"), primary_key=True),
    Column("machine_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    *step_columns(),
)

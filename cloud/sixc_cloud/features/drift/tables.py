"""The table of what devices report about their models' inputs."""

from sqlalchemy import Column, ForeignKey, LargeBinary, Table, Text

from sixc_cloud.platform.db.tables import metadata

input_reports = Table(
    "input_reports",
    metadata,
    Column("device_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("model", Text, primary_key=True),
    Column("report", LargeBinary, nullable=False),  # the latest InputReport
)

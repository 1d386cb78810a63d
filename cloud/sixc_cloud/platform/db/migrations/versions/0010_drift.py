"""What devices report of their models' inputs."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "input_reports",
        sa.Column(
            "device_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("report", sa.LargeBinary, nullable=False),
    )

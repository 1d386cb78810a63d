"""What the cloud needs to keep alerts and protections in force through faults."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("end_assumed", sa.Boolean, nullable=False, server_default=sa.false()))

"""What gateways report about their links and sources."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "sites",
        sa.Column(
            "gateway_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("report", sa.LargeBinary),
        sa.Column("reported_at", sa.BigInteger),
        sa.Column("watched_until", sa.BigInteger),
    )
    op.create_table(
        "link_days",
        sa.Column(
            "gateway_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("day", sa.Integer, primary_key=True),
        sa.Column("sent", sa.BigInteger, nullable=False),
        sa.Column("received", sa.BigInteger, nullable=False),
    )

"""Upgrades of gateways and devices."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "upgrades",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "upgrade_steps",
        sa.Column(
            "upgrade_id", sa.Integer, sa.ForeignKey("upgrades.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column(
            "machine_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("first", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )

"""The model registry, roll-outs, and which alerts an agent raised."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    _create_registry()
    _create_rollouts()
    op.add_column("alerts", sa.Column("by_agent", sa.Boolean, nullable=False, server_default=sa.false()))


def _create_registry() -> None:
    op.create_table(
        "model_versions",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("size_bytes", sa.Integer, nullable=False),
        sa.Column("has_report", sa.Boolean, nullable=False),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("device_id", sa.Integer, sa.ForeignKey("machines.id")),
        sa.Column("channels", sa.JSON, nullable=False),
        sa.Column("first_time", sa.BigInteger),
        sa.Column("last_time", sa.BigInteger),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Index("model_versions_by_time", "created"),
    )
    op.create_table(
        "model_pieces",
        sa.Column(
            "digest", sa.Text, sa.ForeignKey("model_versions.digest", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("part", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )


def _create_rollouts() -> None:
    op.create_table(
        "rollouts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("attempt", sa.BigInteger, nullable=False),
        sa.Column("inputs", sa.JSON, nullable=False),
    )
    op.create_table(
        "rollout_steps",
        sa.Column(
            "rollout_id", sa.Integer, sa.ForeignKey("rollouts.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column(
            "device_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("digest", sa.Text, nullable=False, index=True),
        sa.Column("trial_windows", sa.BigInteger, nullable=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("canary", sa.Boolean, nullable=False),
        sa.Column("proven", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("shadow_trial", sa.JSON),
        sa.Column("active_trial", sa.JSON),
        sa.Index("rollout_steps_by_device", "device_id", "state"),
    )

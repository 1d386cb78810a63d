"""What the cloud needs to keep alerts and protections in force through faults."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    _prepare_for_restores()
    op.add_column("rollups", sa.Column("excess", sa.Double, nullable=False, server_default="0"))
    op.create_table(
        "deletions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("device_id", sa.Integer, sa.ForeignKey("machines.id"), nullable=False),
        sa.Column("channels", sa.JSON, nullable=False),
        sa.Column("first_time", sa.BigInteger, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
    )
    op.add_column("alerts", sa.Column("end_assumed", sa.Boolean, nullable=False, server_default=sa.false()))
    _stage_alike()
    _add_config_pushes()
    _add_clock_record()


def _add_clock_record() -> None:
    op.create_table(
        "clock_record",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.add_column("mutes", sa.Column("from_now", sa.Boolean, nullable=False, server_default=sa.false()))


def _stage_alike() -> None:
    """Upgrades take the columns and the states of roll-outs."""
    for changes, steps in ("rollouts", "rollout_steps"), ("upgrades", "upgrade_steps"):
        op.add_column(changes, sa.Column("halted_by", sa.Text, nullable=False, server_default=""))
        op.add_column(steps, sa.Column("silence", sa.Text, nullable=False, server_default=""))
    op.execute('ALTER TABLE upgrade_steps RENAME COLUMN "first" TO canary')
    op.add_column("upgrade_steps", sa.Column("since", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("upgrade_steps", sa.Column("proven", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("UPDATE upgrade_steps SET state = 'watched' WHERE state = 'asked'")
    op.execute("UPDATE upgrade_steps SET state = 'active', proven = TRUE WHERE state = 'done'")


def _add_config_pushes() -> None:
    op.create_table(
        "config_pushes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("halted_by", sa.Text, nullable=False, server_default=""),
        sa.Column("tag", sa.Text, nullable=False, index=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("previous", sa.Integer, nullable=False),
        sa.Column("in_force", sa.Integer, nullable=False),
        sa.Column("trial_s", sa.Float, nullable=False),
    )
    op.create_table(
        "config_push_steps",
        sa.Column(
            "push_id", sa.Integer, sa.ForeignKey("config_pushes.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column(
            "device_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("canary", sa.Boolean, nullable=False),
        sa.Column("proven", sa.Boolean, nullable=False),
        sa.Column("silence", sa.Text, nullable=False, server_default=""),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("old_version", sa.Integer, nullable=False),
        sa.Column("rank", sa.Integer, nullable=False),
        sa.Column("watch", sa.JSON),
    )


def _prepare_for_restores() -> None:
    for table in ("users", "credentials"):
        op.add_column(table, sa.Column("suspended", sa.Boolean, nullable=False, server_default=sa.false()))
    for column in ("joined_at", "void_from"):
        op.add_column("machines", sa.Column(column, sa.BigInteger))
    op.create_table(
        "checkpoints",
        sa.Column("gateway_id", sa.Integer, sa.ForeignKey("machines.id"), primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "restores",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("back_to", sa.BigInteger),
        sa.Column("noticed_by", sa.Text, nullable=False),
        sa.Column("notes", sa.JSON, nullable=False),
        sa.Column("missing_before", sa.JSON, nullable=False),
    )
    op.create_table(
        "kept_orders",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("machine_id", sa.Integer, sa.ForeignKey("machines.id"), nullable=False, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("accepted", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )

"""Rules made in the browser, mutes and notifications."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "site_rules",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("device_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE")),
        *_required(sa.Text, "tag", "when", "clear", "severity", "advice"),
        *_required(sa.Double, "for_s", "clear_for_s"),
        *_required(sa.Boolean, "enabled"),
    )
    op.create_table(
        "mutes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("machine_id", sa.Integer, sa.ForeignKey("machines.id", ondelete="CASCADE")),
        *_required(sa.Text, "tag", "rule", "reason", "author"),
        *_required(sa.BigInteger, "starts"),
        sa.Column("ends", sa.BigInteger),
        sa.Column("weekly", sa.JSON),
    )
    op.create_table(
        "notification_targets",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        *_required(sa.Text, "service", "url", "min_severity", "error"),
        *_required(sa.Boolean, "all_clear"),
        *_required(sa.Integer, "failures"),
        *_required(sa.BigInteger, "retry_at", "claimed_until"),
        sa.Column("sent_at", sa.BigInteger),
    )
    op.create_table(
        "notifications",
        sa.Column("alert_id", sa.Integer, sa.ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
        sa.Column(
            "target_id",
            sa.Integer,
            sa.ForeignKey("notification_targets.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        *_required(sa.BigInteger, "queued"),
        *_required(sa.Text, "state"),
        sa.Column("due", sa.BigInteger),
        sa.Column("sent_at", sa.BigInteger),
    )
    op.create_index("notifications_by_due", "notifications", ["target_id", "due"])
    op.create_table(
        "alert_settings",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *_required(sa.Integer, "grace_s"),
    )


def _required(kind: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]

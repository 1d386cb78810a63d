"""Labels, verdicts on alerts, trainings and their schedules."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("verdict", sa.Boolean))
    op.add_column("alerts", sa.Column("verdict_at", sa.BigInteger))
    op.add_column("alerts", sa.Column("verdict_by", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "labels",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("device_id", sa.Integer, sa.ForeignKey("machines.id"), nullable=False),
        sa.Column("first_time", sa.BigInteger, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("fault", sa.Boolean, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Index("labels_by_time", "device_id", "first_time"),
    )
    _create_trainings()


def _create_trainings() -> None:
    op.create_table(
        "trainings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("recipe", sa.JSON, nullable=False),
        sa.Column("first_time", sa.BigInteger, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("deploy", sa.Boolean, nullable=False),
        sa.Column("retraining_id", sa.Integer),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("finished", sa.BigInteger, index=True),
        sa.Column("rollout_id", sa.Integer),
    )
    op.create_table(
        "training_steps",
        sa.Column("training_id", sa.Integer, sa.ForeignKey("trainings.id"), primary_key=True),
        sa.Column("device_id", sa.Integer, sa.ForeignKey("machines.id"), primary_key=True),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("notes", sa.JSON, nullable=False),
        sa.Column("digest", sa.Text),
    )
    op.create_table(
        "retrainings",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("device_id", sa.Integer, sa.ForeignKey("machines.id")),
        sa.Column("tag", sa.Text, nullable=False),
        sa.Column("every_s", sa.BigInteger, nullable=False),
        sa.Column("look_back_s", sa.BigInteger, nullable=False),
        sa.Column("due", sa.BigInteger, nullable=False),
        sa.Column("training_id", sa.Integer, sa.ForeignKey("trainings.id")),
        sa.Column("author", sa.Text, nullable=False),
    )

"""How long readings are kept."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    retention = op.create_table(
        "retention",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("raw_days", sa.Integer),
        sa.Column("rollup_days", sa.Integer),
        sa.Column("pruned_before", sa.BigInteger),
    )
    op.bulk_insert(retention, [{"id": 1}])

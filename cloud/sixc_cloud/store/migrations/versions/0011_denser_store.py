"""A stream's rollups follow its rate. Those that exist keep theirs, and gain the spans between."""

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_FROM_FINER_S = {15: 3, 300: 60, 3600: 900, 86_400: 21_600}
_WAVEFORM_PERIOD_NS = 50_000_000

# The remainder of a time before 1970 is negative.
_DERIVE = """
    INSERT INTO rollups (channel_id, span_s, start_s, count, min, sum, max)
    SELECT channel_id, {span}, start_s - (start_s % {span} + {span}) % {span},
        sum(count), min(min), sum(sum), max(max)
    FROM rollups WHERE span_s = {finer} GROUP BY 1, 3
"""


def upgrade() -> None:
    op.add_column("streams", sa.Column("finest_span_s", sa.Integer, nullable=False, server_default="60"))
    connection = op.get_bind()
    for stream_id, layout in connection.execute(sa.text("SELECT id, layout FROM streams")).all():
        (channels,) = msgspec.msgpack.decode(layout)
        if all(
            "kind" not in each and 0 < each.get("period_ns", 0) <= _WAVEFORM_PERIOD_NS for each in channels
        ):
            connection.execute(
                sa.text("UPDATE streams SET finest_span_s = 3 WHERE id = :id"), {"id": stream_id}
            )
    for span_s, finer_s in _FROM_FINER_S.items():
        connection.execute(sa.text(_DERIVE.format(span=span_s, finer=finer_s)))

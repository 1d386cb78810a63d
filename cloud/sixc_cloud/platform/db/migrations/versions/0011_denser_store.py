"""Rollups that follow a stream's rate, and indexes that spare a page the years of runs and alerts."""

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
_END_WHOLE_RUNS = """
    UPDATE tallies SET ended = 1 WHERE EXISTS (
        SELECT 1 FROM tallies AS other
        WHERE other.device_id = tallies.device_id AND other.run = tallies.run AND other.ended = 1
    )
"""


def upgrade() -> None:
    _add_spans()
    op.execute(_END_WHOLE_RUNS)
    unsettled = sa.text("(missing > 0 OR ended = 0)")
    columns = ["device_id", "run", "ended", "missing", "shed", "last_time"]
    op.create_index(
        "tallies_unsettled", "tallies", columns, sqlite_where=unsettled, postgresql_where=unsettled
    )
    op.drop_index("alerts_by_end")
    op.create_index("alerts_by_end", "alerts", ["resolved_at", "device_id"])
    op.create_index("alerts_by_device", "alerts", ["device_id", "fired_at"])
    op.create_index("alerts_by_rule", "alerts", ["rule", "fired_at"])


def _add_spans() -> None:
    """The streams that exist keep their rollups, and gain the spans between them."""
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

"""The tables of the first release. Its stores are at this revision, so this must never change."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = None

_Column = tuple[tuple[Any, ...], dict[str, Any]]
_ROW_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _column(kind: Any, *constraints: Any, **options: Any) -> _Column:
    return (kind, *constraints), {"nullable": False} | options


def _key(kind: Any, **options: Any) -> _Column:
    return _column(kind, primary_key=True, **options)


def _optional(kind: Any, **options: Any) -> _Column:
    return _column(kind, nullable=True, **options)


def _refers(table: str = "machines", on_delete: str | None = None, **options: Any) -> _Column:
    return _column(sa.Integer, sa.ForeignKey(f"{table}.id", ondelete=on_delete), **options)


def _part_of(table: str) -> _Column:
    return _refers(table, "CASCADE", primary_key=True)


def _table(name: str, /, *extras: Any, options: dict[str, Any] | None = None, **columns: _Column) -> sa.Table:
    made = (sa.Column(each, *arguments, **keywords) for each, (arguments, keywords) in columns.items())
    return op.create_table(name, *made, *extras, **options or {})


ID, TEXT, INT, BIG = _key(sa.Integer), _column(sa.Text), _column(sa.Integer), _column(sa.BigInteger)
REAL, FLAG, JSON, BYTES = _column(sa.Double), _column(sa.Boolean), _column(sa.JSON), _column(sa.LargeBinary)
MAYBE_BIG, STATE = _optional(sa.BigInteger), _column(sa.Text, index=True)
_NO_ROWID = {"sqlite_with_rowid": False}
_UNSETTLED = sa.text("(missing > 0 OR ended = 0)")


# A column a line would spread each table over a screen.
# fmt: off
def upgrade() -> None:
    for create in (_machines, _access, _readings, _alerts, _changes, _models, _training):
        create()


def _machines() -> None:
    _table(
        "machines", sa.UniqueConstraint("kind", "name", name="one_machine_per_name"),
        id=ID, kind=TEXT, name=TEXT, key=_column(sa.Text, unique=True),
        gateway_id=_refers(nullable=True, index=True), verifier=_optional(sa.Text), online_until=BIG,
        seen_at=MAYBE_BIG, health=_optional(sa.LargeBinary), clash=FLAG, entrance=_optional(sa.LargeBinary),
        revoked_at=MAYBE_BIG, config_version=_column(sa.Text, server_default=""),
    )
    _table(
        "join_tokens", digest=_key(sa.LargeBinary), machine_id=_refers(), gateway_id=_refers(nullable=True),
        expires=BIG, used_by=_optional(sa.Text),
    )
    _table("tags", machine_id=_refers(primary_key=True), tag=_key(sa.Text, index=True))
    _table("former_sites", device_id=_refers(primary_key=True), gateway_id=_refers(primary_key=True))
    _table("notices", id=_key(_ROW_ID), device_id=_refers(index=True), time=BIG, message=TEXT)
    _table(
        "sites", gateway_id=_part_of("machines"), report=_optional(sa.LargeBinary), reported_at=MAYBE_BIG,
        watched_until=MAYBE_BIG,
    )
    _table("link_days", gateway_id=_part_of("machines"), day=_key(sa.Integer), sent=BIG, received=BIG)


def _access() -> None:
    _table("users", id=ID, name=_column(sa.Text, unique=True), role=INT, password=TEXT, created=BIG)
    _table(
        "credentials", options={"sqlite_autoincrement": True},
        id=ID, digest=_column(sa.LargeBinary, unique=True), kind=TEXT, label=TEXT, role=INT,
        user_id=_refers("users", "CASCADE", nullable=True, index=True),
        parent_id=_refers("credentials", "CASCADE", nullable=True, index=True),
        created=BIG, expires=MAYBE_BIG, used=MAYBE_BIG,
    )
    _table("audit_log", id=_key(_ROW_ID), time=BIG, author=TEXT, action=TEXT, subject=TEXT, detail=TEXT)
    _table("shared_secrets", name=_key(sa.Text), content=BYTES)


def _readings() -> None:
    _table(
        "channels", sa.UniqueConstraint("device_id", "name", name="one_channel_per_name"),
        id=ID, device_id=_refers(), name=TEXT,
    )
    _table(
        "streams", sa.UniqueConstraint("device_id", "layout_id", name="one_stream_per_layout"),
        id=ID, device_id=_refers(), layout_id=BIG, layout=BYTES, first_time=BIG, last_time=BIG, latest=BYTES,
        finest_span_s=_column(sa.Integer, server_default="60"),
    )
    unsettled = sa.Index(
        "tallies_unsettled", "device_id", "run", "ended", "missing", "shed", "last_time",
        sqlite_where=_UNSETTLED, postgresql_where=_UNSETTLED,
    )
    _table(
        "tallies", unsettled, options=_NO_ROWID,
        device_id=_refers(primary_key=True), run=_key(sa.BigInteger), layout_id=_key(sa.BigInteger),
        ranges=BYTES, missing=BIG, shed=BIG, ended=INT, last_time=MAYBE_BIG,
    )
    _table(
        "chunks",
        sa.Index("chunks_by_time", "stage", "stream_id", "last_time", "first_time", "rows", "estimated"),
        id=_key(_ROW_ID), stream_id=_refers("streams"), first_time=BIG, last_time=BIG, rows=INT,
        estimated=FLAG, stage=INT, body=BYTES,
    )
    _table(
        "rollups", options=_NO_ROWID,
        channel_id=_refers("channels", primary_key=True), span_s=_key(sa.Integer),
        start_s=_key(sa.BigInteger), count=BIG, min=REAL, sum=_optional(sa.Double), max=REAL,
    )
    days = _optional(sa.Integer)
    retention = _table("retention", id=ID, raw_days=days, rollup_days=days, pruned_before=MAYBE_BIG)
    op.bulk_insert(retention, [{"id": 1}])


def _alerts() -> None:
    _table(
        "alerts", sa.UniqueConstraint("device_id", "incident", name="one_alert_per_incident"),
        sa.Index("alerts_by_time", "fired_at"), sa.Index("alerts_by_end", "resolved_at", "device_id"),
        sa.Index("alerts_by_device", "device_id", "fired_at"), sa.Index("alerts_by_rule", "rule", "fired_at"),
        id=ID, device_id=_refers(), incident=BIG, rule=TEXT, severity=TEXT, fired_at=BIG,
        resolved_at=MAYBE_BIG, estimated=FLAG, message=TEXT, advice=TEXT, inputs=JSON, causes=JSON,
        start_known=FLAG, by_cloud=FLAG, acknowledged_at=MAYBE_BIG, acknowledged_by=TEXT,
        by_agent=_column(sa.Boolean, server_default=sa.false()), verdict=_optional(sa.Boolean),
        verdict_at=MAYBE_BIG, verdict_by=_column(sa.Text, server_default=""),
    )
    _table(
        "site_rules", id=ID, name=_column(sa.Text, unique=True),
        device_id=_refers("machines", "CASCADE", nullable=True), tag=TEXT, when=TEXT, clear=TEXT,
        severity=TEXT, advice=TEXT, for_s=REAL, clear_for_s=REAL, enabled=FLAG,
    )
    _table(
        "mutes", id=ID, machine_id=_refers("machines", "CASCADE", nullable=True), tag=TEXT, rule=TEXT,
        reason=TEXT, author=TEXT, starts=BIG, ends=MAYBE_BIG, weekly=_optional(sa.JSON),
    )
    _table(
        "notification_targets", id=ID, name=_column(sa.Text, unique=True), service=TEXT, url=TEXT,
        min_severity=TEXT, error=TEXT, all_clear=FLAG, failures=INT, retry_at=BIG, claimed_until=BIG,
        sent_at=MAYBE_BIG,
    )
    _table(
        "notifications", sa.Index("notifications_by_due", "target_id", "due"),
        alert_id=_part_of("alerts"), target_id=_part_of("notification_targets"), queued=BIG, state=TEXT,
        due=MAYBE_BIG, sent_at=MAYBE_BIG,
    )
    _table("alert_settings", id=_key(sa.Integer, autoincrement=False), grace_s=INT)


def _changes() -> None:
    _table(
        "commands", sa.Index("commands_by_device", "device_id", "created"),
        id=_key(sa.BigInteger, autoincrement=False), device_id=_refers(), action=TEXT, target=TEXT,
        level=REAL, hold_s=_optional(sa.Double), author=TEXT, created=BIG, expires=BIG, state=TEXT,
        reason=TEXT,
    )
    _table(
        "config_versions", id=ID, device_id=_refers(nullable=True, index=True),
        tag=_optional(sa.Text, index=True), version=INT, toml=TEXT, author=TEXT, created=BIG,
    )
    _table("local_configs", device_id=_refers(primary_key=True), toml=TEXT)
    _table("upgrades", id=ID, version=TEXT, scope=TEXT, author=TEXT, created=BIG)
    _table(
        "upgrade_steps", upgrade_id=_part_of("upgrades"), machine_id=_part_of("machines"), state=STATE,
        first=FLAG, reason=TEXT,
    )


def _models() -> None:
    _table(
        "model_versions", sa.Index("model_versions_by_time", "created"),
        digest=_key(sa.Text), name=TEXT, author=TEXT, created=BIG, size_bytes=INT, has_report=FLAG,
        summary=JSON, device_id=_refers(nullable=True), channels=JSON, first_time=MAYBE_BIG,
        last_time=MAYBE_BIG, settings=JSON,
    )
    _table(
        "model_pieces",
        digest=_column(sa.Text, sa.ForeignKey("model_versions.digest", ondelete="CASCADE"), primary_key=True),
        part=_key(sa.Text), number=_key(sa.Integer), content=BYTES,
    )
    _table("rollouts", id=ID, name=TEXT, author=TEXT, created=BIG, attempt=BIG, inputs=JSON)
    _table(
        "rollout_steps", sa.Index("rollout_steps_by_device", "device_id", "state"),
        rollout_id=_part_of("rollouts"), device_id=_part_of("machines"), digest=_column(sa.Text, index=True),
        trial_windows=BIG, state=STATE, since=BIG, canary=FLAG, proven=FLAG, reason=TEXT,
        shadow_trial=_optional(sa.JSON), active_trial=_optional(sa.JSON),
    )
    _table("input_reports", device_id=_part_of("machines"), model=_key(sa.Text), report=BYTES)


def _training() -> None:
    _table(
        "labels", sa.Index("labels_by_time", "device_id", "first_time"),
        id=ID, device_id=_refers(), first_time=BIG, last_time=BIG, label=TEXT, fault=FLAG, author=TEXT,
        created=BIG,
    )
    _table(
        "trainings", id=ID, name=TEXT, scope=TEXT, recipe=JSON, first_time=BIG, last_time=BIG, deploy=FLAG,
        retraining_id=_optional(sa.Integer), author=TEXT, created=BIG,
        finished=_optional(sa.BigInteger, index=True), rollout_id=_optional(sa.Integer),
    )
    _table(
        "training_steps", training_id=_refers("trainings", primary_key=True),
        device_id=_refers(primary_key=True), state=STATE, progress=REAL, reason=TEXT, notes=JSON,
        digest=_optional(sa.Text),
    )
    _table(
        "retrainings", id=ID, name=TEXT, device_id=_refers(nullable=True), tag=TEXT, every_s=BIG,
        look_back_s=BIG, due=BIG, training_id=_refers("trainings", nullable=True), author=TEXT,
    )

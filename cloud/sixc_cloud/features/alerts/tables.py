"""The tables of alerts, rules made in the browser, mutes and notifications."""

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Table, Text

from sixc_cloud.platform.db.tables import metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False),
    Column("incident", BigInteger, nullable=False),
    Column("rule", Text, nullable=False),
    Column("severity", Text, nullable=False),
    Column("fired_at", BigInteger, nullable=False),
    Column("resolved_at", BigInteger),
    Column("estimated", Boolean, nullable=False),
    Column("message", Text, nullable=False),
    Column("advice", Text, nullable=False),
    Column("inputs", sa.JSON, nullable=False),
    Column("causes", sa.JSON, nullable=False),
    Column("start_known", Boolean, nullable=False, default=True),  # false while only its end has arrived
    Column("end_assumed", Boolean, nullable=False, server_default=sa.false()),  # its own end has not arrived
    Column("by_cloud", Boolean, nullable=False, default=False),  # open while a survey finds it
    Column("by_agent", Boolean, nullable=False, server_default=sa.false()),
    Column("acknowledged_at", BigInteger),
    Column("acknowledged_by", Text, nullable=False, default=""),
    Column("verdict", Boolean),
    Column("verdict_at", BigInteger),
    Column("verdict_by", Text, nullable=False, server_default=""),
    sa.UniqueConstraint("device_id", "incident", name="one_alert_per_incident"),
    sa.Index("alerts_by_time", "fired_at"),
    sa.Index("alerts_by_end", "resolved_at", "device_id"),
    sa.Index("alerts_by_device", "device_id", "fired_at"),
    sa.Index("alerts_by_rule", "rule", "fired_at"),
)

# A row has a device or a tag.
site_rules = Table(
    "site_rules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("device_id", ForeignKey("machines.id", ondelete="CASCADE")),
    Column("tag", Text, nullable=False),
    Column("when", Text, nullable=False),
    Column("for_s", Double, nullable=False),
    Column("clear", Text, nullable=False),
    Column("clear_for_s", Double, nullable=False),
    Column("severity", Text, nullable=False),
    Column("advice", Text, nullable=False),
    Column("enabled", Boolean, nullable=False),
)

mutes = Table(
    "mutes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("machine_id", ForeignKey("machines.id", ondelete="CASCADE")),  # a gateway stands for its site
    Column("tag", Text, nullable=False),
    Column("rule", Text, nullable=False),
    Column("starts", BigInteger, nullable=False),
    Column("ends", BigInteger),
    Column("from_now", Boolean, nullable=False, server_default=sa.false()),  # a length of time, not two dates
    Column("weekly", sa.JSON),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
)

notification_targets = Table(
    "notification_targets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("service", Text, nullable=False),
    Column("url", Text, nullable=False),  # a secret
    Column("min_severity", Text, nullable=False),
    Column("all_clear", Boolean, nullable=False),
    Column("sent_at", BigInteger),
    Column("failures", Integer, nullable=False),  # in a row
    Column("error", Text, nullable=False),
    Column("retry_at", BigInteger, nullable=False),
    Column("claimed_until", BigInteger, nullable=False, default=0),  # by the thread that is sending to it
)

notifications = Table(
    "notifications",
    metadata,
    Column("alert_id", ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
    Column("target_id", ForeignKey("notification_targets.id", ondelete="CASCADE"), primary_key=True),
    Column("queued", BigInteger, nullable=False),
    Column("due", BigInteger),  # none while there is nothing to decide
    Column("state", Text, nullable=False),
    Column("sent_at", BigInteger),
    sa.Index("notifications_by_due", "target_id", "due"),
)

# True of all, but it lets the index serve a search by `due`.
TO_ANY_TARGET = notifications.c.target_id.in_(sa.select(notification_targets.c.id))

# One row at most.
alert_settings = Table(
    "alert_settings",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("grace_s", Integer, nullable=False),
)

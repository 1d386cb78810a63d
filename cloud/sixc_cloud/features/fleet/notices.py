"""The latest warnings from each device's log."""

from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, ForeignKey, Table, Text

from sixc_cloud.machines.records import Machine
from sixc_cloud.platform.db.tables import RowId, metadata
from sixc_cloud.platform.feature import Context
from sixc_cloud.platform.times import Instant
from sixc_core.data.events import Notice

notices = Table(
    "notices",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("device_id", ForeignKey("machines.id"), nullable=False, index=True),
    Column("time", BigInteger, nullable=False),
    Column("message", Text, nullable=False),
)

_KEPT = 50


@dataclass
class NoticeStatus:
    time: Instant
    message: str


def record_notice(context: Context, device: Machine, notice: Notice) -> None:
    connection, its_own = context.connection, notices.c.device_id == device.id
    connection.execute(notices.insert().values(device_id=device.id, time=notice.time, message=notice.message))
    newest = sa.select(notices.c.id).where(its_own).order_by(notices.c.id.desc()).limit(_KEPT)
    connection.execute(notices.delete().where(its_own, notices.c.id.not_in(newest)))
    context.publish("status", device.name, {"device": device.name})


def list_notices(connection: sa.Connection, device_id: int) -> list[NoticeStatus]:
    query = sa.select(notices.c.time, notices.c.message).where(notices.c.device_id == device_id)
    return [NoticeStatus(*row) for row in connection.execute(query.order_by(notices.c.time.desc()))]

"""What a site's link has carried and its sources have rejected, and whether anyone is watching it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

import msgspec
import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, ForeignKey, Integer, LargeBinary, Table

from sixc_cloud.machines.records import Machine, machines
from sixc_cloud.platform.db.database import put_row, upsert
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.feature import Context
from sixc_cloud.platform.times import Instant
from sixc_core.data.durations import DAY, SECOND
from sixc_core.protocol.wire import Holding, Site, SiteReport, SourceReport, Watched

sites = Table(
    "sites",
    metadata,
    Column("gateway_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("report", LargeBinary),
    Column("reported_at", BigInteger),
    Column("watched_until", BigInteger),
)

link_days = Table(
    "link_days",
    metadata,
    Column("gateway_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("day", Integer, primary_key=True),  # since 1970, UTC
    Column("sent", BigInteger, nullable=False),
    Column("received", BigInteger, nullable=False),
)

WATCH_NS = 60 * SECOND
"""How long a site counts as watched after a page has last said so."""
_DAYS_SHOWN = 31


@dataclass
class DayStatus:
    day: date
    sent_bytes: int
    received_bytes: int

    @property
    def total_bytes(self) -> int:
        return self.sent_bytes + self.received_bytes


@dataclass
class RejectionStatus:
    time: Instant
    topic: str
    payload: str
    reason: str


@dataclass
class SourceStatus:
    format: str
    devices: int
    accepted: int
    rejected: int
    """Messages since the gateway's start, as is `accepted`."""
    latest_rejected: list[RejectionStatus]


@dataclass
class SiteStatus:
    reported_at: Instant | None
    days: list[DayStatus]
    """In UTC, newest first."""
    budget_bytes: int | None
    holding: Holding
    """`bulk`: the budget holds back the backlog. `live`: all readings."""
    sources: dict[str, SourceStatus]


def record_report(context: Context, gateway: Machine, site: Site) -> None:
    if not (report := site.report):
        return
    connection, gateway_id = context.connection, gateway.id
    put_row(
        connection,
        sites,
        gateway_id=gateway_id,
        report=msgspec.msgpack.encode(report),
        reported_at=context.now,
    )
    for day in report.days:
        counts = {"sent": day.sent, "received": day.received}
        insert = upsert(connection, link_days).values(gateway_id=gateway_id, day=day.day, **counts)
        # A gateway that has crashed or been replaced counts from less.
        grown = link_days.c.sent < day.sent
        key = list(link_days.primary_key)
        connection.execute(insert.on_conflict_do_update(index_elements=key, set_=counts, where=grown))


def site_status(connection: sa.Connection, gateway_id: int, now: int) -> SiteStatus:
    row = connection.execute(sa.select(sites).where(sites.c.gateway_id == gateway_id)).first()
    report = msgspec.msgpack.decode(row.report, type=SiteReport) if row and row.report else SiteReport()
    recent = link_days.c.day.between(now // DAY - _DAYS_SHOWN + 1, now // DAY)
    query = sa.select(link_days).where(link_days.c.gateway_id == gateway_id, recent)
    return SiteStatus(
        reported_at=row.reported_at if row else None,
        days=[
            DayStatus(date(1970, 1, 1) + timedelta(each.day), each.sent, each.received)
            for each in connection.execute(query.order_by(link_days.c.day.desc()))
        ],
        budget_bytes=report.budget_bytes or None,
        holding=report.holding,
        sources={name: _source(each) for name, each in report.sources.items()},
    )


def bytes_today(connection: sa.Connection, now: int) -> dict[str, int]:
    """By the gateway's name."""
    query = sa.select(machines.c.name, link_days.c.sent + link_days.c.received).join_from(link_days, machines)
    return dict(connection.execute(query.where(link_days.c.day == now // DAY)).all())


def unwatched_sites(connection: sa.Connection, devices: Collection[str], now: int) -> set[int]:
    """The gateways of these devices that must be told, for the first time or again, that they are watched."""
    running_out = sa.func.coalesce(sites.c.watched_until, 0) < now + WATCH_NS // 2
    named = (machines.c.kind == "device") & machines.c.name.in_(devices) & machines.c.gateway_id.is_not(None)
    query = sa.select(machines.c.gateway_id).outerjoin(sites, sites.c.gateway_id == machines.c.gateway_id)
    return set(connection.scalars(query.where(named, running_out)))


def watch(connection: sa.Connection, gateway_id: int, now: int) -> None:
    put_row(connection, sites, gateway_id=gateway_id, watched_until=now + WATCH_NS)


def watched(connection: sa.Connection, gateway_id: int, now: int) -> list[Watched]:
    query = sa.select(sites.c.watched_until).where(sites.c.gateway_id == gateway_id)
    return [Watched(until) for until in connection.scalars(query.where(sites.c.watched_until > now))]


def _source(report: SourceReport) -> SourceStatus:
    latest = [RejectionStatus(*msgspec.structs.astuple(each)) for each in report.latest]
    return SourceStatus(report.format, report.devices, report.accepted, report.rejected, latest)

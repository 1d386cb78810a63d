"""The latest report on each model's inputs, and which of them still count."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec
import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, LargeBinary, Table, Text

from sixc_cloud.machines.records import Machine
from sixc_cloud.platform.db.tables import metadata
from sixc_cloud.platform.feature import Context
from sixc_core.data.events import InputReport
from sixc_core.data.instants import clamp
from sixc_core.protocol.wire import Health

input_reports = Table(
    "input_reports",
    metadata,
    Column("device_id", ForeignKey("machines.id", ondelete="CASCADE"), primary_key=True),
    Column("model", Text, primary_key=True),
    Column("report", LargeBinary, nullable=False),  # the latest InputReport
)

MAX_MODELS = 128
"""For one device. The oldest report makes room."""

_decoder = msgspec.msgpack.Decoder(InputReport)


def record_report(context: Context, device: Machine, report: InputReport) -> None:
    connection, device_id = context.connection, device.id
    report.model = report.model.replace("\0", "")  # PostgreSQL's text cannot hold it
    context.publish("drift", device.name, {"device": device.name, "model": report.model})
    known = {each.model: each for each in load_reports(connection, [device_id])[device_id]}
    if (before := known.pop(report.model, None)) and before.digest == report.digest:
        if report.time < before.time:
            return
        _keep_beginnings(before, report)
    newest_first = sorted(known, key=lambda model: -known[model].time)
    replaced = input_reports.c.model.in_([report.model, *newest_first[MAX_MODELS - 1 :]])
    connection.execute(input_reports.delete().where(input_reports.c.device_id == device_id, replaced))
    if report.digest:
        content = msgspec.msgpack.encode(report)
        connection.execute(
            input_reports.insert().values(device_id=device_id, model=report.model, report=content)
        )


def load_reports(
    connection: sa.Connection, device_ids: Collection[int] | None
) -> defaultdict[int, list[InputReport]]:
    query = sa.select(input_reports.c.device_id, input_reports.c.report).order_by(input_reports.c.model)
    if device_ids is not None:
        query = query.where(input_reports.c.device_id.in_(device_ids))
    reports = defaultdict(list)
    for device_id, content in connection.execute(query):
        reports[device_id].append(_decoder.decode(content))
    return reports


def in_force(reports: Iterable[InputReport], health: Health) -> list[InputReport]:
    """Without those on a model that has been replaced or removed."""
    running = {name: state.active.digest for name, state in health.models.items() if state.active}
    return [
        each
        for each in reports
        if each.at_gateway or running.get(each.model, "").startswith(each.digest.hex())
    ]


def drifting_channels(reports: Iterable[InputReport], health: Health) -> dict[str, list[str]]:
    moved = {
        report.model: list(dict.fromkeys(each.channel for each in report.inputs if each.move))
        for report in in_force(reports, health)
    }
    return {model: channels for model, channels in moved.items() if channels}


def _keep_beginnings(before: InputReport, report: InputReport) -> None:
    """After a restart, a device remembers that a channel has moved, but not when."""
    earlier = {(each.channel, each.of_spread): each.move for each in before.inputs}
    passed_ns = report.time - before.time
    for each in report.inputs:
        old = earlier.get((each.channel, each.of_spread))
        if each.move and old and (each.move.by > 0) == (old.by > 0):
            each.move.ago_ns = clamp(old.ago_ns + passed_ns)
            each.move.settled_ago_ns = clamp(old.settled_ago_ns + passed_ns)

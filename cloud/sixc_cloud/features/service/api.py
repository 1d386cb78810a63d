"""Routes about the cloud itself: whether it is up, its metrics, and the description of its API."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, Literal, get_args

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.fleet.status import DeviceStatus, list_devices, list_gateways
from sixc_cloud.ingest.writer import Writer
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.db.disk import FULL
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer
from sixc_core.data.durations import SECOND
from sixc_core.data.events import Severity

router = APIRouter(tags=["service"])

# A field of the status, with the metric's name and meaning.
_MACHINE_GAUGES = {
    "online": ("online", "1 while it is connected"),
    "queue_bytes": ("queue_bytes", "The backlog in its outbox"),
    "queue_age_s": ("queue_age_seconds", "The age of that backlog"),
}
_DEVICE_GAUGES = _MACHINE_GAUGES | {"lost": ("lost_readings", "Readings that will never arrive")}


class _FleetCollector(Collector):
    def __init__(self, cloud: Cloud, writer: Writer) -> None:
        self._cloud, self._writer = cloud, writer

    def collect(self) -> Iterator[Metric]:
        with self._cloud.database.read() as connection:
            now = self._cloud.now()
            gateways, devices = list_gateways(connection, now), list_devices(connection, now)
            open_alerts = _open_alerts(connection)
        for kind, machines, gauges in (
            ("gateway", gateways, _MACHINE_GAUGES),
            ("device", devices, _DEVICE_GAUGES),
        ):
            for field, (name, meaning) in gauges.items():
                gauge = GaugeMetricFamily(f"sixc_{kind}_{name}", meaning, labels=[kind])
                for machine in machines:
                    gauge.add_metric([machine.name], getattr(machine, field))
                yield gauge
        yield from _device_metrics(devices)
        yield from _model_metrics(devices)
        yield open_alerts
        yield GaugeMetricFamily(
            "sixc_store_bytes", "The size of the database", self._cloud.database.size_bytes()
        )
        if (left_bytes := self._cloud.disk.left_bytes) is not None:
            yield GaugeMetricFamily("sixc_disk_left_bytes", "The room for more readings", left_bytes)
        yield CounterMetricFamily("sixc_stored_readings", "Since the start", self._writer.stored_readings)


def _device_metrics(devices: list[DeviceStatus]) -> Iterator[Metric]:
    labels = ["device", "channel"]
    values = GaugeMetricFamily("sixc_channel_value", "The latest reading", labels=labels)
    times = GaugeMetricFamily("sixc_channel_timestamp_seconds", "When it was measured", labels=labels)
    drifting = GaugeMetricFamily(
        "sixc_input_drifting", "1 for an input that has left its model's training", labels=[*labels, "model"]
    )
    for device in devices:
        for model, names in device.drifting.items():
            for name in names:
                drifting.add_metric([device.name, name, model], 1)
        for name, channel in device.channels.items():
            if channel.time is not None and channel.value is not None:
                values.add_metric([device.name, name], channel.value)
                times.add_metric([device.name, name], channel.time / SECOND)
    yield from (values, times, drifting)


def _model_metrics(devices: list[DeviceStatus]) -> Iterator[Metric]:
    labels = ["device", "model"]
    active = GaugeMetricFamily(
        "sixc_model_active", "1 for the version in charge", labels=[*labels, "version"]
    )
    failed = GaugeMetricFamily("sixc_rollout_failed", "1 while the alert for that is open", labels=labels)
    for device in devices:
        for model, version in device.models.items():
            active.add_metric([device.name, model, version], 1)
        for model in device.failed_rollouts:
            failed.add_metric([device.name, model], 1)
    yield from (active, failed)


def _open_alerts(connection: sa.Connection) -> Metric:
    gauge = GaugeMetricFamily("sixc_open_alerts", "Alerts that have not resolved", labels=["severity"])
    query = sa.select(alerts.c.severity, sa.func.count()).where(alerts.c.resolved_at.is_(None))
    counts: dict[str, int] = dict(connection.execute(query.group_by(alerts.c.severity)).all())
    for severity in get_args(Severity):
        gauge.add_metric([severity], counts.get(severity, 0))
    return gauge


@router.get("/healthz", response_class=PlainTextResponse)
def health(cloud: TheCloud, ignore: Literal["disk"] | None = None) -> Response:
    """503 while the disk is full. Alerts still pass then, so a load balancer asks with `ignore=disk`."""
    with cloud.database.read() as connection:
        connection.execute(sa.select(1))
    if cloud.disk.is_full and not ignore:
        return PlainTextResponse(FULL, HTTPStatus.SERVICE_UNAVAILABLE)
    return PlainTextResponse("ok")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, cloud: TheCloud, _: Viewer) -> Response:
    """For Prometheus."""
    registry = CollectorRegistry()
    registry.register(_FleetCollector(cloud, request.app.state.writer))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/openapi.json", include_in_schema=False)
def description(request: Request, _: Viewer) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    return document

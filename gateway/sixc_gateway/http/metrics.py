"""The gateway's metrics, for Prometheus."""

from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sixc_core.data.durations import SECOND
from sixc_gateway.http.snapshot import Snapshot

MEDIA_TYPE = CONTENT_TYPE_LATEST


def exposition(state: Snapshot) -> bytes:
    return generate_latest(_Site(state))


class _Site(Collector):
    def __init__(self, state: Snapshot) -> None:
        self._state = state

    def collect(self) -> Iterator[Metric]:
        yield from PROCESS_COLLECTOR.collect()
        yield from self._link()
        yield from self._devices()
        sources = self._state.report.sources.items()
        messages = CounterMetricFamily(
            "sixc_gateway_source_messages",
            "Messages of other vendors' devices.",
            labels=("source", "outcome"),
        )
        for name, report in sources:
            messages.add_metric((name, "accepted"), report.accepted)
            messages.add_metric((name, "rejected"), report.rejected)
        yield messages

    def _link(self) -> Iterator[Metric]:
        state, report = self._state, self._state.report
        for name, meaning, value in (
            ("cloud_connected", "Whether the cloud answers.", not state.link_problem),
            ("clock_exact", "Whether the gateway knows the time.", state.clock_exact),
            ("outbox_bytes", "The size of the outbox.", state.outbox_bytes),
            ("outbox_limit_bytes", "The size at which it sheds readings.", state.outbox_limit_bytes),
            ("backlog_age_seconds", "How long the oldest delayed reading has waited.", state.queue.age_s),
            ("budget_bytes", "The link's daily budget; 0 for none.", report.budget_bytes),
            ("budget_holding", "Whether the budget holds anything back.", bool(report.holding)),
        ):
            yield _gauge(name, meaning, (), [(value,)])
        today = [("sent", report.days[-1].sent), ("received", report.days[-1].received)]
        yield _gauge("link_today_bytes", "Bytes on the uplink since 00:00 UTC.", ("direction",), today)
        yield _gauge(
            "fault", "A part of the gateway with a fault.", ("part",), ((each, 1) for each in state.faults)
        )

    def _devices(self) -> Iterator[Metric]:
        devices = self._state.devices
        online = ((device.name, device.online) for device in devices)
        yield _gauge("device_online", "Whether a device is there.", ("device",), online)
        backlogs = ((device.name, device.queue.size_bytes) for device in devices)
        yield _gauge("device_backlog_bytes", "What a device has yet to deliver.", ("device",), backlogs)
        firing = {(device.name, each.rule, each.severity, 1) for device in devices for each in device.firing}
        yield _gauge("alert_firing", "An alert that is firing.", ("device", "rule", "severity"), firing)
        readings = [(device.name, *each) for device in devices for each in device.readings]
        values = (
            (name, each.channel.name, each.channel.unit, each.value)
            for name, each, valid in readings
            if valid
        )
        yield _gauge(
            "reading",
            "A channel's latest reading, unless it is stale.",
            ("device", "channel", "unit"),
            values,
        )
        times = ((name, each.channel.name, each.time / SECOND) for name, each, _ in readings)
        yield _gauge("reading_time_seconds", "When it was measured.", ("device", "channel"), times)


def _gauge(
    name: str, meaning: str, labels: Sequence[str], rows: Iterable[tuple[*tuple[str, ...], float]]
) -> Metric:
    gauge = GaugeMetricFamily(f"sixc_gateway_{name}", meaning, labels=labels)
    for *label_values, value in rows:
        gauge.add_metric(label_values, value)
    return gauge

"""The site's state at one moment. It is taken in the forwarder's thread, and can then be read in any."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from sixc_core.data.events import Alert
from sixc_core.errors import StorageError
from sixc_core.protocol.wire import Queue, SiteReport
from sixc_core.rules.site_rule import Reading
from sixc_gateway.devices.latest_values import LatestValues
from sixc_gateway.forwarding.forwarder import GatewayForwarder


@dataclass(frozen=True)
class DeviceView:
    name: str
    online: bool
    queue: Queue
    faults: Mapping[str, str]
    readings: list[tuple[Reading, bool]]
    """Each with whether it is still valid."""
    firing: list[Alert]


@dataclass(frozen=True)
class Snapshot:
    utc: int
    clock_exact: bool
    link_problem: str
    queue: Queue
    """The backlog."""
    outbox_bytes: int
    outbox_limit_bytes: int
    faults: Mapping[str, str]
    report: SiteReport
    devices: list[DeviceView]


def request_snapshot(forwarder: GatewayForwarder) -> Future[Snapshot]:
    taken: Future[Snapshot] = Future()
    taken.set_running_or_notify_cancel()

    def take() -> None:
        try:
            taken.set_result(_snapshot(forwarder))
        except StorageError as error:
            taken.set_exception(error)
            raise

    forwarder.post(take)
    return taken


def _snapshot(forwarder: GatewayForwarder) -> Snapshot:
    health, names, latest = forwarder.health(), forwarder.devices.directory.names, forwarder.devices.latest
    return Snapshot(
        utc=forwarder.clock.utc(),
        clock_exact=health.clock_exact,
        link_problem="" if forwarder.welcomed else forwarder.link.problem or "it has not answered yet",
        queue=health.queue,
        outbox_bytes=forwarder.outbox.size_bytes(),
        outbox_limit_bytes=forwarder.outbox.limit_bytes,
        faults=health.faults,
        report=forwarder.reports.current(),
        devices=[_device(key, names[key], latest) for key in sorted(names, key=names.__getitem__)],
    )


def _device(key: str, name: str, latest: LatestValues) -> DeviceView:
    presence, state = latest.presence(key), latest[key]
    return DeviceView(
        name=name,
        online=presence is not None,
        queue=presence.health.queue if presence else Queue(),
        faults=presence.health.faults if presence else {},
        readings=[(each, latest.is_current(key, each)) for _, each in sorted(state.readings.items())],
        firing=list(state.firing.values()),
    )

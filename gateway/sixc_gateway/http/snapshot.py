"""The site's state at one moment. It is taken in the relay's thread, and can then be read in any."""

from collections.abc import Mapping
from dataclasses import dataclass

from sixc_core.data.events import Alert
from sixc_core.protocol.wire import Queue, SiteReport
from sixc_core.rules.site_rule import Reading
from sixc_gateway.devices.latest_values import Board
from sixc_gateway.forwarding.forwarder import Relay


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


def take_snapshot(relay: Relay, board: Board) -> Snapshot:
    health, names = relay.health(), relay.directory.names
    return Snapshot(
        utc=relay.clock.utc(),
        clock_exact=health.clock_exact,
        link_problem="" if relay.welcomed else relay.link.problem or "it has not answered yet",
        queue=health.queue,
        outbox_bytes=relay.outbox.size_bytes(),
        outbox_limit_bytes=relay.outbox.limit_bytes,
        faults=health.faults,
        report=relay.reports.current(),
        devices=[_device(key, names[key], board) for key in sorted(names, key=names.__getitem__)],
    )


def _device(key: str, name: str, board: Board) -> DeviceView:
    presence, standing = board.presence(key), board[key]
    return DeviceView(
        name=name,
        online=presence is not None,
        queue=presence.health.queue if presence else Queue(),
        faults=presence.health.faults if presence else {},
        readings=[(each, board.is_current(key, each)) for _, each in sorted(standing.latest.items())],
        firing=list(standing.firing.values()),
    )

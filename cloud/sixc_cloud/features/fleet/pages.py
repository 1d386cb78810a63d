"""The fleet page: what needs attention, then every device by site."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from sixc_cloud.features.alerts.incidents import AlertStatus, list_alerts
from sixc_cloud.features.alerts.tables import alerts
from sixc_cloud.features.fleet import overview
from sixc_cloud.features.fleet.overview import RANKS, Problem
from sixc_cloud.features.fleet.sparklines import sparklines
from sixc_cloud.features.fleet.status import (
    DeviceStatus,
    GatewayStatus,
    everyday_channels,
    list_devices,
    list_gateways,
)
from sixc_cloud.features.sites.reports import bytes_today
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer
from sixc_cloud.platform.web.render import page_router, render

router = page_router()

_TILES_PER_PAGE = 36
_READINGS_PER_TILE = 4
_SWITCHES_PER_TILE = 4


@dataclass
class Filter:
    q: str = ""
    site: str = ""
    tag: str = ""
    troubled: bool = False
    page: Annotated[int, Query(ge=1)] = 1

    def admits(self, tile: "Tile") -> bool:
        device = tile.device
        if self.site not in ("", device.gateway) or self.tag not in ("", *device.tags):
            return False
        text = (
            " ".join([device.name, device.gateway, *device.tags, *device.channels]).lower() if self.q else ""
        )
        return all(word in text for word in self.q.lower().split()) and not (
            self.troubled and tile.tone == "ok"
        )


@dataclass
class Tile:
    device: DeviceStatus
    alerts: list[AlertStatus]
    problems: list[Problem]

    @property
    def tone(self) -> str:
        tones = [*(alert.severity for alert in self.alerts), *(problem.tone for problem in self.problems)]
        return min(tones, key=RANKS.__getitem__, default="ok")

    @property
    def readings(self) -> list[str]:
        channels = self.device.channels
        numbers = [name for name in everyday_channels(channels) if not channels[name].is_state]
        # Of a fast sensor's many summaries, the RMS says most.
        numbers.sort(key=lambda name: (channels[name].kind != "score", not name.endswith("rms")))
        return numbers[:_READINGS_PER_TILE]

    @property
    def switches(self) -> list[str]:
        channels = self.device.channels
        return [name for name in everyday_channels(channels) if channels[name].is_state][:_SWITCHES_PER_TILE]

    @property
    def heard_at(self) -> int | None:
        return max(
            (each.time for each in self.device.channels.values() if each.time is not None), default=None
        )


@router.get("/")
def fleet(
    request: Request, cloud: TheCloud, caller: Viewer, wanted: Annotated[Filter, Depends()]
) -> Response:
    with cloud.database.read() as connection:
        now = cloud.now()
        gateways = {gateway.name: gateway for gateway in list_gateways(connection, now)}
        devices = list_devices(connection, now)
        firing = list_alerts(connection, alerts.c.resolved_at.is_(None), limit=10_000)
        firing.sort(key=lambda alert: RANKS[alert.severity])
        tiles = _tiles(devices, gateways, firing)
        matching = [tile for tile in tiles if wanted.admits(tile)]
        pages = max(1, -(-len(matching) // _TILES_PER_PAGE))
        wanted.page = min(wanted.page, pages)
        shown = matching[(wanted.page - 1) * _TILES_PER_PAGE :][:_TILES_PER_PAGE]
        drawn = sparklines(connection, {tile.device.id: tile.readings for tile in shown}, now)
        used = bytes_today(connection, now)
    problems = [problem for gateway in gateways.values() for problem in overview.gateway_problems(gateway)]
    problems += [problem for tile in tiles for problem in tile.problems]
    return render(
        request,
        "fleet/fleet.html",
        caller,
        devices=devices,
        gateways=gateways,
        stages=overview.stages(
            devices, list(gateways.values()), firing, shutil.disk_usage(cloud.folder).free
        ),
        firing=firing,
        problems=sorted(overview.without_an_alert(problems, firing), key=lambda problem: RANKS[problem.tone]),
        wanted=wanted,
        occupied={device.gateway for device in devices},
        tags=sorted({tag for device in devices for tag in device.tags}),
        matching=len(matching),
        pages=pages,
        shown=shown,
        sites=[(site, list(its)) for site, its in groupby(shown, lambda tile: tile.device.gateway)],
        sparklines=drawn,
        bytes_today=used,
    )


def _tiles(
    devices: Sequence[DeviceStatus], gateways: Mapping[str, GatewayStatus], firing: Sequence[AlertStatus]
) -> list[Tile]:
    """By site, and the worst first among both sites and devices."""
    alerts_of = defaultdict(list)
    for alert in firing:
        alerts_of[alert.kind, alert.device].append(alert)
    online = {name for name, gateway in gateways.items() if gateway.online}
    tiles = [
        Tile(
            device,
            alerts_of["device", device.name],
            overview.device_problems(device, site_is_online=device.gateway in online)
            + overview.drift_problems(device),
        )
        for device in devices
    ]
    tiles.sort(key=lambda tile: RANKS[tile.tone])
    worst = {tile.device.gateway: RANKS[tile.tone] for tile in reversed(tiles)}
    return sorted(tiles, key=lambda tile: (worst[site := tile.device.gateway], not site, site))

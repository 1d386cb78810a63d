"""A site's link and sources."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress

import sqlalchemy as sa
from fastapi import APIRouter

from sixc_cloud.features.sites.reports import WATCH_NS, SiteStatus, site_status, unwatched_sites, watch
from sixc_cloud.machines.records import find
from sixc_cloud.platform.cloud import Cloud
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer

router = APIRouter(prefix="/api", tags=["fleet"])


@router.get("/gateways/{name}/site")
def site(cloud: TheCloud, _: Viewer, name: str) -> SiteStatus:
    """The bytes on its link each day, its budget, and the payloads that its sources rejected."""
    with cloud.database.read() as connection:
        return site_status(connection, find(connection, "gateway", name).id, cloud.now())


async def watching(
    cloud: Cloud, devices: Collection[str], stream: AsyncGenerator[bytes, None]
) -> AsyncGenerator[bytes, None]:
    """For as long as the stream is read, the sites of these devices send their readings without delay."""
    due = 0
    async with aclosing(stream):
        async for block in stream:
            if devices and cloud.ticks() >= due:
                due = cloud.ticks() + WATCH_NS // 6
                await asyncio.to_thread(_watch, cloud, devices)
            yield block


def _watch(cloud: Cloud, devices: Collection[str]) -> None:
    with suppress(sa.exc.DBAPIError):  # a full disk must not end the stream
        with cloud.database.read() as connection:
            gateways = unwatched_sites(connection, devices, cloud.now())
        for gateway_id in gateways:
            with cloud.database.write() as connection:
                watch(connection, gateway_id, cloud.now())
            cloud.uplinks.refresh(gateway_id)

"""The state of gateways and devices."""

from fastapi import APIRouter

from sixc_cloud.features.fleet import status
from sixc_cloud.features.fleet.notices import NoticeStatus, list_notices
from sixc_cloud.features.fleet.status import DeviceStatus, GatewayStatus
from sixc_cloud.machines.records import find
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer

router = APIRouter(prefix="/api", tags=["fleet"])


@router.get("/gateways")
def gateways(cloud: TheCloud, _: Viewer) -> list[GatewayStatus]:
    with cloud.database.read() as connection:
        return status.list_gateways(connection, cloud.now())


@router.get("/gateways/{name}")
def gateway(cloud: TheCloud, _: Viewer, name: str) -> GatewayStatus:
    with cloud.database.read() as connection:
        return status.gateway_status(connection, name, cloud.now())


@router.get("/devices")
def devices(cloud: TheCloud, _: Viewer) -> list[DeviceStatus]:
    with cloud.database.read() as connection:
        return status.list_devices(connection, cloud.now())


@router.get("/devices/{name}")
def device(cloud: TheCloud, _: Viewer, name: str) -> DeviceStatus:
    with cloud.database.read() as connection:
        return status.device_status(connection, name, cloud.now())


@router.get("/devices/{name}/warnings")
def warnings(cloud: TheCloud, _: Viewer, name: str) -> list[NoticeStatus]:
    """The latest warnings from the agent's log, newest first."""
    with cloud.database.read() as connection:
        return list_notices(connection, find(connection, "device", name).id)

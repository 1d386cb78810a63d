"""The state of gateways and devices."""

from fastapi import APIRouter

from sixc_cloud.features.fleet.notices import NoticeStatus, list_notices
from sixc_cloud.features.fleet.status import DeviceStatus, GatewayStatus, list_devices, list_gateways
from sixc_cloud.machines.lookup import find
from sixc_cloud.platform.web.access import TheCloud, Viewer

router = APIRouter(prefix="/api", tags=["fleet"])


@router.get("/gateways")
def gateways(cloud: TheCloud, _: Viewer) -> list[GatewayStatus]:
    with cloud.database.read() as connection:
        return list_gateways(connection, cloud.now())


@router.get("/gateways/{name}")
def gateway(cloud: TheCloud, _: Viewer, name: str) -> GatewayStatus:
    with cloud.database.read() as connection:
        find(connection, "gateway", name)
        return next(each for each in list_gateways(connection, cloud.now()) if each.name == name)


@router.get("/devices")
def devices(cloud: TheCloud, _: Viewer) -> list[DeviceStatus]:
    with cloud.database.read() as connection:
        return list_devices(connection, cloud.now())


@router.get("/devices/{name}")
def device(cloud: TheCloud, _: Viewer, name: str) -> DeviceStatus:
    with cloud.database.read() as connection:
        return list_devices(connection, cloud.now(), find(connection, "device", name))[0]


@router.get("/devices/{name}/warnings")
def warnings(cloud: TheCloud, _: Viewer, name: str) -> list[NoticeStatus]:
    """The latest warnings from the agent's log, newest first."""
    with cloud.database.read() as connection:
        return list_notices(connection, find(connection, "device", name).id)

"""The pages that add a gateway or a device, and that change one."""

from fastapi import Request, Response

from sixc_cloud.features.fleet import api as fleet
from sixc_cloud.features.fleet.lifecycle import is_removable
from sixc_cloud.features.fleet.status import list_devices, list_gateways
from sixc_cloud.features.sites import api as sites_api
from sixc_cloud.machines.lookup import find
from sixc_cloud.platform.web.access import Admin, TheCloud, Viewer
from sixc_cloud.platform.web.render import page_router, render

router = page_router()


@router.get("/add")
def add(cloud: TheCloud, caller: Admin, request: Request, kind: str = "", gateway: str = "") -> Response:
    with cloud.database.read() as connection:
        sites = [each.name for each in list_gateways(connection, caller.at) if each.joined]
    kind = "device" if sites and kind != "gateway" else "gateway"
    return render(request, "add.html", caller, kind=kind, sites=sites, site=gateway)


@router.get("/devices/{name}/settings")
def device_settings(cloud: TheCloud, caller: Admin, request: Request, name: str) -> Response:
    with cloud.database.read() as connection:
        machine = find(connection, "device", name)
        (device,) = list_devices(connection, caller.at, machine)
        sites = [each.name for each in list_gateways(connection, caller.at) if each.joined]
        removable = is_removable(connection, machine)
    return render(request, "device_settings.html", caller, device=device, sites=sites, removable=removable)


@router.get("/gateways/{name}")
def gateway_page(cloud: TheCloud, caller: Viewer, request: Request, name: str) -> Response:
    with cloud.database.read() as connection:
        removable = is_removable(connection, find(connection, "gateway", name))
    status, site = fleet.gateway(cloud, caller, name), sites_api.site(cloud, caller, name)
    return render(request, "gateway.html", caller, gateway=status, site=site, removable=removable)

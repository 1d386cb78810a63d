"""The pages that add a gateway or a device, and that change one."""

from fastapi import Request, Response

from sixc_cloud.features.enrolment.lifecycle import is_removable
from sixc_cloud.features.fleet.status import device_status, gateway_status, list_gateways
from sixc_cloud.features.sites.reports import site_status
from sixc_cloud.machines.records import find
from sixc_cloud.platform.web.dependencies import Admin, TheCloud, Viewer
from sixc_cloud.platform.web.render import page_router, render

router = page_router()


@router.get("/add")
def add(cloud: TheCloud, caller: Admin, request: Request, kind: str = "", gateway: str = "") -> Response:
    with cloud.database.read() as connection:
        sites = [each.name for each in list_gateways(connection, caller.at) if each.joined]
    kind = "device" if sites and kind != "gateway" else "gateway"
    return render(request, "enrolment/add.html", caller, kind=kind, sites=sites, site=gateway)


@router.get("/devices/{name}/settings")
def device_settings(cloud: TheCloud, caller: Admin, request: Request, name: str) -> Response:
    with cloud.database.read() as connection:
        device = device_status(connection, name, caller.at)
        sites = [each.name for each in list_gateways(connection, caller.at) if each.joined]
        removable = is_removable(connection, find(connection, "device", name))
    return render(
        request, "enrolment/device_settings.html", caller, device=device, sites=sites, removable=removable
    )


@router.get("/gateways/{name}")
def gateway_page(cloud: TheCloud, caller: Viewer, request: Request, name: str) -> Response:
    with cloud.database.read() as connection:
        machine = find(connection, "gateway", name)
        site, removable = site_status(connection, machine.id, caller.at), is_removable(connection, machine)
        status = gateway_status(connection, name, caller.at)
    return render(request, "enrolment/gateway.html", caller, gateway=status, site=site, removable=removable)

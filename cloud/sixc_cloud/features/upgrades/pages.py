"""The page of upgrades."""

from collections import Counter

import sqlalchemy as sa
from fastapi import Request
from fastapi.responses import HTMLResponse

from sixc_cloud.features.upgrades.progress import list_upgrades
from sixc_cloud.machines.records import health_of, machines
from sixc_cloud.machines.tags import tags_by_machine
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer
from sixc_cloud.platform.web.render import page_router, render

router = page_router()


@router.get("/settings/upgrades")
def upgrades_page(request: Request, cloud: TheCloud, caller: Viewer) -> HTMLResponse:
    with cloud.database.read() as connection:
        query = sa.select(machines).where(machines.c.verifier.is_not(None)).order_by(machines.c.name)
        joined = connection.execute(query).all()
        tags = sorted({tag for own in tags_by_machine(connection).values() for tag in own})
        upgrades = list_upgrades(connection, cloud.now())
    versions = Counter(version for machine in joined if (version := health_of(machine).version))
    return render(request, "upgrades/upgrades.html", caller, upgrades=upgrades, versions=versions, tags=tags)

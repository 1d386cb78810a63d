"""How the inputs of a device's models compare with their training."""

from fastapi import APIRouter

from sixc_cloud.api.access import TheCloud, Viewer
from sixc_cloud.drift.findings import ModelDrift, drift_of
from sixc_cloud.fleet.machines import find

router = APIRouter(prefix="/api", tags=["models"])


@router.get("/devices/{name}/drift")
def drift(cloud: TheCloud, _: Viewer, name: str) -> list[ModelDrift]:
    """For each running model: which inputs have moved, and the range to learn again from."""
    with cloud.database.read() as connection:
        return drift_of(connection, find(connection, "device", name))

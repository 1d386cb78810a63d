"""How the inputs of a device's models compare with their training."""

from fastapi import APIRouter

from sixc_cloud.features.drift.findings import ModelDrift, drift_of
from sixc_cloud.machines.records import find
from sixc_cloud.platform.web.dependencies import TheCloud, Viewer

router = APIRouter(prefix="/api", tags=["models"])


@router.get("/devices/{name}/drift")
def drift(cloud: TheCloud, _: Viewer, name: str) -> list[ModelDrift]:
    """For each running model: which inputs have moved, and the range to learn again from."""
    with cloud.database.read() as connection:
        return drift_of(connection, find(connection, "device", name))

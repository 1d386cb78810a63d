from sixc_cloud.features.registry import api, pages, pieces, versions
from sixc_cloud.machines.events import Deleting
from sixc_cloud.platform.feature import Feature, MenuLink
from sixc_core.data.names import short_id
from sixc_models.catalogue import TASKS

FEATURE = Feature(
    __file__,
    routers=[api.router, pages.router],
    navigation=[MenuLink("sections", 30, "Models", "/models"), MenuLink("models", 10, "Versions", "/models")],
    template_globals={"TASKS": TASKS, "short_id": short_id},
    handlers={Deleting: versions.forget_device},
    read_file=pieces.read_piece,
)

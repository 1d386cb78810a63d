from sixc_cloud.features.config import api, pages, state
from sixc_cloud.features.config.pushes.records import PUSHES
from sixc_cloud.platform.auth.caller import Role
from sixc_cloud.platform.feature import Feature, MenuLink
from sixc_core.data.events import LocalConfig

FEATURE = Feature(
    __file__,
    routers=[api.router, pages.router],
    navigation=[
        MenuLink("settings", 30, "Tags", "/settings/tags"),
        MenuLink("device", 50, "Config", "/config", Role.OPERATOR),
    ],
    staged_changes=[PUSHES],
    handlers={LocalConfig: state.record_local_file},
    desired={"layers": state.layers_at_site},
)
